"""Whether a device file that fails a match may still be the hardware that was meant."""

from difflib import SequenceMatcher

from ...model.facts import Entry
from ...model.spec import Match
from .index import differences

# These say where a device is, and nothing of what it is.
_PLACES = ("port", "interface")
# Three digits of an id's four.
_ALIKE = 0.75


def could_be(match: Match, entry: Entry) -> bool:
    """It is in another place, or has the right ids or serial, or what it has looks like a slip of the pen."""
    patterns, failed = match.patterns, differences(match, entry) or {}
    right = patterns.keys() - failed.keys()
    if "serial" in right or {"vendor", "product"} <= right:
        return True
    # The scan leaves out the strings of a device that fails on another key.
    failed = {key: had for key, had in failed.items() if had} or failed
    # A UUID is not read here, and a vendor's hardware may well be under another driver.
    excused = (*_PLACES, "uuid", *(["driver"] if "vendor" in right else []))
    return all(key in excused or any(_is_alike(patterns[key], value) for value in had) for key, had in failed.items())


def _is_alike(pattern: str, value: str) -> bool:
    wanted, had = pattern.strip("* ").casefold(), value.strip().casefold()
    return wanted in had or SequenceMatcher(None, wanted, had).ratio() >= _ALIKE
