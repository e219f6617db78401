"""Why a workload stays as it is, and the entry for the chart's values that would mend that. No I/O."""

import re
from collections.abc import Collection, Iterable
from datetime import UTC, datetime

from msgspec import Struct

from ....config.values import PART
from ....discovery.hardware.listing import Names, Suggestion, as_yaml, literal, under_devices, warning_of
from .hardware import RAW_USB, NodeHardware, Reach
from .scope import Site

NO_HARDWARE = (
    "Plug it in, or remove the mount if the program does without it. If it is there, offer that path in the values, by "
    "an entry with `paths`."
)
NO_LABELS = "Only the nodes' labels tell where it may run, so ask for the right to list nodes."


class Entry(Struct, frozen=True):
    fields: Suggestion
    # Why to think twice about it.
    risk: str | None = None


class Refusal(Exception):
    """The text is whole sentences for the user."""

    def __init__(self, text: str, entry: Entry | None = None) -> None:
        super().__init__(text)
        self.entry = entry


def entry_for(site: Site, node: NodeHardware, reach: Reach) -> Entry:
    """Returns a resource that gives this hardware alone, at that path."""
    found = node.found(reach)
    file = next((file for _, file in found if file in node.items), found[0][1])
    item = node.items.get(file)
    units = [unit for offer in node.offers.values() for unit in offer.units if file in unit.files.values()]
    risk = item.risk if item else None
    if restricted := [unit.device.resource for unit in units if site.rules.label_for(unit.device.resource)]:
        risk = f"{restricted[0]} is restricted, and any pod could ask for this name unless you restrict it too"
    if item and item.suggestion and _has_own_names(reach, found):
        return Entry(item.suggestion | {"nodes": {"names": [node.name]}}, risk)
    # An item's attributes are those of its first file, which may be another port of the stick.
    seen = next((unit.device.attributes for unit in units if len(unit.device.nodes) == 1), {})
    if item and (len(item.nodes) == 1 or file.startswith(RAW_USB)):
        seen = item.attributes
    is_port = bool(re.fullmatch("/dev/tty(USB|ACM)[0-9]+", file)) and found == [(reach.inside, file)]
    group: Suggestion = {"paths": [{"path": literal(reach.host), "mountPath": reach.inside}]}
    by_serial = False
    if seen.get("bus") == "usb" and (is_port or (file.startswith(RAW_USB) and reach.keeps_its_path)):
        by_serial = len(site.with_serial[seen.get("serial", "")]) == 1
        keys = ("vendor", "product", "serial" if by_serial else "port", *(["interface"] if is_port else []))
        match = {key: literal(seen[key]) for key in keys if key in seen}
        group = {"match": {"subsystem": "tty" if is_port else "usb", **match}}
        group |= {"mountPath": reach.inside} if is_port else {"live": True}
    elif (slots := max((unit.device.slots for unit in units), default=1)) > 1:
        group["count"] = slots
    label = seen.get("productName") or reach.host.rpartition("/")[2]
    name = re.sub("[^a-z0-9]+", "-", label.lower())[:40].strip("-")
    fields: Suggestion = {"name": f"own-{name}".rstrip("-"), "groups": [group]}
    return Entry(fields if by_serial else fields | {"nodes": {"names": [node.name]}}, risk)


def _has_own_names(reach: Reach, found: list[tuple[str, str]]) -> bool:
    """Whether the container goes by the kernel's names, as a suggestion gives them. A stick's may be renamed."""
    is_by_kernel = reach.keeps_its_path and any(path == file for path, file in found)
    return is_by_kernel and not reach.host.startswith("/dev/tty")


def as_values(entries: Iterable[Entry], configured: Collection[str]) -> list[str]:
    """Returns lines to append to the chart's values, under a new key as `suggest` does."""
    names, lines = Names(configured), []
    for entry in {str(entry): entry for entry in entries}.values():
        name = names.take(entry.fields.get("name") or entry.fields["preset"])
        # A preset's entry needs a name only where the preset's own is taken.
        fields = entry.fields if name == entry.fields.get("preset") else entry.fields | {"name": name}
        lines += as_yaml(fields, warning=warning_of(entry.risk))
    if not (devices := under_devices(lines)):
        return []
    key = f"{PART}{datetime.now(UTC):%Y%m%d-%H%M%S}:"
    return [f"# {key}" if devices[0].startswith("#") else key, *(f"  {line}" for line in devices)]
