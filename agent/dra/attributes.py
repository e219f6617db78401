"""A device's attributes, and the CEL that selects by them.

A device may have 32 attributes of 64 bytes, and a GPU has more capabilities than that. So capabilities are written as
lists, ",H264Main,H264High,", over as many attributes as it takes. The attribute's domain says what its list means, and
a selector looks through the whole domain, so it need not know where an entry landed.
"""

import re
from collections.abc import Collection, Iterable

from ..cluster.api import Json
from ..model.device import Device
from ..model.facts import printable
from ..model.names import digest

MAX_ATTRIBUTES = 32
_MAX_VALUE = 64
_NUMBERS = ("numaNode", "memoryMiB")
# Ours for the names that all drivers share, by which a claim can ask for a GPU and a network card that are close.
_STANDARD = {"pcieRoot": "pcieRoot", "numaNode": "numaNode", "pciAddress": "pciBusID"}
_PROFILE = re.compile(r"VAProfile([A-Za-z0-9_]+)(?:-(decode|encode))?")


def describe(driver: str, resource: str, device: Device, wanted: Collection[str]) -> tuple[Json, list[str]]:
    """The attributes, and the capabilities that found no room. Those in `wanted` are placed first."""
    facts = device.attributes | {"id": device.key}
    # It has only its standard name.
    facts.pop("pcieRoot", None)
    if device.nodes:
        facts["path"] = device.nodes[0].entry.path
    attributes: Json = {"resource": {"string": _resource_value(resource)}}
    for key, text in facts.items():
        attributes[key] = _value(key, text)
    room = _room(device, attributes)
    lists, left_out = _packed(sorted(device.capabilities, key=lambda one: (one not in wanted, one)), room)
    for kind, values in lists.items():
        attributes |= {f"{kind}.{driver}/list{number}": {"string": text} for number, text in enumerate(values)}
    return attributes, left_out


def with_standard_names(device: Device, attributes: Json) -> Json:
    """They take the room that is left, so that they cost no capability its place."""
    known = [key for key in _STANDARD if key in device.attributes][: _room(device, attributes)]
    standard = {f"resource.kubernetes.io/{_STANDARD[key]}": _value(key, device.attributes[key]) for key in known}
    return attributes | standard


def selector(driver: str, resource: str, needs: Iterable[str]) -> str:
    """The driver is tested first: an attribute that another driver's device lacks is an error, not false."""
    tests = [f'device.driver == "{driver}"', f'device.attributes["{driver}"].resource == "{_resource_value(resource)}"']
    for kind, word in map(_entry, sorted(needs)):
        tests.append(f'device.attributes["{kind}.{driver}"].exists(_, v, v.contains(",{word},"))')
    return " &&\n".join(tests)


def has(driver: str, attributes: Json, capability: str) -> bool:
    """What `selector` asks of a device."""
    kind, word = _entry(capability)
    lists = (value.get("string", "") for key, value in attributes.items() if key.startswith(f"{kind}.{driver}/"))
    return any(f",{word}," in text for text in lists)


def _value(key: str, text: str) -> Json:
    if key in _NUMBERS:
        return {"int": int(text)}
    return {"string": printable(text).encode()[:_MAX_VALUE].decode(errors="ignore")}


def _room(device: Device, attributes: Json) -> int:
    # A capacity counts as an attribute.
    capacities = 1 if device.units == "memory" else 0
    return MAX_ATTRIBUTES - capacities - len(attributes)


def _packed(capabilities: list[str], room: int) -> tuple[dict[str, list[str]], list[str]]:
    lists: dict[str, list[str]] = {}
    left_out = []
    for capability in capabilities:
        kind, word = _entry(capability)
        values = lists.setdefault(kind, [])
        at = next((at for at, text in enumerate(values) if len(text) + len(word) < _MAX_VALUE), None)
        if at is not None:
            values[at] += f"{word},"
        elif room > 0:
            values.append(f",{word},")
            room -= 1
        else:
            left_out.append(capability)
    return lists, left_out


def _entry(capability: str) -> tuple[str, str]:
    """Which list a capability is in, and as what word. No word holds a sign that means anything in a list or in CEL."""
    profile = _PROFILE.fullmatch(capability)
    kind, word = (profile[2] or "profile", profile[1]) if profile else ("has", capability)
    return kind, _fitted(word, re.sub(r"[^A-Za-z0-9._-]", "_", word), _MAX_VALUE - 2)


def _resource_value(resource: str) -> str:
    return _fitted(resource, resource, _MAX_VALUE)


def _fitted(text: str, safe: str, length: int) -> str:
    """The hash keeps two texts apart that differ only in what is cut or replaced."""
    return text if text == safe and len(text) <= length else f"{safe[: length - 9]}-{digest(text)}"
