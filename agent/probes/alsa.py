"""Whether a sound card records and plays, from the names of its device files."""

import re

from ..model.device import Device, ProbeResult
from ..model.facts import Facts
from . import Passive

_STREAM = re.compile(r"pcmC[0-9]+D[0-9]+([cp])")
_DIRECTIONS = {"c": "capture", "p": "playback"}


def inspect(device: Device, facts: Facts) -> ProbeResult:
    streams = (_STREAM.fullmatch(entry.name) for entry in device.entries)
    return ProbeResult("alsa", "ok", frozenset(_DIRECTIONS[stream[1]] for stream in streams if stream))


PROBE = Passive(inspect, tuple(_DIRECTIONS.values()), others="")
