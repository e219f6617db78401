"""What a pod mounts by hostPath: device files, which it has without asking any agent, and data. No I/O."""

import posixpath
from collections.abc import Iterable
from pathlib import PurePosixPath

from msgspec import Struct

from ...cluster.objects import HostPath, Pod, PodSpec
from ...model.view import DeviceView
from .report import is_holder

# These lie in /dev and are no hardware: folders of data, sockets, and the files that every container has anyway.
_NO_HARDWARE = frozenset(
    {"shm", "hugepages", "mqueue", "log", "pts", "ptmx", "fd", "stdin", "stdout", "stderr", "tty"}
    | {"null", "zero", "full", "random", "urandom", "termination-log"}
)
# Every node has much the same in these, so a pod that only reads there can run anywhere.
_SYSTEM_FOLDERS = ("/etc", "/usr", "/lib")


class HostMount(Struct, frozen=True):
    """One container's mount of a device file of the host, or of a folder of them."""

    container: str
    volume: str
    # With the mount's subPath, and normalised.
    host_path: str
    mount_path: str
    # Otherwise the container sees the file, and gets EPERM when it opens it, unless a resource gives it that device.
    privileged: bool

    def reaches(self, device: DeviceView) -> bool:
        """Whether the mount has one of the device's files, or a link that is known to lead to one."""
        paths = (path for file in device.nodes for path in (file.host_path, file.resolved, *file.links))
        # Not every agent reads udev's links, but the one in by-id is made of what the device says of itself.
        own_end = "_{}-if{}".format(device.attributes.get("serial"), device.attributes.get("interface"))
        is_by_id = self.host_path.startswith("/dev/serial/by-id/") and own_end in self.host_path
        return is_by_id or any(is_below(path, self.host_path) for path in paths if path)


class Mounters:
    """The pods that mount device files. Device plugins are left out, as they only look."""

    def __init__(self, pods: Iterable[Pod]) -> None:
        self._by_node: dict[str, list[tuple[Pod, HostMount]]] = {}
        # Storage drivers and monitors do so, and would be named at every device.
        self.of_all_dev: list[Pod] = []
        for pod in pods:
            if not pod.spec.node_name or pod.ended or pod.is_plugin:
                continue
            for mount in host_mounts(pod.spec):
                if mount.host_path == "/dev":
                    self.of_all_dev.append(pod)
                else:
                    self._by_node.setdefault(pod.spec.node_name, []).append((pod, mount))

    def of(self, node: str, device: DeviceView) -> list[tuple[Pod, HostMount]]:
        """Leaves out the device's holders."""
        return [
            (pod, mount)
            for pod, mount in self._by_node.get(node, ())
            if device.present and mount.reaches(device) and not any(is_holder(pod, holder) for holder in device.claims)
        ]


def host_mounts(spec: PodSpec) -> list[HostMount]:
    """Returns those of every container, init containers first."""
    volumes = {volume.name: volume.host_path for volume in spec.volumes if volume.host_path}
    found = []
    for container in spec.init_containers + spec.containers:
        for mount in container.volume_mounts:
            if not (volume := volumes.get(mount.name)):
                continue
            path = normalised(f"{volume.path}/{mount.sub_path}")
            if is_device_path(path) or volume.type in ("CharDevice", "BlockDevice"):
                privileged = container.security_context.privileged
                found.append(HostMount(container.name, mount.name, path, normalised(mount.mount_path), privileged))
    return found


def local_data(pod: Pod) -> list[str]:
    """Returns the host's paths with data that the pod would lack on another node. What it only reads counts too."""
    volumes = {volume.name: volume.host_path for volume in pod.spec.volumes if volume.host_path}
    found = []
    for mount in (mount for container in pod.containers for mount in container.volume_mounts if mount.name in volumes):
        path = normalised(f"{volumes[mount.name].path}/{mount.sub_path}")
        others = ("/dev", "/lib/modules", *(_SYSTEM_FOLDERS if mount.read_only else ()))
        if HostPath(path, volumes[mount.name].type).may_hold_data and not any(
            is_below(path, other) for other in others
        ):
            found.append(path)
    return found


def is_below(path: str, folder: str) -> bool:
    """A path is also below itself."""
    return f"{path}/".startswith(f"{folder}/")


def is_device_path(path: str) -> bool:
    """Whether a normalised path is /dev, or may be hardware in it."""
    parts = PurePosixPath(path).parts
    return parts[:2] == ("/", "dev") and _NO_HARDWARE.isdisjoint(parts[2:3])


def normalised(path: str) -> str:
    # normpath keeps two slashes at the start.
    return posixpath.normpath("/" + path.lstrip("/"))
