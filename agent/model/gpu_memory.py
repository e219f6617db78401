"""A GPU's memory as names to ask for. A pod needs "at least", and each name costs the kubelet, so there are few."""

_STEPS = (4, 6, 8, 10, 12, 16, 20, 24, 32, 40, 48, 64, 80, 96, 128)
LADDER = tuple(f"min-{step}GiB" for step in _STEPS)
# A card reports what is left after its firmware and ECC: an L4 of 24 GiB says 22.5.
_RESERVED = 0.07


def steps_reached(size: int) -> set[str]:
    """Returns the names that a GPU with `size` bytes goes by."""
    return {name for name, step in zip(LADDER, _STEPS, strict=True) if size >= step * 2**30 * (1 - _RESERVED)}
