"""A held USB device that comes back in its socket with other ids, or on the socket's other bus, keeps its IDs.

It takes the seed that is held, so all else sees an ordinary replug. It keeps that seed for as long as it stays in the
socket, also after its holder's end: the next pod may have been promised it by then.

Each return is remembered in a record whose model is `return`. Its serial has the resource, the port and the device's
own seed, its owner is the seed that it goes by, and `was` is the hardware that had that seed.
"""

import re
from collections.abc import Callable, Collection, Iterator, Sequence
from functools import cached_property

from msgspec.structs import replace

from ..matching.identity import RETURN, Serial, Usb, model_of, steady, usb_of
from ..matching.matching import Found
from ..model.device import Device, Node
from ..model.facts import Entry, Facts
from ..model.names import digest, slot_id
from ..model.spec import Resource
from .holds import Hold
from .trace import parse_link, subsystems_in

_MODEL = re.compile(r"[0-9a-f]{4}:[0-9a-f]{4}")
_IDENTITY = re.compile(r":usb:(?:\w+:\w+:)?(?:serial|port):")
# By the product id of a port's root hub: that of the controller's other bus.
_OTHER_BUS = {"0002": "0003", "0003": "0002"}
_SLOTS_TRIED = 256


class Returns:
    """One survey."""

    def __init__(
        self, holds: Collection[Hold], facts: Facts, known: tuple[Serial, ...], peer_of: Callable[[Entry], str | None]
    ) -> None:
        self._holds, self._facts, self._known, self._peer_of = holds, facts, known, peer_of
        self._earlier = {each.serial: each for each in known if each.model == RETURN}
        self._lasting: dict[str, Serial] = {}

    def renamed(self, found: Found) -> Found:
        # What finds a live holder's device by an earlier config has a further word in its name.
        name = found.resource.name.partition(" ")[0]
        holds = [hold for hold in self._holds if hold.resource == name]
        taken = {device.seed for device in found.devices}
        if not self._earlier and all(hold.seed in taken for hold in holds):
            return found
        held = {hold.seed or hold.id for hold in holds}
        plugged = [(each, usb) for each in found.devices if (usb := self._usb(each)) and not _is_held(each, held)]
        seeds: dict[str, str] = {}
        for record, device in self._records(name, found.resource, plugged, held - taken):
            if record.owner and record.owner not in taken and device.seed not in seeds:
                self._lasting[record.serial], seeds[device.seed] = record, record.owner
                taken.add(record.owner)
        devices = (_as(each, seeds[each.seed], name, holds) if each.seed in seeds else each for each in found.devices)
        return replace(found, devices=tuple(devices)) if seeds else found

    def known(self) -> tuple[Serial, ...]:
        """What to remember, once all that was found has been through `renamed`."""
        # A device that has yet to answer is not known to have left.
        records = self._lasting if self._facts.complete else self._earlier | self._lasting
        if records == self._earlier:
            return self._known
        return *(each for each in self._known if each.model != RETURN), *records.values()

    def _records(
        self, name: str, resource: Resource, plugged: Sequence[tuple[Device, Usb]], away: set[str]
    ) -> Iterator[tuple[Serial, Device]]:
        """Those that could hold, the best first. `away` has the held seeds that were not found, or else their IDs."""
        keyed = [(f"{name} {usb.port} {device.seed}", device, usb) for device, usb in plugged]
        yield from ((self._earlier[key], device) for key, device, _ in keyed if key in self._earlier)
        loose = []
        for key, device, usb in keyed if away else ():
            for identity, was in self._formers(device, usb, resource, away):
                head = f"match:{subsystems_in(device.seed)}:{identity}"
                alike = head + _ending(device, usb)
                if _is_held(replace(device, seed=alike), away):
                    yield Serial(RETURN, key, alike, was=was), device
                # Other firmware may have its serial port on another interface.
                others = (seed for seed in sorted(away) if f"{seed}:".startswith(f"{head}:"))
                loose += [(Serial(RETURN, key, seed, was=was), device) for seed in others]
        yield from loose

    def _formers(self, device: Device, now: Usb, resource: Resource, away: set[str]) -> Iterator[tuple[str, Usb]]:
        """The identities that the device may have had before it came back, each with that hardware."""
        ports = self._socket(device, now)
        exact = (f"{match.vendor}:{match.product}" for group in resource.groups for match in group.match)
        models = {now.model, *(model_of(each) for text in (*away, *exact) for each in _MODEL.findall(text))}
        for port in ports:
            formers = [(f"serial:{each.serial}", each) for each in self._known if each.owner == port]
            formers += ((f"port:{port}", each) for each in self._known if port in each.twins)
            formers += ((f"port:{port}", Serial(model, "")) for model in sorted(models))
            for identity, record in formers:
                if self._may_be(now, was := Usb(record.model, record.serial, port), resource):
                    yield f"usb:{was.model}:{identity}", was
            # Under wholeBus.
            if port != now.port and not self._is_there(was := replace(now, port=port)):
                yield f"usb:port:{port}", was

    def _may_be(self, now: Usb, was: Usb, resource: Resource) -> bool:
        if now.model == was.model:
            fits = now.serial == was.serial and now.port != was.port
        else:
            # With that probe, a pod may have asked for this very serial number.
            fits = not resource.has_probe("serial") or was.serial in ("", now.serial)
        return fits and not self._is_there(was)

    def _is_there(self, was: Usb) -> bool:
        return self._models.get(was.port) == was.model

    @cached_property
    def _models(self) -> dict[str, str]:
        """Of all that is plugged in, by port."""
        return {steady(usb.port, self._known): usb.model for entry in self._facts.usb if (usb := usb_of(entry))}

    def _socket(self, device: Device, usb: Usb) -> list[str]:
        """Its port, and the one on the other bus."""
        controller, kind, _ = usb.port.rsplit("/", 2)
        if kind in _OTHER_BUS:
            peer = self._peer_of(device.nodes[0].entry)
            return [usb.port, f"{controller}/{_OTHER_BUS[kind]}/{peer}"] if peer else [usb.port]
        return [usb.port]

    def _usb(self, device: Device) -> Usb | None:
        usb = usb_of(device.nodes[0].entry) if device.seed.startswith("match:") and device.nodes else None
        return usb and replace(usb, port=steady(usb.port, self._known))


def _is_held(device: Device, held: set[str]) -> bool:
    ids = (slot_id(device.seed, slot) for slot in range(min(device.slots, _SLOTS_TRIED)))
    return device.seed in held or not held.isdisjoint(ids)


def _ending(device: Device, usb: Usb) -> str:
    """What follows the identity in its seed: which tty or which part of the hardware it is."""
    named = _IDENTITY.split(device.seed, maxsplit=1)[-1]
    return named.removeprefix(usb.port if named.startswith(usb.port) else usb.serial)


def _as(device: Device, seed: str, resource: str, holds: Collection[Hold]) -> Device:
    """With the seed, and the links that go with it."""
    prefix = digest(f"{resource} {seed}", 16)

    def relinked(node: Node) -> Node:
        if node.placeholder or not (link := parse_link(node.link or "", resource)):
            return node
        return replace(node, link=f"{link.path.rpartition('/')[0]}/{prefix}-{link.role}-{link.number}")

    nodes = tuple(map(relinked, device.nodes))
    held = {path for hold in holds for path in hold.paths if f"/{prefix}-" in path}
    # A ttyACM may come back as a ttyUSB.
    if len(nodes) == len(held) == 1 and not nodes[0].placeholder:
        nodes = (replace(nodes[0], link=held.pop()),)
    return replace(device, seed=seed, nodes=nodes)
