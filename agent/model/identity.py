"""Names for USB hardware that survive a replug and a reboot.

A device goes by its serial number where that is unique, else by its port. Cheap devices share serials, so who goes by
which is remembered: the first keeps its name when a twin arrives, and the twin does not inherit it when the first goes.
"""

from collections import defaultdict
from collections.abc import Iterable

from msgspec import Struct

from .facts import Entry

# The Coral USB has another id once its firmware is loaded.
_SAME_MODEL = {"18d1:9302": "1a6e:089a"}
_REMEMBERED = 1000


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


def usb_of(entry: Entry) -> Usb | None:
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
    return Usb(_SAME_MODEL.get(model, model), read("serial", ""), port)


def remember(known: tuple[Serial, ...], present: Iterable[Usb]) -> tuple[Serial, ...]:
    ports: dict[tuple[str, str], set[str]] = defaultdict(set)
    for usb in sorted(present):
        if usb.serial:
            ports[usb.model, usb.serial].add(usb.port)
    records = {(record.model, record.serial): record for record in known}
    for key, here in ports.items():
        old = records.get(key, Serial(*key))
        owner, new = old.owner, here - {old.owner, *old.twins}
        if len(new) == 1 and owner not in here and (owner or here == new):
            owner = new.pop()
        records[key] = Serial(*key, owner, tuple(sorted({*old.twins, *new})))
    for key in [key for key in records if key not in ports][: max(0, len(records) - _REMEMBERED)]:
        del records[key]
    return tuple(records.values())


def identify(usb: Usb, known: tuple[Serial, ...]) -> str:
    if any(Usb(record.model, record.serial, record.owner or "") == usb for record in known):
        return f"usb:{usb.model}:serial:{usb.serial}"
    return f"usb:{usb.model}:port:{usb.port}"
