"""Applies `live` to an entry of the config, and refuses the entries that it cannot work for."""

from collections.abc import Sequence

from msgspec.structs import replace

from ..grants.live.layout import KINDS
from ..model.spec import Group, Resource
from .decode import Decoder, problem
from .tree import Keys, items_in

# The runtime puts files of its own in these.
_TAKEN = ("", "/dev", "/dev/pts", "/dev/shm", "/dev/mqueue", "/dev/fd")


def with_live_groups(
    resource: Resource, earlier: Sequence[Resource], own: Keys, path: str, decoder: Decoder
) -> Resource:
    """Sets `live` in each group that it is meant for. `own` has the keys that do not come from a preset."""
    groups = []
    for number, written in enumerate(resource.groups):
        if "groups" in own:
            group = replace(written, live=written.live or resource.live)
            item, place = items_in(own["groups"])[number], f"{path}.groups[{number}]"
        else:
            item, place = own.get("live") or own["preset"], f"{path}.live"
            # A preset's mountPath is a file directly in /dev.
            group = replace(written, live=resource.live or written.live, mount_path="")
        if group.live and (fault := _fault(group)):
            raise problem(item, place, fault)
        if group.live and (rival := _other_user_of_folder(group, resource, earlier)):
            text = f"{rival} binds {_folder(group)} too, so a container that asks for both gets only one"
            decoder.warn(item, place, f"{text}; give each a folder")
        groups.append(group)
    resource = replace(resource, groups=tuple(groups))
    if not any(group.live == "all" for group in groups):
        return resource
    for key in ("probes", "require", "expose"):
        if key in own and own[key].value:
            text = "live: all is one device whatever matches, so there is nothing to probe; remove this, or use true"
            raise problem(own[key], f"{path}.{key}", text)
    return replace(resource, probes=(), require=(), expose=None)


def _fault(group: Group) -> str | None:
    if not group.match or group.nvidia:
        return "live works only for a group that picks nodes with match; remove live, or write a match"
    folders: list[str] = []
    for match in group.match:
        if not match.subsystem and (match.names_hardware or match.serial):
            # Which subsystems the device has shows only on the host.
            folders += (kind.folder or "/dev" for kind in KINDS.values())
            continue
        if match.subsystem not in KINDS:
            which = f"the subsystem {match.subsystem}" if match.subsystem else "a match with no subsystem or vendor"
            return (
                f"live must know beforehand each device number that a node could get, and for {which} they cannot be "
                f"known; remove live, or match on one of the subsystems {', '.join(sorted(KINDS))}"
            )
        folders.append(KINDS[match.subsystem].folder or "/dev")
    if not group.mount_path:
        return None
    if "/dev" not in folders and "/dev/usb" not in folders:
        return f"with live these nodes keep their usual paths in {folders[0]}; remove mountPath"
    parts = group.mount_path.split("/")
    if parts[0] or {"", ".", ".."}.intersection(parts[1:-1]) or parts[-1] in (".", ".."):
        return f"mountPath is {group.mount_path}; with live it must be a plain absolute path, such as /dev/printer/tty"
    if _folder(group) in (*_TAKEN, *folders):
        return (
            f"mountPath is {group.mount_path}, but with live its whole folder is bound, which would hide the rest of "
            f"{_folder(group) or '/'}; give it a folder of its own, such as /dev/{parts[-1] or 'printer'}/tty"
        )
    return None


def _folder(group: Group) -> str:
    return group.mount_path.rpartition("/")[0]


def _other_user_of_folder(group: Group, resource: Resource, earlier: Sequence[Resource]) -> str | None:
    for entry in earlier:
        folders = [_folder(bound) for bound in entry.groups if bound.live and bound.mount_path]
        if entry.name != resource.name and _folder(group) in folders:
            return entry.name
    return None
