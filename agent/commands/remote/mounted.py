"""Devices that pods reach by hostPath. No agent knows of those pods, so it shows such a device as free."""

from collections.abc import Iterable, Iterator

from ...cluster.objects import Pod
from ...model.text import some
from ...model.view import DeviceView
from .case import Case, Finding
from .holders import pods_on
from .host_mounts import HostMount, host_mounts
from .kubectl import Kubectl
from .report import Report, is_holder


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


def find(kubectl: Kubectl, reports: Iterable[Report]) -> Mounters:
    """Returns those on the nodes that have a device."""
    nodes = {report.node for report in reports if report.view and report.view.devices}
    return Mounters(pod for pod in pods_on(kubectl, nodes) if pod.spec.node_name in nodes)


def of_own_mounts(case: Case) -> Iterator[Finding]:
    """A mount shows a device file, but only a resource or `privileged` lets a container open it."""
    pod = case.pod
    mounts = [mount for mount in host_mounts(pod.spec) if not mount.privileged]
    if not mounts or pod.is_plugin:
        return
    paths = some(mount.host_path for mount in mounts)
    text = f"The pod mounts {paths} by hostPath, and gets EPERM on each device file there that no resource gave it."
    lines = [f"the container {mount.container} has the volume {mount.volume} at {mount.mount_path}" for mount in mounts]
    devices = [device for view in case.views_here for device in view.devices]
    behind = {device.resource for device in devices for mount in mounts if mount.reaches(device)}
    remedy = f"Remove the volume {some(mount.volume for mount in mounts)} and its mounts"
    if held := behind & {hold.device.resource for hold in case.holds}:
        lines.append(f"the mount takes the place of the device files that {some(sorted(held))} gives the pod")
        remedy += ". The pod's resource brings the device files by itself. `kubectl devices adopt` makes that change."
    else:
        remedy += (
            f", and ask for {some(sorted(behind)) or 'a resource'} in its place. `kubectl devices adopt` does both."
        )
    yield Finding("host-path", text, remedy, tuple(lines))


def of_rivals(case: Case) -> Iterator[Finding]:
    """Finds a device for one pod at a time, which one pod holds and a privileged one has by hostPath."""
    pod, mounters = case.pod, Mounters([case.pod, *case.neighbours])
    for device in (device for view in case.views_here for device in view.devices if device.slots == 1):
        holders = [holder.title for holder in device.claims]
        rivals = [other for other, mount in mounters.of(pod.spec.node_name, device) if mount.privileged]
        is_involved = pod in rivals or any(is_holder(pod, holder) for holder in device.claims)
        if holders and rivals and is_involved:
            titles = some(rival.title for rival in rivals)
            text = (
                f"{some(holders)} holds {device.name}, and {titles} mounts it by hostPath, so they disturb each other."
            )
            remedy = "End one of them. To have them take turns, convert the mount with `kubectl devices adopt`."
            yield Finding("given-twice", text, remedy)


def remarks(case: Case) -> Iterator[str]:
    """Yields who else can open the pod's devices, and what the pod itself opens without a resource."""
    mounters = Mounters(case.neighbours)
    for hold in case.holds:
        if others := mounters.of(case.pod.spec.node_name, hold.device):
            yield f"{hold.device.name} is also mounted by hostPath, in {some(other.title for other, _ in others)}"
    if case.holds and mounters.of_all_dev:
        yield f"all of /dev is mounted by hostPath in {some(other.title for other in mounters.of_all_dev)}"
    if own := [mount.host_path for mount in host_mounts(case.pod.spec) if mount.privileged]:
        yield f"it is privileged and mounts {some(own)} by hostPath, so an agent may give that to another pod too"
