"""What goes wrong where a pod, or its neighbour, reaches a device by hostPath."""

from collections.abc import Iterator

from ....model.text import some
from ..host_mounts import Mounters, host_mounts
from ..report import is_holder
from .case import Case, Finding

# Most releases of runc let every container open it.
_TUN = "/dev/net/tun"


def of_own_mounts(case: Case) -> Iterator[Finding]:
    """A mount shows a device file, but only a resource or `privileged` lets a container open it."""
    pod = case.pod
    mounts = [mount for mount in host_mounts(pod.spec) if not mount.privileged and mount.host_path != _TUN]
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
