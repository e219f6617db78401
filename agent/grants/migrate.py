"""What earlier releases stored, as grants. No other module knows of a release.

Releases up to 0.2.0 recorded no grant. Their replies name links, whose names are hashes of the device's seed. So such a
holder starts with a partial grant, which has all that the records tell, and `complete` adds its hardware once that is
seen. The same serves the holders of generic-device-plugin, and those that only pod-resources tells of.
"""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from ..matching.groups.index import BUSES_WITHOUT_NODES
from ..matching.groups.match import RAW_USB, in_kernel_order, role_of, split_parts
from ..matching.identity import (
    RETURN,
    SAME_MODEL,
    Serial,
    Usb,
    former_self,
    identify,
    is_commonplace,
    model_of,
    owner_of,
    steady,
    steady_usb,
    usb_of,
)
from ..matching.places import lasting, lasting_place, numbered_place
from ..model.device import Device, Live
from ..model.facts import Entry
from ..model.glob import matches
from ..model.names import ID_LENGTH, digest, fact_name, id_suffix, slot_id
from ..model.spec import Group, Match, Resource
from .describe import grant_of, with_hardware
from .grant import Grant, GrantedFile, Portable, config_for
from .inventory import Inventory
from .live.devices import standing_groups
from .live.layout import folders_for
from .portable.reply import without_links

_LIVE, _PORTABLE, _INTERFACES = (f"device-agent/{word}.v1." for word in ("live", "portable", "interfaces"))
# A digest of the resource and the seed, a role, and a number.
_LINK = re.compile(r".*/links/([0-9a-f]{16})-(\w+)-([0-9]{1,6})")
_PLACEHOLDER = re.compile(r"(.*/bus/[0-9]{3})-[0-9]{3}")
# A PCI function has only one of these, so its number tells nothing.
_SOLE = re.compile(r"(.*\.[0-7])(/nvme/nvme([0-9]+)(?:/.*)?|/host([0-9]+)/target.*)")
_SLOTS_TRIED, _NUMBERS_TRIED = 256, 64
# Has the scan read every device file of the host.
EVERYTHING = Resource(name="earlier holders", groups=(Group(match=(Match(driver="*"),)),))


class Origin(Struct, frozen=True):
    """The config that found a live device, and which of its devices that was."""

    config: Resource
    seed: str


class LiveUnit(Struct, frozen=True):
    """For each ID of a live reply."""

    live: Live
    links: list[str]
    origin: Origin | None = None


class _Share(Struct, frozen=True):
    """One device in the first version of a DRA claim's record."""

    request: str
    resource: str
    ids: tuple[str, ...]
    paths: dict[str, str] = {}
    live: Live | None = None
    origin: Origin | None = None
    kit: Portable | None = None


def claim_record(document: dict[str, Any]) -> dict[str, Any]:
    """The record of a DRA claim, with a grant in each share. Raises ValueError."""
    if document.get("version") != 1:
        return document
    shares = msgspec.convert(document.get("shares"), list[_Share])
    if not all(share.ids for share in shares):
        raise ValueError("a device in it has no ID")
    current = []
    for share, fields in zip(shares, document["shares"], strict=True):
        peers = [peer for peer in shares if (peer.request, peer.resource) == (share.request, share.resource)]
        units = {peer.ids[0]: LiveUnit(peer.live, list(peer.paths), peer.origin) for peer in peers if peer.live}
        grant = from_paths(share.resource, share.resource, share.ids[0], share.paths, units, share.kit)
        current.append(fields | {"grant": msgspec.to_builtins(without_links(replace(grant, ids=share.ids)))})
    return document | {"version": 2, "shares": current}


def from_reply(
    name: str, ids: Sequence[str], paths: Mapping[str, str], env: Mapping[str, str], annotations: Mapping[str, str]
) -> list[Grant]:
    """One for each ID. `paths` has the container path of each host path. Raises ValueError."""
    paths, units, portable = dict(paths), {}, None
    for key, value in annotations.items():
        if key.startswith(_LIVE):
            units = msgspec.json.decode(value, type=dict[str, LiveUnit])
        elif key.startswith(_INTERFACES):
            paths |= dict.fromkeys(value.split(), "")
        elif key.startswith(_PORTABLE):
            portable = msgspec.json.decode(value, type=Portable)
    if portable:
        bound = {host for _, host in portable.bound}
        paths = {path: inside for path, inside in paths.items() if not path.startswith((portable.folder, *bound))}
        paths |= {file.source: file.path for file in portable.given if not file.alias}
    homes = tuple(unit.live.home for unit in units.values())
    paths = {path: inside for path, inside in paths.items() if not path.startswith(homes)}
    # With several devices, each variable is a list.
    facts = {key: env.get(fact_name(name, key.upper()), "") for key in ("vendor", "product", "serial")}
    attributes = facts if facts["vendor"] and "," not in facts["vendor"] else {}
    grants = (from_paths(resource_of(name, id), name, id, paths, units, portable) for id in ids)
    return [replace(grant, attributes=attributes) for grant in grants]


def from_paths(
    resource: str,
    name: str,
    id: str,
    paths: Mapping[str, str] = {},
    units: Mapping[str, LiveUnit] = {},
    portable: Portable | None = None,
) -> Grant:
    """`units` are all the live ones of its request, by ID."""
    grant = Grant(resource=resource, name=name, ids=(id,), portable=portable, is_partial=True)
    if unit := units.get(id):
        folders = folders_for({other_id: other.live for other_id, other in units.items()})
        grant = _with_origin(replace(grant, live=folders[id]), unit.origin)
        paths = {} if unit.live.standing else dict.fromkeys(unit.links, "")
    files = []
    for path, inside in paths.items():
        if placeholder := _PLACEHOLDER.fullmatch(path):
            grant = replace(grant, bus=placeholder[1])
            continue
        file = GrantedFile(path=path, container_path=inside)
        if unit or _LINK.fullmatch(path):
            is_used = not unit and not (portable and portable.copies)
            file = replace(file, kind="link" if is_used else "unused")
        files.append(file)
    if not grant.seed and (grant.bus or any(file.kind != "real" for file in files)):
        # The rest of the seed is unknown.
        grant = replace(grant, seed="match:")
    return replace(grant, files=tuple(files))


def from_held_file(resource: str, name: str, id: str, device: Device, config: Resource | None) -> Grant:
    grant = from_paths(resource, name, id, {node.host_path: node.container_path for node in device.nodes})
    grant = replace(grant, seed=device.seed, attributes=device.attributes)
    return _with_origin(grant, Origin(config, device.seed) if config else None)


def with_recalled(grant: Grant, recalled: Grant | None) -> Grant:
    """A grant from the kubelet's records, with what the state folder knows of the same ID."""
    if not grant.is_partial or not recalled:
        return grant
    if not grant.files and not grant.bus and not grant.live:
        return recalled
    paths = {file.path for file in grant.files}
    if not recalled.is_partial and all(file.path in paths or recalled.bus for file in recalled.files):
        return replace(recalled, live=grant.live, portable=grant.portable)
    config = grant.config or recalled.config
    return replace(grant, resource=recalled.resource, seed=recalled.seed, attributes=recalled.attributes, config=config)


def resource_of(name: str, id: str) -> str:
    """The resource that an ID under this name is of, as far as its suffix tells."""
    cuts = (name[:end] for end, sign in enumerate(name) if sign == "-")
    return next((parent for parent in cuts if id[ID_LENGTH:] == id_suffix(parent, name)), name)


def identities(records: Sequence[Serial]) -> tuple[Serial, ...]:
    """The record of a return had the resource, the port and a seed, where it now has the port alone."""
    current = []
    for record in records:
        earlier = re.fullmatch(r"\S+ (.*?) match:.*", record.serial) if record.model == RETURN else None
        current.append(Serial(RETURN, earlier[1], was=record.was) if earlier else record)
    return tuple(current)


def complete(grants: Collection[Grant], inventory: Inventory, resolve: Callable[[str], str]) -> dict[Grant, Grant]:
    """Each partial grant, with its hardware if that is there. `resolve` follows the links in a path of the host."""
    targets = {file.path: resolve(target) for grant in grants for file in grant.files if (target := _target(file))}
    completed = {grant: _by_id(grant, inventory, targets) or grant for grant in grants}
    unfound = [grant for grant in grants if completed[grant].is_partial and grant.names_hardware]
    seeds = _earlier_seeds(inventory, unfound) if unfound else {}
    return completed | {grant: _by_earlier_seed(grant, seeds, inventory, targets) or grant for grant in unfound}


def _target(file: GrantedFile) -> str | None:
    with suppress(OSError):
        return None if file.kind == "real" else os.readlink(file.path)
    return None


def _with_origin(grant: Grant, origin: Origin | None) -> Grant:
    if not origin:
        return grant
    group = standing_groups(origin.config).get(origin.seed)
    if group is not None:
        return replace(grant, seed=origin.seed, config=config_for(origin.config, group), is_partial=not grant.live)
    # The seed does not say which group found it, so the grant has the matches of them all.
    groups = [group for group in origin.config.groups if group.match and group.live != "all"]
    alike = [group for group in groups if origin.seed.startswith(f"match:{group.subsystems}:")] or groups
    merged = replace(alike[0], match=tuple(match for group in alike for match in group.match))
    return replace(grant, seed=origin.seed, config=config_for(replace(origin.config, groups=(merged,)), 0))


def _by_id(grant: Grant, inventory: Inventory, targets: Mapping[str, str]) -> Grant | None:
    """For the usual case, in which today's config still gives the device that ID."""
    id = grant.ids[0][:ID_LENGTH]
    for found in inventory.found:
        devices = found.devices if found.resource.name == grant.resource else ()
        device = next((device for device in devices if id in device.ids), None)
        if not device or not _is_as_recorded(grant, device.entries):
            continue
        whole = grant_of(found.resource, grant.name, grant.ids, device, inventory)
        whole = replace(whole, config=grant.config or whole.config, live=grant.live, portable=grant.portable)
        if whole.names_hardware and (grant.files or grant.bus):
            files = _files_among(device.entries, grant, device.seed, targets)
            return with_hardware(replace(whole, bus=grant.bus), files, inventory) if files else None
        given = {file.path: file for file in grant.files}
        return replace(whole, files=tuple(given.get(file.path, file) for file in whole.files))
    return None


def _is_as_recorded(grant: Grant, entries: Sequence[Entry]) -> bool:
    """Hardware with the recorded ids and another serial number is other hardware, whichever ID it has."""
    usb, recorded = usb_of(entries[0]) if entries else None, grant.attributes
    if not usb or usb.model != _recorded_model(grant):
        return True
    return usb.serial.strip() == recorded.get("serial", "").strip()


def _recorded_model(grant: Grant) -> str | None:
    recorded = grant.attributes
    return model_of(f"{recorded['vendor']}:{recorded.get('product')}") if "vendor" in recorded else None


def _by_earlier_seed(
    grant: Grant, seeds: Mapping[str, list[Entry]], inventory: Inventory, targets: Mapping[str, str]
) -> Grant | None:
    seed = _seed_among(seeds, grant)
    if not seed or not _may_be_meant(grant, seed, seeds[seed], inventory):
        return None
    # Of twins, the first will do to describe the files. Which one is the holder's is for `locate` to say.
    first = usb_of(seeds[seed][0])
    files = _files_among([entry for entry in seeds[seed] if usb_of(entry) == first], grant, seed, targets)
    if not files:
        return None
    config = grant.config or _config_like(grant.resource, [entry for _, entry in files])
    whole = with_hardware(replace(grant, seed=seed, config=config, is_partial=False), files, inventory)
    usb = whole.usb and replace(whole.usb, by_serial=":serial:" in seed, address="")
    return replace(whole, usb=usb, attributes=files[0][1].description)


def _seed_among(seeds: Collection[str], grant: Grant) -> str | None:
    if grant.seed != "match:":
        return grant.seed if grant.seed in seeds else None
    prefixes = {link[1] for file in grant.files if (link := _LINK.fullmatch(file.path))}
    if prefixes:
        candidates = [seed for seed in seeds if digest(f"{grant.resource} {seed}", 16) in prefixes]
    else:
        candidates = [seed for seed in seeds if ":usb:port:" in seed]
    if len(prefixes) == 1:
        return next(iter(candidates), None)
    # The reply has no link, or those of several devices.
    id = grant.ids[0][:ID_LENGTH]
    return next((seed for seed in candidates for slot in range(_SLOTS_TRIED) if slot_id(seed, slot) == id), None)


def _may_be_meant(grant: Grant, seed: str, entries: Sequence[Entry], inventory: Inventory) -> bool:
    """A port alone never decides."""
    usb, model = steady_usb(entries[0], inventory.known), _recorded_model(grant)
    if not usb or ":serial:" in seed:
        return True
    if ":usb:port:" in seed:
        # Where nothing else is recorded, wholeBus was for a Coral.
        return usb.model == model if model else usb.model in SAME_MODEL.values()
    if model:
        return _is_as_recorded(grant, entries)
    return is_commonplace(usb) or identify(usb, inventory.known) in seed


def _files_among(
    entries: list[Entry], grant: Grant, seed: str, targets: Mapping[str, str]
) -> list[tuple[GrantedFile, Entry]]:
    """Each of the holder's files of this device, with the device file that it stands for. Empty if one is missing."""
    prefix = digest(f"{grant.resource} {seed}", 16)
    by_role = defaultdict(list)
    for file in grant.files:
        if (link := _LINK.fullmatch(file.path)) and link[1] == prefix:
            by_role[link[2]].append((file, int(link[3])))
    pairs = []
    for role, links in by_role.items():
        alike = [entry for entry in entries if _any_bus(role_of(entry)) == _any_bus(role)]
        # The config may have left some device files out, so the disk knows better than the number, unless it is stale.
        aimed = [(file, entry) for file, _ in links for entry in alike if targets.get(file.path) == entry.path]
        numbered = [(file, alike[number]) for file, number in links if number < len(alike)]
        if len(aimed) < len(links) and len(numbered) < len(links):
            return []
        pairs += aimed if len(aimed) == len(links) else numbered
    if grant.bus:
        raw = (entry for entry in entries if role_of(entry) == RAW_USB)
        pairs += ((GrantedFile(path=grant.bus, kind="unused"), entry) for entry in raw)
    return pairs or _real_files_among(entries, grant)


def _real_files_among(entries: list[Entry], grant: Grant) -> list[tuple[GrantedFile, Entry]]:
    """A real path may have passed to other hardware, and its own device file have another number."""
    by_path = {entry.path: entry for entry in entries}
    pairs = [(file, by_path[file.path]) for file in grant.files if file.path in by_path]
    if pairs:
        return pairs
    for file in grant.files:
        alike = [entry for entry in entries if _without_numbers(entry.path) == _without_numbers(file.path)]
        if len(alike) == 1:
            pairs.append((file, alike[0]))
    return pairs


def _without_numbers(path: str) -> str:
    return re.sub("[0-9]+", "", path)


def _any_bus(role: str) -> str:
    """The role of an I2C bus has its number, which may be another after a boot."""
    return re.sub("^ic_[0-9]+$", "ic_", role)


def _config_like(resource: str, entries: Sequence[Entry]) -> Resource:
    """For a holder whose config is unknown: it finds only hardware of the same kind."""
    seen = entries[0].description
    ids = f"{seen.get('vendor', '')}:{seen.get('product', '')}"
    same = [ids] + [other for pair in SAME_MODEL.items() if ids in pair for other in pair if other != ids]
    matches = []
    for subsystem in sorted({entry.chain[0].subsystem or "*" for entry in entries}):
        for vendor, product in (text.split(":") for text in same):
            matches.append(Match(subsystem=subsystem, vendor=vendor or None, product=product or None))
    return Resource(name=resource, groups=(Group(match=tuple(matches)),))


def _earlier_seeds(inventory: Inventory, grants: Collection[Grant]) -> dict[str, list[Entry]]:
    """Each seed that a device which is plugged in could have had, under any config and release, with its files."""
    entries = sorted(inventory.facts.nodes, key=lambda entry: in_kernel_order(entry.path))
    configured = {group.subsystems for found in inventory.found for group in found.resource.groups}
    recalled = {grant.seed.split(":")[1] for grant in grants}
    units: dict[str, list[Entry]] = defaultdict(list)
    ports: Counter[tuple[str, Usb | None]] = Counter()
    for entry in entries:
        subsystem = entry.chain[0].subsystem or ""
        lists = {
            subsystem,
            "",
            "*",
            *BUSES_WITHOUT_NODES,
            *(text for text in configured | recalled if _has(text, subsystem)),
        }
        for identity in _earlier_identities(entry, inventory.known):
            port = f"{identity}:{entry.inherited('bInterfaceNumber') or entry.name}"
            ports[port, usb_of(entry)] += 1
            for subsystems in lists:
                unit = identity
                if subsystems == "tty":
                    unit = f"{port}:{ports[port, usb_of(entry)]}"
                elif entry.kind == "interface":
                    unit = f"{identity}:{inventory.place_of(entry).partition(':')[2]}"
                units[f"match:{subsystems}:{unit}"].append(entry)
    return split_parts(units) | units


def _has(subsystems: str, subsystem: str) -> bool:
    # It raises for a part of a glob that had a comma.
    with suppress(ValueError):
        return any(
            pattern in ("", *BUSES_WITHOUT_NODES) or matches(pattern, subsystem) for pattern in subsystems.split(",")
        )
    return True


def _earlier_identities(entry: Entry, known: tuple[Serial, ...]) -> set[str]:
    if usb := steady_usb(entry, known):
        was = former_self(usb, known)
        forms = {f"usb:{was.model}:port:{was.port}", f"usb:port:{was.port}"}
        if was.serial and owner_of(known, was.model, was.serial) in (None, was.port):
            forms.add(f"usb:{was.model}:serial:{was.serial}")
        return forms
    forms = {steady(lasting_place(entry), known)}
    for path in _earlier_folders(entry):
        same = lasting(entry, path)
        # 0.2.0 recorded which lasting path a numbered one meant.
        forms.update(record.serial for record in known if (record.model, record.owner) == ("place", same))
        numbered = (path, steady(path, known), steady(same, known), *_with_other_numbers(path))
        forms.update(form for form in numbered if owner_of(known, "place", form) in (None, same))
    return forms


def _earlier_folders(entry: Entry) -> set[str]:
    """The sysfs folders that seeds were made of, with the numbers of one boot."""
    own = entry.chain[0]
    if own.subsystem == "block":
        # A disk's own folder stood for its partitions, whose holder must not get the whole of it.
        return {numbered_place(entry), *([entry.hardware.path] if entry.hardware else [])}
    above = own.path.rpartition("/")[0], own.path.rpartition(f"/{own.subsystem}/")[0]
    return {own.path, *above, (entry.hardware or own).path}


def _with_other_numbers(path: str) -> Iterator[str]:
    """As the path may have been before the last boot."""
    if sole := _SOLE.fullmatch(path):
        number = re.compile(rf"(/nvme|/host|/target|/){sole[3] or sole[4]}(?![0-9])")
        for other in range(_NUMBERS_TRIED):
            yield sole[1] + number.sub(rf"\g<1>{other}", sole[2])
