"""Names for USB hardware that survive a replug and a reboot.

A device goes by its serial number where that is unique, else by its port. Cheap devices share serials, so who goes by
which is remembered: the first keeps its name when a twin arrives, and the twin does not inherit it when the first goes.

The kernel numbers some controllers in the order in which they start (`xhci-hcd.1.auto`). Such a controller goes by the
name that it had when a device on it was first seen. That is remembered in a record whose model is `auto`, whose serial
is the controller's path without the numbers, and whose owner is that first path.

A device that came back as something else has a record whose model is `return`. Its serial is the port, its owner says
which device is there now, and `was` is what that goes by. `grants/returns.py` decides when that is.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from functools import cached_property

from msgspec import UNSET, Struct, UnsetType
from msgspec.structs import replace

from ..model.facts import Entry, is_commonplace_serial

# The Coral USB has another id once its firmware is loaded.
SAME_MODEL = {"18d1:9302": "1a6e:089a"}
_REMEMBERED = 1000
_AUTO = "auto"
RETURN = "return"
_AUTO_NUMBER = re.compile(r"\.[0-9]+(?=\.auto(/|$))")


class Usb(Struct, frozen=True, order=True):
    model: str
    serial: str
    port: str


class Serial(Struct, frozen=True):
    """The ports where devices of one model and serial were last seen. Stored in identities.json."""

    model: str
    serial: str
    # The device that goes by the serial.
    owner: str | None = None
    twins: tuple[str, ...] = ()
    # In the record of a return: the hardware that came back as something else.
    was: Usb | UnsetType = UNSET


class _Known(tuple[Serial, ...]):
    """Records with an index, since each device of each scan is looked up in them."""

    @cached_property
    def records(self) -> dict[tuple[str, str], Serial]:
        return {(record.model, record.serial): record for record in self}


def _indexed(known: tuple[Serial, ...]) -> _Known:
    return known if isinstance(known, _Known) else _Known(known)


def owner_of(known: tuple[Serial, ...], model: str, serial: str) -> str | None:
    record = _indexed(known).records.get((model, serial))
    return record.owner if record else None


def usb_of(entry: Entry) -> Usb | None:
    """It is kept with the entry, like a cached property, since each survey asks it of every node several times."""
    kept: dict[str, Usb | None] = vars(entry)
    if "usb" not in kept:
        kept["usb"] = _usb_of(entry)
    return kept["usb"]


def _usb_of(entry: Entry) -> Usb | None:
    hardware = entry.hardware
    if not hardware or hardware.bus != "usb":
        return None
    read = hardware.attributes.get
    model = f"{read('idVendor')}:{read('idProduct')}"
    port = hardware.path
    # Bus numbers follow the order in which controllers start, so name the controller and its root hub's kind instead.
    hub = [folder for folder in entry.chain if folder.bus == "usb"][-1]
    if hub.name.startswith("usb"):
        port = f"{hub.path.rpartition('/')[0]}/{hub.attributes.get('idProduct')}/{hardware.name.partition('-')[2]}"
    return Usb(model_of(model), read("serial", ""), port)


def model_of(ids: str) -> str:
    return SAME_MODEL.get(ids, ids)


def _controller(path: str) -> str | None:
    """A sysfs path up to its last part that the kernel numbered."""
    head, found, _ = f"{path}/".rpartition(".auto/")
    return f"{head}.auto" if found else None


def remember_controllers(known: tuple[Serial, ...], used: Iterable[str], seen: Iterable[str]) -> tuple[Serial, ...]:
    """`used` are the sysfs paths of the hardware that is given out; `seen` those of all hardware."""
    wanted = {_AUTO_NUMBER.sub("", name): name for name in filter(None, map(_controller, used))}
    if not wanted:
        return known
    names = Counter(_AUTO_NUMBER.sub("", name) for name in set(filter(None, map(_controller, seen))))
    records = {(record.model, record.serial): record for record in known}
    for bare, name in wanted.items():
        if names[bare] > 1:
            # Only their numbers tell such siblings apart.
            records[_AUTO, bare] = Serial(_AUTO, bare)
        else:
            records.setdefault((_AUTO, bare), Serial(_AUTO, bare, name))
    return _Known(records.values())


def steady(path: str, known: tuple[Serial, ...]) -> str:
    """A sysfs path or a port, with its controller named as at first."""
    if not (name := _controller(path)):
        return path
    first = owner_of(known, _AUTO, _AUTO_NUMBER.sub("", name))
    return (first or name) + path.removeprefix(name)


def remember(known: tuple[Serial, ...], present: Iterable[Usb]) -> tuple[Serial, ...]:
    ports: dict[tuple[str, str], set[str]] = defaultdict(set)
    for usb in sorted(present):
        if usb.serial:
            ports[usb.model, usb.serial].add(steady(usb.port, known))
    records = {(record.model, record.serial): record for record in known}
    # A device that came back as something else is still there, so the next of its kind must not pass for it.
    for was in (record.was for record in known if record.was and is_commonplace(record.was)):
        if (was.model, was.serial) in ports:
            ports[was.model, was.serial].add(was.port)
    for key, here in ports.items():
        old = records.get(key, Serial(*key))
        owner, new = old.owner, here - {old.owner, *old.twins}
        if len(new) == 1 and owner not in here and (owner or here == new):
            owner = new.pop()
        records[key] = Serial(*key, owner, tuple(sorted({*old.twins, *new})))
    absent = [key for key in records if key not in ports and key[0] not in (_AUTO, RETURN)]
    for key in absent[: max(0, len(records) - _REMEMBERED)]:
        del records[key]
    return _Known(records.values())


def has_new_twins(before: tuple[Serial, ...], after: tuple[Serial, ...]) -> bool:
    old = {(record.model, record.serial): record.twins for record in before if record.twins}
    return any(record.twins != old.get((record.model, record.serial)) for record in after if record.twins)


def is_commonplace(usb: Usb) -> bool:
    """Whether all devices of its kind may well have this serial, as boot loaders do."""
    return is_commonplace_serial(usb.serial, usb.model)


def steady_usb(entry: Entry, known: tuple[Serial, ...]) -> Usb | None:
    usb = usb_of(entry)
    return usb and replace(usb, port=steady(usb.port, known))


def return_of(usb: Usb, *, was: Usb) -> Serial:
    return Serial(RETURN, usb.port, f"{usb.model} {usb.serial}", was=was)


def former_self(usb: Usb, known: tuple[Serial, ...]) -> Usb:
    """What a device was before it came back as this, or else itself. Its port must be steady."""
    record = _indexed(known).records.get((RETURN, usb.port))
    if record and record.was and record.owner in (None, return_of(usb, was=usb).owner):
        return record.was
    return usb


def identify(usb: Usb, known: tuple[Serial, ...]) -> str:
    """The part of a seed that names a device. Its port must be steady."""
    was = former_self(usb, known)
    if owner_of(known, was.model, was.serial) == was.port:
        return f"usb:{was.model}:serial:{was.serial}"
    return f"usb:{was.model}:port:{was.port}"
