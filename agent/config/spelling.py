"""Finds the keys that are mistyped or in the wrong place. To ignore one could hand out more than was meant.

An entry with such a key is never offered. It is still read, as it was likely meant, so that `auto` leaves its
hardware alone. A key that resembles none is left to the decoder's warning, as generic-device-plugin ignores it.
"""

import difflib
import re
from collections.abc import Collection
from functools import cache
from typing import Any, get_args, get_origin

from msgspec import Struct
from msgspec.structs import replace

from ..model.spec import Group, Resource, Spec
from .decode import FREE_PREFIXES, fields, located, lowered, suggestion, unwrap
from .settings import Settings
from .tree import ConfigError, Item, Keys, items_in, quote

# How alike two words must be, by difflib's ratio. "nmae" and "name" have 0.75, "comment" and "command" 0.71.
_LIKE_A_KEY_HERE, _LIKE_A_KEY_ELSEWHERE = 0.75, 0.85
# A longer word that shares this many first letters with a key is taken for it.
_START = 5
# People write remarks under these, which only look like `nodes`.
_REMARKS = ("note", "notes")
# The search for a likely key is slow.
_MAX_UNKNOWN = 1000
# Without one of these, it cannot be told which hardware an entry is for.
_FINDING = ("devices", "preset", "groups", "paths", "path", "usb", "vendor", "product", "match", "nvidia")
# What somebody may write at the top level to keep devices back. A slip in another setting is only warned of.
_KEEPING_BACK = "devices domain cordons exclude nodes require permissions readOnly maxPerContainer"
_NO_WHOLE_BUS = "wholeBus is gone; in its place write `live: true`, beside a match with `subsystem: usb`"


class Mistake(Struct, frozen=True):
    text: str
    hides_hardware: bool = False


class Proofreader:
    """Reads one config."""

    def __init__(self) -> None:
        self._unknown = 0

    def top_level(self, keys: Keys) -> tuple[Keys, list[Mistake]]:
        """Returns the keys without those that would have kept devices back, and a mistake for each of those."""
        kept, mistakes = {}, []
        for key, item in keys.items():
            if key not in fields(Settings) and not key.startswith(FREE_PREFIXES):
                meant, text = self._likely_key(Settings, key, item, keys)
                if meant in _KEEPING_BACK.split():
                    mistakes.append(Mistake(located(item, "", text)))
                    continue
            kept[key] = item
        return kept, mistakes

    def entry(self, item: Item, path: str) -> tuple[Item, list[Mistake]]:
        """Returns an entry of `devices` with its mistyped keys corrected and its misplaced keys left out."""
        mistakes: list[Mistake] = []
        return self._corrected(Resource, item, path, mistakes), mistakes

    def _corrected(self, cls: type[Spec], item: Item, path: str, mistakes: list[Mistake]) -> Item:
        if not isinstance(item.value, dict):
            return item
        known = {key.lower(): key for key in fields(cls)}
        written, keys = lowered(item, path), {}
        for key, inner in written.items():
            if key in known:
                keys[known[key]] = inner
                continue
            if _letters(key) == "wholebus":
                mistakes.append(Mistake(located(inner, path, _NO_WHOLE_BUS)))
                continue
            meant, text = self._likely_key(cls, key, inner, written)
            if not meant and not cls.strict:
                keys[key] = inner
            elif meant in fields(cls) and meant.lower() not in written and meant not in keys:
                keys[meant] = inner
                mistakes.append(Mistake(located(inner, path, text)))
            else:
                mistakes.append(Mistake(located(inner, path, text), hides_hardware=meant in _FINDING))
        if cls is Group and (items_in(keys.get("paths")) or items_in(keys.get("usb"))):
            for key in ("mountPath", "permissions"):
                if key in keys and keys[key].value:
                    text = f"{key} has no effect beside paths or usb; put it beside a path or a match"
                    mistakes.append(Mistake(located(keys[key], path, text)))
        for key, inner_cls in _inner_classes(cls).items():
            if key in keys:
                keys[key] = self._each_corrected(inner_cls, keys[key], f"{path}.{key}", mistakes)
        return replace(item, value=keys)

    def _each_corrected(self, cls: type[Spec], item: Item, path: str, mistakes: list[Mistake]) -> Item:
        if not isinstance(item.value, list):
            return self._corrected(cls, item, path, mistakes)
        items = [self._corrected(cls, inner, f"{path}[{number}]", mistakes) for number, inner in enumerate(item.value)]
        return replace(item, value=items)

    def _likely_key(self, cls: type[Spec], key: str, item: Item, written: Keys) -> tuple[str, str]:
        """Returns the real key that an unknown one stands for, or nothing, and what to tell the user."""
        self._unknown += 1
        if self._unknown > _MAX_UNKNOWN:
            raise ConfigError(located(item, "", f"over the limit of {_MAX_UNKNOWN:,} unknown keys; remove them"))
        shown, places = quote(item.key or key), _places()
        if key in _REMARKS:
            return "", f"unknown key {shown}; remove it"
        absent = [known for known in fields(cls) if known.lower() not in written]
        meant = (
            _nearest(key, places, 1)
            or _nearest(key, fields(cls), _LIKE_A_KEY_HERE)
            or _same_start_or_letters(key, absent)
            or _nearest(key, places, _LIKE_A_KEY_ELSEWHERE)
        )
        # A key of another place may be a slip for one of this place, as `path` is for `paths`.
        # To take `names` for `name`, though, would withhold another resource than the one that it was to limit.
        if meant not in fields(cls) and meant != "names":
            meant = _nearest(key, absent, _LIKE_A_KEY_ELSEWHERE) or meant
        if not meant:
            return "", f"unknown key {shown}; {suggestion(key, list(fields(cls)))}"
        if meant in fields(cls):
            return meant, f"unknown key {shown}; did you mean {meant}?"
        return meant, f"{shown} does not belong here; did you mean {meant} {' or '.join(places[meant])}?"


def _letters(key: str) -> str:
    return re.sub("[^a-z0-9]", "", key[:80].lower())


def _nearest(key: str, known: Collection[str], cutoff: float) -> str:
    by_letters = {_letters(real): real for real in known}
    close = difflib.get_close_matches(_letters(key), by_letters, n=1, cutoff=cutoff)
    return by_letters[close[0]] if close else ""


def _same_start_or_letters(key: str, known: Collection[str]) -> str:
    """Finds what difflib's ratio misses: `serialNumber`, `exclusions` and `ubs`."""
    word = _letters(key)
    for real in known:
        letters = _letters(real)
        starts_alike = len(word) > _START and word[:_START] == letters[:_START]
        if starts_alike or sorted(word) == sorted(letters):
            return real
    return ""


@cache
def _inner_classes(cls: type[Spec]) -> dict[str, type[Spec]]:
    """Returns the keys whose value is a mapping with keys of its own, or a list of such."""
    found = {}
    for key, field in fields(cls).items():
        kind: Any = unwrap(field.type)[0]
        if get_origin(kind) is tuple:
            kind = get_args(kind)[0]
        if isinstance(kind, type) and issubclass(kind, Spec):
            found[key] = kind
    return found


@cache
def _places() -> dict[str, list[str]]:
    """Returns every key of the config, with the places where it belongs."""
    places: dict[str, list[str]] = {}
    waiting: list[tuple[type[Spec], str]] = [(Settings, "at the top level")]
    while waiting:
        cls, place = waiting.pop(0)
        for key in fields(cls):
            places.setdefault(key, []).append(place)
        waiting += [(inner, f"under {key}") for key, inner in _inner_classes(cls).items()]
    return places
