"""The built-in resources, and how a config builds on them."""

import os
from functools import cache
from pathlib import Path

from .decode import lowered, problem, suggestion
from .tree import Item, Keys, from_yaml

AUTO = "auto"
AUTO_SUMMARY = "all that the harmless presets find, with names only where their hardware is"


@cache
def _read(file: str) -> dict[str, Keys]:
    text = Path(__file__).with_name(file).read_text("utf-8").replace("{machine}", os.uname().machine)
    tree = from_yaml(text, file, [])
    return {name: lowered(item, name) for name, item in lowered(tree, "").items()}


def of_auto() -> dict[str, Keys]:
    """Returns the presets of `auto`, in the order in which they choose, each with the keys that `auto` adds."""
    return {name: keys | {AUTO: Item("true", "auto.yaml")} for name, keys in _read("auto.yaml").items()}


def summaries() -> dict[str, str]:
    return {name: str(keys["summary"].value) for name, keys in _read("presets.yaml").items()}


def keys_of(name: Item, path: str) -> Keys:
    """Returns the keys of the resource that a preset stands for."""
    known = _read("presets.yaml")
    if name.value == AUTO:
        raise problem(name, path, "auto is many presets, so no entry can start from it; write presets: [auto]")
    if not isinstance(name.value, str) or name.value not in known:
        raise problem(name, path, f"there is no such preset; {suggestion(str(name.value), [*known, AUTO])}")
    return {"name": name} | {key: item for key, item in known[name.value].items() if key != "summary"}
