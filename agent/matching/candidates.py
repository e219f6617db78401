"""Which resources a device file could go to, by what is known of it without asking the device."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import product

from ..model.facts import Entry
from ..model.glob import is_pattern, matches
from ..model.spec import Resource
from .groups.index import BUSES_WITHOUT_NODES

# A subsystem, a vendor and a product. None is any.
_Kind = tuple[str | None, str | None, str | None]


class Candidates:
    def __init__(self, resources: Sequence[Resource]) -> None:
        # For each kind that is asked for: the resources that ask, with the sysfs attributes that they go by.
        self._wanted: dict[_Kind, dict[str, set[str]]] = defaultdict(lambda: defaultdict(set))
        self._answers: dict[_Kind, dict[str, set[str]]] = {}
        for resource in resources:
            excluding = excluding_attributes(resource)
            for group in resource.groups:
                for spec in group.usb:
                    self._wanted["usb", spec.vendor, spec.product][resource.name] |= excluding
                for match in group.match:
                    subsystem = None if match.subsystem in BUSES_WITHOUT_NODES else match.subsystem or None
                    # Only USB and PCI devices have these, and a host has dozens of consoles.
                    vendor = match.vendor or ("*" if match.serial or match.port or match.interface else None)
                    attributes = {*match.attributes, *excluding}
                    self._wanted[subsystem, vendor, match.product][resource.name] |= attributes
                    # A device that lacks its file, perhaps for want of a driver, is explained from its raw one.
                    if match.vendor or match.product:
                        self._wanted["usb", match.vendor, match.product][resource.name] |= attributes
        self._globs = [kind for kind in self._wanted if any(part and is_pattern(part) for part in kind)]

    def takers(self, entry: Entry) -> dict[str, set[str]]:
        """Returns the resources by name, each with the sysfs attributes that it needs read."""
        seen = entry.description if entry.hardware else {}
        kind = entry.chain[0].subsystem or entry.chain[0].bus or "", seen.get("vendor"), seen.get("product")
        if kind not in self._answers:
            found = self._answers[kind] = defaultdict(set)
            exact = product((kind[0], None), (kind[1], None), (kind[2], None))
            by_glob = (patterns for patterns in self._globs if all(map(_fits, patterns, kind)))
            for wanted in (*exact, *by_glob):
                for name, attributes in self._wanted.get(wanted, {}).items():
                    found[name] |= attributes
        return self._answers[kind]


def excluding_attributes(resource: Resource) -> set[str]:
    """Returns the sysfs attributes that are read of every device that the resource finds."""
    of_gpus = (match for group in resource.groups if group.nvidia for match in group.match)
    return {name for match in (*resource.exclude, *of_gpus) for name in match.attributes}


def _fits(pattern: str | None, value: str | None) -> bool:
    return not pattern or (value is not None and matches(pattern, value))
