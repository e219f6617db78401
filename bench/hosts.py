"""A scratch host of a real one's size."""

VIRTUAL = "/sys/devices/virtual"
STICKS = 2
CODECS = "H264High:VLD", "H264High:EncSlice", "HEVCMain:VLD", "HEVCMain10:VLD", "VP9Profile0:VLD"


def record(host, major, minor, text=""):
    """A device file's record in udev's database."""
    host.at(f"/run/udev/data/c{major}:{minor}").write_text(f"{text}I:8000000\nG:systemd\nV:1\n")


def plug_stick(host, number):
    """The kernel's part of plugging in a Zigbee stick."""
    product = "Sonoff Zigbee 3.0 USB Dongle Plus"
    host.plug(f"1-1.{number + 1}", "10c4:ea60", number + 4, number, product=product, serial=f"A7F3K{number}")


def set_up_stick(host, number):
    """udev's part: the links, and then the records."""
    links = f"serial/by-id/usb-Acme_A7F3K{number}-if00-port0", f"serial/by-path/pci-0-usb-0:1.{number + 1}:1.0-port0"
    for link in links:
        host.link(f"/dev/{link}", f"/dev/ttyUSB{number}")
    record(host, 189, number + 3, "E:ID_BUS=usb\n")
    record(host, 188, number, f"S:{links[0]}\nS:{links[1]}\nE:ID_BUS=usb\n")


def fill(host):
    """About 700 devices in sysfs, with a GPU, a sound card, a Coral and two Zigbee sticks among them."""

    def char(folder, subsystem, name, major, minor, **attributes):
        path = f"{folder}/{name.rpartition('/')[2]}"
        host.sysfs(path, f"class/{subsystem}", name, numbers=(major, minor), **attributes)
        record(host, major, minor)

    for number in range(64):
        char(f"{VIRTUAL}/tty", "tty", f"tty{number}", 4, number)
    for number in range(32):
        char("/sys/devices/platform/serial8250/tty", "tty", f"ttyS{number}", 4, 64 + number, type=0)
    for number in range(29):
        char(f"{VIRTUAL}/vc", "vc", f"vcs{number}", 7, number)
    for number in range(20):
        char(f"{VIRTUAL}/misc", "misc", f"misc{number}", 10, 300 + number)
    for name, minor in (("fuse", 229), ("net/tun", 200), ("kvm", 232)):
        char(f"{VIRTUAL}/misc", "misc", name, 10, minor)
    for number in range(30):
        host.sysfs(f"{VIRTUAL}/net/veth{number}", "class/net", type=1)
        host.pci(f"0000:10:{number:02x}.0", "8086:1234", "pcieport")
    for number in range(230):
        host.sysfs(f"/sys/devices/LNXSYSTM:00/device:{number}", "bus/acpi")
        host.sysfs(f"{VIRTUAL}/other{number % 60}/device{number}", f"class/other{number % 60}")

    gpu = host.pci("0000:00:02.0", "8086:4e61", "i915")
    char(f"{gpu}/drm", "drm", "dri/card0", 226, 0)
    char(f"{gpu}/drm", "drm", "dri/renderD128", 226, 128)
    host.vainfo(128, *CODECS)
    sound = host.pci("0000:00:1f.3", "8086:4dc8", "snd_hda_intel")
    card = host.sysfs(f"{sound}/sound/card0", "class/sound", number=0, id="PCH")
    for minor, name in enumerate(("controlC0", "pcmC0D0p", "pcmC0D0c"), 2):
        char(card, "sound", f"snd/{name}", 116, minor)
    char(f"{VIRTUAL}/sound", "sound", "snd/timer", 116, 33)
    for number in range(STICKS):
        plug_stick(host, number)
        set_up_stick(host, number)
    for number in range(6):
        host.plug(f"1-2.{number + 1}", f"0781:{0x5500 + number:04x}", 100 + number, serial=f"D{number}")
        record(host, 189, 99 + number)
    host.plug("1-3", "1a6e:089a", 120)
    record(host, 189, 119)
