"""What one survey found, indexed by what a grant records of its hardware."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING

from msgspec.structs import replace

from ..matching.groups.match import in_kernel_order, role_of
from ..matching.groups.vfio import is_group, mediated_device
from ..matching.identity import Serial, Usb, former_self, steady, steady_usb
from ..matching.matching import Found
from ..matching.places import lasting_place
from ..model import interfaces
from ..model.device import Device
from ..model.facts import Entry, Facts
from ..model.spec import Resource
from .grant import Grant, config_for

if TYPE_CHECKING:
    from .locate import Location


class Inventory:
    def __init__(
        self,
        facts: Facts,
        known: tuple[Serial, ...] = (),
        found: Sequence[Found] = (),
        majors: Mapping[str, int] = {},
    ) -> None:
        """`found` has the devices of each config that the scan has an answer for, those that grants record included.

        `majors` are this boot's, for the subsystems that have no fixed one.
        """
        self.facts, self.known, self.found, self.majors = facts, known, found, majors
        # Each partial grant that the survey was asked about, as far as it is now known.
        self.completed: Mapping[Grant, Grant] = {}
        # What `locate` has answered. The survey asks first, in its thread, which spares the loop that work.
        self.locations: dict[Grant, Location | None] = {}
        # Whether some resource needs fences, and this node has them.
        self.can_fence = False
        # Whether the agent can make device files in its state folder.
        self.can_mknod = False
        self._configs: dict[str, list[tuple[Resource, list[Device]]]] = {}

    def with_found(self, found: Sequence[Found]) -> "Inventory":
        other = Inventory(self.facts, self.known, found, self.majors)
        other.completed = self.completed
        return other

    def devices_of(self, config: Resource | None) -> list[Device] | None:
        """What a grant's config finds. None where the survey was not asked, or has no answer yet."""
        for other, devices in self._configs_of(config.name) if config else ():
            if other == config:
                return devices
        return None

    def at_path(self, path: str) -> Entry | None:
        """None where the survey was not asked, or has no answer yet."""
        return self._offered_paths.get(path) or self.facts.held.get(path)

    def siblings(self, usb: Usb | None, place: str, role: str) -> list[Entry]:
        """The device files that differ only in their number, in the kernel's order."""
        entries = self.on_usb.get(usb, ()) if usb else self._off_usb.get(place, ())
        alike = [entry for entry in entries if kind_of(entry) == role and place in self._places_of(entry)]
        return sorted(alike, key=lambda entry: in_kernel_order(entry.path))

    def place_of(self, entry: Entry) -> str:
        """As in GrantedFile."""
        is_on_usb = entry.hardware is not None and entry.hardware.bus == "usb"
        place = (entry.inherited("bInterfaceNumber") or "") if is_on_usb else steady(lasting_place(entry), self.known)
        if entry.kind == "interface" and not interfaces.is_virtual(entry):
            return f"{place}:{interfaces.channel_of(entry, self.facts)}"
        # Nothing but its name tells one of a board's UARTs from the next.
        return f"{place}:{entry.name}" if entry.chain[0].subsystem == "tty" and not is_on_usb else place

    def _places_of(self, entry: Entry) -> set[str]:
        """The grants of earlier releases know a mediated device only by its IOMMU group's folder."""
        is_mediated = is_group(entry) and mediated_device(entry)
        return {self.place_of(entry), entry.chain[0].path} if is_mediated else {self.place_of(entry)}

    def usb_that_is(self, model: str, serial: str) -> list[tuple[Usb, Usb]]:
        """The devices that have these ids, or had them before they came back. Each is given as it is, and as it was."""
        return self._by_serial.get((model, serial), [])

    @cached_property
    def on_usb(self) -> dict[Usb, list[Entry]]:
        """The device files of each USB device, unless it cannot be told which device that is."""
        found = defaultdict(list)
        for entry in self.facts.nodes:
            usb = steady_usb(entry, self.known)
            if usb and entry.hardware and "serial" not in entry.hardware.unreadable:
                found[usb].append(entry)
        return dict(found)

    @cached_property
    def _by_serial(self) -> dict[tuple[str, str], list[tuple[Usb, Usb]]]:
        found = defaultdict(list)
        for usb in self.on_usb:
            for identity in {usb, former_self(usb, self.known)}:
                found[identity.model, identity.serial].append((usb, identity))
        return dict(found)

    @cached_property
    def _off_usb(self) -> dict[str, list[Entry]]:
        found = defaultdict(list)
        for entry in self.facts.nodes:
            if not entry.hardware or entry.hardware.bus != "usb":
                for place in self._places_of(entry):
                    found[place].append(entry)
        return dict(found)

    def _configs_of(self, name: str) -> list[tuple[Resource, list[Device]]]:
        if name not in self._configs:
            configs = self._configs[name] = []
            # A config that only a grant still has is surveyed under its name and a further word.
            for found in (found for found in self.found if found.resource.name.partition(" ")[0] == name):
                resource = replace(found.resource, name=name)
                for group in range(max(1, len(resource.groups))):
                    devices = [device for device in found.devices if device.group == group]
                    configs.append((config_for(resource, group), devices))
        return self._configs[name]

    @cached_property
    def _offered_paths(self) -> dict[str, Entry]:
        devices = (device for found in self.found for device in found.devices)
        return {node.entry.path: node.entry for device in devices for node in device.nodes + device.extras}


def kind_of(entry: Entry) -> str:
    """A GrantedFile's `role`. That of a link would not do for an I2C bus, since it has the bus's number."""
    subsystem = entry.chain[0].subsystem or ""
    return subsystem if entry.kind == "interface" or subsystem == "i2c-dev" else role_of(entry)


def reach_of(entries: Iterable[Entry]) -> frozenset[str]:
    """To compare with the `marks` of devices."""
    return frozenset(mark for entry in entries for mark in entry.reach)
