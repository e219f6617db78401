"""Keeps the choice of this node's resources current, as the config and the Node's labels change."""

import asyncio
from collections.abc import Callable, Sequence

from ..model.spec import Resource
from ..runtime import lean
from ..runtime.activity import Activity
from ..runtime.threads import preload
from ..runtime.wake import Wake, within
from .nodes import Choice, choose
from .settings import Settings

# Seconds for which a reload that first brings labels waits for them, so that its resources need not leave and return.
_PATIENCE = 2


class Selection:
    def __init__(self, settings: Settings, activity: Activity) -> None:
        self._node, self._kubeconfig, self._activity = settings.node_name, settings.kubeconfig, activity
        self._entries: Sequence[Resource] = settings.devices
        # As last read. They stay in force while the API server is away.
        self._labels: dict[str, str] | None = None
        self._trouble: str | None = None
        self._wake = Wake()

    def choose(self) -> tuple[Resource, ...]:
        choice = self._choice()
        self._activity.idle = not choice.resources and not choice.undecided
        self._activity.expected = (*(each.name for each in choice.resources), *choice.undecided)
        self._activity.changed()
        return choice.resources

    def reload(self, entries: Sequence[Resource]) -> None:
        self._entries = entries
        self._wake.set()

    async def run(self, configure: Callable[[Sequence[Resource]], None]) -> None:
        """Until cancelled. `configure` gets each choice after the first, which the caller has from `choose`."""
        follower: asyncio.Task[None] | None = None
        async with asyncio.TaskGroup() as tasks:
            if not self._needs_labels():
                await self._wake.next()
            while True:
                if self._needs_labels() and not follower:
                    follower = tasks.create_task(self._follow())
                    await within(_PATIENCE, self._wake.wait())
                elif follower and not self._needs_labels():
                    follower.cancel()
                    follower = self._labels = self._trouble = None
                configure(self.choose())
                self._activity.warn("nodes", *self._warnings())
                await self._wake.next()

    def _choice(self) -> Choice:
        return choose(self._entries, self._node, self._labels)

    def _needs_labels(self) -> bool:
        return bool(choose(self._entries, self._node, None).undecided)

    async def _follow(self) -> None:
        if not lean.has_tls():
            self._on_report(None, "the agent started with no service account or --kubeconfig; restart it with one")
            return
        await preload("agent.cluster.own_node")
        from ..cluster.own_node import follow_labels

        await follow_labels(self._kubeconfig, self._node, self._on_report)

    def _on_report(self, labels: dict[str, str] | None, trouble: str | None) -> None:
        if (labels, trouble) != (self._labels, self._trouble):
            self._labels, self._trouble = labels, trouble
            self._wake.set()

    def _warnings(self) -> list[str]:
        if undecided := self._choice().undecided:
            why = self._trouble or "waiting for the API server"
            return [f"not offered until this Node's labels are known: {', '.join(undecided)}; {why}"]
        if self._trouble:
            return [f"cannot follow this Node's labels, so those last read count: {self._trouble}"]
        return []
