"""Which piece of hardware a node belongs to, where that is not on USB."""

from ..model.facts import Entry, SysDir

_NO_PARENT = ("/sys/devices/virtual", "/sys/devices", "/sys/devices/platform")


def lasting_place(entry: Entry) -> str:
    """The same after every boot, and the same for a disk and its partitions."""
    own, *parents = entry.chain
    is_partition = own.subsystem == "block" and parents and parents[0].subsystem == "block"
    return lasting(entry, _owner(parents[0] if is_partition else own))


def numbered_place(entry: Entry) -> str:
    """As sysfs has it in this boot. Earlier releases made IDs of this."""
    return _owner(entry.chain[0])


def lasting(entry: Entry, path: str) -> str:
    """One of the entry's sysfs folders, without the numbers that follow the order of probing."""
    return next((folder.lasting for folder in entry.chain if folder.path == path), "") or path


def _owner(own: SysDir) -> str:
    # The kernel puts a class's devices in a folder of that name below their parent.
    parent = own.path.rpartition(f"/{own.subsystem}/")[0] or own.path.rpartition("/")[0]
    if parent in _NO_PARENT:
        return own.path.rpartition("/")[0] if own.subsystem == "sound" else own.path
    return parent
