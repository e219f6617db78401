"""`discover --suggest` writes a config for what is plugged in. It has /hardware's entries, and runs the probes."""

import asyncio

from msgspec.structs import replace

from ..config.settings import Settings
from ..discovery.hardware.advice import advise
from ..discovery.hardware.listing import about, as_yaml, under_devices, warning_of
from ..discovery.hardware.look import catalogue, look
from ..discovery.reads import TimedReads
from ..host.root import HostRoot
from ..ledger.ledger import Ledger
from ..model.facts import printable
from ..model.names import local
from ..runtime.activity import Activity
from .scan import scan_once
from .text import hardware


def suggest(settings: Settings) -> str:
    ledger = asyncio.run(scan_once(replace(settings, devices=tuple(catalogue().values())), Activity()))
    fits = {
        local(name): [device for device in book.family.devices if not device.withheld]
        for name, book in ledger.books.items()
    }
    listing = advise(*look(HostRoot(settings.host_root), TimedReads()), fits, ())
    presets, entries = [], []
    for item in listing.hardware:
        suggestion = item.suggestion or {}
        if suggestion.keys() == {"preset"} and not item.risk:
            presets.append(f"  - {suggestion['preset']} # {printable(about(item))}")
        else:
            entries += as_yaml(suggestion, [about(item)], warning_of(item.risk))
    lines = ["# For the devices that are plugged in now. Remove what no pod should have.", *_failed_probes(ledger)]
    if presets:
        lines += ["presets:", *presets]
    lines += under_devices(entries)
    if not listing.hardware:
        lines.append("# No device was found. Is the host's /dev mounted?")
    return "\n".join(lines) + "\n"


def _failed_probes(ledger: Ledger) -> list[str]:
    """Returns comments, since a failure is why a preset is missing, or why a GPU is offered without its codecs."""
    lines = []
    for name, book in ledger.books.items():
        for device in book.family.devices:
            seen = hardware(device.attributes)
            label = f"{device.label} ({seen})" if seen else device.label
            for probe in device.probes:
                if not probe.error:
                    continue
                lines.append(f"# The {probe.name} probe of the preset {local(name)} failed on {label}:")
                lines += [f"#   {printable(line)}" for line in probe.error.splitlines()]
                if probe.remedy:
                    lines.append(f"#   Remedy: {printable(probe.remedy)}")
    return lines
