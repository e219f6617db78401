"""One pod for each kind of holder, with its hardware and its resource. A pod and its hardware have the same name.

The recorded files name these ports and numbers. After a change to them, record every release again.
"""

import os
import stat
from dataclasses import dataclass, replace

from tests.releases import FIRST, SECOND, THIRD, is_since
from tests.support import sample_pods
from tests.support.container import MARKER
from tests.support.hardware import can_interface
from tests.support.host import USB_BUS

CONTROLLER = USB_BUS.rpartition("/")[0]
DISK_IDS = "0781:5581"
# Later than any test, so that the clock suggests that a container has the numbers that its paths lead to now.
STARTED = 4_000_000_000


@dataclass(frozen=True)
class Usb:
    """`number` gives both its address and its number in its subsystem."""

    subsystem: str
    ids: str
    port: str
    number: int
    serial: str = ""
    # Whether it goes by its serial number, and so may come back in another port.
    moves: bool = False

    @property
    def path(self):
        return f"{CONTROLLER}/usb{self.port[0]}/{self.port}"

    def plug(self, node, label):
        ttys = {"tty": [self.number], "two ttys": [self.number + 50, self.number]}.get(self.subsystem, [])
        strings = {"label": label, "product": label} | ({"serial": self.serial} if self.serial else {})
        interface = node.plug(self.port, self.ids, self.number + 2, *ttys, hub=os.path.dirname(self.path), **strings)
        if self.subsystem == "net":
            can_interface(node, interface, f"can{self.number}", self.number)
        if self.subsystem == "sound":
            number = self.number % 8
            card = node.sysfs(f"{interface}/sound/card{number}", "class/sound", number=number, id=label.title())
            for offset, name in enumerate((f"controlC{number}", f"pcmC{number}D0p")):
                node.sysfs(f"{card}/{name}", "class/sound", f"snd/{name}", numbers=(116, 2 * number + offset))

    def stranger(self):
        """Other hardware for its socket and its number: the same model where a serial number tells them apart."""
        if self.serial:
            return replace(self, serial=f"NOT{self.number}")
        return replace(self, ids=DISK_IDS, serial=f"NOT{self.number}")

    def replugged(self):
        return replace(self, number=self.number + 1, port=f"{self.port}0" if self.moves else self.port)


@dataclass(frozen=True)
class Coral(Usb):
    def replugged(self):
        """With its firmware loaded."""
        return replace(super().replugged(), ids="18d1:9302")


@dataclass(frozen=True)
class Pci:
    """The kernel numbers what is below it in the order of probing."""

    subsystem: str
    slot: int
    number: int

    @property
    def path(self):
        return f"/sys/devices/pci0000:00/0000:{self.slot:02x}:00.0"

    def plug(self, node, label):
        number = self.number
        node.pci(os.path.basename(self.path), f"8086:{self.slot % 16:04x}")
        node.at(f"{self.path}/label").write_text(label)
        if self.subsystem == "drm":
            node.vainfo(128 + number, "H264High:VLD")
            node.drm(self.path, number)
        if self.subsystem == "i2c-dev":
            adapter = node.sysfs(f"{self.path}/i2c-{number}", "bus/i2c", name="SMBus")
            node.child(adapter, "i2c-dev", f"i2c-{number}", numbers=(89, number))
        if self.subsystem == "block":
            self._plug_disk(node)

    def _plug_disk(self, node):
        number, name = self.number, f"sd{'abcdefgh'[self.number]}"
        port = f"{self.path}/ata{number}"
        node.at(f"{port}/uevent").write_text("")
        node.at(f"{port}/ata_port/ata{number}/port_no").write_text("1\n")
        host = node.sysfs(f"{port}/host{number}", "bus/scsi")
        target = node.sysfs(f"{host}/target{number}:0:0", "bus/scsi")
        unit = node.sysfs(f"{target}/{number}:0:0:0", "bus/scsi")
        # Major 60 has no driver, so the file opens no disk of this machine.
        uevent = f"MAJOR=60\nMINOR={16 * number}\nDEVNAME={name}\nDEVTYPE=disk"
        disk = node.sysfs(f"{unit}/block/{name}", "class/block", uevent=uevent)
        node.link(f"/sys/dev/block/60:{16 * number}", disk)
        os.mknod(node.at(f"/dev/{name}"), stat.S_IFBLK | 0o660, os.makedev(60, 16 * number))

    def stranger(self):
        """The same model in another slot, which was probed first."""
        return replace(self, slot=self.slot + 16)

    def replugged(self):
        return replace(self, number=self.number + 1)


class Fuse:
    subsystem = "misc"

    def plug(self, node, label):
        node.child("/sys/devices/virtual", "misc", "fuse", numbers=(60, 229), label=label)


@dataclass(frozen=True)
class Holder:
    name: str
    hardware: Usb | Pci | Fuse
    resource: dict
    since: str = FIRST
    # The sub-resource that the pod asks for.
    capability: str = ""
    # The resource after an edit that comes once the pod runs. Empty if it leaves the config.
    edited: dict | None = None
    is_away: bool = False

    @property
    def asks(self):
        return "devic.es/" + "-".join(filter(None, (self.resource["name"], self.capability)))

    @property
    def follows(self):
        """A plain `paths` or `usb` group gives the host's own path, as generic-device-plugin does."""
        return "match" in self.resource["groups"][0]


def _resource(name, hardware, group=None, match=None, **keys):
    if isinstance(hardware, Usb):
        found_by = {"subsystem": hardware.subsystem.replace("two ttys", "tty"), "vendor": hardware.ids[:4]}
    else:
        found_by = {"subsystem": hardware.subsystem, "product": f"{hardware.slot:04x}"}
    return {"name": name, "groups": [{"match": found_by | (match or {}), **(group or {})}], **keys}


def _holder(name, hardware, since=FIRST, *, group=None, match=None, keys=None, **more):
    return Holder(name, hardware, _resource(name, hardware, group, match, **(keys or {})), since, **more)


def _stick(socket, subsystem="tty"):
    """With a vendor id, a serial number and two numbers of its own."""
    return Usb(subsystem, f"a0{socket:02}:0001", f"1-{socket}.1", 2 * socket, f"SN{socket:04}", moves=True)


def _live(name, how=True):
    return {"live": how, "mountPath": f"/dev/{name}/tty"}


def _corals(name, port, **group):
    cold_and_warm = [{"vendor": "1a6e", "product": "089a"}, {"vendor": "18d1", "product": "9302"}]
    matches = [ids | {"subsystem": "usb", "port": port} for ids in cold_and_warm]
    return {"name": name, "groups": [{"match": matches, "wholeBus": True, **group}]}


_TWIN = Usb("tty", "a004:0001", "1-4.1", 8, "0001")
_TWINS = _resource("twins", _TWIN)
_VAAPI = {"probes": ["vaapi"], "expose": ["VAProfileH264High"]}
_PORTABLE = {"portable": True}
_ELSEWHERE = {"serial": "ANOTHER"}

HOLDERS = [
    Holder("paths", Fuse(), {"name": "paths", "groups": [{"paths": [{"path": "/dev/fuse"}]}]}),
    Holder("usb", _stick(2, "usb"), {"name": "usb", "groups": [{"usb": [{"vendor": "a002", "product": "0001"}]}]}),
    _holder("serial", _stick(3), group={"mountPath": "/dev/zigbee"}),
    # The first goes by the serial number that they share, and the second by its port.
    Holder("first-twin", _TWIN, _TWINS),
    Holder("second-twin", replace(_TWIN, port="1-5.1", number=10), _TWINS),
    _holder("no-serial", replace(_stick(6), serial="", moves=False)),
    _holder("second-tty", _stick(1, "two ttys"), match={"interface": "01"}),
    _holder("gpu", Pci("drm", 1, 0), keys=_VAAPI, capability="VAProfileH264High"),
    _holder("sound", _stick(8, "sound")),
    _holder("disk", Pci("block", 2, 1)),
    _holder("i2c", Pci("i2c-dev", 3, 4)),
    # It has a bus to itself, since its pod reaches all that is there.
    Holder("whole-bus", Coral("usb", "1a6e:089a", "2-1", 2), _corals("whole-bus", "2-1")),
    _holder("away", _stick(7), is_away=True),
    _holder("edited", _stick(9), edited=_resource("edited", _stick(9), match=_ELSEWHERE)),
    _holder("removed", _stick(10), edited={}),
    _holder("live", _stick(11), SECOND, group=_live("live")),
    _holder("live-all", replace(_stick(12), serial=""), SECOND, group=_live("live-all", "all")),
    _holder("live-usb", _stick(13, "usb"), SECOND, group={"live": True}),
    Holder("live-coral", Coral("usb", "1a6e:089a", "1-14.1", 28), _corals("live-coral", "1-14.1", live=True), SECOND),
    _holder("live-away", _stick(15), SECOND, group=_live("live-away"), is_away=True),
    _holder(
        "live-edited",
        _stick(16),
        SECOND,
        group=_live("live-edited"),
        edited=_resource("live-edited", _stick(16), _live("live-edited"), _ELSEWHERE),
    ),
    _holder("live-removed", _stick(17), SECOND, group=_live("live-removed"), edited={}),
    _holder("real-paths", _stick(18), SECOND, keys={"realPaths": True}),
    _holder("interface", _stick(19, "net"), THIRD),
    _holder("portable", _stick(20), THIRD, keys=_PORTABLE),
    _holder("portable-sound", _stick(21, "sound"), THIRD, keys=_PORTABLE),
    _holder("portable-gpu", Pci("drm", 4, 2), THIRD, keys=_PORTABLE),
    _holder("portable-live", _stick(22), THIRD, group=_live("portable-live"), keys=_PORTABLE),
    _holder("portable-away", _stick(23), THIRD, keys=_PORTABLE, is_away=True),
    _holder("portable-removed", _stick(24), THIRD, keys=_PORTABLE, edited={}),
]
# No pod has this one, and since the third release it is cordoned.
SPARE = _holder("spare", _stick(25), THIRD)


def holders_of(release):
    return [holder for holder in HOLDERS if is_since(release, holder.since)]


def config_of(release, *, is_edited, is_upgraded=False):
    resources = {"marker": MARKER}
    for holder in [*holders_of(release), *[SPARE] * is_since(release, SPARE.since)]:
        resource = holder.edited if is_edited and holder.edited is not None else holder.resource
        if resource:
            resources[resource["name"]] = _as_the_changelog_says(resource) if is_upgraded else resource
    return list(resources.values())


def _as_the_changelog_says(resource):
    groups = [{key.replace("wholeBus", "live"): value for key, value in group.items()} for group in resource["groups"]]
    return resource | {"groups": groups}


def flags_of(release):
    """With all that makes the release store a file. `--kubeconfig` and `--node-name` come from the caller."""
    flags = ["--boot-grace-seconds=0"]
    if is_since(release, SECOND):
        flags += ["--events", "--heal"]
    if is_since(release, THIRD):
        flags += ["--cordons"]
    return flags


def plug_buses(node):
    for bus in (1, 2):
        node.root_hub(CONTROLLER, bus)
    node.at(f"{CONTROLLER}/usb2/idProduct").write_text("0003\n")
    _write_udev_records(node, "hub")


def plug(node, hardware, label):
    hardware.plug(node, label)
    _write_udev_records(node, label)


def _write_udev_records(node, label):
    """The agent waits for them, and copies them for portable pods."""
    for kind in ("char", "block"):
        for link in node.at(f"/sys/dev/{kind}").glob("*"):
            record = node.at(f"/run/udev/data/{kind[0]}{link.name}")
            if not record.exists():
                record.write_text(f"E:ID_MODEL={label}\nG:systemd\nV:1\n")


def pod_of(holder, *, owner=None):
    """The healer leaves a pod alone that has no owner."""
    return sample_pods.pod(holder.name, holder.asks, owner=owner, node="n1", container="app", started=STARTED)
