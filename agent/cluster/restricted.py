"""The admission policy that keeps a restricted resource to the namespaces that have its label.

The policy lists the names by which an object asks for devices, and looks up the label that each of them needs:

    a pod                    devic.es/video-MJPG                                 in a container's limits or requests
    a claim or its template  deviceclass.resource.kubernetes.io/video.devic.es   which a pod can ask for too
    a claim's allocation     pool:devic.es/video-5d1b9a7c                        whichever class led to that pool

restricted_policy.yaml has the expressions. `make chart` copies it into the Helm chart, whose templates/restricted.yaml
makes the same tables.
"""

import json
import re
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

import yaml

from ..dra import naming
from ..model import names
from ..model.spec import Resource
from .policy import with_binding

NAME = "device-agent-restricted"
SPEC = Path(__file__).with_name("restricted_policy.yaml")
# `why` finds the remedy in a refusal by this.
LABEL_COMMAND = re.compile(r"kubectl label namespace [a-z0-9-]+( access\.[\w./-]+=true)+ --overwrite")

_BY_CLASS = "deviceclass.resource.kubernetes.io/"
_FREE = ""


def restricted_policy(
    domain: str, restricted: Sequence[str], entries: Sequence[Resource], sub_names: Callable[[Resource], Iterable[str]]
) -> list[dict[str, Any]]:
    """Returns the policy and its binding. `restricted` has full names; `sub_names` gives those that a config shows."""
    labels = {name: _label(domain, name) for name in sorted(restricted)}
    # A free resource matters only where its names could pass for those of a restricted one.
    beginnings = tuple(map(names.sub_prefix, labels))
    alike = [entry for entry in entries if entry.name not in labels and entry.name.startswith(beginnings)]
    exact = {name: _FREE for entry in alike for name in (entry.name, names.slots_name(entry.name))}
    prefixes = {names.sub_prefix(entry.name): _FREE for entry in alike if entry.probes}
    # A node that has a resource of some name offers no sub-resource of that name, but the other nodes do.
    on_all_nodes = {entry.name for entry in entries if not entry.nodes}
    for entry in entries:
        if label := labels.get(entry.name):
            for name in set(sub_names(entry)) - on_all_nodes:
                exact[name] = exact[_BY_CLASS + naming.class_name(domain, name)] = label
    for name, label in labels.items():
        pool = f"pool:{domain}{naming.pool_name(domain, '', name)}"
        exact |= dict.fromkeys((name, names.slots_name(name), _BY_CLASS + naming.class_name(domain, name), pool), label)
        prefixes[names.sub_prefix(name)] = label
    tables = {"labels": list(labels.values()), "names": exact, "prefixes": sorted(prefixes.items(), reverse=True)}
    spec = yaml.safe_load(SPEC.read_bytes())
    for variable in spec["variables"]:
        if variable["name"] in tables:
            variable["expression"] = json.dumps(tables[variable["name"]], separators=(",", ":"), sort_keys=True)
    api = "admissionregistration.k8s.io/v1"
    return with_binding(api, "ValidatingAdmissionPolicy", NAME, spec, validationActions=["Deny"])


def _label(domain: str, name: str) -> str:
    """A name of another domain keeps that, or nvidia.com/gpu would share the label of the preset gpu."""
    return f"access.devic.es/{names.local(name)}" if name.startswith(f"{domain}/") else f"access.{name}"
