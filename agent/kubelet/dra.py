"""What the kubelet calls on a DRA driver: registration, prepare and unprepare, and health. One socket serves all."""

import asyncio
import logging
import time
from collections.abc import Callable, Mapping
from contextlib import AbstractAsyncContextManager
from typing import Protocol

from grpclib.const import Handler
from grpclib.server import Stream
from msgspec import Struct

from ..ledger.admission import Refused
from ..runtime.wake import Wake
from . import rpc
from .generated import pluginregistration as registry
from .generated import v1alpha1 as health
from .generated.k8s.io.kubelet.pkg.apis.dra import v1 as api

log = logging.getLogger(__name__)
_HEALTH_SERVICES = ("v1alpha1.DRAResourceHealth", "v1.DRAResourceHealth")
# The kubelet takes a device's health for unknown after 30 s without a report.
_REPEAT = 10


class ClaimName(Struct, frozen=True):
    namespace: str
    name: str
    uid: str


class CdiDevice(Struct, frozen=True):
    """What the containers that name `request` get for one allocated device."""

    request: str
    pool: str
    device: str
    share_id: str | None
    cdi_name: str


# By pool and device: why it is unhealthy, or None.
Faults = Mapping[tuple[str, str], str | None]


class Preparer(Protocol):
    """The two calls raise Refused, whose text reaches the pod's events."""

    async def prepare(self, name: ClaimName) -> list[CdiDevice]: ...
    async def unprepare(self, name: ClaimName) -> None: ...
    def faults(self) -> Faults: ...


class DraPlugin:
    def __init__(self, driver: str, preparer: Preparer, on_verdict: Callable[[str | None], None]) -> None:
        """`on_verdict` gets None once the kubelet has taken the driver, else its reason."""
        self._health = _Health(preparer)
        self._services = _Registration(driver, on_verdict), _Claims(preparer, self._health), self._health

    def serve(self, path: str) -> AbstractAsyncContextManager[None]:
        return rpc.serve(path, *self._services)

    def refresh_health(self) -> None:
        self._health.refresh()


class _Registration(registry.RegistrationBase):
    def __init__(self, driver: str, on_verdict: Callable[[str | None], None]) -> None:
        self._driver, self._on_verdict = driver, on_verdict

    async def get_info(self, message: registry.Empty) -> registry.Info:
        return registry.Info("DRAPlugin", self._driver, supported_versions=["v1.DRAPlugin", *_HEALTH_SERVICES])

    async def notify_registration_status(self, message: registry.Verdict) -> registry.Empty:
        self._on_verdict(None if message.plugin_registered else message.error or "it gives no reason")
        return registry.Empty()


class _Claims(api.DraPluginBase):
    def __init__(self, preparer: Preparer, health: "_Health") -> None:
        self._preparer, self._health = preparer, health

    async def node_prepare_resources(self, message: api.Claims) -> api.PrepareReply:
        async with asyncio.TaskGroup() as tasks:
            answers = {claim.uid: tasks.create_task(self._prepared(claim)) for claim in message.claims}
        self._health.refresh()
        return api.PrepareReply({uid: answer.result() for uid, answer in answers.items()})

    async def node_unprepare_resources(self, message: api.Claims) -> api.UnprepareReply:
        answers = {claim.uid: await self._unprepared(claim) for claim in message.claims}
        self._health.refresh()
        return api.UnprepareReply(answers)

    async def _prepared(self, claim: api.Claim) -> api.Prepared:
        try:
            devices = await self._preparer.prepare(ClaimName(claim.namespace, claim.name, claim.uid))
        except Refused as refusal:
            return api.Prepared(error=_logged("claim not prepared", claim, refusal))
        return api.Prepared(
            [api.PreparedDevice([d.request], d.pool, d.device, [d.cdi_name], d.share_id) for d in devices]
        )

    async def _unprepared(self, claim: api.Claim) -> api.Unprepared:
        try:
            await self._preparer.unprepare(ClaimName(claim.namespace, claim.name, claim.uid))
        except Refused as refusal:
            return api.Unprepared(_logged("claim not unprepared", claim, refusal))
        return api.Unprepared()


class _Health(health.DraResourceHealthBase):
    def __init__(self, preparer: Preparer) -> None:
        self._preparer = preparer
        self._faults: Faults = {}
        self._streams: set[Wake] = set()

    def refresh(self) -> None:
        if (faults := self._preparer.faults()) != self._faults:
            self._faults = faults
            for stream in self._streams:
                stream.set()

    async def _stream_reports(self, stream: Stream[health.Empty, health.Report]) -> None:
        await stream.recv_message()
        self._streams.add(wake := Wake())
        try:
            while True:
                await stream.send_message(health.Report([_entry(*pair) for pair in self._faults.items()]))
                await wake.next(_REPEAT)
        finally:
            self._streams.remove(wake)

    def __mapping__(self) -> dict[str, Handler]:
        # The generated handler wraps a generator, and does not close it when the stream breaks during a send.
        (handler,) = super().__mapping__().values()
        return {f"/{name}/NodeWatchResources": handler._replace(func=self._stream_reports) for name in _HEALTH_SERVICES}


def _entry(name: tuple[str, str], fault: str | None) -> health.DeviceHealth:
    state = health.Health(health.Health.UNHEALTHY if fault else health.Health.HEALTHY)
    return health.DeviceHealth(health.DeviceName(*name), state, int(time.time()), fault or "")


def _logged(message: str, claim: api.Claim, refusal: Refused) -> str:
    log.warning(message, extra={"claim": f"{claim.namespace}/{claim.name}", "reason": str(refusal)})
    return str(refusal)
