"""Writes chart/files/: what the chart has to know of the agent. `make chart` runs it."""

from pathlib import Path
from typing import Any

import msgspec
import yaml

from agent.cluster.policy import policy_spec
from agent.config import flags, load
from agent.config.presets import summaries
from agent.model.spec import BUILT_IN_PROBES, Expose, Probe, Resource
from agent.probes import Active, declaration_of

FOLDER = Path(__file__).with_name("chart") / "files"


class _Dumper(yaml.SafeDumper):
    def represent_text(self, text: str) -> yaml.ScalarNode:
        # The chart fills in each @name@ as plain text, which is safe only in a block.
        return self.represent_scalar("tag:yaml.org,2002:str", text, style="|" if "\n" in text or "@" in text else None)


_Dumper.add_representer(str, _Dumper.represent_text)


def files() -> dict[str, str]:
    """The text of each file, by name."""
    presets = {name: _preset(name) for name in sorted(summaries())}
    declared = {name: declaration_of(Probe(name=name)) for name in BUILT_IN_PROBES}
    contents = {
        "presets.yaml": ("What each preset needs.", {name: _needs(preset) for name, preset in presets.items()}),
        "probes.yaml": (
            "The probes that open devices.",
            {"privileged": [name for name in declared if isinstance(declared[name], Active) or _uses_nvml(name)]},
        ),
        "dra.yaml": (
            "For DeviceClasses: what the presets expose, and what the probes can report.",
            {
                "presets": {name: offers for name, preset in presets.items() if (offers := _offers(preset))},
                "known": {name: list(probe.known) for name, probe in declared.items() if probe.known},
            },
        ),
        "slots.yaml": (
            "The .slots policy, which agent/cluster/policy.py explains.",
            policy_spec("@families@", "@resources@", ["@index@"]),
        ),
    }
    return {
        name: f"# {about} Written by `make chart`.\n"
        + yaml.dump(content, Dumper=_Dumper, sort_keys=False, default_flow_style=None, width=100)
        for name, (about, content) in contents.items()
    }


def _preset(name: str) -> Resource:
    options, _ = flags.parse(["--preset", name])
    return load.load(options, {}, None, b"").settings.devices[0]


def _uses_nvml(probe: str) -> bool:
    return Resource(name="any", probes=(Probe(name=probe),)).uses_nvml


def _needs(preset: Resource) -> dict[str, Any]:
    needs = {
        "probes": [_as_written(probe) for probe in preset.probes],
        "wholeBus": any(group.whole_bus for group in preset.groups),
    }
    return {key: value for key, value in needs.items() if value}


def _offers(preset: Resource) -> dict[str, Any]:
    offers: dict[str, Any] = {}
    if preset.expose is not None:
        offers["expose"] = [_as_written(rule) for rule in preset.expose]
    if any(group.nvidia == "memory" for group in preset.groups):
        offers["memory"] = True
    return offers


def _as_written(spec: Probe | Expose) -> Any:
    """Its name, where that says it all."""
    return spec.name if spec == type(spec)(name=spec.name) else msgspec.json.decode(msgspec.json.encode(spec))


if __name__ == "__main__":
    for name, text in files().items():
        (FOLDER / name).write_text(text)
