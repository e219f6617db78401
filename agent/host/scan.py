"""One look at the host, for what the config asks about. It blocks, so it belongs in a thread."""

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress

from msgspec.structs import replace

from ..model.facts import Entry, Facts, Nvml
from ..model.groups import criteria, nvidia
from ..model.spec import Resource
from .root import HostRoot
from .sysfs import UDEV_DATA, Sysfs

# Busy folders in /dev that hold no hardware.
_NOT_HARDWARE = frozenset({"pts", "shm", "mqueue", "hugepages", "char", "block", "fd"})


def scan(root: HostRoot, resources: Sequence[Resource], nvml: Nvml | None) -> Facts:
    """Afterwards `root.consulted` holds the folders to watch."""
    groups = [group for resource in resources for group in resource.groups]
    matches = [match for group in groups for match in group.match]
    sysfs = Sysfs(root, {name for match in matches for name in match.attributes})
    # Each glob, and whether the folders that it finds must be opened.
    patterns = dict.fromkeys(nvidia.NODES if any(group.nvidia for group in groups) else (), False)
    for resource in resources:
        own = (spec for group in resource.groups for spec in group.paths)
        for spec in (*own, *resource.extra_devices, *resource.mounts):
            opened = spec.type == "Device" and (spec.expand or bool(resource.probes))
            patterns[spec.path] = patterns.get(spec.path, False) or opened
    paths = {
        pattern: tuple(
            replace(entry, below=tuple(map(sysfs.described, _nodes_below(root, entry.path))))
            if opened and entry.kind == "folder"
            else sysfs.described(entry)
            for entry in root.glob(pattern)
        )
        for pattern, opened in patterns.items()
    }
    usb: tuple[Entry, ...] = ()
    nodes: tuple[Entry, ...] = ()
    if matches or any(group.usb for group in groups):
        usb = tuple(sysfs.usb())
        root.consulted.update(_folders(root, "/dev", depth=2))
    if matches:
        named = {match.subsystem for match in matches if match.subsystem not in criteria.BUSES_WITHOUT_NODES}
        every = not all(match.subsystem and match.subsystem in named for match in matches)
        nodes = tuple(sysfs.nodes(None if every else set(filter(None, named)), any(m.properties for m in matches)))
    return Facts(
        paths=paths,
        usb=usb,
        nodes=nodes,
        has_udev=os.path.isdir(root.local(UDEV_DATA)),
        nvml=nvml,
        gpu_chains={gpu.pci_address: sysfs.pci(gpu.pci_address) for gpu in (nvml.gpus if nvml else ())},
        mig_nodes=_mig_nodes(root) if nvidia.NODES[0] in patterns else {},
        problems=tuple(sysfs.problems),
    )


def _nodes_below(root: HostRoot, folder: str, depth: int = 8) -> Iterator[Entry]:
    """Links are passed over, as containerd passes over them when it expands a folder."""
    resolved = root.resolve(folder)
    for name in root.names(folder):
        if not name.isprintable() or root.readlink(f"{resolved}/{name}"):
            continue
        entry = root.entry(f"{folder}/{name}")
        if entry.is_device:
            yield entry
        elif entry.kind == "folder" and depth:
            yield from _nodes_below(root, entry.path, depth - 1)


def _folders(root: HostRoot, folder: str, depth: int) -> list[str]:
    found = [folder]
    with suppress(OSError), os.scandir(root.local(folder)) as entries:
        for entry in entries if depth else ():
            if entry.is_dir(follow_symlinks=False) and entry.name not in _NOT_HARDWARE:
                found += _folders(root, f"{folder}/{entry.name}", depth - 1)
    return found


def _mig_nodes(root: HostRoot) -> dict[str, str]:
    # /proc/driver is the same in every container, so ours will do where the host's is not mounted.
    for tree in (root, HostRoot("/")):
        with suppress(OSError), open(tree.local("/proc/driver/nvidia-caps/mig-minors"), errors="replace") as file:
            rows = (line.split() for line in file)
            return {row[0]: f"/dev/nvidia-caps/nvidia-cap{row[1]}" for row in rows if len(row) == 2}
    return {}
