"""The admission policy that keeps a restricted resource to the namespaces that have its label.

The policy lists the names by which an object asks for devices, and looks up the label that each of them needs:

    a pod                    devic.es/video-MJPG                                 in a container's limits or requests
    a claim or its template  deviceclass.resource.kubernetes.io/video.devic.es   which a pod can ask for too
    a claim's allocation     pool:devic.es/video-5d1b9a7c                        whichever class led to that pool

`make chart` copies the expressions into the Helm chart, whose templates/restricted.yaml makes the same tables.
"""

import json
import re
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from ..dra import naming
from ..model import names
from ..model.spec import Resource
from .policy import match_constraints, rule

NAME = "device-agent-restricted"
# `why` finds the remedy in a refusal by this.
LABEL_COMMAND = re.compile(r"kubectl label namespace [a-z0-9-]+( access\.[\w./-]+=true)+ --overwrite")

_BY_CLASS = "deviceclass.resource.kubernetes.io/"
_FREE = ""

_VARIABLES = {
    "object": "dyn(object)",
    # The API server lets an ephemeral container ask for nothing, and a pod's resize changes only CPU and memory.
    "ofPod": """\
(variables.object.spec.?initContainers.orValue([]) + variables.object.spec.containers).map(c,
  c.?resources.?limits.orValue({}).filter(n, c.resources.limits[n] != '0') +
  c.?resources.?requests.orValue({}).filter(n, c.resources.requests[n] != '0'))""",
    "ofClaim": f"""\
variables.object.spec.?spec.orValue(variables.object.spec).?devices.?requests.orValue([]).map(r,
  (has(r.exactly) ? [r.exactly] : r.?firstAvailable.orValue([])).map(ask, '{_BY_CLASS}' + ask.deviceClassName))""",
    # A claim that has its devices can still be released and deleted, but cannot take on another pod.
    "gains": """\
!dyn(oldObject).?status.?allocation.hasValue() ||
variables.object.?status.?reservedFor.orValue([]).exists(user,
  !dyn(oldObject).status.?reservedFor.orValue([]).exists(old, old.uid == user.uid))""",
    "ofAllocation": """\
variables.object.?status.?allocation.?devices.?results.orValue([]).filter(r, variables.gains).map(r,
  ['pool:' + r.driver + '/' + r.pool.substring(r.pool.lastIndexOf('/') + 1)])""",
    # Lists of lists, since Kubernetes 1.30 cannot flatten them.
    "needed": """\
(request.kind.kind == 'Pod' ? dyn(variables.ofPod) :
  request.operation == 'CREATE' ? dyn(variables.ofClaim) : dyn(variables.ofAllocation)).map(asked, asked.map(n,
  n in variables.names ? variables.names[n] :
    (variables.prefixes.filter(p, n.startsWith(p[0])) + [['', '']])[0][1]))""",
    "lacking": """\
variables.labels.filter(label, variables.needed.exists(labels, label in labels) &&
  namespaceObject.metadata.?labels[?label].orValue('') != 'true')""",
}
_MESSAGE = """\
'it asks for a restricted device; to allow that in this namespace, run: kubectl label namespace ' +
namespaceObject.metadata.name + ' ' +
variables.lacking.map(label, string(label) + '=true').join(' ') + ' --overwrite'"""


def policy_spec(labels: str, exact: str, prefixes: str) -> dict[str, Any]:
    """The arguments are CEL: all labels, a map from name to label, and pairs of a prefix and a label, longest first."""
    variables = {"labels": labels, "names": exact, "prefixes": prefixes, **_VARIABLES}
    return {
        "failurePolicy": "Fail",
        # What an object asks for cannot change, so its updates and its deletion are left alone.
        "matchConstraints": match_constraints(
            rule("", "CREATE", "pods"),
            rule("resource.k8s.io", "CREATE", "resourceclaims", "resourceclaimtemplates"),
            rule("resource.k8s.io", "UPDATE", "resourceclaims/status"),
        ),
        "variables": [{"name": name, "expression": text} for name, text in variables.items()],
        "validations": [
            {"expression": "size(variables.lacking) == 0", "messageExpression": _MESSAGE, "reason": "Forbidden"}
        ],
    }


def restricted_policy(
    domain: str, restricted: Sequence[str], entries: Sequence[Resource], sub_names: Callable[[Resource], Iterable[str]]
) -> list[dict[str, Any]]:
    """The policy and its binding. `restricted` has full names, and `sub_names` gives those that a config shows."""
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
    tables = list(labels.values()), exact, sorted(prefixes.items(), reverse=True)
    policy = policy_spec(*(json.dumps(table, separators=(",", ":"), sort_keys=True) for table in tables))
    return [
        {"apiVersion": "admissionregistration.k8s.io/v1", "kind": kind, "metadata": {"name": NAME}, "spec": spec}
        for kind, spec in (
            ("ValidatingAdmissionPolicy", policy),
            ("ValidatingAdmissionPolicyBinding", {"policyName": NAME, "validationActions": ["Deny"]}),
        )
    ]


def _label(domain: str, name: str) -> str:
    """A name of another domain keeps that, or nvidia.com/gpu would share the label of the preset gpu."""
    return f"access.devic.es/{names.local(name)}" if name.startswith(f"{domain}/") else f"access.{name}"
