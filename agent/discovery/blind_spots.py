"""Whether a device that seems to be away may only be out of the agent's sight."""

from collections.abc import Iterable

from ..host.root import HostRoot

_REMEDY = "check --host-root and the agent's mounts"


def blind_spot(mount: str, numbers: Iterable[str], *, in_sysfs: bool, was_seen: bool) -> str | None:
    """Returns what is wrong with the agent's sight. `numbers` are the last that the device had, as in "188:0"."""
    root = HostRoot(mount)
    if root.entry("/dev").kind != "folder" or not (was_seen or root.names("/dev")):
        return f"there is nothing in {root.local('/dev')}; {_REMEDY}"
    if in_sysfs and not root.names("/sys"):
        return f"there is nothing in {root.local('/sys')}; {_REMEDY}"
    for major_minor in numbers:
        for line in root.text(root.resolve(f"/sys/dev/char/{major_minor}/uevent")).splitlines():
            path = line.replace("DEVNAME=", "/dev/")
            if path != line and root.entry(path).kind == "missing":
                return f"the kernel has {path}, and {root.local('/dev')} lacks it; {_REMEDY}"
    return None
