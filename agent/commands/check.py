"""`check` tells whether a config is sound for every node, with no hardware and no cluster."""

import os
import sys
from argparse import Namespace
from typing import Any

import msgspec

from ..config import load
from ..config.settings import Settings
from ..config.tree import ConfigError
from ..model.names import digest
from .manifests import objects, restriction
from .programs import lacking

# Set by the chart's templates/check.yaml, which describes them.
_READING = "DEVICE_AGENT_CHART_READING"
_MOUNTS = "DEVICE_AGENT_MOUNTS"


def main(options: Namespace) -> int:
    paths = options.files or [load.find_file(options)]
    passed = [_check(options, path, f"{path}: " if len(paths) > 1 else "") for path in paths]
    return 0 if all(passed) else 1


def _check(options: Namespace, path: str | None, heading: str) -> bool:
    try:
        config = load.load(options, os.environ, path, load.read_file(path))
        for warning in config.warnings:
            print(f"warning: {warning}", file=sys.stderr)
        # What follows would judge a guess at the config.
        if any(entry.mistake for entry in config.settings.devices):
            return False
        version = options.kubernetes_version
        restriction(config, version)
        # Whether an old Kubernetes gets the .slots policy is up to the chart and its value `slotsPolicy`.
        if config.is_values and config.settings.api != "dra":
            version = None
        # Only `manifests` has cause to warn of what it cannot write out.
        made = objects(config.settings, version, warn=lambda _: None)
        if reading := os.environ.get(_READING):
            _compare_with_chart(reading, config.settings, made, path)
        _look_for_programs(config.settings, path)
    except ConfigError as error:
        print(f"device-agent: {error}", file=sys.stderr)
        return False
    if not config.warnings:
        print(f"{heading}ok: {', '.join(dict.fromkeys(entry.name for entry in config.settings.devices))}")
    return not config.warnings


def _look_for_programs(settings: Settings, path: str | None) -> None:
    """Raises ConfigError only where this is known to be the agent's image. A laptop need not have them."""
    mounts, place = os.environ.get(_MOUNTS), f"{path}: " if path else ""
    problems = list(lacking(settings.devices, [mount for mount in (mounts or "").split(":") if mount]))
    if mounts is None:
        for need, _ in problems:
            print(f"note: {place}{need}, which is not on this machine; the agent's must have it", file=sys.stderr)
    elif problems:
        raise ConfigError("\n".join(f"{place}{need}, which this image lacks; {remedy}" for need, remedy in problems))


def _compare_with_chart(reading: str, settings: Settings, made: list[dict[str, Any]], path: str | None) -> None:
    """The chart makes policies and rights of its own reading of the config. Raises ConfigError where ours differs."""
    try:
        charts = msgspec.json.decode(reading, type=dict[str, set[str]])
    except msgspec.DecodeError as error:
        raise ConfigError(f"${_READING}: {error}; unset it, as it is for the chart to set") from None
    ours: dict[str, set[str]] = {}
    for entry in settings.devices:
        facts = {f"probe {'command' if probe.command else probe.name}": True for probe in entry.probes}
        facts |= {"live": entry.is_live, "nodes.labels": bool(entry.nodes and entry.nodes.labels)}
        ours.setdefault(entry.name, set()).update(fact for fact in facts if facts[fact])
    classes = {found["metadata"]["name"]: found["spec"] for found in made if found["kind"] == "DeviceClass"}
    if classes:
        text = msgspec.json.encode(classes, order="sorted").decode()
        ours["DeviceClasses"] = {f"{len(classes)} classes", f"hash {digest(text)}"}
    for name in ours | charts:
        if charts.get(name) != ours.get(name):
            theirs, own = _as_text(charts.get(name)), _as_text(ours.get(name))
            raise ConfigError(
                f"{path}: {name}: the chart reads {theirs}, but this agent reads {own}; use the chart and the image "
                "of one release, set the domain only in config.domain, or write the entry more plainly"
            )


def _as_text(facts: set[str] | None) -> str:
    return "no such name" if facts is None else f"[{', '.join(sorted(facts))}]"
