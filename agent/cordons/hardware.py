"""Which hardware each device is, whatever resource offers it, and which devices the cordons therefore withhold.

A cordon's key is made from the hardware's identity, so these formulas never change. Where it cannot be told whether
hardware is the cordoned one, it counts as that.
"""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import lru_cache

from msgspec.structs import replace

from ..matching.identity import Serial, Usb, former_self, steady, steady_usb, usb_of
from ..matching.places import lasting, lasting_place
from ..model.device import Device, Family, title_of
from ..model.facts import Entry, printable
from ..model.names import digest
from ..model.view import CordonView, HardwareView

_UNREAD = "waiting for this Node's cordons to be read"


def with_cordons(
    families: Sequence[Family],
    cordons: Collection[CordonView],
    known: tuple[Serial, ...],
    links: Mapping[str, list[str]],
    *,
    unread: bool,
) -> list[Family]:
    """`links` are those in /dev, by their target. While `unread`, any device may have been cordoned."""
    hardware = _Identities(families, cordons, known).hardware(links)

    def marked(device: Device) -> Device:
        device = replace(device, hardware=tuple(hardware[entry.resolved] for entry in _own_entries(device)))
        covering = device.covered_by(cordons)
        device = replace(device, draining=any(cordon.draining for cordon in covering))
        if device.withheld:
            return replace(device, cordoned=bool(covering))
        if covering:
            return replace(device, cordoned=True, withheld="it is cordoned", withheld_code="cordon")
        return replace(device, withheld=_UNREAD) if unread else device

    return [
        replace(family, devices=tuple(map(marked, family.devices)), pending=family.pending or unread)
        for family in families
    ]


def _own_entries(device: Device) -> list[Entry]:
    """Leaves out what all the resource's devices get, such as /dev/snd/timer."""
    nodes = [node for node in device.nodes if not node.shared] or device.nodes
    return [entry for node in nodes for entry in (node.entry, *node.entry.below)]


class _Identities:
    def __init__(self, families: Sequence[Family], cordons: Collection[CordonView], known: tuple[Serial, ...]) -> None:
        self._cordons, self._known = cordons, known
        self._records = {(record.model, record.serial): record for record in known}
        # By the device file that they lead to: the entries of all resources, and what NVML says of it.
        self._entries: dict[str, list[Entry]] = defaultdict(list)
        self._gpus: dict[str, dict[str, str]] = {}
        # By model and serial: where such devices are plugged in.
        self._ports: dict[tuple[str, str], set[str]] = defaultdict(set)
        for device in (device for family in families for device in family.devices):
            for entry in _own_entries(device):
                self._entries[entry.resolved].append(entry)
                if device.seed.startswith("nvidia"):
                    self._gpus[entry.resolved] = device.attributes
                if usb := usb_of(entry):
                    self._ports[usb.model, usb.serial].add(steady(usb.port, known))

    def hardware(self, links: Mapping[str, list[str]]) -> dict[str, HardwareView]:
        """Returns the hardware behind each device file."""
        found = {file: self._hardware_of(file, links.get(file, ())) for file in self._entries}
        # Whoever has a folder has the device files in it, also where the scan has not opened it.
        folders = [file for file, entries in self._entries.items() if entries[0].kind == "folder"]
        for folder in folders:
            inside = (id for file in self._entries if file.startswith(f"{folder}/") for id in found[file].ids)
            found[folder] = replace(found[folder], ids=tuple(dict.fromkeys((*found[folder].ids, *inside))))
        return found

    def _hardware_of(self, file: str, links: Collection[str]) -> HardwareView:
        entry = self._entries[file][0]
        # A link that the config names comes first: with no sysfs, it is all that follows the device.
        paths = [*sorted({alias.path for alias in self._entries[file]} - {file}), file]
        seen = self._gpus.get(file, entry.description)
        part = ""
        if file in self._gpus:
            ids = [_pci_id(seen) if "pciAddress" in seen else _id("gpu", seen["uuid"])]
            if "migProfile" in seen:
                part = seen["uuid"]
        elif usb := steady_usb(entry, self._known):
            # A device that came back as something else is what it was again once it is reset, so that comes first.
            selves = dict.fromkeys((former_self(usb, self._known), usb))
            ids = [id for identity in selves for id in self._usb_ids(identity, entry)]
            if entry.chain[0].subsystem == "tty":
                part = entry.inherited("bInterfaceNumber") or ""
        elif entry.hardware:
            ids = [_pci_id(seen)]
            card = steady(entry.hardware.path, self._known)
            part, old = (place.removeprefix(card) for place in self._places(entry))
            if any(cordon.key == f"{ids[0]}.{digest(old)}" for cordon in self._cordons):
                part = old
        elif entry.chain and not entry.chain[0].path.startswith("/sys/devices/virtual/"):
            ids = [_id("sys", place) for place in dict.fromkeys(self._places(entry))]
        else:
            ids = [_id("path", path) for path in paths]
            # An NVMe drive that can have several paths is virtual.
            if entry.chain and entry.chain[0].lasting:
                ids.insert(0, _id("sys", lasting_place(entry)))
        if entry.kind == "interface":
            paths.append(entry.name)
        return HardwareView(
            ids=tuple(ids),
            part=part and digest(part),
            name=title_of(seen, [file], [entry]),
            serial=seen.get("serial", "").strip(),
            port=seen.get("port") or seen.get("pciAddress", ""),
            names=tuple(dict.fromkeys([*paths, *map(printable, links), *([seen["uuid"]] if "uuid" in seen else [])])),
        )

    def _usb_ids(self, usb: Usb, entry: Entry) -> Iterator[str]:
        """Follows matching/identity.py, which remembers only what a `match` finds."""
        kind, port = f"usb-{usb.model}", steady(usb.port, self._known)
        by_serial, by_port = _id(kind, usb.serial), _id(kind, f"{usb.serial} in {port}")
        record = self._records.get((usb.model, usb.serial), Serial(usb.model, usb.serial))
        here = self._ports[usb.model, usb.serial]
        is_twin = port != record.owner and (port in record.twins or len(here) > 1)
        if not usb.serial or (is_twin and record.owner):
            yield by_port
        else:
            yield from (by_port, by_serial) if is_twin else (by_serial, by_port)
        if entry.hardware and "serial" in entry.hardware.unreadable:
            prefix = by_port.rpartition("-")[0]
            yield from (cordon.key.partition(".")[0] for cordon in self._cordons if cordon.key.startswith(prefix))

    def _places(self, entry: Entry) -> tuple[str, str]:
        """The sysfs folder of what the device file belongs to: as it lasts, and as older cordons have it."""
        own = entry.chain[0]
        parent = own.path.rpartition(f"/{own.subsystem}/")[0]
        if own.subsystem == "tty" or parent in ("", "/sys/devices", "/sys/devices/platform"):
            old = own.path
        else:
            old = re.sub(r"/nvme/nvme[0-9]+$", "", parent)
        # Such a file's own name has a number too.
        place = lasting_place(entry) if old == own.path and own.lasting and not parent else lasting(entry, old)
        return steady(place.removesuffix("/nvme/nvme"), self._known), steady(old, self._known)


def _pci_id(seen: Mapping[str, str]) -> str:
    return _id(f"pci-{seen.get('vendor', '')}-{seen.get('product', '')}", seen["pciAddress"])


@lru_cache(maxsize=1024)
def _id(kind: str, identity: str) -> str:
    """The result is fit for an annotation's name."""
    return f"{re.sub('[^a-z0-9]+', '-', kind.lower())[:16].strip('-')}-{digest(identity, 16)}"
