"""The device files that nearly fit a `match`, and why they do not."""

import itertools
import json
from collections.abc import Callable, Iterator
from functools import partial

from msgspec import Struct
from msgspec.structs import replace

from ...model.facts import Entry, Facts
from ...model.spec import Match
from .index import BUSES_WITHOUT_NODES, Hardware, Index, common, differences, uuids_of

_IDS = ("vendor", "product")
# Reading these can block, so the scan leaves them out for a USB device that fails on another key.
_STRINGS = ("serial", "attribute")
# Only a device file or its interface has these, so they are no reason to doubt a device that lacks its file.
_OF_NODES = ("interface", "driver", "property")
WIDEN = "if this is the device, correct the match; `device-agent discover --suggest` writes one that fits"
_FIX_IDS = "write the ids in hex, as lsusb prints them"
_LOAD_DRIVER = "load its kernel driver, and check that no program, such as brltty, has taken the device"


# Why a device file that nearly fits does not, and the remedy.
Miss = tuple[str, str]


class Suspects(Struct, frozen=True):
    """Device files that nearly fit in one way. There may be hundreds, and only a few are put into words."""

    index: Index
    numbers: set[int]
    explain: Callable[[Entry], Miss]
    # They have the ids that the match names, which makes them likelier to be what was meant.
    same_ids: bool = True


def suspects(match: Match, hardware: Hardware, taken: set[str]) -> Iterator[Suspects]:
    """The likeliest come first. `taken` holds the places of the hardware that the group found."""
    nodes, raw = hardware.nodes, hardware.usb
    # Most of the presets' matches are for a maker of which the node has nothing.
    vendors = _readings(match.vendor) if match.vendor else ()
    if vendors and not any(index.like("vendor", vendor) for index in (nodes, raw) for vendor in vendors):
        return
    explain = partial(_node_miss, match, hardware.facts)
    if match.vendor and nodes.like("vendor", match.vendor):
        same = common([nodes.of_kind(match), *_passing(match, nodes, _IDS)])
        yield Suspects(nodes, same - nodes.fitting(match) - nodes.at(taken), explain)
    if (match.vendor or match.product) and match.subsystem not in BUSES_WITHOUT_NODES:
        keys = _IDS if match.vendor else tuple(key for key in match.patterns if not key.startswith(_OF_NODES))
        bare = common([hardware.usb_without_nodes(match), *_passing(match, raw, keys)])
        yield Suspects(raw, bare - raw.at(taken), partial(_raw_miss, match))
        hints = in_decimal(match.vendor, match.product, raw)
        yield replace(hints, numbers=hints.numbers - raw.at(taken))
    if not taken:
        yield Suspects(nodes, _one_off(match, nodes), explain, same_ids=False)


def in_decimal(vendor: str | None, product: str | None, raw: Index) -> Suspects:
    """Returns the USB devices that these ids would fit if they were read as decimal.

    generic-device-plugin reads an unquoted id in a file as decimal, and a config may have been bent to suit that.
    """
    ids = {key: text for key, text in zip(_IDS, (vendor, product), strict=True) if text}
    exact = common(raw.equal(key, text) for key, text in ids.items())
    found: set[int] = set()
    for forms in itertools.product(*map(_readings, ids.values())):
        found |= common(raw.equal(key, form) for key, form in zip(ids, forms, strict=True))

    def explain(entry: Entry) -> Miss:
        seen = entry.description
        ids = f"{seen['vendor']}:{seen['product']}"
        return f"ids are hex, but read as decimal they fit {seen['port']}: for that device write {ids}", _FIX_IDS

    return Suspects(raw, found - exact, explain)


def _readings(written: str) -> set[str]:
    """Returns an id as it is, and in hex if it was meant as decimal."""
    return {written, f"{int(written):04x}"} if written.isdigit() else {written}


def _passing(match: Match, index: Index, keys: tuple[str, ...]) -> list[set[int]]:
    return [index.like(key, pattern) for key, pattern in match.patterns.items() if key in keys]


def _one_off(match: Match, nodes: Index) -> set[int]:
    """Returns those that have another value for one key, which is not the vendor. See `_certain` for the strings."""
    patterns = match.patterns
    found: set[int] = set()
    for key in patterns.keys() - {"vendor"}:
        others = [name for name in patterns if name != key]
        if not key.startswith(_STRINGS):
            others = [name for name in others if not name.startswith(_STRINGS)]
        alike = common([nodes.of_kind(match), nodes.like(key, "*"), *_passing(match, nodes, tuple(others))])
        found |= alike - nodes.like(key, patterns[key])
    return found


def _node_miss(match: Match, facts: Facts, entry: Entry) -> Miss:
    failed = _certain(differences(match, entry, uuids_of(entry, facts) if match.uuid else ()) or {})
    return _but(match, entry, failed), WIDEN


def _raw_miss(match: Match, entry: Entry) -> Miss:
    """The entry is a USB device that lacks the kind of device file that is wanted."""
    failed = differences(replace(match, subsystem=None), entry) or {}
    doubts = {key: values for key, values in failed.items() if not key.startswith(_OF_NODES)}
    if any(doubts.values()):
        return _but(match, entry, _certain(doubts)), WIDEN
    return f"{_introduce(entry)} but has no {match.subsystem or 'device'} node", _LOAD_DRIVER


def _certain(failed: dict[str, list[str]]) -> dict[str, list[str]]:
    """Where another key fails too, the device's strings may not have been read."""
    return {key: values for key, values in failed.items() if not key.startswith(_STRINGS)} or failed


def quoted(value: str | dict[str, str]) -> str:
    """Shows blanks and odd signs, in a form that a config takes."""
    return json.dumps(value, ensure_ascii=False)


def wanted(match: Match) -> str:
    keys = {key: getattr(match, key) for key in match.__struct_fields__}
    return "{" + ", ".join(f"{key}: {quoted(value)}" for key, value in keys.items() if value) + "}"


def _but(match: Match, entry: Entry, failed: dict[str, list[str]]) -> str:
    parts = []
    for key, values in failed.items():
        if key in ("product", "port") and values:
            # The introduction has the device's own.
            parts.append(f"the match asks for {key} {quoted(getattr(match, key))}")
        else:
            parts.append(f"its {key} is {quoted(values[0]) if values else 'not set'}")
    return f"{_introduce(entry)} but {' and '.join(parts)}"


def _introduce(entry: Entry) -> str:
    seen = entry.description
    if "port" not in seen:
        return f"{entry.path} is here"
    return f"{seen['port']} is {seen.get('vendor')}:{seen.get('product')}"
