"""The fences' part of a round of `grants/task.py`, and whether a pod may start."""

from collections.abc import Collection, Mapping
from functools import partial

from ...runtime.threads import aside
from .cgroups import Cgroups
from .plan import Fence


class Fences:
    def __init__(self, host_root: str) -> None:
        self._cgroups = Cgroups(host_root)
        # Those that the last round was to set.
        self._wanted: Mapping[str, Fence | None] = {}
        # The pods that are about to start a container, and whose cgroups may therefore be new.
        self.starting: set[str] = set()

    async def update(self, wanted: Mapping[str, Fence | None], *, is_review: bool) -> None:
        starting, self.starting = self.starting, set()
        has_unfenced_pods = wanted.keys() != self._cgroups.fences.keys()
        if starting or wanted != self._wanted or (is_review and has_unfenced_pods):
            await aside(partial(self._cgroups.update, wanted, starting))
            self._wanted = wanted

    def refusal(self, pod_uids: Collection[str]) -> str | None:
        """Returns why one of these pods must not start.

        Of the pods that share a DRA claim, the kubelet may have begun with only one. The others have no cgroup yet.
        """
        for uid in pod_uids:
            if self._wanted.get(uid) is None:
                return "its devices have yet to be looked for"
            if uid in self._cgroups.failures:
                return self._cgroups.failures[uid]
        return "its cgroup is not in /sys/fs/cgroup" if self._cgroups.fences.keys().isdisjoint(pod_uids) else None

    @property
    def are_set(self) -> bool:
        return bool(self._cgroups.fences) and not self._cgroups.failures

    def warnings(self) -> list[str]:
        return [f"cannot fence the pod {uid}: {reason}" for uid, reason in self._cgroups.failures.items()]
