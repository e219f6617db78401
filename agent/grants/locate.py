"""Where a grant's hardware is now. Hardware is a grant's only if it fits what was granted, and nothing is guessed.

1. A USB device must have the grant's ids and serial number, now or before it came back as something else (see
   `returns.py`). Unless the grant goes by that serial number, it must be in the grant's port too.
2. Other hardware must be in the grant's place in sysfs.
3. Either must fit the grant's own match, unless a serial number of its own leaves no doubt.

A grant of a `paths` group is whatever its paths lead to, and one of `live: all` is whatever its match finds.
"""

from collections.abc import Iterable

from msgspec import Struct

from ..matching.groups.index import differences, uuids_of
from ..matching.identity import Usb, is_commonplace, owner_of
from ..model.device import Device
from ..model.facts import Entry
from .grant import Grant, GrantedFile
from .inventory import Inventory, reach_of


class Location(Struct, frozen=True):
    # The grant, with all that has been learnt of it.
    grant: Grant
    # Whether all of its hardware is there.
    present: bool
    # By a granted file's path: the device file that it stands for, where that is there.
    files: dict[str, Entry]
    # By each of the grant's `real_paths` that exists: what is there, which may be other hardware by now.
    at_real_paths: dict[str, Entry]
    # What the grant's own config makes of the hardware.
    device: Device | None = None
    # The device files of twins, of which it cannot be told which is the grant's. It counts against them all.
    twins: tuple[Entry, ...] = ()

    @property
    def entries(self) -> list[Entry]:
        """A live device also has the files that came after it was granted."""
        entries = {entry.path: entry for entry in self.files.values()}
        if self.grant.live and self.device:
            entries |= {entry.path: entry for entry in self.device.entries}
        return list(entries.values())

    @property
    def reach(self) -> frozenset[str]:
        """All that its container could get at, to compare with the `marks` of devices."""
        real = (self.at_real_paths[file.path] for file in self.grant.files if file.path in self.at_real_paths)
        return reach_of([*self.entries, *real, *self.twins])


def locate(grant: Grant, inventory: Inventory) -> Location | None:
    """None where the survey was not asked about it, or has no answer yet."""
    if grant not in inventory.locations:
        inventory.locations[grant] = _locate(grant, inventory)
    return inventory.locations[grant]


def _locate(grant: Grant, inventory: Inventory) -> Location | None:
    was_asked = grant in inventory.completed
    grant = inventory.completed.get(grant, grant)
    devices = inventory.devices_of(grant.config)
    answers = {path: inventory.at_path(path) for path in grant.real_paths}
    if (devices is None and not was_asked) or None in answers.values():
        return None
    at_real_paths = {path: entry for path, entry in answers.items() if entry and entry.kind != "missing"}
    if grant.names_hardware:
        return _locate_hardware(grant, inventory, devices or [], at_real_paths)
    if grant.is_live_all:
        return Location(grant, True, {}, at_real_paths, devices[0] if devices else None)
    files = {file.path: at_real_paths[file.path] for file in grant.files if file.path in at_real_paths}
    device = next((device for device in devices or () if device.seed == grant.seed), None)
    has_all_files = bool(files) and len(files) == len(grant.files)
    return Location(grant, has_all_files or device is not None, files, at_real_paths, device)


def usb_of_grant(grant: Grant, inventory: Inventory) -> Usb | None:
    """The USB device that has the grant's identity, by rule 1."""
    wanted = grant.usb
    if not wanted:
        return None
    port = owner_of(inventory.known, wanted.model, wanted.serial) if wanted.by_serial else wanted.port
    candidates = inventory.usb_that_is(wanted.model, wanted.serial)
    return next((usb for usb, identity in candidates if identity.port == port), None)


def fits_match(grant: Grant, entries: Iterable[Entry], inventory: Inventory) -> bool:
    matches = grant.config.groups[0].match if grant.config else ()
    for entry in entries:
        uuids = uuids_of(entry, inventory.facts)
        if any(differences(match, entry, uuids) == {} for match in matches):
            return True
    return False


def _locate_hardware(
    grant: Grant, inventory: Inventory, devices: list[Device], at_real_paths: dict[str, Entry]
) -> Location:
    usb = usb_of_grant(grant, inventory)
    if grant.is_partial or (grant.usb and not usb):
        return Location(grant, False, {}, at_real_paths, twins=_twins(grant, inventory))
    files = {file.path: entry for file in grant.files if (entry := _entry_for(file, usb, inventory))}
    has_returned = bool(usb and grant.usb and usb.model != grant.usb.model)
    if usb and has_returned and not files and len(grant.files) == 1:
        # Other firmware may make a ttyUSB of a ttyACM, or have it on another interface.
        fitting = [
            entry for entry in inventory.on_usb[usb] if entry.is_device and fits_match(grant, [entry], inventory)
        ]
        files = {grant.files[0].path: fitting[0]} if len(fitting) == 1 else {}
    is_beyond_doubt = usb is not None and not has_returned and not is_commonplace(usb)
    if not is_beyond_doubt and not fits_match(grant, files.values(), inventory):
        files = {}
    paths = {entry.path for entry in files.values()}
    device = next((device for device in devices if not paths.isdisjoint(device.marks)), None)
    is_whole = len(files) == len(grant.files) or (device is not None and device.seed == grant.seed)
    return Location(grant, is_whole, files, at_real_paths, device)


def _entry_for(file: GrantedFile, usb: Usb | None, inventory: Inventory) -> Entry | None:
    siblings = inventory.siblings(usb, file.place, file.role)
    if file.index >= len(siblings) or len(siblings) < file.among:
        return None
    entry = siblings[file.index]
    return entry if entry.is_device or entry.kind == "interface" else None


def _twins(grant: Grant, inventory: Inventory) -> tuple[Entry, ...]:
    """Where it was forgotten which of them goes by the grant's serial number."""
    wanted = grant.usb
    if not wanted or not wanted.by_serial or owner_of(inventory.known, wanted.model, wanted.serial):
        return ()
    candidates = inventory.usb_that_is(wanted.model, wanted.serial)
    entries = (_entry_for(file, usb, inventory) for usb, _ in candidates for file in grant.files)
    return tuple(entry for entry in entries if entry)
