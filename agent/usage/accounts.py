"""From a series of readings to counters that never fall, and to loads. No I/O.

A client's times go when it closes, so what each has spent since the last reading is added to its pod's account.
Accounts go by the labels that they are shown under, so a new pod of the same name carries on where the last one ended.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping

from msgspec import Struct
from msgspec.structs import replace

from ..model.gpu_use import Client
from .reading import Gpu, Reading, User
from .view import HOST, DeviceKey, GpuUse, PodUse, Usage

# Loads are an average over at least this many seconds, however often they are asked for.
SHORTEST = 1.0
# How long a pod's counters are still shown once it is gone.
_KEPT_SECONDS = 600


class _Owner(Struct, frozen=True):
    device: DeviceKey
    namespace: str
    pod: str


class _Step(Struct, frozen=True):
    """What was spent between two readings."""

    seconds: float
    # By owner and engine. The owner None is the GPU as a whole.
    busy: dict[_Owner | None, dict[str, float]]
    joules: float | None


class _Timer:
    """One client's times, as they were last seen."""

    def __init__(self) -> None:
        self._seconds: dict[str, float] = {}
        self._ticks: dict[str, tuple[float, int, float]] = {}

    def spent(self, client: Client, now: float) -> dict[str, float]:
        """Returns the seconds since the last call, by engine."""
        spent = {}
        for engine, seconds in client.seconds.items():
            # The kernel allows a time to step back for a while.
            spent[engine] = max(0.0, seconds - self._seconds.get(engine, 0))
            self._seconds[engine] = max(seconds, self._seconds.get(engine, 0))
        for engine, (ticks, clock) in client.ticks.items():
            old_ticks, old_clock, then = self._ticks.setdefault(engine, (ticks, clock, now))
            # The clock's rate is not told, so the share of it that was busy is applied to our own.
            share = (ticks - old_ticks) / (clock - old_clock) if clock > old_clock else 0
            spent[engine] = _within_one(share) * (now - then)
            if clock != old_clock:
                self._ticks[engine] = max(ticks, old_ticks), clock, now
        return spent

    def pause(self, now: float) -> None:
        """The GPU's clock may stop while it sleeps."""
        self._ticks = {engine: (ticks, clock, now) for engine, (ticks, clock, _) in self._ticks.items()}


class _GpuAccount:
    def __init__(self) -> None:
        self._last_at: float | None = None
        self._busy: dict[_Owner | None, dict[str, float]] = defaultdict(dict)
        self._own_timer = _Timer()
        self._timers: dict[str, _Timer] = {}
        self._clients: dict[int, tuple[Client, ...]] = {}
        self._joules: float | None = None
        self._steps: list[_Step] = []

    @property
    def span(self) -> float:
        return sum(step.seconds for step in self._steps)

    def keep_only(self, pods: Collection[tuple[str, str]]) -> None:
        for owner in list(self._busy):
            if owner and owner.pod != HOST and (owner.namespace, owner.pod) not in pods:
                del self._busy[owner]

    def add(self, gpu: Gpu, pods: Mapping[str, tuple[str, str]], now: float) -> GpuUse:
        # What was not read this time is as it was.
        users = [replace(user, clients=user.clients or self._clients.get(user.pid, ())) for user in gpu.users]
        self._clients = {user.pid: user.clients or () for user in users}
        claims = (claim for device in gpu.devices for claim in device.claims)
        holders = {_owner(gpu, claim.pod_uid, pods) for claim in claims if claim.pod_uid}
        by_owner: dict[_Owner, list[User]] = {owner: [] for owner in (*filter(None, self._busy), *holders)}
        for user in users:
            by_owner.setdefault(_owner(gpu, user.pod, pods), []).append(user)
        clients = _distinct_clients(by_owner)
        self._record(gpu, self._spent(gpu, clients, now), now)
        uses = (
            PodUse(
                device=owner.device,
                namespace=owner.namespace,
                pod=owner.pod,
                holds=owner in holders,
                processes=len(own) if own or gpu.has_all_users else None,
                memory_bytes=_memory(client for client_owner, _, client in clients if client_owner == owner),
                load=self._load(owner) if own or gpu.has_all_users else {},
                busy_seconds=dict(self._busy.get(owner, {})),
            )
            for owner, own in by_owner.items()
        )
        return self._use(gpu, uses, _memory(client for _, _, client in clients))

    def _spent(
        self, gpu: Gpu, clients: list[tuple[_Owner, User, Client]], now: float
    ) -> dict[_Owner | None, dict[str, float]]:
        spent: dict[_Owner | None, dict[str, float]] = defaultdict(dict)
        timers = {}
        for owner, user, client in clients:
            timer = timers[client.id] = self._timers.get(client.id) or _Timer()
            if self._last_at is None and user.is_older:
                timer.spent(client, now)
            if gpu.sensors.asleep:
                timer.pause(now)
            seconds = timer.spent(client, now)
            _add(spent[owner], seconds)
            _add(spent[None], seconds)
        self._timers = timers
        if gpu.sensors.seconds:
            whole = Client("", gpu.sensors.seconds)
            if self._last_at is None:
                self._own_timer.spent(whole, now)
            spent[None] = self._own_timer.spent(whole, now)
        return spent

    def _record(self, gpu: Gpu, spent: dict[_Owner | None, dict[str, float]], now: float) -> None:
        for owner, seconds in spent.items():
            if seconds:
                _add(self._busy[owner], seconds)
        before, joules = self._joules, gpu.sensors.joules
        if self._last_at is not None and now > self._last_at:
            used = joules - before if joules is not None and before is not None and joules >= before else None
            self._steps.append(_Step(now - self._last_at, spent, used))
            while self.span - self._steps[0].seconds >= SHORTEST:
                del self._steps[0]
        self._last_at, self._joules = now, joules

    def _load(self, owner: _Owner | None) -> dict[str, float]:
        if not self._steps:
            return {}
        spent = dict.fromkeys(self._busy.get(owner, ()), 0.0)
        for step in self._steps:
            _add(spent, step.busy.get(owner, {}))
        return {engine: _within_one(seconds / self.span) for engine, seconds in spent.items()}

    def _use(self, gpu: Gpu, pods: Iterable[PodUse], clients_memory: int | None) -> GpuUse:
        own = gpu.sensors
        is_idle = own.times_clients and (own.asleep or (gpu.has_all_users and not gpu.users))
        clients = (client for clients in self._clients.values() for client in clients)
        is_counted = own.seconds or any(client.seconds or client.ticks for client in clients)
        load = self._load(None) if is_idle or is_counted else {}
        if is_idle and not load:
            load = {"render": 0.0}
        joules = [step.joules for step in self._steps if step.joules is not None]
        watts = sum(joules) / self.span if joules and len(joules) == len(self._steps) else None
        return GpuUse(
            gpu=gpu.id,
            name=gpu.name,
            devices=tuple(DeviceKey(resource=device.resource, id=device.id) for device in gpu.devices),
            asleep=own.asleep,
            load=load | {engine: _within_one(share) for engine, share in own.load.items()},
            busy_seconds=dict(self._busy.get(None, {})),
            memory_bytes=clients_memory if own.memory is None else own.memory,
            memory_size_bytes=own.memory_size,
            celsius=own.celsius,
            watts=watts if own.watts is None else own.watts,
            pods=tuple(sorted(pods, key=lambda use: (use.namespace, use.pod))),
            note=own.note,
        )


class Accounts:
    def __init__(self) -> None:
        self._gpus: dict[str, _GpuAccount] = defaultdict(_GpuAccount)
        # The namespace and name of each pod by its UID, and when it was last known to be there.
        self._pods: dict[str, tuple[tuple[str, str], float]] = {}

    def add(self, reading: Reading) -> Usage:
        names = self._names(reading)
        present = set(names.values())
        for account in self._gpus.values():
            account.keep_only(present)
        uses = [self._gpus[gpu.id].add(gpu, names, reading.at) for gpu in reading.gpus]
        return Usage(
            gpus=tuple(sorted(uses, key=lambda use: use.gpu)),
            seconds=max((self._gpus[use.gpu].span for use in uses), default=0),
            problems=reading.problems,
        )

    def _names(self, reading: Reading) -> dict[str, tuple[str, str]]:
        known = {uid: name for uid, (name, _) in self._pods.items()}
        holders = [holder for gpu in reading.gpus for device in gpu.devices for holder in device.claims]
        uids = [*(user.pod for gpu in reading.gpus for user in gpu.users), *(holder.pod_uid for holder in holders)]
        present = {uid: known.get(uid, ("", uid)) for uid in uids if uid} | reading.pods
        for holder in holders:
            if holder.pod_uid and holder.pod:
                present[holder.pod_uid] = holder.namespace or "", holder.pod
        self._pods = {uid: (name, at) for uid, (name, at) in self._pods.items() if reading.at - at < _KEPT_SECONDS}
        self._pods |= {uid: (name, reading.at) for uid, name in present.items()}
        return {uid: name for uid, (name, _) in self._pods.items()}


def _owner(gpu: Gpu, uid: str, pods: Mapping[str, tuple[str, str]]) -> _Owner:
    held = (device for device in gpu.devices if any(holder.pod_uid == uid for holder in device.claims))
    device = next(held, gpu.devices[0])
    namespace, pod = pods[uid] if uid else ("", HOST)
    return _Owner(DeviceKey(resource=device.resource, id=device.id), namespace, pod)


def _distinct_clients(by_owner: Mapping[_Owner, list[User]]) -> list[tuple[_Owner, User, Client]]:
    """A client that several processes share counts for the first of them, and for a pod rather than the host."""
    users = [(owner, user) for owner, users in by_owner.items() for user in users]
    found: dict[str, tuple[_Owner, User, Client]] = {}
    for owner, user in sorted(users, key=lambda pair: (not pair[1].pod, pair[1].pid)):
        for client in user.clients or ():
            found.setdefault(client.id, (owner, user, client))
    return list(found.values())


def _memory(clients: Iterable[Client]) -> int | None:
    sizes = [size for client in clients for size in client.memory.values()]
    return sum(sizes) if sizes else None


def _add(totals: dict[str, float], more: Mapping[str, float]) -> None:
    for engine, seconds in more.items():
        totals[engine] = totals.get(engine, 0) + seconds


def _within_one(share: float) -> float:
    return min(max(share, 0.0), 1.0)
