"""What /hardware answers, and how its entries are written in a config."""

import json
import re
from collections import Counter
from collections.abc import Iterable
from typing import Any

from msgspec import Struct

from ...model.facts import printable

# An entry of a config's `devices`.
Suggestion = dict[str, Any]


class Item(Struct, frozen=True, kw_only=True):
    name: str
    attributes: dict[str, str] = {}
    # Where it stands for several devices that share a suggestion: each of them.
    alike: tuple["Item", ...] = ()
    nodes: tuple[str, ...] = ()
    # Those that offer it.
    resources: tuple[str, ...] = ()
    # Where none does, or only pools.
    suggestion: Suggestion | None = None
    # Why to think twice about that.
    risk: str | None = None
    # What it changes for hardware that is offered already.
    note: str | None = None
    # The suggestion as YAML, commented out where there is a risk.
    lines: str | None = None
    # Those that would find it.
    presets: tuple[str, ...] = ()


class Listing(Struct, frozen=True, kw_only=True):
    hardware: tuple[Item, ...]
    # The names that the config has for this node, without their domain.
    configured: tuple[str, ...] = ()
    # False while some part of the host owes its answer.
    complete: bool = True
    # udev's names for the items' device files, by the file's own path.
    links: dict[str, tuple[str, ...]] = {}


def about(item: Item) -> str:
    """Returns the words for a comment."""
    serial = None if item.alike else item.attributes.get("serial")
    return f"{item.name}, serial {serial}" if serial else item.name


class Names:
    """Gives out each name once. A number follows a dot, since after a dash it could pass for a capability."""

    def __init__(self, used: Iterable[str]) -> None:
        self._used, self._tries = set(used), Counter[str]()

    def take(self, name: str) -> str:
        choice = name
        while choice in self._used:
            self._tries[name] += 1
            choice = f"{name}.{self._tries[name] + 1}"
        self._used.add(choice)
        return choice


def literal(text: str) -> str:
    """Returns the glob that fits only this text."""
    return re.sub(r"[*?[\\]", r"\\\g<0>", text)


def warning_of(risk: str | None) -> str:
    return f"Risk: {risk}." if risk else ""


def as_yaml(suggestion: Suggestion, comments: Iterable[str] = (), warning: str = "") -> list[str]:
    """Returns an item of a list, commented out below a `warning`. Text is quoted, or Helm reads 0403 as a number."""
    lines = []
    for key, value in suggestion.items():
        if key == "groups":
            lines.append("groups:")
            lines += (f"  - {_flow(group)[1:-1] if len(group) == 1 else _flow(group)}" for group in value)
        else:
            lines.append(f"{printable(key)}: {_flow(value)}")
    if comment := printable("; ".join(comments)):
        lines[0] += f" # {comment}"
    lines = [f"- {lines[0]}", *(f"  {line}" for line in lines[1:])]
    return [f"# {line}" for line in (printable(warning), *lines)] if warning else lines


def under_devices(lines: list[str]) -> list[str]:
    """Where all are commented out, so is the key: with no value, it would take the place of the user's own."""
    key = "# devices:" if all(line.startswith("#") for line in lines) else "devices:"
    return [key, *(f"  {line}" for line in lines)] if lines else []


def _flow(value: object) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{printable(key)}: {_flow(inner)}" for key, inner in value.items()) + "}"
    if isinstance(value, list):
        return f"[{', '.join(map(_flow, value))}]"
    return json.dumps(value, ensure_ascii=not str(value).isprintable())
