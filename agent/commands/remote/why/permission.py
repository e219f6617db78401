"""Whether a container's user may open its device: the kernel's check of owner, group and mode, made from afar."""

from collections.abc import Iterator

from msgspec import Struct
from msgspec.structs import replace

from ....cluster.objects import Container, Pod
from ....model.text import some
from ....model.view import DeviceView, NodeView, PathView
from .case import Finding

_READ, _WRITE, _SEARCH = 4, 2, 1
_MOST_FILES = 3
_PORTABLE = "Set `portable: true` in the agents' config, which opens a new pod's nodes to any user"


class _User(Struct, frozen=True):
    # None where the image decides.
    uid: int | None
    gid: int | None
    groups: tuple[int, ...]
    # The kubelet has said who it is, so the image adds nothing.
    is_reported: bool = False

    def __str__(self) -> str:
        who = "the image's user" if self.uid is None else f"user {self.uid}"
        groups = [str(gid) for gid in (self.gid, *self.groups) if gid is not None]
        return f"{who}, in " + (f"the groups {some(groups, 10)}" if groups else "no group that the pod names")


def check(pod: Pod, container: Container, view: NodeView, device: DeviceView) -> Finding | None:
    """Returns None where the container may open the device. The cause is "none" where only the image could tell."""
    if not pod.spec.host_users:
        return _in_user_namespace(container, device)
    user = _user_of(pod, container)
    # CDI gives a device file to the container's user. Live ones are in a mounted folder, which no runtime touches.
    if user.uid == 0 or (view.api == "dra" and not device.live):
        return None
    closed = [file for file in _needed(device) if not _is_open(_rights(user, file))]
    if not closed:
        return None
    lines = [_line(file, _rights(user, file)) for file in closed[:_MOST_FILES]]
    remedy = "Replace the pod: it started before `portable` was set." if device.portable else _remedy(user, closed)
    if _may_be_root(pod, container, user):
        text = f"the user of {container.name} is its image's, and unknown; unless root, it may get Permission denied"
        return Finding("none", text, f"Only if it gets Permission denied: {remedy}", tuple(lines))
    lines += (f"{container.name} runs as {user}", *_doubts(pod, user, device))
    text = f"The container {container.name} gets Permission denied on its {device.resource}."
    return Finding("permission", text, remedy, tuple(lines))


def _user_of(pod: Pod, container: Container) -> _User:
    reported = next((status.user.linux for status in pod.statuses if status.name == container.name), None)
    if reported:
        return _User(reported.uid, reported.gid, reported.supplemental_groups, is_reported=True)
    own, common = container.security_context, pod.spec.security_context
    return _User(
        common.run_as_user if own.run_as_user is None else own.run_as_user,
        common.run_as_group if own.run_as_group is None else own.run_as_group,
        common.supplemental_groups + (() if common.fs_group is None else (common.fs_group,)),
    )


def _may_be_root(pod: Pod, container: Container, user: _User) -> bool:
    own = container.security_context.run_as_non_root
    return user.uid is None and not (pod.spec.security_context.run_as_non_root if own is None else own)


def _needed(device: DeviceView) -> list[PathView]:
    """Leaves out plain files and folders, whose modes say nothing of a device, and a GPU's file for the display."""
    files = [file for file in device.nodes if file.host_path.startswith("/dev/") and not int(file.mode, 8) & _SEARCH]
    if any("/renderD" in file.host_path for file in files):
        return [file for file in files if not file.host_path.startswith("/dev/dri/card")]
    return files


def _rights(user: _User, file: PathView) -> int:
    """Only the first class that fits counts, even where a later one allows more."""
    mode = int(file.mode, 8)
    if user.uid == file.uid:
        return mode >> 6
    return mode >> 3 if file.gid in (user.gid, *user.groups) else mode


def _is_open(rights: int) -> bool:
    return rights & (_READ | _WRITE) == _READ | _WRITE


def _line(file: PathView, rights: int) -> str:
    facts = f"{file.container_path} has owner {file.uid}, group {file.gid} and mode {file.mode}"
    return f"{facts}, so it can be read but not written" if rights & _READ else facts


def _remedy(user: _User, closed: list[PathView]) -> str:
    groups = sorted({file.gid for file in closed})
    member = replace(user, groups=tuple(groups))
    if all(_is_open(_rights(member, file)) for file in closed):
        return f"{_PORTABLE}. Or add {' and '.join(map(str, groups))} to the pod's securityContext.supplementalGroups."
    return f"{_PORTABLE}. No group would help, unless a udev rule on the host changes the mode."


def _doubts(pod: Pod, user: _User, device: DeviceView) -> Iterator[str]:
    """Yields what could open the device after all, and cannot be seen through the API."""
    merges = pod.spec.security_context.supplemental_groups_policy != "Strict"
    if not user.is_reported and (merges or user.gid is None):
        yield "this does not hold if the image puts that user in the node's group"
    if not device.live:
        yield "this does not hold if the runtime has device_ownership_from_security_context on"


def _in_user_namespace(container: Container, device: DeviceView) -> Finding | None:
    """The runtime binds the host's own file, whose owner and group are nobody there. Not even root is let in."""
    modes = {file: int(file.mode, 8) for file in _needed(device)}
    lines = tuple(_line(file, mode) for file, mode in modes.items() if not _is_open(mode))
    if not lines:
        return None
    text = f"With hostUsers: false, the container {container.name} gets Permission denied on its {device.resource}."
    return Finding(
        "permission", text, 'Open the node to all on the host, by a udev rule with MODE="0666".', lines[:_MOST_FILES]
    )
