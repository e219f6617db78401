"""What a container plainly needs `privileged` for, once a limit gives it its devices. No I/O.

Only the pod's spec is seen here, and neither the image nor a ConfigMap.
"""

import re
from collections.abc import Collection, Iterator
from pathlib import PurePosixPath

from ....cluster.objects import Container, PodSpec
from ..host_mounts import is_device_path, normalised

# Opening these is of no use without the capability.
_CAPABILITIES = {
    **dict.fromkeys(("/dev/fuse", "/dev/loop-control"), "SYS_ADMIN"),
    **dict.fromkeys(("/dev/net/tun", "/dev/ppp"), "NET_ADMIN"),
    **dict.fromkeys(("/dev/mem", "/dev/port"), "SYS_RAWIO"),
    "/dev/kmsg": "SYSLOG",
}
# A container that may write to one of these on the host is there to change the kernel.
_KERNEL_FOLDERS = ("/sys", "/proc")
_MODULES = ("/lib/modules", "/usr/lib/modules")
_PROGRAMS = ("modprobe", "insmod", "rmmod", "sysctl", "mount", "nsenter", "iptables", "ip6tables", "udevadm")
# The word with which a shell's command starts, without its folder.
_COMMAND = re.compile(r"(?:^|(?<=[;&|(]))[ \t]*(?:(?:then|do|sudo|exec)[ \t]+)*(?:/\S*/)?([\w.-]+)", re.M)
# The shell's own names for a connection are no files.
_DEVICE_PATH = re.compile(r"(?<![\w./-])/dev/(?!tcp/|udp/)[\w./:+@=#-]*\w")


def named_paths(container: Container) -> list[str]:
    """Returns the device files that its command, its arguments and its variables name."""
    texts = (*container.words, *(str(variable.value) for variable in container.env))
    paths = (normalised(path) for text in texts for path in _DEVICE_PATH.findall(text))
    return list(dict.fromkeys(filter(is_device_path, paths)))


def other_needs(spec: PodSpec, container: Container, given: Collection[str]) -> Iterator[str]:
    """Yields words that follow "it". `given` are the host's device files that the container's limits give it."""
    if spec.host_pid:
        yield "sees the host's processes (hostPID)"
    host_paths = {volume.name: volume.host_path.path for volume in spec.volumes if volume.host_path}
    for mount in container.volume_mounts:
        if mount.mount_propagation == "Bidirectional":
            yield f"mounts {mount.mount_path} as Bidirectional"
        elif mount.name in host_paths:
            path = PurePosixPath(normalised(f"{host_paths[mount.name]}/{mount.sub_path}"))
            writes_to_kernel = not mount.read_only and any(map(path.is_relative_to, _KERNEL_FOLDERS))
            if str(path) == "/" or writes_to_kernel or any(map(path.is_relative_to, _MODULES)):
                yield f"mounts the host's {path}"
    added = {capability.upper().removeprefix("CAP_") for capability in container.security_context.capabilities.add}
    for file, capability in _CAPABILITIES.items():
        if file in given and added.isdisjoint((capability, "ALL")):
            yield f"needs {capability} for {file}, which `capabilities.add` could give it instead"
    commands = _COMMAND.findall("\n".join(container.words))
    yield from (f"runs {program}" for program in _PROGRAMS if program in commands)
