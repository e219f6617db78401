"""What /hardware answers, and how its entries are written in a config."""

import json
from collections.abc import Container, Iterable
from itertools import chain, count
from typing import Any

from msgspec import Struct

from ...model.facts import printable

# An entry of a config's `devices`.
Suggestion = dict[str, Any]


class Item(Struct, frozen=True, kw_only=True):
    name: str
    attributes: dict[str, str] = {}
    nodes: tuple[str, ...] = ()
    # Those that offer it.
    resources: tuple[str, ...] = ()
    # Where none does. Several items may have the same.
    suggestion: Suggestion | None = None
    # Why to think twice about that.
    risk: str | None = None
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


def about(item: Item) -> str:
    """Returns the words for a comment."""
    serial = item.attributes.get("serial")
    return f"{item.name}, serial {serial}" if serial else item.name


def free_name(name: str, used: Container[str]) -> str:
    """A number follows a dot, since a dash and a number could pass for a capability of the first."""
    numbered = (f"{name}.{number}" for number in count(2))
    return next(choice for choice in chain([name], numbered) if choice not in used)


def as_yaml(suggestion: Suggestion, comments: Iterable[str] = (), risk: str | None = None) -> list[str]:
    """Returns an item of a list. Every text is quoted, or Helm would read 0403 as a number."""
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
    return [f"# Risk: {printable(risk)}.", *(f"# {line}" for line in lines)] if risk else lines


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
