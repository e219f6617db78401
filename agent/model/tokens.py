"""The list of `.slots`: one token for each slot that the scheduler may count on."""

from collections import Counter
from collections.abc import Collection

from .claim import Claim


def tokens_for(total: int, holders: Collection[Claim], held_tokens: Collection[Claim]) -> list[str]:
    """`holders` are the claims that take from the `total` of slots."""
    held = {claim.id for claim in held_tokens}
    tokens = [f"slot-{number}" for number in range(total - _without_token(holders, held_tokens))]
    beyond = sorted(held.difference(tokens))
    spare = [token for token in reversed(tokens) if token not in held]
    dropped = set(spare[: len(beyond)])
    return [token for token in tokens if token not in dropped] + beyond


def _without_token(holders: Collection[Claim], held_tokens: Collection[Claim]) -> int:
    """The scheduler does not count a pod that asked for no token, such as one that is older than the policy."""
    slots = Counter(_pod(claim) for claim in holders if claim.confirmed)
    tokens = Counter(map(_pod, held_tokens))
    # The kubelet records a token only after it has given it, so one without a pod may be anybody's.
    return max(0, (slots - tokens).total() - tokens[None])


def _pod(claim: Claim) -> str | None:
    holder = claim.holder
    return str(holder) if holder.pod and not holder.uid else holder.uid
