"""Reads a config into a tree of text that remembers where each value was written.

Scalars stay text: what `0403` or `yes` means is up to the field that takes it, not to YAML.
"""

from collections.abc import Iterator
from typing import Any

import yaml
from msgspec import Struct
from msgspec.structs import replace
from yaml.reader import Reader, ReaderError

from ..model.facts import printable

MAX_BYTES = 2**20
MAX_DEPTH = 32
TOO_DEEP = f"nested deeper than the limit of {MAX_DEPTH} levels, aliases expanded; flatten it"
_TOO_BIG = "larger than the limit of 1 MiB, aliases expanded; shorten it"
_REMEDIES = {
    "```": "remove the Markdown fence",
    "\xa0": "replace the no-break space, as web pages have them, with a plain one",
    "\u201c": "replace the curly quotes, as word processors write them, with plain ones",
    "// ": "start a comment with #, not //",
}


class ConfigError(Exception):
    """The text gives place, value and remedy."""


class Item(Struct):
    value: "str | list[Item] | dict[str, Item] | None"
    place: str
    # Its key as written, and where: for a block that is the line before.
    key: str | None = None
    key_place: str | None = None
    # Its characters and its levels, with aliases expanded, for the limits.
    size: int = 1
    depth: int = 0
    # A scalar with no quotes, to which other programs give a type.
    plain: bool = False


Keys = dict[str, Item]


def items_in(item: Item | None) -> list[Item]:
    """Returns the items of a list that may be absent, or written as its only item."""
    if item is None or item.value is None:
        return []
    return item.value if isinstance(item.value, list) else [item]


def decode_text(data: bytes, name: str) -> str:
    if len(data) > MAX_BYTES:
        raise ConfigError(f"{name}: {_TOO_BIG}")
    try:
        # UTF-8, or UTF-16 with a byte order mark. The reader keeps that mark, and adds one of its own for the end.
        return str(Reader(data).buffer).removeprefix("\ufeff").removesuffix("\0")
    except ReaderError as error:
        if error.encoding == "unicode":
            what = f"character {error.position + 1} is the control character {error.character:#04x}"
            raise ConfigError(f"{name}: {what}; remove it, or save the file as UTF-8") from None
        line = data.count(b"\n", 0, error.position) + 1
        raise ConfigError(f"{name}:{line}: byte {error.character:#x} is not text; save the file as UTF-8") from None


def from_yaml(text: str, name: str, warnings: list[str], *, repeats: bool = False) -> Item:
    """Reads JSON too. With `repeats` a repeated key is a warning, and the last one counts."""
    if len(text) > MAX_BYTES:
        raise ConfigError(f"{name}: {_TOO_BIG}")
    try:
        events = yaml.parse(text, getattr(yaml, "CSafeLoader", yaml.SafeLoader))
        builder = _Builder(events, name, warnings if repeats else None)
        documents = [builder.build(next(events), 0) for event in events if isinstance(event, yaml.DocumentStartEvent)]
    except yaml.MarkedYAMLError as error:
        raise _invalid(text, name, error) from None
    except (yaml.YAMLError, UnicodeError) as error:
        raise ConfigError(f"{name}: not YAML text: {str(error).splitlines()[0]}; save it as plain UTF-8") from None
    documents = [document for document in documents if document.value is not None]
    if len(documents) > 1:
        warnings.append(f"{documents[1].place}: only the first of several YAML documents is read; remove the '---'")
    return documents[0] if documents else Item(None, name)


def _invalid(text: str, name: str, error: yaml.MarkedYAMLError) -> ConfigError:
    number = error.problem_mark.line + 1 if error.problem_mark else 1
    # libyaml reads ahead, and may reach its own limit before we reach ours.
    if "nesting depth" in str(error.problem):
        return ConfigError(f"{name}:{number}: {TOO_DEEP}")
    lines = text.splitlines()[:number]
    line = "".join(lines[number - 1 :])
    # The parser may notice a mistake only some lines after it.
    nearby = "".join([earlier for earlier in lines if earlier.partition("#")[0].strip()][-3:])
    usual = "indent with spaces, not tabs" if "\t" in nearby else "check the indentation, brackets and quotes"
    start = f" {error.context} from line {error.context_mark.line + 1}" if error.context_mark else ""
    reason = f"{error.problem}{start}; {remedy_for(nearby, usual)}"
    return ConfigError(f"{name}:{number}: not valid YAML at {quote(line)}: {reason}")


def remedy_for(lines: str, usual: str) -> str:
    """Returns the remedy for a syntax error, which often comes of pasting."""
    return next((remedy for sign, remedy in _REMEDIES.items() if sign in lines), usual)


def quote(text: str) -> str:
    return f'"{printable(text[:80])}{"..." * (len(text) > 80)}"'


class _Builder:
    """Works on parser events, so that a limit is noticed before the memory is spent."""

    def __init__(self, events: Iterator[Any], name: str, repeats: list[str] | None) -> None:
        self._events, self._name, self._repeats = events, name, repeats
        self._anchors: dict[str, Item] = {}
        self._total = 0

    def build(self, event: Any, level: int) -> Item:
        place = f"{self._name}:{event.start_mark.line + 1}"
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self._anchors:
                raise ConfigError(f"{place}: no anchor &{event.anchor} comes before this alias; quote a leading *")
            item = self._anchors[event.anchor]
        elif isinstance(event, yaml.ScalarEvent):
            null = not event.style and event.value in ("", "~", "null", "Null", "NULL")
            item = Item(None if null else event.value, place, size=len(event.value) + 1, plain=event.implicit[0])
        elif level >= MAX_DEPTH:
            raise ConfigError(f"{place}: {TOO_DEEP}")
        else:
            children = []
            while not isinstance(inner := next(self._events), yaml.CollectionEndEvent):
                children.append(self.build(inner, level + 1))
            size, depth = sum(child.size for child in children), max((child.depth for child in children), default=0)
            value = children if isinstance(event, yaml.SequenceStartEvent) else self._mapping(children)
            item = Item(value, place, size=size + 1, depth=depth + 1)
        self._total += 1 if isinstance(event, yaml.CollectionStartEvent) else item.size
        if self._total > MAX_BYTES:
            raise ConfigError(f"{place}: {_TOO_BIG}")
        if level + item.depth > MAX_DEPTH:
            raise ConfigError(f"{place}: {TOO_DEEP}")
        if event.anchor:
            self._anchors[event.anchor] = item
        return item

    def _mapping(self, children: list[Item]) -> dict[str, Item]:
        own: dict[str, Item] = {}
        merged: dict[str, Item] = {}
        for key, item in zip(children[::2], children[1::2], strict=True):
            if not isinstance(key.value, str):
                raise ConfigError(f"{key.place}: a key must be text; quote a value that starts with {{ or [")
            if key.value == "<<":
                for source in item.value if isinstance(item.value, list) else [item]:
                    if not isinstance(source.value, dict):
                        raise ConfigError(f"{key.place}: << merges mappings; give it an alias of one")
                    merged = source.value | merged
                continue
            if key.value in own:
                problem = f"{key.place}: the key {quote(key.value)} is already at {own[key.value].key_place}"
                if self._repeats is None:
                    raise ConfigError(f"{problem}; remove one, or start a new list item with '- '")
                self._repeats.append(f"{problem}; the last one counts")
            own[key.value] = replace(item, key=key.value, key_place=key.place)
        return merged | own
