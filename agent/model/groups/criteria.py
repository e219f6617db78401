"""Whether a node fits a `match`, and where it nearly does, why not."""

import json
from collections.abc import Iterator, Sequence

from msgspec import Struct
from msgspec.structs import replace

from ..facts import Entry, Facts
from ..glob import matches
from ..spec import Match
from . import kfd
from .usb import decimal_hint

# These are on a bus and have no nodes of their own; a match on them means all the nodes of the device.
BUSES_WITHOUT_NODES = ("pci", "platform")
# Reading these can block, so the scan leaves them out for a USB device that fails on another key.
_STRINGS = ("serial", "attribute")
WIDEN = "if this is the device, correct the match; `device-agent discover --suggest` writes one that fits"
FIX_IDS = "write the ids in hex, as lsusb prints them"
_LOAD_DRIVER = "load its kernel driver, and check that no program, such as brltty, has taken the device"


class Miss(Struct, frozen=True):
    """A node that nearly fits."""

    entry: Entry
    reason: str
    remedy: str
    # It has the ids that the match names, which makes it likelier to be the one that was meant.
    same_ids: bool = True


def fits(match: Match, entry: Entry, facts: Facts) -> bool:
    return differences(match, entry, uuids_of(entry, facts) if match.uuid else ()) == {}


def uuids_of(entry: Entry, facts: Facts) -> list[str]:
    """Those of the GPU that a node belongs to."""
    address = entry.hardware.name if entry.hardware else None
    gpus = facts.nvml.gpus if facts.nvml else ()
    nvidia = [gpu.uuid for gpu in gpus if entry.resolved == f"/dev/nvidia{gpu.minor}" or address == gpu.pci_address]
    return nvidia or kfd.uuids_of(entry, facts)


def place_of(entry: Entry) -> str:
    """The same for all the nodes of one USB or PCI device."""
    if entry.hardware:
        return entry.hardware.path
    return entry.chain[0].path if entry.chain else entry.resolved


def differences(match: Match, entry: Entry, uuids: Sequence[str] = ()) -> dict[str, list[str]] | None:
    """The keys that the node fails, with the values that it has instead. None for another kind of node."""
    # Most nodes are consoles and the like, and this is the quickest way to rule them out.
    if not entry.hardware and (match.vendor or match.product or match.serial or match.port or match.interface):
        return None
    if match.subsystem in BUSES_WITHOUT_NODES:
        parent = entry.hardware or next((folder for folder in entry.chain[1:] if folder.subsystem), None)
        if not parent or match.subsystem not in (parent.bus, parent.subsystem):
            return None
    elif match.subsystem and not (entry.chain and matches(match.subsystem, entry.chain[0].subsystem or "")):
        return None
    seen = entry.description
    tests = [
        (key, getattr(match, key), [seen.get(key)]) for key in ("vendor", "product", "serial", "port", "interface")
    ]
    tests.append(("driver", match.driver, [folder.driver for folder in entry.chain]))
    tests.append(("uuid", match.uuid, [*uuids]))
    for key, pattern in match.attributes.items():
        tests.append((f"attribute {key}", pattern, [folder.attributes.get(key) for folder in entry.chain]))
    for key, pattern in match.properties.items():
        tests.append((f"property {key}", pattern, [entry.properties.get(key)]))
    return {
        key: [value for value in values if value is not None]
        for key, pattern, values in tests
        if pattern is not None and not any(value is not None and _is_like(pattern, value) for value in values)
    }


def _is_like(pattern: str, value: str) -> bool:
    # Some devices pad their strings with blanks, and a config may have been written to suit.
    return matches(pattern, value) or matches(pattern, value.strip())


def misses(match: Match, facts: Facts, taken: set[str]) -> list[Miss]:
    """At most one for each piece of hardware. `taken` holds the places of the hardware that the group found."""
    found: dict[str, Miss] = {}
    with_nodes = set(taken)
    for entry in facts.nodes:
        failed = differences(match, entry, uuids_of(entry, facts) if match.uuid else ())
        if failed is None or place_of(entry) in taken:
            continue
        with_nodes.add(place_of(entry))
        failed = _certain(failed)
        same_ids = bool(match.vendor) and not {"vendor", "product"} & set(failed)
        one_off = not taken and len(failed) == 1 and "vendor" not in failed and all(failed.values())
        if failed and (same_ids or one_off):
            found.setdefault(place_of(entry), Miss(entry, _but(match, entry, failed), WIDEN, same_ids))
    if match.vendor or match.product:
        found |= {place_of(miss.entry): miss for miss in _usb_misses(match, facts, taken, with_nodes)}
    return list(found.values())


def near_misses(match: Match, facts: Facts, taken: set[str]) -> list[str]:
    """The reasons of `misses`."""
    return [miss.reason for miss in misses(match, facts, taken)]


def _usb_misses(match: Match, facts: Facts, taken: set[str], with_nodes: set[str]) -> Iterator[Miss]:
    """USB devices that lack the kind of node that is wanted, or whose ids were written in decimal."""
    for entry in facts.usb:
        seen = entry.description
        if place_of(entry) in taken:
            continue
        if hint := decimal_hint(match.vendor or seen["vendor"], match.product or seen["product"], seen):
            yield Miss(entry, hint, FIX_IDS)
        if place_of(entry) in with_nodes:
            continue
        failed = differences(replace(match, subsystem=None), entry) or {}
        # What only the missing node or its interface could have is no reason to doubt that this is the device.
        doubts = {
            key: values for key, values in failed.items() if not key.startswith(("interface", "driver", "property"))
        }
        same_ids = match.vendor and not {"vendor", "product"} & set(doubts)
        if not doubts or (same_ids and not any(doubts.values())):
            yield Miss(entry, f"{_introduce(entry)} but has no {match.subsystem or 'device'} node", _LOAD_DRIVER)
        elif same_ids:
            yield Miss(entry, _but(match, entry, _certain(doubts)), WIDEN)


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
    return (
        f"{seen['port']} is {seen.get('vendor')}:{seen.get('product')}" if "port" in seen else f"{entry.path} is here"
    )
