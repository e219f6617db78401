"""`manifests`: the cluster objects that a config implies."""

import sys
from typing import Any

import yaml

from ..cluster.dra.classes import device_classes
from ..cluster.policy import slots_policy
from ..config.settings import Settings
from ..config.tree import ConfigError
from ..model import glob
from ..model.inventory import exposed
from ..model.spec import Resource
from ..probes import module_of


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True

    def represent_text(self, text: str) -> yaml.ScalarNode:
        return self.represent_scalar("tag:yaml.org,2002:str", text, style="|" if "\n" in text else None)


_Dumper.add_representer(str, _Dumper.represent_text)


def known_names(resource: Resource) -> dict[str, frozenset[str]]:
    """The sub-resource names that can be told without hardware, with what each needs. Warns of the others."""
    rules = resource.expose
    capabilities = {rule.name for rule in rules or () if not rule.all and not glob.is_pattern(rule.name)}
    for probe in resource.probes:
        known = getattr(module_of(probe), "KNOWN", ())
        capabilities.update(known)
        if not known and (rules is None or any(glob.is_pattern(rule.name) for rule in rules)):
            print(
                f"warning: {resource.name}: the {probe.name} probe has no list of known capabilities, so only those "
                "that expose names in full can be written out",
                file=sys.stderr,
            )
    return exposed(resource, capabilities)


def _classes(settings: Settings, version: tuple[int, int] | None) -> list[dict[str, Any]]:
    if version and version < (1, 34):
        raise ValueError(f"--api dra needs Kubernetes 1.34, not {version[0]}.{version[1]}; use --api device-plugin")
    return device_classes(settings.domain, settings.devices, known_names)


def main(settings: Settings, version: tuple[int, int] | None) -> int:
    resources = settings.devices
    try:
        if settings.api == "dra":
            objects = _classes(settings, version)
        else:
            probed = [each.name for each in resources if each.probes]
            objects = slots_policy(probed, [each.name for each in resources], version)
    except ValueError as error:
        raise ConfigError(str(error)) from None
    if not objects:
        print("this config needs no cluster objects: none of its resources has probes", file=sys.stderr)
    yaml.dump_all(objects, sys.stdout, _Dumper, sort_keys=False, explicit_start=True, width=200)
    return 0
