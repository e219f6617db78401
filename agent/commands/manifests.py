"""`manifests` prints the cluster objects that a config implies."""

import sys
from collections.abc import Callable
from functools import partial
from typing import Any

import yaml

from ..cluster.policy import slots_policy
from ..cluster.restricted import restricted_policy
from ..config.load import Config
from ..config.settings import Settings
from ..config.tree import ConfigError
from ..dra.classes import device_classes
from ..matching.inventory import exposed
from ..model import glob
from ..model.spec import Resource
from ..probes import declaration_of


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True

    def represent_text(self, text: str) -> yaml.ScalarNode:
        return self.represent_scalar("tag:yaml.org,2002:str", text, style="|" if "\n" in text else None)


_Dumper.add_representer(str, _Dumper.represent_text)


def _print_warning(text: str) -> None:
    print(f"warning: {text}", file=sys.stderr)


def known_names(resource: Resource, warn: Callable[[str], None] = _print_warning) -> dict[str, frozenset[str]]:
    """Returns the sub-resource names that are known without hardware, with what each needs. Warns of the others."""
    rules = resource.expose
    capabilities = {rule.name for rule in rules or () if not rule.all and not glob.is_pattern(rule.name)}
    for probe in resource.probes:
        known = declaration_of(probe).known
        capabilities.update(known)
        if not known and (rules is None or any(glob.is_pattern(rule.name) for rule in rules)):
            warn(
                f"{resource.name}: the {probe.name} probe has no list of known capabilities, so only those "
                "that expose names in full can be written out"
            )
    return exposed(resource, capabilities)


def objects(settings: Settings, version: tuple[int, int] | None, warn: Callable[[str], None]) -> list[dict[str, Any]]:
    """Returns the objects for the entries of all nodes together. Raises ConfigError."""
    try:
        return _classes(settings, version, warn) if settings.api == "dra" else _policy(settings, version, warn)
    except ValueError as error:
        raise ConfigError(str(error)) from None


def _classes(settings: Settings, version: tuple[int, int] | None, warn: Callable[[str], None]) -> list[dict[str, Any]]:
    if version and version < (1, 34):
        raise ValueError(f"--api dra needs Kubernetes 1.34, not {version[0]}.{version[1]}; use --api device-plugin")
    meanings: dict[tuple[str, str], frozenset[str]] = {}

    def sub_names(entry: Resource) -> dict[str, frozenset[str]]:
        found = known_names(entry, warn)
        for name, needs in found.items():
            if meanings.setdefault((entry.name, name), needs) != needs:
                raise ValueError(
                    f"{name} needs other capabilities on some nodes than on others, but it is one DeviceClass "
                    "for all; give each combination a name of its own"
                )
        return found

    return device_classes(settings.domain, settings.devices, sub_names)


def _policy(settings: Settings, version: tuple[int, int] | None, warn: Callable[[str], None]) -> list[dict[str, Any]]:
    entries = settings.devices
    probed = [entry.name for entry in entries if entry.probes]
    for name in sorted({entry.name for entry in entries if not entry.probes}.intersection(probed)):
        warn(
            f"{name} has no probes on some nodes, which so lack the .slots that this policy makes its pods ask for; "
            "give all its entries probes"
        )
    return slots_policy(probed, [entry.name for entry in entries], version)


def restriction(config: Config, version: tuple[int, int] | None) -> list[dict[str, Any]]:
    """Returns the policy for `restricted`, which also guards names that the config lacks yet. Raises ConfigError."""
    settings, restricted = config.settings, config.restricted
    has_policies = version is None or version >= (1, 30)
    for entry in settings.devices:
        if entry.name in restricted and not has_policies:
            raise ConfigError(
                f"restricted: it takes Kubernetes 1.30 to restrict {entry.name}; "
                "take it out of the config, or out of restricted"
            )
    if not restricted or not has_policies:
        return []
    # The policy finds the names that cannot be written out by their prefix.
    sub_names = partial(known_names, warn=lambda _: None)
    return restricted_policy(settings.domain, restricted, settings.devices, sub_names)


def main(config: Config, version: tuple[int, int] | None) -> int:
    # It comes first, so that no DeviceClass is ever there without it.
    found = restriction(config, version) + objects(config.settings, version, _print_warning)
    if not found:
        print(
            "this config needs no cluster objects: none of its resources has probes or is restricted", file=sys.stderr
        )
    yaml.dump_all(found, sys.stdout, _Dumper, sort_keys=False, explicit_start=True, width=200)
    return 0
