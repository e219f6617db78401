"""What a pod must do to ask for a name, as the cluster's admission policies and DeviceClasses have it."""

import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cached_property

from msgspec import Struct

from ...cluster.objects import DeviceClass, Items
from ...model.view import NodeView, ResourceView
from .kubectl import DRA, ClusterError, Kubectl


class _Variable(Struct, frozen=True):
    name: str = ""
    expression: str = ""


class _PolicySpec(Struct, frozen=True):
    variables: tuple[_Variable, ...] = ()


class Policy(Struct, frozen=True):
    spec: _PolicySpec = _PolicySpec()


class Rules(Struct, frozen=True, dict=True):
    # None where the user may not list them.
    validating: tuple[Policy, ...] | None = ()
    mutating: tuple[Policy, ...] = ()
    classes: tuple[DeviceClass, ...] | None = ()

    def label_for(self, name: str) -> str:
        """Returns the label that a namespace needs for the name, or "". cluster/restricted.py writes the tables."""
        for exact, prefixes in self._restrictions:
            by_prefix = next((label for prefix, label in prefixes if name.startswith(prefix)), "")
            if label := exact.get(name, by_prefix):
                return label
        return ""

    def counter_to_add(self, view: NodeView, resource: ResourceView) -> str:
        """Returns the `.slots` that a pod must ask for beside the name. It is "" where the cluster adds that line."""
        counter = counter_of(view, resource)
        variables = (variable for policy in self.mutating for variable in policy.spec.variables)
        return "" if any(f'"slots":"{counter}"' in variable.expression for variable in variables) else counter

    def takes_limit(self, view: NodeView, name: str) -> bool:
        """Whether a limit of that name gets a pod the device. Under DRA it takes a feature gate and a DeviceClass."""
        return view.api != "dra" or name in self._extended_names

    @cached_property
    def _extended_names(self) -> set[str]:
        return {device_class.spec.extended_resource_name for device_class in self.classes or ()}

    @cached_property
    def _restrictions(self) -> list[tuple[dict[str, str], list[list[str]]]]:
        found = []
        for policy in self.validating or ():
            tables = {variable.name: variable.expression for variable in policy.spec.variables}
            # The chart names its policy after the release, so ours is known by its variables.
            if {"labels", "names", "prefixes", "ofAllocation"} <= tables.keys():
                with suppress(ValueError):
                    found.append((json.loads(tables["names"]), json.loads(tables["prefixes"])))
        return found


def counter_of(view: NodeView, resource: ResourceView) -> str:
    """Returns the `.slots` of the name's resource, or "" if it has none."""
    parent = resource.parent or resource.name
    return next((other.name for other in view.resources if other.counter and other.parent == parent), "")


def fetch_rules(kubectl: Kubectl) -> Rules:
    with ThreadPoolExecutor() as threads:
        validating, mutating = (threads.submit(_policies, kubectl, kind) for kind in ("validating", "mutating"))
        classes = kubectl.items_if_allowed(DeviceClass, f"{DRA}/deviceclasses")
    return Rules(validating.result(), mutating.result() or (), classes)


def _policies(kubectl: Kubectl, kind: str) -> tuple[Policy, ...] | None:
    """kubectl picks the API's version, which differs between clusters."""
    try:
        return kubectl.get(Items[Policy], f"{kind}admissionpolicies", "--output=json", quiet=True).items or ()
    except ClusterError:
        return None
