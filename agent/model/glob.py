"""Globs as Go's path.Match reads them, since generic-device-plugin's configs are written for that.

Unlike Python's: wildcards match a leading dot, `^` negates a class and `!` does not, and a backslash escapes.
"""

import posixpath
import re
from functools import lru_cache

_SIGNS = frozenset("*?[\\")
_MEMBER = r"(\\.|[^\\\]-])"
_RANGE = re.compile(f"{_MEMBER}(?:-{_MEMBER})?", re.DOTALL)
# A class, an escaped character or any other.
_TOKEN = re.compile(rf"\[(?P<negation>\^?+)(?P<ranges>(?:{_RANGE.pattern})+)\]|\\.|.", re.DOTALL)


def is_pattern(text: str) -> bool:
    return not _SIGNS.isdisjoint(text)


def clean(path: str) -> str:
    """Returns an absolute path without `//`, `.`, `..` or a trailing slash, worked out from the text alone."""
    return posixpath.normpath("/" + path.lstrip("/"))


def matches(pattern: str, text: str) -> bool:
    """Slashes are not special: split a path into its components first."""
    return translate(pattern).fullmatch(text) is not None


@lru_cache(maxsize=1024)
def translate(pattern: str) -> re.Pattern[str]:
    """Raises ValueError for a malformed pattern."""
    # The parts between the stars, as regular expressions.
    chunks = [""]
    for token in _TOKEN.finditer(pattern):
        if token[0] == "*":
            chunks.append("")
        else:
            chunks[-1] += _one_character(token)
    first, *rest = chunks
    # Atomic groups keep a pattern with many stars from taking exponential time.
    middle = "".join(f"(?>.*?{chunk})" for chunk in rest[:-1] if chunk)
    return re.compile(first + middle + (f".*{rest[-1]}" if rest else ""), re.DOTALL)


def _one_character(token: re.Match[str]) -> str:
    if token[0] == "\\":
        raise ValueError("the glob ends in a backslash; write \\\\ for a literal one")
    if token[0] == "[":
        raise ValueError(
            "the glob has a [ that starts no class such as [a-z]; close it, and write \\[, \\] or \\- for a literal one"
        )
    if not token["ranges"]:
        return "." if token[0] == "?" else re.escape(token[0][-1])
    ranges = [(low[-1], (high or low)[-1]) for low, high in _RANGE.findall(token["ranges"])]
    # Go takes a backward range as empty, where Python refuses it.
    body = "".join(f"{re.escape(low)}-{re.escape(high)}" for low, high in ranges if low <= high)
    if not body:
        return "." if token["negation"] else "(?!)"
    return f"[{token['negation']}{body}]"
