"""TOML into a tree of text. Loaded only for a TOML file."""

import re
from bisect import bisect_left
from typing import Any

from tomlkit import items
from tomlkit.exceptions import ParseError, TOMLKitError
from tomlkit.parser import Parser

from .tree import MAX_DEPTH, TOO_DEEP, ConfigError, Item, quote, remedy_for

# tomlkit takes up to 6 KiB for each line, value and part of a key, and time by the cube of a key's parts.
_MAX_PIECES = 30_000
_MAX_KEY_PARTS = 6


class _Parser(Parser):
    """Keeps each single value as it was written, with its line. In the document stands its index in `scalars`.

    tomlkit has no public way to positions, and refuses an id such as 0403 or 1a86, which is not a number of TOML's.
    """

    def __init__(self, text: str, name: str) -> None:
        super().__init__(text)
        self.scalars: list[Item] = []
        self._name = name
        self._line_ends = [found.start() for found in re.finditer("\n", text)]
        self._pieces, self._counted_to = 0, 0
        self._count(len(self._line_ends))

    def _place(self) -> str:
        return f"{self._name}:{bisect_left(self._line_ends, self._idx) + 1}"

    def _count(self, pieces: int) -> None:
        self._pieces += pieces
        if self._pieces > _MAX_PIECES:
            raise ConfigError(
                f"{self._name}: over TOML's limit of {_MAX_PIECES:,} lines, keys and values; shorten it, or use YAML"
            )

    def _parse_key(self) -> items.Key:
        key = super()._parse_key()
        parts = len(list(key))
        if parts > _MAX_KEY_PARTS:
            limit = f"the limit of {_MAX_KEY_PARTS} parts"
            raise ConfigError(f"{self._place()}: the key {quote(key.as_string().strip())} is over {limit}; flatten it")
        # The parser reads a table's name several times.
        if self._idx > self._counted_to:
            self._counted_to = self._idx
            self._count(parts)
        return key

    def _parse_value(self) -> items.Item:
        self._count(1)
        place = self._place()
        value = super()._parse_value()
        if isinstance(value, items.Array | items.InlineTable):
            return value
        text = value.unwrap() if isinstance(value, items.String) else value.as_string()
        self.scalars.append(Item(text, place))
        return items.item(len(self.scalars) - 1)

    def _parse_number(self, raw: str, trivia: items.Trivia) -> items.Item:
        return items.String.from_raw(raw)


def parse(text: str, name: str) -> Item:
    # tomlkit would keep the carriage returns inside a string of several lines.
    text = text.replace("\r\n", "\n")
    parser = _Parser(text, name)

    def convert(value: Any, depth: int) -> Item:
        if isinstance(value, int):
            return parser.scalars[value]
        if depth >= MAX_DEPTH:
            raise RecursionError
        inner: list[Item] | dict[str, Item]
        if isinstance(value, dict):
            inner = {key: convert(each, depth + 1) for key, each in value.items()}
            for key, item in inner.items():
                item.key = key
        else:
            inner = [convert(each, depth + 1) for each in value]
        children = inner.values() if isinstance(inner, dict) else inner
        # A table or an array is placed at its first value.
        return Item(inner, next((child.place for child in children), name))

    try:
        return convert(parser.parse().unwrap(), 0)
    except RecursionError:
        raise ConfigError(f"{name}: {TOO_DEEP}") from None
    except ParseError as error:
        raise _invalid(text, name, error) from None
    except (TOMLKitError, ValueError) as error:
        raise ConfigError(f"{name}: not valid TOML: {error}") from None


def _invalid(text: str, name: str, error: ParseError) -> ConfigError:
    problem = str(error).rpartition(" at line ")[0]
    if "levels deep" in problem:
        return ConfigError(f"{name}:{error.line}: {TOO_DEEP}")
    line = "".join(text.splitlines()[error.line - 1 : error.line])
    remedy = remedy_for(line, "put text in quotes, and check the brackets and keys")
    return ConfigError(f"{name}:{error.line}: not valid TOML at {quote(line)}: {problem}; {remedy}")
