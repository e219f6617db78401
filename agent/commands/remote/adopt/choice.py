"""Which names give a container the hardware that it mounts, at the same paths. No I/O.

A workload's *homes* are the nodes whose hardware it uses today. A name serves a mount if, on every home, one of its
devices has that hardware at that path, and if every other device that the pod could be given is as good.
"""

from collections.abc import Iterator
from functools import cache

from msgspec import Struct

from ....grants.portable.names import GPU
from ....model.text import some
from .hardware import RAW_USB, NodeHardware, Offer, Reach, Unit
from .refusal import NO_HARDWARE, NO_LABELS, Refusal, entry_for
from .scope import Scope

_RENDER_NODE = GPU.removesuffix("128")


class Need(Struct, frozen=True):
    """What one container mounts, and where."""

    reaches: tuple[Reach, ...]
    homes: frozenset[str]
    # The names that the container has asked for already.
    asked: frozenset[str]
    # Otherwise its mounts only show it device files, and it can open none but those of its names.
    is_privileged: bool
    # A DaemonSet's pod never moves, so only its own node's devices count.
    is_per_node: bool
    # A hostPath with the pod's data. The pod must then stay on its homes.
    data: str


class Choice(Struct, frozen=True):
    name: str
    units: int
    # The rest is as on the first home.
    offer: Offer
    devices: tuple[Unit, ...]
    # Paths that the mount had, and the name does not give.
    lacking: tuple[str, ...]


# For each mount, the names that give its hardware on every home, each with its device on each.
_Serving = dict[Reach, dict[str, list[Unit]]]


@cache
def choose(scope: Scope, need: Need) -> tuple[list[Choice], Scope] | Refusal:
    """Also returns where the pod can go with those names. A Refusal is returned, since `cache` keeps no exception."""
    nodes = [scope.site.hardware[home] for home in sorted(need.homes)]
    try:
        serving = {reach: _serving(scope, need, nodes, reach) for reach in need.reaches}
    except Refusal as refusal:
        return refusal
    choices = []
    while serving:
        sound: dict[str, list[Reach]] = {}
        for reach, names in serving.items():
            for name in names:
                if not _doubt(scope, need, reach, name, serving):
                    sound.setdefault(name, []).append(reach)
        if not sound:
            return _none_is_sound(scope, need, nodes[0], serving)
        options = [_choice(nodes[0], name, {reach: serving[reach][name] for reach in sound[name]}) for name in sound]
        best = min(options, key=lambda option: _rank(option, sound[option.name]))
        choices.append(best)
        serving = {reach: names for reach, names in serving.items() if reach not in sound[best.name]}
        # A stick that ties the pod to its node also settles which GPU it gets.
        scope = scope.offering(best.name)
    return _clash(need, nodes[0], choices) or (choices, scope)


def _clash(need: Need, node: NodeHardware, choices: list[Choice]) -> Refusal | None:
    """Two sticks each come as /dev/zigbee, and two cameras as /dev/video0. The kubelet keeps either of the two."""
    for reach in need.reaches:
        for path, file in node.found(reach):
            for choice in choices:
                given = {unit.files[path] for unit in choice.devices if path in unit.files}
                if given and file not in given:
                    return Refusal(
                        f"It needs {some(other.name for other in choices)}, and {choice.name} would put {min(given)} "
                        f"at {path} too. Mount each device by its link in by-id or by-path, and use those paths."
                    )
    return None


def _serving(scope: Scope, need: Need, nodes: list[NodeHardware], reach: Reach) -> dict[str, list[Unit]]:
    """A name that the container has already is the only choice, since a second would take a second device."""
    common: dict[str, list[Unit]] = {}
    for node in nodes:
        found = _one_piece(node, reach)
        offered = ((name, unit) for name, offer in node.offers.items() for unit in offer.units)
        here = {name: unit for name, unit in offered if _gives(unit, reach, found, node)}
        if not here and (len(nodes) == 1 or need.is_per_node):
            raise _not_given(node, reach, scope)
        common = {name: common.get(name, []) for name in here if node is nodes[0] or name in common}
        for name, units in common.items():
            units.append(here[name])
        if not common:
            raise _unequal(need, reach)
    return {name: units for name, units in common.items() if name in need.asked} or common


def _one_piece(node: NodeHardware, reach: Reach) -> list[tuple[str, str]]:
    """Returns what the mount has on the node, provided that it is one piece of hardware."""
    if not (found := node.found(reach)):
        raise Refusal(
            f"The agent on {node.name} knows of no hardware at {reach.host} that a pod could be given. {NO_HARDWARE}"
        )
    files = {file for _, file in found}
    if len(files) > 1 and reach.inside in dict(found):
        raise Refusal(
            f"On {node.name}, {reach.host} is the name of {some(sorted(files))} alike, and leads to whichever came "
            "last. Mount the one that you mean by its name in by-path."
        )
    # In this order, a GPU goes by its render node.
    pieces = {
        node.items[file].nodes: f"{path} is {node.items[file].name}" for path, file in found if file in node.items
    }
    if len(pieces) > 1:
        listed = some(sorted(pieces.values()), 10)
        raise Refusal(
            f"On {node.name}, {reach.host} has several devices: {listed}. Name those that the program uses, each with "
            "--device PATH."
        )
    return found


def _gives(unit: Unit, reach: Reach, found: list[tuple[str, str]], node: NodeHardware) -> bool:
    """Whether the device has each of the hardware's files at a path that the mount gave it."""
    # A link named the hardware for good, so a name that fits only today will not do in its place.
    is_by_link = found[0][0] == reach.inside and found[0][1] != reach.host
    paths = (pair for pair in found if not (is_by_link and pair[0] in unit.by_chance))
    given = {file for path, file in paths if unit.files.get(path) == file}
    wanted = {file for _, file in found if file in node.items} or {file for _, file in found}
    # Beside a render node, only a display server needs the GPU's card.
    return ({file for file in wanted if file.startswith(_RENDER_NODE)} or wanted) <= given


def _doubt(scope: Scope, need: Need, reach: Reach, name: str, serving: _Serving) -> tuple[str, bool] | None:
    """Says what else the name could give the pod, and whether that is on another node."""
    units, taken = serving[reach][name], set()
    if units[0].device.interchangeable:
        # The mount was left over, and the pod gets what it got before.
        if name in need.asked and not need.is_privileged:
            return None
        # A container that mounts both halves of a dual Coral gets both. Two slots of a GPU may be of the same one.
        is_in_place = all(mount.keeps_its_path for mount, names in serving.items() if name in names)
        if is_in_place and units[0].device.slots == 1:
            taken = {unit for names in serving.values() for unit in names.get(name, ())}
    for own in units:
        for other in scope.site.hardware[own.node].offers[name].units:
            if other not in taken and not _is_as_good(other, own, reach):
                return f"could also give it {other.device.name} on {other.node}", False
    if need.is_per_node:
        return None
    reached = scope.offering(name)
    if need.data and len(reached.nodes) > len(need.homes):
        elsewhere = next(node for node in reached.nodes if node not in need.homes)
        return f"could move it to {elsewhere}, away from its data in {need.data}", True
    if reached.unknown:
        return f"could move it to {reached.unknown[0]}, whose hardware is not known", True
    for own in units:
        for other in scope.samples(name):
            is_taken_too = other in taken and other.node == own.node
            if not is_taken_too and not _is_as_good(other, own, reach):
                return f"could also give it {other.device.name} on {other.node}", True
    return None


def _is_as_good(other: Unit, own: Unit, reach: Reach) -> bool:
    if other is own:
        return True
    has, wants = other.device, own.device
    if not has.interchangeable or not wants.interchangeable or not set(wants.capabilities) <= set(has.capabilities):
        return False
    # libusb finds a device at any address, and a Coral changes its ids as it starts.
    if reach.inside.startswith(RAW_USB.rstrip("/")):
        return all(path.startswith(RAW_USB) for path in other.files)
    # A program that is set up for one vendor's GPU fails on another's. On its own node it had one model of several.
    keys = ["vendor" if "vendor" in wants.attributes else "driver", *(["product"] if other.node == own.node else [])]
    if any(has.attributes.get(key) != wants.attributes.get(key) for key in keys):
        return False
    return set(_opened(own, reach)) <= other.files.keys()


def _opened(unit: Unit, reach: Reach) -> Iterator[str]:
    """Yields the paths of the mount that a program may be set up with. A card's number and links differ by node."""
    for path in unit.files:
        is_in_folder = path.rpartition("/")[0] == reach.inside and not path.startswith("/dev/dri/card")
        if path == reach.inside or is_in_folder:
            yield path


def _choice(node: NodeHardware, name: str, served: dict[Reach, list[Unit]]) -> Choice:
    devices = tuple(dict.fromkeys(units[0] for units in served.values()))
    paths = (path for reach, units in served.items() for path, _ in node.found(reach) if path not in units[0].files)
    units = max(len(set(on_node)) for on_node in zip(*served.values(), strict=True))
    return Choice(name, units, node.offers[name], devices, tuple(paths))


def _rank(choice: Choice, served: list[Reach]) -> tuple[object, ...]:
    """The lowest is the best. A serial number, or else a model, still means this stick when a second one comes."""
    resource = choice.offer.resource
    marks = () if choice.devices[0].device.interchangeable else {needed.partition("-")[0] for needed in resource.needs}
    # A link in by-path means a port, and so does a name such as usb-1a86-7523-at-1-3.
    lacks_port = "/by-path/" in served[0].host and "-at-" not in choice.name
    precision = ("sn" not in marks, "usb" not in marks, lacks_port, bool(resource.parent))
    return -len(served), len(choice.lacking), precision, len(choice.name)


def _not_given(node: NodeHardware, reach: Reach, scope: Scope) -> Refusal:
    found = node.found(reach)
    item = next((node.items[file] for _, file in found if file in node.items), None)
    what = f"{item.name if item else reach.host} on {node.name}"
    if item and item.resources and node.needs_claims:
        return Refusal(
            f"{what} is offered through DRA, and no DeviceClass lets a limit ask for it. Turn on the "
            "DRAExtendedResource gate, or write a ResourceClaim; `kubectl devices names` has the classes."
        )
    entry = entry_for(scope.site, node, reach)
    if item and item.resources:
        return Refusal(
            f"{what} is offered as {some(item.resources)}, but a pod would not always find it at {reach.inside}. Add "
            "an entry to the values that puts it there.",
            entry,
        )
    return Refusal(f"No resource offers {what}. Add an entry to the values.", entry)


def _none_is_sound(scope: Scope, need: Need, node: NodeHardware, serving: _Serving) -> Refusal:
    reach, names = next(iter(serving.items()))
    if len(need.homes) > 1 and not need.is_per_node:
        return _unequal(need, reach)
    doubts = {name: doubt for name in names if (doubt := _doubt(scope, need, reach, name, serving))}
    # One whose only fault lies on other nodes has the easier remedy.
    name = min(doubts, key=lambda name: (not doubts[name][1], len(name)))
    text, is_elsewhere = doubts[name]
    if is_elsewhere and not scope.site.knows_labels:
        return Refusal(f"{name} {text}, unless a selector rules that out. {NO_LABELS}")
    if is_elsewhere:
        return Refusal(f"{name} {text}. Give it a nodeSelector, such as kubernetes.io/hostname: {node.name}.")
    if name in need.asked:
        return Refusal(f"Its limit {name} {text}. Remove that limit, and `adopt` looks for a name that fits.")
    entry = entry_for(scope.site, node, reach)
    return Refusal(f"{name} {text}. Add an entry to the values that offers only the one at {reach.host}.", entry)


def _unequal(need: Need, reach: Reach) -> Refusal:
    return Refusal(
        f"No one name gives what {reach.host} is on each of {some(sorted(need.homes))}. Give it a nodeSelector for "
        "the nodes that you mean."
    )
