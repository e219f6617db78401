"""Shares the node's limit on names among the resources that have probes."""

from collections.abc import Collection, Mapping, Sequence

# Kept free for each resource, whose hardware may come later. A GPU with every codec needs about 80.
_RESERVED = 128
# Kept free for a resource that a reload adds.
_SPARE = 32


def share_names(wanted: Mapping[str, Sequence[str]], room: int, before: Collection[str]) -> set[str]:
    """`wanted` has the names of each resource. One that was offered `before` is never taken for another's sake."""
    granted = {resource: [name for name in names if name in before] for resource, names in wanted.items()}
    share = min(_RESERVED, max(0, room) // max(1, len(wanted)))

    def fill(resource: str, most: int) -> None:
        more = [name for name in wanted[resource] if name not in granted[resource]]
        granted[resource] += more[: max(0, most)]

    for resource in wanted:
        fill(resource, min(share - len(granted[resource]), room - sum(map(len, granted.values()))))
    for resource in wanted:
        spoken_for = sum(max(share, len(names)) for names in granted.values())
        fill(resource, room - min(_SPARE, room // 8) - spoken_for)
    return {name for names in granted.values() for name in names}
