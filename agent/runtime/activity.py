"""What the agent has done and is doing, for /devices, /readyz and /metrics.

Any part may warn, under a source of its own. Every other entry is written only by the folder that is named above it.
"""

import logging
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Callable

from ..model.view import AbsentView, CordonView, MissingView, WaitView
from .wake import Wake

log = logging.getLogger(__name__)
BUCKETS = (0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1.0, 2.5, 10.0)


class Timings:
    """A histogram."""

    def __init__(self) -> None:
        self.counts = [0] * (len(BUCKETS) + 1)
        self.total = 0.0

    def add(self, seconds: float) -> None:
        self.counts[bisect_left(BUCKETS, seconds)] += 1
        self.total += seconds


class Activity:
    def __init__(self) -> None:
        # Called after each change that the view shows. Counters are not in the view.
        self.readers: list[Callable[[], None]] = []
        # What is wrong now, by the part that found it.
        self.warnings: dict[str, list[str]] = {}
        # The sources whose warnings stand in the way of registration.
        self._holding_up: set[str] = set()

        # Written by kubelet/ or dra/, whichever is served.
        # Each name that is served, with its configured resource.
        self.served: dict[str, str] = {}
        self.registered: set[str] = set()
        # Those of the served names whose resource has left the config. The chart's policy refuses a patch that has one.
        self.retired: set[str] = set()
        # The configured resources that no other agent serves.
        self.owned: set[str] = set()
        # False while the kubelet's records cannot be had.
        self.holders_known = True
        self.allocations: Counter[str] = Counter()
        self.refusals: Counter[str] = Counter()
        self.registrations: Counter[str] = Counter()
        self.restarts: Counter[str] = Counter()
        self.updates: Counter[str] = Counter()
        # How many IDs each name's last list had, and how many were Healthy. capacity/ takes the entries out.
        self.new_lists: dict[str, tuple[int, int]] = {}
        self.list_sent = Wake()

        # Written by ledger/. As in NodeView.
        self.fenced = False

        # Written by config/.
        # The config has nothing for this node, so there is nothing to register.
        self.idle = False
        # The resources that the config has for this node, or may have once the Node's labels are read.
        self.expected: tuple[str, ...] = ()
        # Why the config file was not reloaded.
        self.config_error: str | None = None
        # As in NodeView.
        self.config_digest = ""

        # Written by discovery/.
        # The resources that have `auto` and no hardware, and whether that leaves nothing to register.
        self.absent: tuple[AbsentView, ...] = ()
        self._all_are_absent = False
        # The cordons that the ledger's devices are under. None without --cordons.
        self.cordons: tuple[CordonView, ...] | None = None
        self.hotplug_seconds = Timings()

        # Written by probes/. The runs are counted by probe and state.
        self.probe_runs: Counter[tuple[str, str]] = Counter()
        self.probe_seconds: dict[str, Timings] = defaultdict(Timings)

        # Written by missing/.
        self.missing: tuple[MissingView, ...] = ()

        # Written by heal/: the pods that it has deleted, by cause, and those that it leaves as they are.
        self.healed: Counter[str] = Counter()
        self.waits: tuple[WaitView, ...] = ()
        # The devices that a pod may be following here, newest first: until what time, the resource, and the key.
        self.newcomers: list[tuple[float, str, str]] = []
        # The UIDs of this node's pods that have not ended and are not being deleted. None unless a watch tells.
        self.lasting_pods: frozenset[str] | None = None
        self.pod_readers: list[Callable[[], None]] = []

    @property
    def ready(self) -> bool:
        return (bool(self.served) or self.idle or self._all_are_absent) and self.registered >= self.served.keys()

    @property
    def hold_ups(self) -> tuple[str, ...]:
        """The warnings that stand in the way of registration."""
        sources = sorted(self._holding_up & self.warnings.keys())
        return tuple(dict.fromkeys(text for source in sources for text in self.warnings[source]))

    def note_absent(self, absent: tuple[AbsentView, ...], *, all_are: bool) -> None:
        if (absent, all_are) != (self.absent, self._all_are_absent):
            self.absent, self._all_are_absent = absent, all_are
            self.changed()

    def note_pods(self, lasting: frozenset[str] | None) -> None:
        if lasting != self.lasting_pods:
            self.lasting_pods = lasting
            for reader in self.pod_readers:
                reader()

    def note_list(self, name: str, listed: int, healthy: int) -> None:
        self.new_lists[name] = listed, healthy
        self.list_sent.set()

    def forget(self, name: str) -> None:
        """Drops the warning and the counters of a name that is no longer served."""
        self.clear(f"register {name}")
        for table in (self.allocations, self.refusals, self.registrations, self.restarts, self.updates):
            table.pop(name, None)

    def warn(self, source: str, *warnings: str | None) -> None:
        """Replaces the source's warnings. None is no warning, and one that already stands is not logged again."""
        texts = [warning for warning in warnings if warning]
        if texts == self.warnings.get(source, []):
            return
        for text in texts:
            if not any(text in standing for standing in self.warnings.values()):
                log.warning(text)
        self.warnings.pop(source, None)
        if texts:
            self.warnings[source] = texts
        else:
            self._holding_up.discard(source)
        self.changed()

    def hold_up(self, source: str, warning: str) -> None:
        """Warns of something that stands in the way of registration."""
        self._holding_up.add(source)
        self.warn(source, warning)

    def clear(self, source: str) -> None:
        """Withdraws the source's warnings."""
        self.warn(source)

    def changed(self) -> None:
        """Tells the readers. Call it after writing an entry that the view shows."""
        for reader in self.readers:
            reader()
