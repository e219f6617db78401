"""Reads TOML into a tree of text. tomllib tells no positions, so a value's place is only the file."""

import re
import tomllib

from .tree import MAX_DEPTH, TOO_DEEP, ConfigError, Item, quote, remedy_for

# tomllib's memory grows with the square of a key's parts.
_LONG_KEY = re.compile(r"""(\.[ \t]*([\w-]+|"(\\.|[^"\\\n])*"|'[^'\n]*')[ \t]*){32}""")
# tomllib gives 0x1a86 as 6790, which would pass for another USB id.
_NOT_DECIMAL = re.compile(r"[=,\[]\s*(0x(_?[0-9a-fA-F])+|0o(_?[0-7])+|0b(_?[01])+)\b")
_NUMBER_KEYS = ("count", "limit")
_REMEDY = 'put text and ids in quotes, as in vendor = "0403", and check the brackets and keys'


def from_toml(text: str, name: str) -> Item:
    not_decimal = {int(found[1].replace("_", ""), 0): found for found in _NOT_DECIMAL.finditer(text)}

    def place_of(position: int) -> str:
        line = text.count("\n", 0, position) + 1
        return f"{name}:{line}"

    def convert(value: object, key: str, depth: int) -> Item:
        if depth > MAX_DEPTH:
            raise RecursionError
        if isinstance(value, dict):
            return Item({key: convert(inner, key, depth + 1) for key, inner in value.items()}, name, key)
        if isinstance(value, list):
            return Item([convert(inner, key, depth + 1) for inner in value], name, key)
        if isinstance(value, bool):
            return Item(str(value).lower(), name, key)
        if isinstance(value, int) and value in not_decimal and key.lower() not in _NUMBER_KEYS:
            found = not_decimal[value]
            if not re.search(rf"\b{value}\b", text):
                return Item(found[1], name, key)
            # The file has the same number in decimal too, and either could be this one.
            raise ConfigError(f"{place_of(found.start(1))}: TOML reads {quote(found[1])} as a number; put it in quotes")
        return Item(str(value), name, key)

    if long_key := _LONG_KEY.search(text):
        raise ConfigError(f"{place_of(long_key.start())}: {TOO_DEEP}")
    try:
        return convert(tomllib.loads(text, parse_float=str), "", 0)
    except RecursionError:
        raise ConfigError(f"{name}: {TOO_DEEP}") from None
    except ValueError as error:
        raise _invalid(text, name, str(error)) from None


def _invalid(text: str, name: str, message: str) -> ConfigError:
    """tomllib's message ends with "(at line 2, column 9)" or "(at end of document)"."""
    reason, _, position = message.partition(" (at ")
    lines = text.rstrip().split("\n")
    found = re.match(r"line (\d+)", position)
    number = int(found[1]) if found else len(lines)
    line = "".join(lines[number - 1 : number]).rstrip()
    return ConfigError(f"{name}:{number}: not valid TOML at {quote(line)}: {reason}; {remedy_for(line, _REMEDY)}")
