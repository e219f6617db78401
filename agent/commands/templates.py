"""What the chart's templates refuse, beyond its schema and beyond what no config may have.

tests/e2e/test_chart_refusals.py holds this to Helm.
"""

from ..config import helm
from ..config.decode import problem
from ..config.settings import Settings
from ..config.tree import Item
from ..model.spec import BUILT_IN_PROBES, Probe, Resource
from ..probes import Active, declaration_of


def opening_probes() -> list[str]:
    """The built-in probes that open devices. `make chart` gives the chart this list."""
    return [
        name
        for name in BUILT_IN_PROBES
        if isinstance(declaration_of(Probe(name=name)), Active)
        or Resource(name="any", probes=(Probe(name=name),)).uses_nvml
    ]


def refuse(values: dict[str, Item], settings: Settings) -> None:
    """Raises ConfigError. The keys of `values` are in lower case."""
    if not _is_true(values, "enabled") or _is_true(values, "privileged"):
        return
    for entry in settings.devices:
        for probe in entry.probes:
            if not probe.command and probe.name in opening_probes():
                text = f"the {probe.name} probe of {entry.name} opens devices; remove it, or set privileged: true"
                raise problem(values["privileged"], "privileged", text)


def minds_version(values: dict[str, Item], settings: Settings) -> bool:
    """With `slotsPolicy: auto`, an old Kubernetes merely gets no policy."""
    return settings.api == "dra" or _is_true(values, "slotsPolicy")


def _is_true(values: dict[str, Item], key: str) -> bool:
    if not (item := values.get(key.lower())):
        return helm.chart()["defaults"][key] is True
    # `enabled` is the one switch that stays on when it has no value.
    return item.value == "true" or (key == "enabled" and item.value is None)
