"""Keeps the choice of this node's resources current, as the config and the Node's labels change."""

import asyncio
from collections.abc import Callable, Coroutine, Sequence

from ..model.spec import Resource
from ..runtime.activity import Activity
from ..runtime.wake import Wake, within
from .nodes import Choice, choose
from .settings import Settings

# Seconds for which a reload that first brings labels waits for them, so that its resources need not leave and return.
_PATIENCE = 2
_FollowLabels = Callable[[Callable[[dict[str, str] | None, str | None], None]], Coroutine[None, None, None]]


class Selection:
    def __init__(self, settings: Settings, activity: Activity) -> None:
        self._node, self._activity = settings.node_name, activity
        self._entries: Sequence[Resource] = settings.devices
        # As last read. They stay in force while the API server is away.
        self._labels: dict[str, str] | None = None
        self._trouble: str | None = None
        self._wake = Wake()

    def choose(self) -> tuple[Resource, ...]:
        choice = self._choice()
        self._activity.idle = not choice.resources and not choice.undecided
        self._activity.expected = (*(entry.name for entry in choice.resources), *choice.undecided)
        self._activity.changed()
        return choice.resources

    def reload(self, entries: Sequence[Resource]) -> None:
        self._entries = entries
        self._wake.set()

    async def run(self, configure: Callable[[Sequence[Resource]], None], follow_labels: _FollowLabels) -> None:
        """Until cancelled. `configure` gets each choice after the first, which the caller has from `choose`."""
        follower: asyncio.Task[None] | None = None
        async with asyncio.TaskGroup() as tasks:
            if not self._needs_labels():
                await self._wake.next()
            while True:
                if self._needs_labels() and not follower:
                    follower = tasks.create_task(follow_labels(self._on_report))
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
