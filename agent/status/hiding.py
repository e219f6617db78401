"""What a caller gets that may not learn pods' names.

Numbers, booleans and the choices of a Literal stay. All other text is hidden unless its field is listed as public, so
a field that is added later leaks nothing. Sentences are never listed, since any of them may come to name a pod.
"""

from collections.abc import Mapping
from functools import cache
from typing import Any, Literal, TypeVar, get_args, get_origin

from msgspec import Struct
from msgspec.structs import fields, replace

from ..model import view

HIDDEN = "(hidden)"
# For each class, the fields that are shown whole. A field that holds further classes must not be listed.
Public = Mapping[type[Struct], tuple[str, ...]]
_Document = TypeVar("_Document", bound=Struct)

_OF_VIEW: Public = {
    view.NodeView: ("node", "version", "warns_of", "undecided"),
    view.ResourceView: ("name", "parent", "needs"),
    view.DeviceView: ("resource", "id", "name", "attributes", "capabilities", "numbers", "cordons"),
    view.PathView: ("host_path", "container_path", "mode", "resolved"),
    view.ProbeView: ("name",),
    view.HolderView: ("resource", "id"),
    view.HeldPathView: ("numbers", "first"),
    view.HardwareView: ("ids", "part", "name", "serial", "port", "names"),
    view.CordonView: ("key", "name", "serial", "port", "names"),
    view.SkipView: ("resource", "id", "code"),
    view.FailedProbeView: ("resource", "id", "device", "probe"),
    view.WaitView: ("resource", "id"),
    view.MissingView: ("resource", "id", "name", "path", "attributes", "others"),
    view.AbsentView: ("name",),
}


def without_names(document: _Document, public: Public = _OF_VIEW) -> _Document:
    shown = public.get(type(document), ())
    changes = {
        name: _hidden(getattr(document, name), choices, public)
        for name, choices in _fields_of(type(document))
        if name not in shown
    }
    return replace(document, **changes)


def _hidden(value: object, choices: frozenset[object], public: Public) -> object:
    if not value or isinstance(value, int | float):
        return value
    if isinstance(value, Struct):
        return without_names(value, public)
    if isinstance(value, tuple | list | frozenset):
        return tuple(_hidden(item, choices, public) for item in value)
    if isinstance(value, dict):
        return {}
    return value if isinstance(value, str) and value in choices else HIDDEN


@cache
def _fields_of(kind: type[Struct]) -> list[tuple[str, frozenset[object]]]:
    """Returns each field's name, with the values that its type spells out."""
    return [(field.name, _choices_in(field.type)) for field in fields(kind)]


def _choices_in(annotation: Any) -> frozenset[object]:
    if get_origin(annotation) is Literal:
        return frozenset(get_args(annotation))
    return frozenset(choice for part in get_args(annotation) for choice in _choices_in(part))
