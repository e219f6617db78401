"""Whether a pod's successor could run, and on hardware that will do.

The scheduler chooses among all the nodes that have room. So one such node must exist, and on every one of them the
successor must get, of each resource that is not interchangeable, its own device or one plugged in since the loss.
"""

from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence

from msgspec import Struct

from ..cluster.objects import Pod, Toleration
from ..model import names
from ..model.view import DeviceView, NodeView
from .gains import Key


class Need(Struct, frozen=True, kw_only=True):
    """What a successor asks for under one name."""

    name: str
    count: int
    # What the pod holds under that name. Empty for `.slots`, and for another plugin's names.
    held: tuple[DeviceView, ...] = ()
    # The configured resource. Its names draw on the same slots.
    resource: str
    capabilities: tuple[str, ...] = ()
    # Under DRA: those of its request, for devices' taints.
    tolerations: tuple[Toleration, ...] = ()
    # Under DRA: the claim has selectors of its own, so only the same model and serial number is sure to pass them.
    has_selectors: bool = False
    # They name the serial number, so nothing else does.
    names_serial: bool = False

    @property
    def is_particular(self) -> bool:
        return not self.names_serial and not all(device.interchangeable for device in self.held)

    def holds_one_like(self, attributes: Mapping[str, str]) -> bool:
        """Whether the pod holds a device of the same model and serial number."""
        keys = ("vendor", "product", "serial")
        if "vendor" not in attributes:
            return False
        return any(all(attributes.get(key) == device.attributes.get(key) for key in keys) for device in self.held)


class Lot(Struct, frozen=True):
    """Free units on one node, which the agent cannot tell apart."""

    key: Key
    free: int
    # Whether the need is sure to take them. Otherwise it only might.
    is_sure: bool = True
    # It is the very device that the pod holds.
    is_same: bool = False
    # The device's ID. Empty where a Node only counts.
    id: str = ""


# Each need of a successor, with the units that could meet it, by node.
Supply = Sequence[tuple[Need, Mapping[str, Sequence[Lot]]]]


class New(Struct, frozen=True):
    """Those of a node's free units that were plugged in since a loss."""

    by_lot: dict[Key, int]
    # How many of them that node's agent gives out before any other.
    first: int
    # Whether the numbers also have units that a pod has taken since.
    has_taken: bool


# It takes a need, a node, that node's lots, and when the trouble began.
CountNew = Callable[[Need, str, Sequence[Lot], float], New]


class _Promise(Struct, frozen=True):
    """Room that a deleted pod's successor is about to take. The scheduler has placed it by `until`."""

    node: str
    resource: str
    count: int
    until: float


class Verdict(Struct, frozen=True):
    """A node that the successor can run on, or else the needs that stand in the way."""

    node: str = ""
    lacking: tuple[Need, ...] = ()
    # The need for which, and the node on which, it could get other hardware.
    risk: tuple[Need, str] | None = None


def needs_of(pod: Pod, view: NodeView) -> list[Need]:
    """What a successor asks for under the device-plugin API."""
    known = {resource.name: resource for resource in view.every_resource}
    needs = []
    for name, count in pod.limits.items():
        held = held_by(pod, view, name)
        listed = known.get(name)
        resource = held[0].resource if held else (listed and listed.parent) or name
        capabilities = listed.needs if listed else ()
        needs.append(Need(name=name, count=count, held=held, resource=resource, capabilities=capabilities))
    return needs


def held_by(pod: Pod, view: NodeView, name: str) -> tuple[DeviceView, ...]:
    def is_held(device: DeviceView) -> bool:
        return any(holder.pod_uid == pod.metadata.uid and holder.resource == name for holder in device.claims)

    return tuple(filter(is_held, view.devices))


def lots_here(need: Need, pod: Pod, view: NodeView) -> Iterator[Lot]:
    """This node's free units, with those that the pod gives back."""
    if not need.held:
        yield Lot((view.node, need.name, ""), need.count, is_same=True)
        return
    if view.api != "dra" and not any(listed.name == need.name and listed.capacity for listed in view.resources):
        return
    for device in view.devices:
        is_usable = device.present and not device.reason and not device.withheld
        if device.resource != need.resource or not is_usable or not set(need.capabilities) <= set(device.capabilities):
            continue
        own = sum(holder.pod_uid == pod.metadata.uid for holder in device.claims)
        is_alike = bool(own) or need.holds_one_like(device.attributes)
        if is_alike or not need.names_serial:
            free = min(device.free, device.slots - device.used) + own
            is_sure = is_alike or not need.has_selectors
            yield Lot((view.node, *device.key), free, is_sure, is_same=bool(own), id=device.id)


class Successors:
    """Judges pods, and keeps the room that the successors of deleted ones are about to take."""

    def __init__(self, count_new: CountNew, *, agents_choose: bool) -> None:
        """Under DRA the scheduler chooses the device, and not the node's agent."""
        self._count_new, self._agents_choose = count_new, agents_choose
        self._promised: list[_Promise] = []
        # By node and resource: how many new units the successors have followed there.
        self._followed: Counter[tuple[str, str]] = Counter()

    def judge(self, supply: Supply, nodes: Collection[str], since: Mapping[str, float], now: float) -> Verdict:
        """`nodes` are those that the pod may run on. `since` has when the trouble began, by resource."""
        self._promised = [promise for promise in self._promised if now < promise.until]
        fitting, lacking = list(nodes), []
        for need, lots in supply:
            with_room = {node for node in nodes if self._room(need, node, lots.get(node, ())) >= need.count}
            fitting = [node for node in fitting if node in with_room]
            if not with_room:
                lacking.append(need)
        if not fitting:
            return Verdict(lacking=tuple(lacking) or tuple(need for need, _ in supply))
        for node in possible_nodes(supply, nodes):
            for need, lots in supply:
                began = since.get(need.resource)
                if need.is_particular and not self._will_do(need, node, lots.get(node, ()), began):
                    return Verdict(risk=(need, node))
        return Verdict(fitting[0])

    def note_deleted(self, needs: Sequence[Need], node: str, until: float) -> None:
        """Keeps the room that a deleted pod's successor needs on `node`."""
        for need in needs:
            if need.name != names.slots_name(need.resource):
                self._promised.append(_Promise(node, need.resource, need.count, until))
                self._followed[node, need.resource] += need.count

    def forget(self) -> None:
        """Call it once no pod is in trouble."""
        self._promised, self._followed = [], Counter()

    def _promised_on(self, node: str, resource: str) -> int:
        return sum(promise.count for promise in self._promised if (promise.node, promise.resource) == (node, resource))

    def _room(self, need: Need, node: str, lots: Sequence[Lot]) -> int:
        own = sum(lot.free for lot in lots if lot.is_same)
        others = sum(lot.free for lot in lots if lot.is_sure and not lot.is_same)
        return own + max(0, others - self._promised_on(node, need.resource))

    def _will_do(self, need: Need, node: str, lots: Sequence[Lot], since: float | None) -> bool:
        others = [lot for lot in lots if lot.free and not lot.is_same]
        if not others:
            return True
        if since is None:
            return False
        new = self._count_new(need, node, others, since)
        spoken_for = self._followed[node, need.resource] if new.has_taken else self._promised_on(node, need.resource)
        wanted = need.count + spoken_for
        if all(lot.free <= new.by_lot[lot.key] for lot in others) and sum(new.by_lot.values()) >= wanted:
            return True
        # Beside older units, it gets a new one only for as long as that node's agent puts those first.
        return self._agents_choose and new.first >= wanted


def possible_nodes(supply: Supply, nodes: Collection[str]) -> list[str]:
    """The nodes where a successor might land: also where it only might get a unit, or the room is promised."""

    def has_enough(node: str) -> bool:
        return all(sum(lot.free for lot in lots.get(node, ())) >= need.count for need, lots in supply)

    return [node for node in nodes if has_enough(node)]
