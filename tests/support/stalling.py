"""Makes the agent's reads of chosen paths hang, through stall/sitecustomize.py."""

from pathlib import Path

import pytest


class Stall:
    def __init__(self, node):
        self.node, self.file = node, node.dir / "stall"
        self.env = {"PYTHONPATH": str(Path(__file__).with_name("stall")), "STALL": str(self.file)}
        self.on()

    def on(self, *host_paths):
        self.file.with_suffix(".new").write_text("".join(f"{self.node.root}{path}\n" for path in host_paths))
        self.file.with_suffix(".new").rename(self.file)

    def serials_read(self):
        return [Path(line).parent.name for line in self.file.with_suffix(".reads").read_text().splitlines()]


@pytest.fixture
def stall(node):
    node.at("/mnt/nas/films").mkdir()
    return Stall(node)
