"""A GPU's memory as names to ask for. A pod needs "at least", and each name costs the kubelet, so there are few."""

_STEPS = (4, 8, 12, 16, 24, 32, 48, 80, 128)
LADDER = tuple(f"min-{step}GiB" for step in _STEPS)
# A card reports what is left after its firmware and ECC: an L4 of 24 GiB says 22.5.
_RESERVED = 0.07


def ladder(size: int) -> set[str]:
    """`size` is in bytes."""
    return {name for name, step in zip(LADDER, _STEPS, strict=True) if size >= step * 2**30 * (1 - _RESERVED)}
