"""Decodes a tree of text into the classes of `model.spec`, led by their annotations."""

import difflib
import re
from functools import cache
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, TypeVar, Union, get_args, get_origin

from msgspec import structs

from ..model.spec import NO_KEY, ONE_OR_MANY, Liveness, Spec
from .tree import ConfigError, Item, Keys, items_in, quote

S = TypeVar("S", bound=Spec)
BOOLEANS = dict.fromkeys(("true", "yes", "on", "y"), True) | dict.fromkeys(("false", "no", "off", "n"), False)
# A top-level key that starts so is the user's own, as for YAML anchors.
FREE_PREFIXES = ("x-", ".", "$")


@cache
def fields(cls: type[Spec]) -> dict[str, structs.FieldInfo]:
    """Returns the fields of a class by their keys in the config."""
    return {field.encode_name: field for field in structs.fields(cls) if NO_KEY not in unwrap(field.type)[1]}


def unwrap(annotation: Any) -> tuple[Any, list[Any]]:
    """Returns the type without Annotated and None, and what Annotated said."""
    notes: list[Any] = []
    if get_origin(annotation) is Annotated:
        annotation, *notes = get_args(annotation)
    if get_origin(annotation) in (UnionType, Union) and NoneType in get_args(annotation):
        (annotation,) = (member for member in get_args(annotation) if member is not NoneType)
    return annotation, notes


def suggestion(word: str, known: list[str]) -> str:
    by_lower = {key.lower(): key for key in known}
    close = difflib.get_close_matches(word.lower()[:80], by_lower, n=1)
    return f"did you mean {by_lower[close[0]]}?" if close else f"use one of {', '.join(known)}"


def lowered(item: Item, path: str) -> Keys:
    """Returns a mapping by lower-case key, as generic-device-plugin ignores the case of keys."""
    if not isinstance(item.value, dict):
        raise problem(item, path, "expected a mapping of keys to values")
    entries: Keys = {}
    for key, inner in item.value.items():
        if entries.setdefault(key.lower(), inner) is not inner:
            raise problem(inner, path, f"the key {quote(key)} is also there in another case; remove one")
    return entries


def problem(item: Item, path: str, text: str) -> ConfigError:
    got = f"got {quote(item.value)}: " if isinstance(item.value, str) else ""
    return ConfigError(f"{item.place}: {path + ': ' if path else ''}{got}{text}")


def located(item: Item, path: str, text: str) -> str:
    """Returns a message about an item's key."""
    return f"{item.key_place or item.place}: {path + ': ' if path else ''}{text}"


class Decoder:
    def __init__(self, warnings: list[str]) -> None:
        self.warnings = warnings

    def spec(self, cls: type[S], item: Item, path: str) -> S:
        if cls.shorthand and isinstance(item.value, str):
            item = Item({cls.shorthand: item}, item.place)
        entries, values = lowered(item, path), {}
        for key, field in fields(cls).items():
            inner = entries.pop(key.lower(), None)
            if inner and inner.value is not None:
                values[field.name] = self._value(field.type, inner, f"{path}.{key}".lstrip("."))
            elif field.required:
                unknown = [written for written in entries if written not in map(str.lower, fields(cls))]
                hint = f" (there is {quote(unknown[0])})" if unknown else ""
                raise problem(item, path, f"{key} is missing{hint}; add it")
            elif inner and (cls.strict or key in ("match", "nodes")):
                raise problem(inner, f"{path}.{key}", "has no value; give it one, or remove the key")
        for key, inner in entries.items():
            self._unknown(cls, inner.key or key, inner, path)
        try:
            return cls(**values)
        except ValueError as error:
            raise problem(item, path, str(error)) from None

    def warn(self, item: Item, path: str, text: str) -> None:
        self.warnings.append(located(item, path, text))

    def _unknown(self, cls: type[Spec], key: str, item: Item, path: str) -> None:
        if not path and key.startswith(FREE_PREFIXES):
            return
        # Looking for the likely fix is slow, and nobody reads that many.
        if len(self.warnings) < 100:
            self.warn(item, path, f"unknown key {quote(key)} is ignored; {suggestion(key, list(fields(cls)))}")

    def _value(self, annotation: Any, item: Item, path: str) -> Any:
        kind, notes = unwrap(annotation)
        try:
            value = self._convert(kind, item, path, ONE_OR_MANY in notes)
            for check in filter(callable, notes):
                value = check(value)
        except ValueError as error:
            raise problem(item, path, str(error)) from None
        return value

    def _convert(self, kind: Any, item: Item, path: str, one_or_many: bool) -> Any:
        origin, value = get_origin(kind), item.value
        if origin is tuple:
            if not isinstance(value, list) and not one_or_many:
                raise ValueError("expected a list; start each item with '- ', or put them in [ ]")
            items = enumerate(items_in(item))
            return tuple(self._value(get_args(kind)[0], inner, f"{path}[{number}]") for number, inner in items)
        if origin is dict:
            if not isinstance(value, dict):
                raise ValueError("expected a mapping, such as {name: value}")
            return {key: self._value(get_args(kind)[1], inner, f"{path}.{key}") for key, inner in value.items()}
        if value is None:
            raise ValueError('is empty; fill it in or remove it (empty text is "")')
        if origin is None and issubclass(kind, Spec):
            return self.spec(kind, item, path)
        if not isinstance(value, str):
            raise ValueError("expected a single value; quote text that starts with [ or {")
        return self._number(value, item, path) if kind is int else _scalar(kind, value)

    def _number(self, text: str, item: Item, path: str) -> int:
        digits = text.strip().lower().replace("_", "").removeprefix("+")
        if re.fullmatch("0|[1-9][0-9]{0,99}|0x[0-9a-f]{1,99}|0o[0-7]{1,99}|0b[01]{1,99}", digits):
            return int(digits, 0)
        # generic-device-plugin takes these too, so a config that has them must go on meaning the same.
        if re.fullmatch("0[0-7]{1,99}", digits):
            number = int(digits, 8)
        elif re.fullmatch(r"[0-9]{1,9}(\.[0-9]*)?(e\+?[0-9])?", digits) and not item.place.startswith("--"):
            number = int(float(digits))
        else:
            raise ValueError("expected a whole number, 0 or more, such as 10")
        self.warn(item, path, f"{quote(text)} is read as {number}; write a plain whole number")
        return number


def _scalar(kind: Any, text: str) -> str | bool:
    if get_origin(kind) is Literal:
        # An empty type is generic-device-plugin's way to say Device.
        word = text.strip() or ("Device" if "Device" in get_args(kind) else "")
        if word not in get_args(kind):
            raise ValueError(f"expected one of {', '.join(get_args(kind))}")
        return word
    if kind in (bool, Liveness):
        word = text.strip().lower()
        if word in BOOLEANS or (word == "all" and kind is not bool):
            return BOOLEANS.get(word, word)
        raise ValueError("expected true or false" if kind is bool else "expected true, false or all")
    if "\0" in text:
        raise ValueError("contains a NUL character; remove it")
    return text
