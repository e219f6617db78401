"""The configs that the manual shows are sound."""

import re
from pathlib import Path

import pytest

from agent.config import flags
from agent.config.load import load
from agent.config.presets import summaries

DOCS = Path(__file__).parents[3] / "docs"


@pytest.mark.parametrize("page", ["configuration", "presets", "runtimes"])
def test_each_example_loads_without_a_warning(page):
    blocks = re.findall(r"```yaml\n(.*?)```", (DOCS / f"{page}.md").read_text(), re.DOTALL)
    assert blocks
    for block in blocks:
        assert not load(flags.parse([])[0], {}, "c.yaml", block.encode()).warnings, block


def test_the_table_says_what_each_preset_was_tried_on():
    rows = [line.split(" | ") for line in (DOCS / "presets.md").read_text().splitlines() if line.startswith("| `")]
    tried = {name for row in rows if len(row) == 4 and row[3].strip("| ") for name in re.findall("`(.+?)`", row[0])}
    assert tried == set(summaries())
