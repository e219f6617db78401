"""Devices that come and go in the guest. The guest's real drivers bind to all of them."""

import itertools

from tests.guest.rig.machine import Machine
from tests.guest.rig.waiting import until

# Without udevd nothing loads a driver for a new device. xhci_pci goes first, so QEMU's USB ports are on bus 1.
# A hub that is falling asleep can miss the device that QEMU plugs into it.
PREPARE = """
    modprobe usbcore autosuspend=-1
    modprobe -a xhci_pci ftdi_sio cdc_acm cp210x snd_usb_audio libcomposite
    modprobe dummy_hcd num=2
    modprobe drm_kms_helper fbdev_emulation=0
    mount -t configfs configfs /sys/kernel/config
    ip link set lo up
"""
NUMBERS = itertools.count()


class Hardware:
    """What one test plugs in. Each method returns once the kernel has seen the change."""

    def __init__(self, machine: Machine):
        self._machine = machine
        self._ports, self._gadgets, self._modules = {}, set(), []

    def plug(self, port, model, **properties):
        """One of QEMU's USB devices. Port "2.1" is the first of a hub in port 2."""
        self._ports[port] = f"usb{next(NUMBERS)}"
        self._machine.qmp("device_add", driver=model, id=self._ports[port], port=port, **properties)
        self._wait_for(f"1-{port}:1.0", present=True)

    def plug_ftdi(self, port, serial):
        """Returns its tty."""
        line = f"line{next(NUMBERS)}"
        self._machine.qmp("chardev-add", id=line, backend={"type": "null", "data": {}})
        # Without always-plugged, QEMU waits for a peer on the line and attaches nothing.
        self.plug(port, "usb-serial", chardev=line, serial=serial, **{"always-plugged": True})
        return self.tty(f"1-{port}")

    def unplug(self, port):
        """A hub takes its children with it."""
        self._machine.qmp("device_del", id=self._ports.pop(port))
        self._ports = {other: name for other, name in self._ports.items() if not other.startswith(f"{port}.")}
        self._wait_for(f"1-{port}", present=False)

    def plug_gadget(self, bus, ids, function, product=None):
        """A USB device that the guest's kernel plays itself, with any ids. Buses 3 and 4 take one each."""
        vendor, model = ids.split(":")
        strings = f"mkdir strings/0x409; echo '{product}' >strings/0x409/product" if product else ""
        self._gadgets.add(bus)
        self._machine.sh(f"""
            mkdir /sys/kernel/config/usb_gadget/{bus}; cd /sys/kernel/config/usb_gadget/{bus}
            echo 0x{vendor} >idVendor; echo 0x{model} >idProduct
            {strings}
            mkdir configs/c.1 functions/{function}.{bus}; ln -s functions/{function}.{bus} configs/c.1/function
            echo dummy_udc.{bus - 3} >UDC
        """)
        self._wait_for(f"{bus}-1:*.0", present=True)

    def unplug_gadget(self, bus):
        self._gadgets.remove(bus)
        self._machine.sh(f"""
            cd /sys/kernel/config/usb_gadget/{bus}; echo >UDC; rm configs/c.1/function
            rmdir configs/c.1 functions/* $(find strings -name 0x409); cd ..; rmdir {bus}
        """)
        self._wait_for(f"{bus}-1", present=False)

    def load(self, module):
        self._machine.sh(f"modprobe {module}")
        self._modules.append(module)

    def unload(self, module):
        self._modules.remove(module)
        # A probe or one of udev's helpers may have a node open for a moment.
        until(lambda: self._machine.sh(f"rmmod {module} 2>&1 || true"), equals="", seconds=60)

    def tty(self, usb):
        """The tty of the USB device that sysfs calls `usb`."""
        find = f"find /sys/bus/usb/devices/{usb}/ -path '*/tty/tty*/dev'"
        return "/dev/" + until(lambda: self._machine.sh(find), seconds=60).split("/")[-2]

    def bus_node(self, usb):
        return self._machine.sh(f". /sys/bus/usb/devices/{usb}/uevent; echo /dev/$DEVNAME")

    def clear(self):
        while self._ports:
            self.unplug(min(self._ports))
        for bus in list(self._gadgets):
            self.unplug_gadget(bus)
        for module in self._modules[::-1]:
            self.unload(module)

    def _wait_for(self, usb, present):
        test = f"if test -e /sys/bus/usb/devices/{usb}; then echo present; fi"
        until(lambda: self._machine.sh(test), equals="present" if present else "", seconds=60)
