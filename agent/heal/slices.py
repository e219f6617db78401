"""The census under DRA, where slices describe each device, and claims say which are taken."""

import math
import time
from collections import Counter
from collections.abc import Collection
from typing import Any
from urllib.parse import quote

from msgspec import Struct
from msgspec.structs import replace

from ..cluster.api import Api, ApiError, Json
from ..cluster.objects import Items, Pod, ResourceClaim, Stored, Taint, Toleration
from ..cluster.placement import is_tolerated
from ..cluster.watch import Watch, pages, read_all
from ..dra import attributes, naming
from ..model.view import NodeView
from .census import NOTICE_SECONDS, SECONDS_PER_NODE, Census
from .gains import Gains, Key
from .picture import Picture
from .successor import Lot, Need, held_by, needs_of

_GROUP = "/apis/resource.k8s.io/v1"
# A cluster serves DeviceTaintRules under one of these, or not at all.
_TAINT_VERSIONS = ("v1", "v1beta2", "v1alpha3")


class _Device(Struct, frozen=True):
    name: str = ""
    attributes: Json = {}


def _strings(device: _Device) -> dict[str, str]:
    return {key: value.get("string", "") for key, value in device.attributes.items()}


class _Pool(Struct, frozen=True):
    name: str = ""


class _Spec(Struct, frozen=True, rename="camel"):
    node_name: str = ""
    pool: _Pool = _Pool()
    devices: tuple[_Device, ...] = ()


class _Slice(Stored, frozen=True):
    spec: _Spec = _Spec()

    def trimmed(self) -> "_Slice":
        """The watch needs only the names, and attributes can take megabytes."""
        devices = tuple(_Device(device.name) for device in self.spec.devices)
        return _Slice(spec=replace(self.spec, devices=devices))


class _TaintSelector(Struct, frozen=True):
    driver: str = ""
    pool: str = ""
    device: str = ""


class _TaintRuleSpec(Struct, frozen=True, rename="camel"):
    # A rule without one taints nothing.
    device_selector: _TaintSelector | None = None
    taint: Taint = Taint()


class _TaintRule(Stored, frozen=True):
    spec: _TaintRuleSpec = _TaintRuleSpec()


class SliceCensus(Census):
    def __init__(self, api: Api, node: str, gains: Gains, driver: str) -> None:
        super().__init__(api, node, gains)
        self._driver = driver
        watch = Watch(api, _Slice, f"{_GROUP}/resourceslices", fieldSelector=f"spec.driver={driver}")
        self._picture = Picture(watch, self._amounts, gains)
        # By pool: its devices by name, and the names of those that a claim has.
        self._devices: dict[str, dict[str, _Device]] = {}
        self._taken: dict[str, set[str]] = {}
        # The resources that a successor needs. A change in another resource's pool calls for no new list.
        self._needed: set[str] = set()
        self._changed_at = -math.inf
        self._taint_rules: tuple[_TaintRule, ...] = ()
        self._claims: dict[tuple[str, str], ResourceClaim] = {}
        # By DeviceClass: its resource and capabilities. The view drops a name with the last device that has it.
        self._classes: dict[str, tuple[str, tuple[str, ...]]] = {}

    def note(self, view: NodeView) -> None:
        for resource in view.every_resource:
            device_class = naming.class_name(self._driver, resource.name)
            self._classes[device_class] = resource.parent or resource.name, resource.needs
        super().note(view)

    def needs(self, pod: Pod, view: NodeView) -> list[Need] | None:
        # A claim that is not made from a template may stay on its device for the successor.
        if any(claim.resource_claim_name for claim in pod.spec.resource_claims):
            return None
        asks: Counter[tuple[str, str, tuple[Toleration, ...]]] = Counter()
        for name in pod.claim_names:
            claim = self._claims.get((pod.metadata.namespace, name))
            if not claim or claim.spec.devices.constraints:
                return None
            for request in claim.spec.devices.requests:
                ask = request.exactly
                if not ask or ask.capacity or ask.device_class_name not in self._classes:
                    return None
                asks[ask.device_class_name, str(ask.selectors or ""), ask.tolerations] += ask.count
        foreign = [
            need for need in needs_of(pod, view) if naming.class_name(self._driver, need.name) not in self._classes
        ]
        return foreign + [self._need(pod, view, *ask, count) for ask, count in asks.items()]

    def lots_here(self, need: Need, pod: Pod, view: NodeView) -> list[Lot]:
        lots = super().lots_here(need, pod, view)
        pool = naming.pool_name(self._driver, view.node, need.resource)
        if any(self._is_tainted(need, pool, name) for name in self._devices.get(pool, ())):
            # The view does not name each slot, so the tainted one may be the one that is free.
            return [replace(lot, is_sure=False, is_same=False) for lot in lots]
        return lots

    async def lots(self, need: Need, nodes: Collection[str]) -> dict[str, list[Lot]]:
        if not need.held:
            return await super().lots(need, nodes)
        self._needed.add(need.resource)
        return {node: found for node in nodes if (found := self._lots_on(need, node))}

    def _lots_on(self, need: Need, node: str) -> list[Lot]:
        pool = naming.pool_name(self._driver, node, need.resource)
        taken = self._taken.get(pool, ())
        # Cheap sticks share serial numbers, so one counts only where the agent has no better way to tell.
        goes_by_serial = all(held.key not in self.seen and held.attributes.get("serial") for held in need.held)
        lots = []
        for name, device in self._devices.get(pool, {}).items():
            if name in taken or self._is_tainted(need, pool, name):
                continue
            if not all(attributes.has(self._driver, device.attributes, wanted) for wanted in need.capabilities):
                continue
            known = _strings(device)
            is_alike = need.holds_one_like(known)
            if is_alike or not need.names_serial:
                is_sure, is_same = is_alike or not need.has_selectors, is_alike and goes_by_serial
                lots.append(Lot((node, pool, name), 1, is_sure, is_same, id=known.get("id", "")))
        return lots

    def _note_changed(self, keys: set[Key]) -> None:
        super()._note_changed(keys)
        for node, pool, _ in keys:
            if any(pool == naming.pool_name(self._driver, node, resource) for resource in self._needed):
                self._changed_at = time.monotonic()

    def _reuse(self, now: float) -> bool:
        has_every_notice = self._changed_at + NOTICE_SECONDS < self._read_at
        return has_every_notice and now < self._read_at + len(self._nodes) * SECONDS_PER_NODE

    async def _read(self) -> None:
        claims = await read_all(self._api, f"{_GROUP}/resourceclaims?", ResourceClaim)
        self._claims = {(claim.metadata.namespace, claim.metadata.name): claim for claim in claims}
        for allocation in filter(None, (claim.status.allocation for claim in claims)):
            for result in allocation.devices.results:
                if not result.admin_access:
                    self._taken.setdefault(result.pool, set()).add(result.device)
        query = f"{_GROUP}/resourceslices?fieldSelector={quote(f'spec.driver={self._driver}')}"
        async for page in pages(self._api, query, _Slice):
            for spec in (stored.spec for stored in page.items or ()):
                self._devices.setdefault(spec.pool.name, {}).update({device.name: device for device in spec.devices})
        self._taint_rules = await self._read_taint_rules()
        await super()._read()

    def _forget(self) -> None:
        super()._forget()
        self._devices, self._taken, self._claims = {}, {}, {}

    def _is_tainted(self, need: Need, pool: str, device: str) -> bool:
        for rule in self._taint_rules:
            selector, taint = rule.spec.device_selector, rule.spec.taint
            if not selector or taint.effect not in ("NoSchedule", "NoExecute"):
                continue
            is_in_pool = selector.driver in ("", self._driver) and selector.pool in ("", pool)
            if is_in_pool and selector.device in ("", device) and not is_tolerated(taint, need.tolerations):
                return True
        return False

    async def _read_taint_rules(self) -> tuple[_TaintRule, ...]:
        for version in _TAINT_VERSIONS:
            try:
                rules = await self._api.read(f"/apis/resource.k8s.io/{version}/devicetaintrules", Items[_TaintRule])
            except ApiError as error:
                if error.status != 404:
                    raise
            else:
                return rules.items or ()
        return ()

    def _need(
        self,
        pod: Pod,
        view: NodeView,
        device_class: str,
        selectors: str,
        tolerations: tuple[Toleration, ...],
        count: int,
    ) -> Need:
        resource, capabilities = self._classes[device_class]
        held = held_by(pod, view, resource)
        serials = [device.attributes.get("serial") for device in held]
        return Need(
            name=resource,
            count=count,
            held=held,
            resource=resource,
            capabilities=capabilities,
            tolerations=tolerations,
            has_selectors=bool(selectors),
            names_serial="serial" in selectors and all(serial and serial in selectors for serial in serials),
        )

    def _amounts(self, stored: Any) -> dict[Key, int]:
        spec = stored.spec
        devices = () if spec.node_name == self._node else spec.devices
        return {(spec.node_name, spec.pool.name, device.name): 1 for device in devices}
