"""PodDisruptionBudgets. The API server checks them for an eviction, but not for the healer's DELETE.

The healer does not evict, since an admission policy can confine only a DELETE to the pods of the agent's own node.
"""

from collections import Counter
from urllib.parse import quote

from msgspec import Struct

from ..cluster.api import Api
from ..cluster.objects import Items, LabelSelector, Pod, Stored
from ..cluster.placement import has_labels


class _Spec(Struct, frozen=True):
    # An empty selector covers every pod of the namespace, and a missing one covers none.
    selector: LabelSelector | None = None


class _Status(Struct, frozen=True, rename="camel"):
    disruptions_allowed: int = 0
    observed_generation: int = 0


class _Budget(Stored, frozen=True):
    spec: _Spec = _Spec()
    status: _Status = _Status()


class Budgets:
    """The budgets for one round of deletions. A budget's status lags behind a deletion, so those are counted here."""

    def __init__(self, api: Api) -> None:
        self._api = api
        self._by_namespace: dict[str, tuple[_Budget, ...]] = {}
        # By namespace and name.
        self._spent: Counter[tuple[str, str]] = Counter()

    async def protecting(self, pod: Pod) -> str | None:
        """The name of a budget that does not allow the pod's deletion. Raises ApiError."""
        namespace = pod.metadata.namespace
        if pod.is_ready and namespace not in self._by_namespace:
            path = f"/apis/policy/v1/namespaces/{quote(namespace, safe='')}/poddisruptionbudgets"
            self._by_namespace[namespace] = (await self._api.read(path, Items[_Budget])).items or ()
        for budget in self._counting(pod):
            is_outdated = budget.status.observed_generation < budget.metadata.generation
            if is_outdated or budget.status.disruptions_allowed <= self._spent[namespace, budget.metadata.name]:
                return budget.metadata.name
        return None

    def note_deleted(self, pod: Pod) -> None:
        self._spent.update((pod.metadata.namespace, budget.metadata.name) for budget in self._counting(pod))

    def _counting(self, pod: Pod) -> list[_Budget]:
        """A pod that is not Ready serves nobody, so no budget counts on it."""
        budgets = self._by_namespace.get(pod.metadata.namespace, ()) if pod.is_ready else ()
        return [budget for budget in budgets if budget.spec.selector and has_labels(pod, budget.spec.selector)]
