"""The pods of one node, as the API server tells of them."""

from collections.abc import Callable

from ..runtime.backoff import Backoff
from .api import Api, ApiError
from .objects import Pod
from .watch import Watch


class PodWatch(Watch[Pod]):
    def __init__(self, api: Api, node: str, on_change: Callable[[], None], warn: Callable[[str | None], None]) -> None:
        super().__init__(api, Pod, "/api/v1/pods", cached=True, fieldSelector=f"spec.nodeName={node}")
        self._on_change, self._warn = on_change, warn
        self.pods = self.items

    async def run(self) -> None:
        await self.follow(self._changed, self._failed, Backoff(0.5, 15))

    async def _changed(self) -> None:
        if self.current:
            self._warn(None)
            self._on_change()

    def _failed(self, error: ApiError) -> None:
        self._warn(f"no pod is healed while this node's pods cannot be read: {error}")
