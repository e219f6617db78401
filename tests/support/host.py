"""A scratch /dev and /sys, laid out as the kernel lays them out."""

import itertools
import os
import shutil
import stat
import tempfile
from pathlib import Path

from tests.support import as_user


def _may_mknod():
    with tempfile.TemporaryDirectory() as folder:
        try:
            os.mknod(f"{folder}/node", stat.S_IFCHR, os.makedev(60, 1))
        except OSError:
            return False
    return True


REAL_NODES = _may_mknod()
USB_BUS = "/sys/devices/pci0000:00/0000:00:14.0/usb1"


def vainfo_output(*pairs):
    """For pairs such as "H264High:VLD"."""
    rows = (f"      {'VAProfile' + pair.split(':')[0]:32}:\tVAEntrypoint{pair.split(':')[1]}" for pair in pairs)
    return "\n".join(["vainfo: Supported profile and entrypoints", *rows])


def _links_below(folder):
    for entry in list(os.scandir(folder)):
        if entry.is_symlink():
            yield entry
        elif entry.is_dir():
            yield from _links_below(entry)


class Host:
    def __init__(self, folder: Path):
        self.root, self.bin = folder / "host", folder / "bin"
        for path in (self.root / "dev", self.root / "sys", self.bin):
            path.mkdir(parents=True)
        self._minors = itertools.count()

    def at(self, path):
        full = self.root / path.lstrip("/")
        full.parent.mkdir(parents=True, exist_ok=True)
        return full

    def mknod(self, path, major=60, minor=None):
        """Major 60 is set aside for local use, so no driver answers."""
        numbers = os.makedev(major, next(self._minors) if minor is None else minor)
        if REAL_NODES:
            os.mknod(self.at(path), stat.S_IFCHR | 0o660, numbers)
        else:
            # The agent must not see it half written.
            as_user.mknod(self.root / ".draft", 0o660, numbers)
            (self.root / ".draft").rename(self.at(path))

    def link(self, path, target):
        self.at(path).symlink_to(os.path.relpath(self.at(target), self.at(path).parent))

    def program(self, name, script):
        (self.bin / f"{name}.new").write_text(f"#!/bin/sh\n{script}\n")
        (self.bin / f"{name}.new").chmod(0o755)
        return str((self.bin / f"{name}.new").rename(self.bin / name))

    def sysfs(self, path, subsystem, node=None, driver=None, numbers=None, **attributes):
        """`subsystem` is bus/NAME or class/NAME; `node` is a name under /dev."""
        folder = self.at(f"{path}/uevent").parent
        major, minor = numbers or (60, next(self._minors))
        (folder / "uevent").write_text(f"MAJOR={major}\nMINOR={minor}\nDEVNAME={node}\n" if node else "")
        for key, value in attributes.items():
            (folder / key).write_bytes((value if isinstance(value, bytes) else str(value).encode()) + b"\n")
        self.link(f"{path}/subsystem", f"/sys/{subsystem}")
        if driver:
            self.link(f"{path}/driver", f"/sys/{subsystem}/drivers/{driver}")
        self.link(f"/sys/{subsystem}{'/devices' * subsystem.startswith('bus')}/{folder.name}", path)
        if node:
            self.link(f"/sys/dev/char/{major}:{minor}", path)
            self.mknod(f"/dev/{node}", major, minor)
        return path

    def child(self, parent, subsystem, node, **attributes):
        return self.sysfs(f"{parent}/{subsystem}/{node.rpartition('/')[2]}", f"class/{subsystem}", node, **attributes)

    def pci(self, address, ids, driver=None, numa_node=-1):
        vendor, device = ids.split(":")
        path = f"/sys/devices/pci0000:00/{address}"
        return self.sysfs(
            path, "bus/pci", driver=driver, vendor=f"0x{vendor}", device=f"0x{device}", numa_node=numa_node
        )

    def drm(self, parent, number):
        self.child(parent, "drm", f"dri/card{number}", numbers=(226, number))
        self.child(parent, "drm", f"dri/renderD{128 + number}", numbers=(226, 128 + number))

    def kfd(self, *minors):
        """/dev/kfd, and a topology with a CPU and the GPUs of these render nodes. A GPU's unique_id is its minor."""
        folder = self.sysfs("/sys/devices/virtual/kfd/kfd", "class/kfd", "kfd")
        for number, minor in enumerate((0, *minors)):
            text = f"gfx_target_version {minor and 90402}\ndrm_render_minor {minor}\nunique_id {minor}\n"
            self.at(f"{folder}/topology/nodes/{number}/properties").write_text(text)

    def sound_card(self, parent, number, **attributes):
        card = self.sysfs(f"{parent}/sound/card{number}", "class/sound", **attributes)
        for name in (f"controlC{number}", f"pcmC{number}D0p"):
            self.sysfs(f"{card}/{name}", "class/sound", f"snd/{name}")

    def root_hub(self, controller, bus):
        ids = {"idVendor": "1d6b", "idProduct": "0002", "busnum": bus, "devnum": 1}
        return self.sysfs(f"{controller}/usb{bus}", "bus/usb", f"bus/usb/{bus:03}/001", **ids)

    def plug(self, port, ids, address, *ttys, driver=None, hub=USB_BUS, **strings):
        """A USB device with one interface per tty number. Returns the first interface's folder."""
        (vendor, product), path, bus = ids.split(":"), f"{hub}/{port}", int(hub.rpartition("usb")[2])
        ids = {"idVendor": vendor, "idProduct": product, "busnum": bus, "devnum": address}
        numbers = (189, (bus - 1) * 128 + address - 1)
        self.sysfs(path, "bus/usb", f"bus/usb/{bus:03}/{address:03}", numbers=numbers, **ids, **strings)
        for number, tty in enumerate(ttys or [None]):
            interface = self.sysfs(f"{path}/{port}:1.{number}", "bus/usb", driver=driver, bInterfaceNumber=f"0{number}")
            if tty is not None:
                port_folder = self.sysfs(f"{interface}/ttyUSB{tty}", "bus/usb-serial")
                self.child(port_folder, "tty", f"ttyUSB{tty}", numbers=(188, tty))
        return f"{path}/{port}:1.0"

    def unplug(self, port):
        self.remove(f"{USB_BUS}/{port}")

    def remove(self, sysfs_path):
        """Takes away a folder of sysfs, with all the links and device files that belong to it."""
        folder = self.at(sysfs_path)
        lines = [line for file in folder.rglob("uevent") for line in file.read_text().split()]
        shutil.rmtree(folder)
        for link in list(_links_below(self.at("/sys"))):
            if link.name != "driver" and not os.path.exists(link):
                os.unlink(link)
        for line in lines:
            if line.startswith("DEVNAME="):
                self.at(f"/dev/{line.removeprefix('DEVNAME=')}").unlink()

    def forget_hardware(self):
        """As at a reboot."""
        for name in ("dev", "sys"):
            shutil.rmtree(self.root / name)
            (self.root / name).mkdir()

    def vainfo(self, minor, *pairs, script=None):
        """What the vainfo on the agent's PATH does for one render node."""
        self.program(f"renderD{minor}", script or f"cat <<'END'\n{vainfo_output(*pairs)}\nEND")
        if not (self.bin / "vainfo").exists():
            self.program("vainfo", f'[ "$1 $2 $3" = "--display drm --device" ] && exec {self.bin}/"${{4##*/}}"')

    def gpu(self, minor, *pairs, script=None):
        self.vainfo(minor, *pairs, script=script)
        self.mknod(f"/dev/dri/renderD{minor}")
