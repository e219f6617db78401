"""What the folders of a live grant should hold now."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from functools import lru_cache

from ...model.device import Live
from ...model.facts import Entry
from ..plan import FOLDER, DeviceFile, File, Holding, Plan, Stamp, Text, copy_of, stamp_of
from .layout import BLANKS, NUMBERS, all_ranges, entries_of, in_this_boot, may_open, numbered, path_inside, placeholders


def add_live(plan: Plan, holdings: Iterable[Holding], majors: Mapping[str, int], gone: Collection[Stamp]) -> None:
    """The device files that are `gone` have left since the last scan."""
    # Under `live: all` with a file for mountPath, by the host's path of that file: all that get its name.
    to_number: dict[str, list[DeviceFile]] = defaultdict(list)
    for holding in holdings:
        grant = holding.grant
        if not grant.live:
            continue
        live = in_this_boot(grant.live.live, majors)
        plan.add_root(live.home, grant.resource)
        plan.files.update(_placeholder_files(live))
        entries = {path: entry for path, entry in live_files(holding).items() if stamp_of(entry) not in gone}
        for inside, host, _ in grant.live.folders:
            plan.add(host, FOLDER)
            plan.cover(host, is_known=holding.location is not None)
            for path, entry in entries.items():
                if not path.startswith(f"{inside}/"):
                    continue
                file = copy_of(entry, grant)
                if has_numbered_names(live, inside):
                    to_number[host + live.mount_path.removeprefix(inside)].append(file)
                else:
                    plan.add(host + path.removeprefix(inside), file)
        plan.warnings += _warnings(holding, live)
    for first_path, files in to_number.items():
        _add_numbered(plan, first_path, list(dict.fromkeys(files)))


def live_files(holding: Holding) -> dict[str, Entry]:
    """By their paths in the container, without those that udev is still setting up."""
    entries = _entries(holding)
    paths = path_inside(holding.grant.live, entries) if holding.grant.live else {}
    return {paths[entry.path]: entry for entry in entries if entry.path in paths and not entry.in_setup}


def has_numbered_names(live: Live, inside: str) -> bool:
    """Whether the device files in this folder of the container are called FILE, FILE-2 and so on, as they come."""
    return live.standing and inside not in live.folders and not live.mount_path.endswith("/")


def _entries(holding: Holding) -> list[Entry]:
    location, folders = holding.location, holding.grant.live
    if not location or not folders:
        return []
    of_device = entries_of(location.device, folders.live) if location.device else ()
    granted = [entry for entry in location.files.values() if entry.kind == "char"]
    return list({entry.path: entry for entry in (*granted, *of_device)}.values())


def _add_numbered(plan: Plan, first_path: str, files: list[DeviceFile]) -> None:
    """A device file that stays keeps its name, and a new one takes the first that is free."""
    old_paths = {
        (file.major, file.minor): path
        for path, file in plan.on_disk.items()
        if path.startswith(first_path) and isinstance(file, DeviceFile)
    }
    staying = {old_paths[file.major, file.minor]: file for file in files if (file.major, file.minor) in old_paths}
    new = [file for file in files if (file.major, file.minor) not in old_paths]
    free_paths = [path for place in range(len(files)) if (path := numbered(first_path, place)) not in staying]
    plan.files.update(staying)
    plan.files.update(zip(free_paths, new, strict=False))


@lru_cache(maxsize=16)
def _placeholder_files(live: Live) -> dict[str, File]:
    files: dict[str, File] = {f"{live.home}/{NUMBERS}": FOLDER, f"{live.home}/{BLANKS}": FOLDER}
    for name, (major, minor) in placeholders(live).items():
        files[f"{live.home}/{NUMBERS}/{name}"] = DeviceFile(major, minor)
        files[f"{live.home}/{BLANKS}/{name}"] = Text()
    return files


def _warnings(holding: Holding, live: Live) -> Iterator[str]:
    folders, entries = holding.grant.live, _entries(holding)
    if not folders or not holding.location:
        return
    paths = path_inside(folders, entries)
    for entry in entries:
        if entry.path not in paths or not may_open(all_ranges(live), entry):
            yield (
                f"{holding.holder} cannot use {entry.path} of {holding.grant.name}, whose number "
                f"{entry.major}:{entry.minor} or folder is not one that its container was given; replace the pod"
            )
    loaded = {subsystem for subsystem, _, _ in live.dynamic}
    for subsystem, _, _ in folders.live.dynamic:
        if subsystem not in loaded:
            remedy = "load its kernel module at boot"
            yield f"{holding.holder} cannot start until the driver of {subsystem} is loaded; {remedy}"
