"""Text for people, and documents that any reader can decode."""

import json
import re
from collections.abc import Iterable
from typing import TypeVar

import msgspec

_Document = TypeVar("_Document")
# Python holds each byte of a file's name that is not UTF-8 as one of these, which no encoder takes.
_SURROGATE = re.compile("[\ud800-\udfff]")


def some(words: Iterable[str], most: int = 4) -> str:
    """Returns a list such as "a, b, c, d and 3 more"."""
    words = list(dict.fromkeys(words))
    shown = ", ".join(words[:most])
    return f"{shown} and {len(words) - most} more" if len(words) > most else shown


def in_utf8(document: _Document) -> _Document:
    r"""Returns the document with an escape, such as \xe9, for each byte in its texts that is not UTF-8."""
    try:
        msgspec.json.encode(document)
    except UnicodeEncodeError:
        text = json.dumps(msgspec.to_builtins(document), ensure_ascii=False)
        escaped = _SURROGATE.sub(lambda found: rf"\\x{ord(found[0]) % 256:02x}", text)
        return msgspec.json.decode(escaped, type=type(document))
    return document
