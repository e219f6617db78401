"""From what a pod was given to the hardware that it stands for now.

The kubelet keeps a pod's first answer for life, and the names of the links in it came from the config of that day. So
a link that today's config does not make is traced: each name that a present node could have had is worked out, and
compared. That needs nothing stored, so it also works after the state folder was lost.

A link is never aimed at a guess. Where two devices fit, the holder counts against both, and gets neither.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence

from msgspec import Struct
from msgspec.structs import replace

from ..matching.groups.index import BUSES_WITHOUT_NODES
from ..matching.groups.match import RAW_USB, role_of, split_parts
from ..matching.identity import Serial, Usb, identify, owner_of, remember, steady, usb_of
from ..model.facts import Entry
from ..model.glob import matches
from ..model.names import digest, slot_id
from .old_places import places_of, possible_records

_LINK = re.compile(r"([0-9a-f]{16})-(\w+)-([0-9]{1,6})")
# What a group's subsystems may have been, beside the node's own.
_SUBSYSTEMS = ("", "*", *BUSES_WITHOUT_NODES)
_SLOTS_TRIED = 256
# The role of an I2C bus has its number, which may be another after a boot.
_I2C_ROLES = frozenset(f"ic_{number}" for number in range(256))


class Link(Struct, frozen=True):
    """A link that a pod holds. Its name is a digest of the resource and the seed, a role, and a number."""

    path: str
    resource: str
    prefix: str
    role: str
    number: int

    def is_of(self, seed: str) -> bool:
        return digest(f"{self.resource} {seed}", 16) == self.prefix


def parse_link(path: str, resource: str) -> Link | None:
    parts = _LINK.fullmatch(path.rpartition("/")[2])
    return parts and Link(path, resource, parts[1], parts[2], int(parts[3]))


def roles_like(role: str) -> frozenset[str]:
    """Those that a link's node may have now."""
    return _I2C_ROLES if role in _I2C_ROLES else frozenset([role])


def subsystems_in(seed: str) -> str | None:
    return seed.split(":")[1] if seed.startswith("match:") else None


class Tracer:
    def __init__(self, nodes: Sequence[Entry], subsystems: Collection[str], targets: Mapping[str, str]) -> None:
        """`subsystems` are further ones that a seed may name. `targets` has where each link leads on the disk."""
        self._nodes = sorted(nodes, key=lambda entry: (len(entry.path), entry.path))
        own = (entry.chain[0].subsystem or "" for entry in nodes)
        self._subsystems = {*_SUBSYSTEMS, *subsystems, *own}
        self._targets = targets

    def mended(self, known: tuple[Serial, ...], links: Collection[Link]) -> tuple[Serial, ...]:
        """Where it was forgotten which of two twins goes by the serial, the links that pods hold tell it again."""
        records = {(record.model, record.serial): record for record in known}
        alike: dict[tuple[str, str], dict[Usb, list[Entry]]] = defaultdict(lambda: defaultdict(list))
        for entry in self._nodes:
            if (usb := _usb(entry, known)) and usb.serial:
                alike[usb.model, usb.serial][usb].append(entry)
        for key, devices in alike.items():
            old = records.get(key, Serial(*key))
            if old.owner:
                # A held device can move to another port while no resource finds it.
                usb, *rivals = devices
                if not rivals and usb.port != old.owner and self._held(devices[usb], _by_serial(usb), links):
                    (records[key],) = remember((old,), devices)
                continue
            twins = {usb.port for usb, nodes in devices.items() if self._held(nodes, _by_port(usb), links)}
            others = {usb: nodes for usb, nodes in devices.items() if usb.port not in twins}
            held = [link for usb, nodes in others.items() for link in self._held(nodes, _by_serial(usb), links)]
            if len(others) > 1:
                others = {usb: nodes for usb, nodes in others.items() if any(self._aimed(one, nodes) for one in held)}
            owner = next(iter(others)).port if held and len(others) == 1 else None
            if owner or twins:
                records[key] = Serial(
                    *key, owner, tuple(sorted(port for port in {*old.twins, *twins} if port != owner))
                )
        return self._with_old_places(tuple(records.values()), links)

    def trace(
        self, links: Collection[Link], known: tuple[Serial, ...], recalled: Collection[str]
    ) -> dict[str, tuple[Entry, ...]]:
        """What each link stands for: one node, none while its device is away, or several that cannot be told apart.

        `recalled` are the seeds that holders are known to have. They only save work.
        """
        if not links:
            return {}
        seeds = {link: seed for link in links for seed in recalled if link.is_of(seed)}
        if all(link in seeds for link in links):
            sought = "\n".join(seeds.values())
            nodes = [entry for entry in self._nodes if _may_be_named_in(sought, entry, known)]
            named = [(entry, name) for entry in nodes for name in _identities(entry, known) if name in sought]
        else:
            named = [(entry, name) for entry in self._nodes for name in _identities(entry, known)]
        units = self._units(named)
        prefixes = {
            (resource, digest(f"{resource} {seed}", 16)): members
            for resource in {link.resource for link in links}
            for seed, members in units.items()
        }
        siblings: dict[tuple[str, str, str], list[Link]] = defaultdict(list)
        for link in links:
            siblings[link.resource, link.prefix, link.role].append(link)
        found = {}
        for (resource, prefix, role), same in siblings.items():
            members = [entry for entry in prefixes.get((resource, prefix), ()) if role_of(entry) in roles_like(role)]
            for link in same:
                if len({usb_of(entry) for entry in members}) > 1:
                    found[link.path] = tuple(members)
                # The config may have left some nodes out, so the disk knows better than the number, unless it is stale.
                elif all(self._aimed(each, members) for each in same):
                    found[link.path] = self._aimed(link, members)
                else:
                    found[link.path] = tuple(members[link.number : link.number + 1])
        return found

    def in_port(self, id: str, seed: str | None, known: tuple[Serial, ...]) -> tuple[Entry, ...]:
        """The raw node of a device that was given out with its whole bus, and so with no link."""
        for entry in self._nodes:
            if role_of(entry) == RAW_USB and (usb := _usb(entry, known)):
                seeds = [f"match:{subsystems}:usb:port:{usb.port}" for subsystems in self._subsystems]
                tried = () if seed else (slot_id(each, slot) for each in seeds for slot in range(_SLOTS_TRIED))
                if seed in seeds or id in tried:
                    return (entry,)
        return ()

    def _with_old_places(self, known: tuple[Serial, ...], links: Collection[Link]) -> tuple[Serial, ...]:
        """With a record of each numbered path that a held link names. See old_places.py."""
        records = {(record.model, record.serial): record for record in known}
        numbered = [entry for entry in self._nodes if entry.chain[0].lasting]
        for renumbered in (False, True):
            explained = []
            for entry in numbered:
                if not (own := [link for link in links if role_of(entry) in roles_like(link.role)]):
                    continue
                for record in possible_records(entry, known, renumbered=renumbered):
                    if self._held([entry], record.serial, own):
                        records.setdefault((record.model, record.serial), record)
                explained += [link for place in places_of(entry, known) for link in self._held([entry], place, own)]
            links = [link for link in links if link not in explained]
        return tuple(records.values())

    def _units(self, named: Sequence[tuple[Entry, str]]) -> dict[str, list[Entry]]:
        units: dict[str, list[Entry]] = defaultdict(list)
        for seed, entry in self._seeds(named):
            units[seed].append(entry)
        return split_parts(units) | units

    def _seeds(self, named: Sequence[tuple[Entry, str]]) -> Iterator[tuple[str, Entry]]:
        ports: Counter[tuple[str, Usb | None]] = Counter()
        for entry, identity in named:
            port = f"{identity}:{entry.inherited('bInterfaceNumber') or entry.name}"
            ports[port, usb_of(entry)] += 1
            for subsystems in self._subsystems:
                if any(_could_select(subsystem, entry) for subsystem in subsystems.split(",")):
                    unit = f"{port}:{ports[port, usb_of(entry)]}" if subsystems == "tty" else identity
                    yield f"match:{subsystems}:{unit}", entry

    def _held(self, nodes: Sequence[Entry], identity: str, links: Collection[Link]) -> list[Link]:
        """The links that these nodes would have under this identity."""
        seeds = {seed for seed, _ in self._seeds([(entry, identity) for entry in nodes])}
        return [link for link in links if any(map(link.is_of, seeds))]

    def _aimed(self, link: Link, nodes: Sequence[Entry]) -> tuple[Entry, ...]:
        target = self._targets.get(link.path)
        return tuple(entry for entry in nodes if target and target in (entry.path, entry.by_path))


def _could_select(subsystem: str, entry: Entry) -> bool:
    try:
        return subsystem in _SUBSYSTEMS or matches(subsystem, entry.chain[0].subsystem or "")
    except ValueError:
        # It is part of a glob that had a comma.
        return True


def _identities(entry: Entry, known: tuple[Serial, ...]) -> set[str]:
    """All that the node's device could have gone by, under any config."""
    if usb := _usb(entry, known):
        undecided = not owner_of(known, usb.model, usb.serial)
        forms = {identify(usb, known), _by_port(usb), f"usb:port:{usb.port}"}
        return forms | {_by_serial(usb)} if usb.serial and undecided else forms
    return places_of(entry, known)


def _may_be_named_in(seeds: str, entry: Entry, known: tuple[Serial, ...]) -> bool:
    """A quick test, as there may be hundreds of nodes. Each identity of a USB device has its port or its serial."""
    usb = usb_of(entry)
    return not usb or _by_serial(usb) in seeds or steady(usb.port, known) in seeds


def _usb(entry: Entry, known: tuple[Serial, ...]) -> Usb | None:
    usb = usb_of(entry)
    return usb and replace(usb, port=steady(usb.port, known))


def _by_port(usb: Usb) -> str:
    return f"usb:{usb.model}:port:{usb.port}"


def _by_serial(usb: Usb) -> str:
    return f"usb:{usb.model}:serial:{usb.serial}"
