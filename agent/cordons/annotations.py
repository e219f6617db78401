"""Cordons, as the Node's annotations store them. The commands write these, and the agent reads them.

    device-agent/cordon.KEY   {"version": 1, "name", "serial", "port", "names"}
    device-agent/drain.KEY    "true", for as long as `drain` runs

Each cordon has annotations of its own, so that two users never write over each other. KEY alone says which hardware is
meant. The value only describes it, for when it is unplugged, so a cordon whose value is damaged still holds.
"""

import re
from collections.abc import Mapping

import msgspec
from msgspec import Struct

from ..model.facts import printable
from ..model.view import CordonView, HardwareView

CORDON, DRAIN = "device-agent/cordon.", "device-agent/drain."
_VERSION = 1
_KEY = re.compile(r"[a-z0-9-]+-[0-9a-f]{16}(\.[0-9a-f]{8})?")


class _Header(Struct):
    version: int


class _Value(_Header):
    name: str
    serial: str = ""
    port: str = ""
    names: tuple[str, ...] = ()


def value_for(hardware: HardwareView) -> str:
    value = _Value(_VERSION, hardware.name, hardware.serial, hardware.port, hardware.names)
    return msgspec.json.encode(value).decode()


def cordons_in(annotations: Mapping[str, str]) -> tuple[tuple[CordonView, ...], list[str]]:
    """Returns the cordons, and warnings about the annotations that are wrong."""
    cordons, warnings = [], []
    for annotation in sorted(name for name in annotations if name.startswith(CORDON)):
        key = annotation.removeprefix(CORDON)
        if not _KEY.fullmatch(key):
            warnings.append(f"the Node's annotation {annotation} names no device; remove it, and use `cordon`")
            continue
        try:
            value = _decoded(annotations[annotation])
        except (ValueError, RecursionError) as error:
            value = _Value(_VERSION, key)
            warnings.append(
                f"cannot read the Node's annotation {annotation} ({printable(str(error))}). The cordon holds all the "
                f"same; cordon the device again, or uncordon {key}"
            )
        described = {"name": printable(value.name), "serial": value.serial, "port": value.port}
        cordons.append(CordonView(key=key, names=value.names, draining=DRAIN + key in annotations, **described))
    return tuple(cordons), warnings


def _decoded(text: str) -> _Value:
    version = msgspec.json.decode(text, type=_Header).version
    if version != _VERSION:
        raise ValueError(f"it has version {version}, and this release reads {_VERSION}")
    return msgspec.json.decode(text, type=_Value)
