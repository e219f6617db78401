"""Globs as Go's path.Match reads them, since generic-device-plugin's configs are written for that.

Unlike Python's: wildcards match a leading dot, `^` negates a class and `!` does not, and a backslash escapes.
"""

import posixpath
import re
from functools import lru_cache


def is_pattern(text: str) -> bool:
    return any(sign in text for sign in "*?[\\")


def clean(path: str) -> str:
    """An absolute path without `//`, `.`, `..` or a trailing slash, worked out from the text alone."""
    return posixpath.normpath("/" + path.lstrip("/"))


def matches(pattern: str, text: str) -> bool:
    """Slashes are not special: split a path into its components first."""
    return translate(pattern).fullmatch(text) is not None


@lru_cache(maxsize=1024)
def translate(pattern: str) -> re.Pattern[str]:
    """Raises ValueError for a malformed pattern."""
    chunks: list[list[str]] = [[]]
    at = 0
    while at < len(pattern):
        if pattern[at] == "*":
            chunks.append([])
            at += 1
            continue
        if pattern[at] == "?":
            piece, at = ".", at + 1
        elif pattern[at] == "[":
            piece, at = _class(pattern, at + 1)
        else:
            char, at = _char(pattern, at)
            piece = re.escape(char)
        chunks[-1].append(piece)
    first, *rest = map("".join, chunks)
    # Atomic groups keep a pattern with many stars from taking exponential time.
    middle = "".join(f"(?>.*?{chunk})" for chunk in rest[:-1] if chunk)
    return re.compile(first + middle + (f".*{rest[-1]}" if rest else ""), re.DOTALL)


def _char(pattern: str, at: int) -> tuple[str, int]:
    at += pattern[at] == "\\"
    if at == len(pattern):
        raise ValueError("the glob ends in a backslash; write \\\\ for a literal one")
    return pattern[at], at + 1


def _member(pattern: str, at: int) -> tuple[str, int]:
    if at == len(pattern):
        raise ValueError("the glob has a [ with no ]; close it, or write \\[ for a literal one")
    if pattern[at] in "-]":
        raise ValueError(f"the glob has a bare {pattern[at]} where a character belongs; write \\{pattern[at]}")
    return _char(pattern, at)


def _class(pattern: str, at: int) -> tuple[str, int]:
    negated = pattern.startswith("^", at)
    at += negated
    ranges: list[tuple[str, str]] = []
    while not (ranges and pattern.startswith("]", at)):
        low, at = _member(pattern, at)
        high = low
        if pattern.startswith("-", at):
            high, at = _member(pattern, at + 1)
        ranges.append((low, high))
    # Go takes a backward range as empty, where Python refuses it.
    body = "".join(f"{re.escape(low)}-{re.escape(high)}" for low, high in ranges if low <= high)
    if not body:
        return ("." if negated else "(?!)"), at + 1
    return f"[{'^' * negated}{body}]", at + 1
