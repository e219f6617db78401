"""Whether a pod's successor could run, and on hardware that will do.

The scheduler chooses among all the nodes that have room. So one such node must exist, and on every one of them the
successor must get, of each resource that is not interchangeable, its own device or one plugged in since the loss.
"""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence

from msgspec import Struct

from ..cluster.objects import Pod, Toleration
from ..model import names
from ..model.view import DeviceView, NodeView
from .arrivals import Arrivals, Key

# For this long, a node's agent gives out the device that was last plugged in before its others. Other nodes' agents
# count on that for two thirds of the time.
NEWCOMER_SECONDS = 900
_RELEASE_SECONDS = 60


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
    # How many of the node's units seem new, but may only have come back.
    returned: int = 0


# Each need of a successor, with the units that could meet it, by node.
Supply = Sequence[tuple[Need, Mapping[str, Sequence[Lot]]]]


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
            yield Lot((view.node, *device.key), free, is_sure=is_alike or not need.has_selectors, is_same=bool(own))


class Successors:
    """Judges pods, and keeps the room that the successors of deleted ones are about to take."""

    def __init__(self, node: str, arrivals: Arrivals, *, agents_choose: bool) -> None:
        """Under DRA the scheduler chooses the device, and not the node's agent."""
        self._node, self._arrivals, self._agents_choose = node, arrivals, agents_choose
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
                if need.is_particular and not self._will_do(need, node, lots.get(node, ()), began, now):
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

    def _room(self, need: Need, node: str, lots: Sequence[Lot]) -> int:
        promised = sum(
            promise.count for promise in self._promised if promise.node == node and promise.resource == need.resource
        )
        own = sum(lot.free for lot in lots if lot.is_same)
        others = sum(lot.free for lot in lots if lot.is_sure and not lot.is_same)
        return own + max(0, others - promised)

    def _will_do(self, need: Need, node: str, lots: Sequence[Lot], since: float | None, now: float) -> bool:
        others = [lot for lot in lots if lot.free and not lot.is_same]
        if not others:
            return True
        if since is None:
            return False
        # The device may have come from there lately, and that node counted it until its holder had been deleted.
        came = (self._arrivals.arrived_at((self._node, *device.key)) + (device.heal_after or 0) for device in need.held)
        counted_from = max(came) + _RELEASE_SECONDS
        gains = {lot.key: max(0, self._arrivals.gained(lot.key, since, counted_from) - lot.returned) for lot in others}
        followed = self._followed[node, need.resource]
        if all(lot.free <= gains[lot.key] for lot in others) and sum(gains.values()) - followed >= need.count:
            return True
        # Beside older units, it gets a new one only for as long as that node's agent puts those first.
        recent = (key for key in gains if now < self._arrivals.arrived_at(key) + NEWCOMER_SECONDS * 2 / 3)
        return self._agents_choose and sum(gains[key] for key in recent) - followed >= need.count


def possible_nodes(supply: Supply, nodes: Collection[str]) -> list[str]:
    """The nodes where a successor might land: also where it only might get a unit, or the room is promised."""

    def has_enough(node: str) -> bool:
        return all(sum(lot.free for lot in lots.get(node, ())) >= need.count for need, lots in supply)

    return [node for node in nodes if has_enough(node)]
