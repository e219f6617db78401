"""Writes what the chart has to know of the agent, and the agent of the chart. `make chart` runs it."""

import json
from pathlib import Path
from typing import Any

import msgspec
import yaml

from agent.cluster import policy, restricted
from agent.config import flags, load
from agent.config.presets import AUTO, of_auto, summaries
from agent.config.values import PART
from agent.model.spec import BUILT_IN_PROBES, Expose, Probe, Resource
from agent.probes import Active, declaration_of

FOLDER = Path(__file__).with_name("chart") / "files"
FOR_THE_AGENT = Path(__file__).parents[1] / "agent/config/chart.json"


def files() -> dict[str, str]:
    """The text of each file, by name."""
    presets = {name: _keys(_entries(name)[0]) for name in sorted(summaries())}
    auto = {entry.preset: _added_by_auto(entry) for entry in _entries(AUTO)}
    declared = {name: declaration_of(Probe(name=name)) for name in BUILT_IN_PROBES}
    contents = {
        "presets.yaml": ("The keys of each preset that the chart reads.", presets),
        "auto.yaml": ("What `auto` stands for: each preset with the keys that it adds.", auto),
        "probes.yaml": (
            "The probes that open devices.",
            {"privileged": [name for name in BUILT_IN_PROBES if _opens_devices(Probe(name=name))]},
        ),
        "dra.yaml": (
            "For DeviceClasses: what the probes can report.",
            {"known": {name: list(probe.known) for name, probe in declared.items() if probe.known}},
        ),
        "defaults.yaml": (
            "The defaults that an upgrade with --reuse-values may lack.",
            {"restricted": _defaults()["restricted"]},
        ),
    }
    written = {
        name: f"# {about} Written by `make chart`.\n"
        + yaml.safe_dump(content, sort_keys=False, default_flow_style=None, width=100)
        for name, (about, content) in contents.items()
    }
    copied = {
        spec.name: f"# A copy of agent/cluster/{spec.name}, written by `make chart`.\n{spec.read_text()}"
        for spec in (policy.SPEC, restricted.SPEC)
    }
    return written | copied


def for_the_agent() -> str:
    """Returns what the commands need to read a values file. The wheel and the image have no chart."""
    schema = json.loads(FOLDER.with_name("values.schema.json").read_bytes())
    mappings = {"": schema, **schema["properties"], PART: schema["patternProperties"][f"^{PART}"]}
    parts = {
        "about": "Written by `make chart`.",
        "keys": {path: list(inner["properties"]) for path, inner in mappings.items() if "properties" in inner},
        "presets": _defaults()["config"]["presets"],
        "restricted": _defaults()["restricted"],
    }
    return "{\n" + ",\n".join(f'"{name}": {json.dumps(part)}' for name, part in parts.items()) + "\n}\n"


def _opens_devices(probe: Probe) -> bool:
    return isinstance(declaration_of(probe), Active) or Resource(name="any", probes=(probe,)).uses_nvml


def _defaults() -> Any:
    return yaml.safe_load(FOLDER.with_name("values.yaml").read_bytes())


def _entries(preset: str) -> tuple[Resource, ...]:
    options, _ = flags.parse(["--preset", preset])
    return load.load(options, {}, None, b"").settings.devices


def _keys(preset: Resource) -> dict[str, Any]:
    """As a config would have them, so that the chart reads a preset as it reads any entry."""
    groups = [
        {
            "live": group.live,
            "nvidia": group.nvidia,
            "match": [{"subsystem": "net"} for match in group.match if match.subsystem == "net"],
        }
        for group in preset.groups
    ]
    keys: dict[str, Any] = {"groups": [{key: value for key, value in group.items() if value} for group in groups]}
    if preset.live:
        # An entry's `live: false` replaces this key.
        keys = {"live": True, "groups": [{} for _ in groups]}
    if mounts := [{"path": spec.path} for spec in preset.mounts if spec.path.startswith("/run/")]:
        keys["mounts"] = mounts
    if preset.probes:
        keys["probes"] = [_as_written(probe) for probe in preset.probes]
    if preset.expose is not None:
        keys["expose"] = [_as_written(rule) for rule in preset.expose]
    return keys


def _added_by_auto(entry: Resource) -> dict[str, Any]:
    added = of_auto()[entry.preset or ""]
    return {key: value for key, value in (_keys(entry) | {"live": entry.live}).items() if key in added}


def _as_written(spec: Probe | Expose) -> Any:
    """Its name, where that says it all."""
    return spec.name if spec == type(spec)(name=spec.name) else msgspec.json.decode(msgspec.json.encode(spec))


if __name__ == "__main__":
    for name, text in files().items():
        (FOLDER / name).write_text(text)
    FOR_THE_AGENT.write_text(for_the_agent())
