"""One module per probe: a device in, capabilities out. Each is imported when a config first names it.

A module declares itself as `PROBE`, which is a `Passive` or an `Active`.

    alsa.py, usb.py, pci.py, serial.py  passive, from the device files' names and ids
    nvidia.py, rocm.py, vendor.py       passive, for GPUs
    vaapi.py, v4l2.py, command.py       active
    huc.py                              for vaapi.py: what to do about an encoder that has no bitrate control
    media.py                            for v4l2.py: the graph of a camera that needs the media controller
    mps.py                              active, and added by the `mps` key: whether that daemon answers
    runner.py, turns.py, history.py     when an active one runs, and what its runs amount to
    process.py, blocking.py             how it runs a program, or makes a call that may hang
"""

from collections.abc import Awaitable, Callable, Iterable, Mapping
from importlib import import_module

from msgspec import Struct

from ..model.device import Device, ProbeResult
from ..model.facts import Facts
from ..model.spec import Probe

TIME_LIMIT = 10


class Findings(set[str]):
    """The capabilities that a run has found, with whatever else it has to say. See ProbeResult."""

    def __init__(
        self,
        capabilities: Iterable[str] = (),
        *,
        note: str = "",
        remedy: str = "",
        by_node: Mapping[str, frozenset[str]] | None = None,
        outdone: Iterable[str] = (),
    ) -> None:
        super().__init__(capabilities)
        self.note, self.remedy, self.by_node = note, remedy, dict(by_node or {})
        # Capabilities that are left out only because the device has better ones. Their going is no loss.
        self.outdone = frozenset(outdone)


class Passive(Struct, frozen=True):
    """A probe that opens nothing. It answers at each scan, from what the scan found."""

    inspect: Callable[[Device, Facts], ProbeResult]
    # What it can report, as far as that can be listed, and a regular expression for the rest.
    known: tuple[str, ...] = ()
    others: str = ".*"


class Active(Struct, frozen=True):
    """A probe that opens the device, and has it to itself meanwhile. It is given the host's root."""

    # Raises ProbeError. It must not block the loop, nor take longer than TIME_LIMIT for a device file.
    run: Callable[[Probe, Device, str], Awaitable[Findings]]
    known: tuple[str, ...] = ()
    others: str = ".*"
    # Seconds between runs, unless the config says otherwise. 0 is never.
    every: int = 0
    # What it runs, if anything.
    program: str = ""


class ProbeError(Exception):
    """The text and the remedy are shown in /devices."""

    def __init__(self, text: str, remedy: str = "", is_ours: bool = False) -> None:
        """`is_ours` is true where the probe could not do its work, so that the device may be sound."""
        super().__init__(text)
        self.remedy, self.is_ours = remedy, is_ours


def declaration_of(spec: Probe) -> Passive | Active:
    module = import_module(f"{__name__}.{'command' if spec.command else spec.name}")
    declared: Passive | Active = module.PROBE
    return declared
