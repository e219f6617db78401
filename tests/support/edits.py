"""Changes the config under a running agent, in both ways that an operator has."""

import json

from tests.support.waiting import until


class Config:
    def __init__(self, node, *flags):
        self.node, self.path, self.flags = node, node.dir / "config.yaml", flags

    def write(self, *devices, **more):
        draft = self.path.with_suffix(".new")
        draft.write_text(json.dumps({"devices": devices, **more}))
        draft.rename(self.path)

    def start(self, *devices, **more):
        if devices:
            self.write(*devices, **more)
        self.node.start("--config", self.path, *self.flags)

    def change(self, how, *devices, **more):
        """Returns once the agent serves it. A marker resource of a new name tells when that is."""
        marker = f"marker{len(self.node.kubelet.registrations)}"
        devices = (*devices, {"name": marker, "groups": [{"paths": [{"path": "/dev/marker"}]}]})
        if how == "restart":
            self.node.kill()
            self.start(*devices, **more)
        else:
            self.write(*devices, **more)
        until(lambda: f"{more.get('domain', 'devic.es')}/{marker}" in self.node.kubelet.lists)
