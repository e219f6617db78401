"""What `live` means for an entry of the config, and the entries that it cannot work for."""

from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from ...config.decode import Decoder, problem
from ...config.tree import Item
from ...model.spec import Group, Resource
from .layout import KINDS

# The runtime puts files of its own in these.
_TAKEN = ("", "/dev", "/dev/pts", "/dev/shm", "/dev/mqueue", "/dev/fd")


def checked(
    resource: Resource,
    earlier: Sequence[Resource],
    own: Mapping[str, Item],
    keys: Mapping[str, Item],
    path: str,
    decoder: Decoder,
) -> Resource:
    """With `live` in each group that it is meant for. `own` are the keys as written, `keys` with the preset's too."""
    items = keys["groups"].value if "groups" in keys else []
    groups = []
    for number, group in enumerate(resource.groups):
        assert isinstance(items, list)
        item, place = (items[number], f"{path}.groups[{number}]") if "groups" in own else (keys["live"], f"{path}.live")
        live = group.live or resource.live
        # A preset's mountPath is a file directly in /dev.
        groups.append(replace(group, live=live, mount_path=group.mount_path if "groups" in own else ""))
        if live and (fault := _fault(groups[-1])):
            raise problem(item, place, fault)
        if live and (other := _other_user(groups[-1], resource, earlier)):
            folder = _folder(groups[-1])
            text = f"{other} binds {folder} too, so a container that asks for both gets only one; give each a folder"
            decoder.warn(item, place, text)
    resource = replace(resource, groups=tuple(groups))
    if any(group.live == "all" for group in groups):
        if written := next((key for key in ("probes", "require", "expose") if key in own and own[key].value), None):
            text = "live: all is one device whatever matches, so there is nothing to probe; remove this, or use true"
            raise problem(own[written], f"{path}.{written}", text)
        return replace(resource, probes=(), require=(), expose=None)
    return resource


def _fault(group: Group) -> str | None:
    if not group.match or group.nvidia:
        return "live works only for a group that picks nodes with match; remove live, or write a match"
    for match in group.match:
        if match.subsystem not in KINDS:
            which = f"the subsystem {match.subsystem}" if match.subsystem else "a match without subsystem"
            return (
                f"live must know beforehand each device number that a node could get, and for {which} they cannot be "
                f"known; remove live, or match on one of the subsystems {', '.join(KINDS)}"
            )
    if not group.mount_path:
        return None
    folders = [KINDS[match.subsystem or ""].folder for match in group.match]
    if all(folders) and "/dev/usb" not in folders:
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


def _other_user(group: Group, resource: Resource, earlier: Sequence[Resource]) -> str | None:
    others = (other for other in earlier if other.name != resource.name and group.mount_path)
    return next((o.name for o in others for each in o.groups if each.live and _folder(each) == _folder(group)), None)
