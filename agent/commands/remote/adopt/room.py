"""Where a workload's pods are, and whether their successors would have room. No I/O."""

from collections import Counter
from collections.abc import Mapping, Sequence

from ....cluster.objects import Affinity
from ....model.text import some
from .refusal import NO_HARDWARE, NO_LABELS, Refusal
from .scope import Scope, Site
from .workload import Document, Workload


class Room:
    def __init__(
        self, workload: Workload, pods: Sequence[Workload], site: Site, booked: Mapping[tuple[str, str], int]
    ) -> None:
        """`booked` has the slots that earlier workloads take, by node and name."""
        self.workload, self.site, self._booked_before = workload, site, booked
        self.is_per_node = workload.kind == "DaemonSet"
        self._running_on = frozenset(pod.pod.spec.node_name for pod in pods if pod.pod.status.phase == "Running")
        self._own_pods = {(pod.metadata.namespace, pod.metadata.name) for pod in pods}
        # A claim's volume may be one that only its node has.
        self._has_claim = any(
            volume.persistent_volume_claim.claim_name for pod in pods for volume in pod.pod.spec.volumes
        )
        # What this workload takes.
        self.booked: Counter[tuple[str, str]] = Counter()
        self.notes: list[str] = []

    def homes(self, scope: Scope, paths: frozenset[str]) -> frozenset[str]:
        """Returns the nodes where it runs. If it does not run, they are those where it could."""
        if running := self._running_on:
            for node in sorted(running):
                if node not in self.site.hardware:
                    why = self.site.errors.get(node, "no agent's pod is there")
                    raise Refusal(f"It runs on {node}, whose hardware is not known: {why}.")
                # A DaemonSet's pods are given further tolerations.
                if obstacle := None if self.is_per_node else self.site.obstacle(self.workload.pod, node):
                    raise Refusal(f"It runs on {node}, where a new pod could not go: {obstacle}.")
            return running
        spec = self.workload.pod.spec
        has_selectors = spec.node_selector or spec.affinity != Affinity()
        if has_selectors and len(scope.nodes) > 1 and not self.site.knows_labels:
            raise Refusal(NO_LABELS)
        unknown = f" Nothing is known of {some(scope.unknown[:5])}." if scope.unknown else ""
        if not (homes := scope.having(paths)):
            raise Refusal(
                f"No node on which it may run has hardware at {' and '.join(sorted(paths))} that a pod could be given. "
                f"{NO_HARDWARE}{unknown}"
            )
        if self.is_per_node and len(homes) < len(scope.nodes):
            self.notes.append("Its pods stay Pending on the nodes that lack this hardware, so give it a nodeSelector.")
        if unknown:
            self.notes.append(f"It does not run, so its hardware was looked for on each node.{unknown}")
        return homes

    def has_spare(self, scope: Scope, homes: frozenset[str], name: str, units: int) -> bool:
        """Refuses if the pods would stay Pending. Returns whether a further pod would fit, as a rollout needs."""
        if self._has_claim and self._running_on:
            scope = Scope(self.site, homes)
        held = Counter(
            node
            for node in self._running_on
            for unit in self.site.hardware[node].offers[name].units
            for holder in unit.device.claims
            if (holder.namespace, holder.pod) in self._own_pods
        )
        if self.is_per_node:
            needed, node = units, min(homes, key=lambda home: self._free(home, name) + held[home])
            free = self._free(node, name) + held[node]
        else:
            needed, node = units * self.workload.replicas, min(homes)
            free = scope.free(name) + held.total()
        booked = 0
        if len(scope.nodes) == 1:
            booked, self.booked[node, name] = self._booked_before[node, name], needed - held.total()
        if free - booked < needed <= free:
            raise Refusal(f"An earlier workload takes {name} on {node}. Raise its `count` if the two can share it.")
        if free < needed:
            devices = [unit.device for unit in self.site.hardware[node].offers[name].units]
            holders = some(holder.title for device in devices for holder in device.claims)
            faults = some(filter(None, (device.reason or device.withheld for device in devices)))
            why = f"it is held by {holders}" if holders else faults or "raise its `count` if the device can be shared"
            raise Refusal(f"It would stay Pending, as it needs {needed} of {name}, which has {free} free: {why}.")
        return free - booked >= needed + units

    def _free(self, node: str, name: str) -> int:
        return sum(unit.device.free for unit in self.site.hardware[node].offers[name].units)


def stop_before_start(workload: Workload, spec: Document) -> list[str]:
    """A rollout that starts the new pod first would wait for the old pod's slot. Changes `spec`, and says how."""
    strategy, of_daemons = workload.rollout.strategy, workload.rollout.update_strategy
    if workload.kind == "Deployment":
        if strategy.type != "Recreate" and not _pods_of(strategy.rolling_update.max_unavailable, workload.replicas):
            spec["strategy"] = {"type": "Recreate"}
            return ["set the strategy's type to Recreate, and remove any rollingUpdate"]
    # A surge is rounded up, so any percentage is at least one pod.
    elif workload.kind == "DaemonSet" and _pods_of(of_daemons.rolling_update.max_surge, 100):
        spec["updateStrategy"]["rollingUpdate"] |= {"maxSurge": 0, "maxUnavailable": 1}
        return ["set the updateStrategy's maxSurge to 0, and its maxUnavailable to 1"]
    return []


def _pods_of(setting: int | str, replicas: int) -> int:
    """Reads a number or a percentage, rounded down."""
    digits = str(setting).removesuffix("%")
    number = int(digits) if digits.isdecimal() else 0
    return number * replicas // 100 if str(setting).endswith("%") else number
