"""Live devices: what a container is given so that it sees nodes come and go.

A container's nodes and device cgroup are fixed when it starts, but the contents of a bound folder are not. So:

1. It gets folders, bound read-only, in which the agent keeps real nodes of just its devices.
2. It gets a placeholder for each number that such a node could take, from which the runtime makes the cgroup's rules.
3. The placeholders' paths in the container lie in a further bound folder, which has an empty file of each name. The
   runtime finds each path taken and makes no node there, so the container has the rules without the nodes.

On the host, all that is in one folder for each resource:

    LIVE_DIR/.udev/HOME/numbers/188-3    a placeholder
    LIVE_DIR/.udev/HOME/numbers/hidraw-3 one whose major can be another after a boot, while the reply stays
    LIVE_DIR/.udev/HOME/blanks/188-3     the empty file that keeps its place
    LIVE_DIR/.udev/HOME/KEY/...          one bound folder of one allocation
    LIVE_DIR/.udev/HOME/of-KEEPER        an empty folder that tells which agent keeps all this

Running containers have these paths, so they must not change. Those of earlier releases have LIVE_DIR/HOME.

The ranges are kept narrow, as each number is one rule. Under the systemd cgroup driver, runc's cost is linear in the
rules, but crun's is their square: 256 rules make 36,000 lines of systemd's settings and 1,120 make 638,000, and the
host's `daemon-reload` then takes 2 and 10 times as long. A `tty` usually has 96 rules, and `usb` 508.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from functools import lru_cache

from msgspec import Struct
from msgspec.structs import replace

from ...model.device import Device, Live, Node
from ...model.facts import Entry
from ...model.names import digest
from ..grant import LiveFolders

Range = tuple[int, int, int]
NUMBERS, BLANKS = "numbers", "blanks"
# A privileged container is given every node in the host's /dev, but runtimes pass over a folder of this name.
HIDDEN = ".udev"


class Kind(Struct, frozen=True):
    """A subsystem whose device numbers can be known beforehand."""

    # None where its nodes lie directly in /dev.
    folder: str | None
    ranges: tuple[Range, ...]
    # The default name of its node in the container.
    file: str = ""
    # Those of its ranges, by their first minors, in which the kernel gives a new node the lowest free minor.
    packed: tuple[int, ...] = ()
    # Where its major is given anew at each boot: its name in /proc/devices. It then has no `ranges`.
    driver: str = ""


KINDS = {
    # ttyUSB and ttyACM.
    "tty": Kind(None, ((166, 0, 127), (188, 0, 127)), "tty", packed=(0,)),
    # 128 numbers for each bus, which depend on the host.
    "usb": Kind("/dev/bus/usb", ()),
    # Printers and hiddev. cdc-wdm and usbtmc lie directly in /dev.
    "usbmisc": Kind("/dev/usb", ((180, 0, 255),)),
    # Once the 32 fixed numbers of event nodes are used up, the next is 256.
    "input": Kind("/dev/input", ((13, 0, 95), (13, 256, 511)), packed=(256,)),
    "sound": Kind("/dev/snd", ((116, 0, 255),)),
    "dvb": Kind("/dev/dvb", ((212, 0, 255),)),
    "video4linux": Kind(None, ((81, 0, 255),), "video", packed=(0,)),
    "drm": Kind("/dev/dri", ((226, 0, 63), (226, 128, 191)), packed=(0, 128)),
    "accel": Kind("/dev/accel", ((261, 0, 63),), packed=(0,)),
    "scsi_generic": Kind(None, ((21, 0, 255),), "sg", packed=(0,)),
    "hidraw": Kind(None, (), "hidraw", driver="hidraw"),
    "media": Kind(None, (), "media", driver="media"),
    "gpio": Kind(None, (), "gpiochip", driver="gpiochip"),
    "iio": Kind(None, (), "iio", driver="iio"),
    "lirc": Kind(None, (), "lirc", driver="BaseRemoteCtl"),
    "cec": Kind(None, (), "cec", driver="cec"),
    "pps": Kind(None, (), "pps", driver="pps"),
    "ptp": Kind(None, (), "ptp", driver="ptp"),
    "rtc": Kind(None, (), "rtc", driver="rtc"),
    "uio": Kind(None, (), "uio", driver="uio"),
}
# Each of those drivers takes the lowest free minor, and hidraw has no more than these.
LAST_DYNAMIC = 63
DEFAULT_FOLDER = "/dev/live"


def home_of(live_dir: str, resource: str) -> str:
    return f"{live_dir.rstrip('/')}/{digest(resource, 16)}"


def may_open(ranges: Iterable[Range], entry: Entry) -> bool:
    return any(entry.major == major and first <= entry.minor <= last for major, first, last in ranges)


def in_this_boot(live: Live, majors: Mapping[str, int]) -> Live:
    """Without the ranges whose driver is not loaded."""
    return replace(live, dynamic=tuple((name, majors[name], last) for name, _, last in live.dynamic if name in majors))


def all_ranges(live: Live) -> tuple[Range, ...]:
    return *live.ranges, *((major, 0, last) for _, major, last in live.dynamic)


def placeholders(live: Live) -> dict[str, tuple[int, int]]:
    """The major and minor number of each, by its name."""
    found = {
        f"{major}-{minor}": (major, minor) for major, first, last in live.ranges for minor in range(first, last + 1)
    }
    for subsystem, major, last in live.dynamic:
        found |= {f"{subsystem}-{minor}": (major, minor) for minor in range(last + 1)}
    return found


def folders_for(units: Mapping[str, Live]) -> dict[str, LiveFolders]:
    """For the live units of one request, by ID."""
    sharing: dict[str, list[str]] = defaultdict(list)
    for id in sorted(units):
        for inside in _folders(units[id]):
            sharing[inside].append(id)

    def part(id: str, inside: str) -> tuple[str, str, int]:
        live, ids = units[id], sharing[inside]
        files = (units[other_id].mount_path for other_id in ids)
        return inside, f"{live.home}/{digest(' '.join((inside, *ids, *files)), 16)}", ids.index(id)

    return {id: LiveFolders(live, tuple(part(id, inside) for inside in _folders(live))) for id, live in units.items()}


def given(granted: LiveFolders) -> tuple[Node, ...]:
    """What the runtime is told of."""
    folders = (bound_folder(host, inside) for inside, host, _ in granted.folders)
    return *folders, *_placeholder_nodes(granted.live)


def path_inside(granted: LiveFolders, entries: Iterable[Entry]) -> dict[str, str]:
    """Where the container finds these nodes of one unit, by their host paths. Others have no place in its folders."""
    live, paths = granted.live, {}
    folder, _, file = live.mount_path.rpartition("/")
    place = next((place for inside, _, place in granted.folders if inside == folder), 0)
    direct = 0
    # A capture card's vbi0 must not take the name from its video0. The holders of earlier releases keep their names.
    if HIDDEN in live.home.split("/"):
        entries = sorted(entries, key=lambda entry: not entry.name.startswith("video"))
    for entry in entries:
        if is_in_own_folder(live, entry.path):
            paths[entry.path] = entry.path
        elif live.mount_path and entry.path.count("/") == 2:
            name = entry.path.removeprefix("/dev/")
            if file and live.standing:
                name = numbered(file, direct)
            elif file:
                name = numbered(file, place) + (f".{direct + 1}" if direct else "")
            paths[entry.path] = f"{folder}/{name}"
            direct += 1
    return paths


def paths_for_variables(granted: LiveFolders, device: Device) -> list[str]:
    """One for each node. A device without nodes has the path where they will appear."""
    inside = path_inside(granted, (node.entry for node in device.nodes))
    live = granted.live
    # Most usbmisc nodes are printers, so a default folder for the others is no likely place.
    is_spare = live.mount_path.startswith(f"{DEFAULT_FOLDER}/") and live.mount_path.endswith("/")
    place = live.folders[0] if is_spare and "/dev/usb" in live.folders else live.mount_path.rstrip("/")
    return [inside.get(node.entry.path, node.entry.path) for node in device.nodes] or [place or live.folders[0]]


def entries_of(device: Device, live: Live) -> tuple[Entry, ...]:
    """The nodes for its folders. Extra devices that lie elsewhere are given as without `live`."""
    extras = (node for node in device.extras if is_in_own_folder(live, node.container_path))
    return tuple(node.entry for node in (*device.nodes, *extras) if node.entry.kind == "char")


def is_in_own_folder(live: Live, path: str) -> bool:
    return any(path.startswith(f"{folder}/") for folder in live.folders)


def numbered(file: str, place: int) -> str:
    return f"{file}-{place + 1}" if place else file


def _folders(live: Live) -> tuple[str, ...]:
    return (*live.folders, live.mount_path.rpartition("/")[0]) if live.mount_path else live.folders


def bound_folder(host: str, inside: str) -> Node:
    return Node(Entry(host, host, "folder"), inside, mount=True, read_only=True)


@lru_cache(maxsize=8)
def _placeholder_nodes(live: Live) -> tuple[Node, ...]:
    home = live.home
    cover = f"/dev/.live/{home.rpartition('/')[2]}"
    nodes = [bound_folder(f"{home}/{BLANKS}", cover)]
    for name, (major, minor) in placeholders(live).items():
        path = f"{home}/{NUMBERS}/{name}"
        entry = Entry(path, path, "char", major, minor)
        nodes.append(Node(entry, f"{cover}/{name}", live.permissions, placeholder=True))
    return tuple(nodes)
