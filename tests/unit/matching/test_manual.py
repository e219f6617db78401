"""The configs that the manual shows are sound."""

import re
from pathlib import Path

import pytest

from agent.config import flags
from agent.config.load import load
from agent.config.presets import summaries

DOCS = Path(__file__).parents[3] / "docs"


@pytest.mark.parametrize("page", ["configuration", "presets", "recipes", "runtimes"])
def test_each_example_loads_without_a_warning(page):
    blocks = re.findall(r"```yaml\n(.*?)```", (DOCS / f"{page}.md").read_text(), re.DOTALL)
    assert blocks
    for block in blocks:
        assert not load(flags.parse([])[0], {}, "c.yaml", block.encode()).warnings, block


@pytest.mark.parametrize("page", ["presets", "platforms"])
def test_the_tables_say_what_each_preset_finds_and_was_tried_on(page):
    lines = (DOCS / f"{page}.md").read_text().splitlines()
    rows = [line.split(" | ") for line in lines if line.startswith(("| `", "| [`"))]
    named = {name for row in rows if row[1].strip("| ") for name in re.findall("`(.+?)`", row[0])}
    assert named == set(summaries())
