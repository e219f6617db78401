"""Whether a node fits a `match`, and where it nearly does, why not."""

from msgspec.structs import replace

from ..facts import Entry, Facts
from ..glob import matches
from ..spec import Match
from .usb import decimal_hint

# These are on a bus and have no nodes of their own; a match on them means all the nodes of the device.
BUSES_WITHOUT_NODES = ("pci", "platform")


def differences(match: Match, entry: Entry) -> dict[str, list[str]] | None:
    """The keys that the node fails, with the values that it has instead. None for another kind of node."""
    # Most nodes are consoles and the like, and this is the quickest way to rule them out.
    if not entry.hardware and (match.vendor or match.product or match.serial or match.port or match.interface):
        return None
    if match.subsystem in BUSES_WITHOUT_NODES:
        parent = entry.hardware or next((folder for folder in entry.chain[1:] if folder.subsystem), None)
        if not parent or match.subsystem not in (parent.bus, parent.subsystem):
            return None
    elif match.subsystem and not matches(match.subsystem, entry.chain[0].subsystem or ""):
        return None
    seen = entry.description
    tests = [
        (key, getattr(match, key), [seen.get(key)]) for key in ("vendor", "product", "serial", "port", "interface")
    ]
    tests.append(("driver", match.driver, [folder.driver for folder in entry.chain]))
    for key, pattern in match.attributes.items():
        tests.append((f"attribute {key}", pattern, [folder.attributes.get(key) for folder in entry.chain]))
    for key, pattern in match.properties.items():
        tests.append((f"property {key}", pattern, [entry.properties.get(key)]))
    return {
        key: [value for value in values if value is not None]
        for key, pattern, values in tests
        if pattern is not None and not any(value is not None and matches(pattern, value) for value in values)
    }


def near_misses(match: Match, facts: Facts, taken: set[str]) -> list[str]:
    """`taken` holds the sysfs paths of the hardware that the group found."""
    reasons: dict[str, str] = {}
    for entry in facts.nodes:
        failed, hardware = differences(match, entry), entry.hardware
        place = (hardware or entry.chain[0]).path
        if failed is None or place in taken:
            continue
        same_ids = match.vendor and not {"vendor", "product"} & set(failed)
        one_off = not taken and len(failed) == 1 and "vendor" not in failed and all(failed.values())
        if failed and (same_ids or one_off):
            reasons.setdefault(place, _but(entry, failed))
    for entry in facts.usb if match.vendor or match.product else ():
        seen, place = entry.description, entry.chain[0].path
        if place in taken:
            continue
        failed = differences(replace(match, subsystem=None), entry) or {}
        # What only the missing node or its interface could have is no reason to doubt that this is the device.
        if all(key in ("interface", "driver") or key.startswith("property") for key in failed):
            nodes = f"{match.subsystem or 'device'} node"
            reasons.setdefault(place, f"{_introduce(entry)} but has no {nodes}; is its driver loaded?")
        elif match.vendor and not {"vendor", "product"} & set(failed):
            reasons.setdefault(place, _but(entry, failed))
        elif hint := decimal_hint(match.vendor or seen["vendor"], match.product or seen["product"], seen):
            reasons[place] = hint
    return list(reasons.values())


def wanted(match: Match) -> str:
    keys = {key: getattr(match, key) for key in match.__struct_fields__}
    return "{" + ", ".join(f"{key}: {value}" for key, value in keys.items() if value) + "}"


def _but(entry: Entry, failed: dict[str, list[str]]) -> str:
    facts = (f"its {key} is {values[0] if values else 'not set'}" for key, values in failed.items())
    return f"{_introduce(entry)} but {' and '.join(facts)}"


def _introduce(entry: Entry) -> str:
    seen = entry.description
    return (
        f"{seen['port']} is {seen.get('vendor')}:{seen.get('product')}" if "port" in seen else f"{entry.path} is here"
    )
