"""The GPUs that ROCm can use, as AMD's compute driver, KFD, lists them."""

from msgspec import Struct

DRM_MAJOR = 226


class KfdGpu(Struct, frozen=True):
    """A GPU, or one active partition of a GPU."""

    render_minor: int
    # gfx_target_version: 110000 for gfx1100.
    target: int
    # As rocminfo prints it. Many consumer cards have none.
    uuid: str | None
    # In bytes; 0 where it is not known.
    memory: int

    @property
    def render_name(self) -> str:
        return f"renderD{self.render_minor}"


class Topology(Struct, frozen=True):
    # In KFD's order, where a GPU's further partitions follow it.
    gpus: tuple[KfdGpu, ...] = ()
    # Why the list is not known to be whole.
    problem: str | None = None
