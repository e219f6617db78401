"""The list of `.slots`: one token for each slot that the scheduler may count on."""

from collections import Counter
from collections.abc import Collection

from .claim import Claim, Holder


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
    slots = Counter(_pod(claim.holder) for claim in holders if claim.confirmed)
    # The kubelet names a token's pod only after it has given it. Until then the token counts for the pod that had it
    # before, whose slot may not be released yet, and for no other.
    tokens = Counter(_pod(token.last_known_holder) for token in held_tokens)
    return (slots - tokens).total()


def _pod(holder: Holder) -> str | None:
    return str(holder) if holder.pod and not holder.uid else holder.uid
