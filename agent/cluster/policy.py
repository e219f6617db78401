"""The admission policy that adds `<name>.slots` to pods, so that the scheduler counts a family of names as one.

The kubelet hands an init container's IDs on to later containers only under the same name. So a pod holds, for each
name, the most that its containers ask for at one time, and its slots are the sum of that over the family's names.

`make chart` copies the expressions into the Helm chart.
"""

import json
from collections.abc import Iterable, Sequence
from typing import Any

from agent.model import names

NAME = "device-agent-slots"

# Match conditions cannot read variables.
_ASKS = """\
(object.spec.?initContainers.orValue([]) + object.spec.containers).exists(c,
  c.?resources.?limits.orValue({}).exists(n, FAMILIES.exists(f, n == f.name || n.startsWith(f.prefix))))"""

_VARIABLES = {
    "inits": "object.spec.?initContainers.orValue([])",
    "specs": "variables.inits + object.spec.containers",
    "order": "variables.specs.map(c, string(c.name))",
    # In starting order. Sidecars and app containers stay; other init containers end before the next one starts.
    "containers": """\
variables.specs.map(c, {
  'at': dyn(variables.order.indexOf(c.name)),
  'stays': dyn(variables.order.indexOf(c.name) >= size(variables.inits) || c.?restartPolicy.orValue('') == 'Always'),
  'limits': dyn(c.?resources.?limits.orValue({}))})""",
    # For the start of each container, the limits of all that run then.
    "moments": """\
variables.containers.map(c, variables.containers.filter(d, d.at == c.at || d.stays && d.at < c.at).map(d, d.limits))""",
    # For each family and container, the family's names that the container asks for.
    "members": """\
variables.families.map(f, variables.containers.map(c, c.limits.filter(n,
  n == f.name || n.startsWith(f.prefix) && !n.endsWith('.slots') && !variables.resources.exists(r,
    n == r.name || n == r.slots || size(r.name) > size(f.name) && n.startsWith(r.prefix)))))""",
    "counts": """\
variables.families.map(f, variables.members[variables.families.indexOf(f)]).map(members, {
  'own': variables.containers.map(c, members[c.at].map(n, quantity(c.limits[n]).asInteger()).sum()),
  'held': variables.containers.map(c, members[c.at]
    .filter(n, !variables.containers.exists(d, d.at < c.at && n in d.limits))
    .map(n, variables.moments.map(m, m.map(l, n in l ? quantity(l[n]).asInteger() : 0).sum()).max()).sum())})""",
    # No edits where the pod asks for enough already. Else each container gets its own count, and the first app
    # container also gets what init containers hold beyond that.
    "edits": """\
variables.families.map(f, [variables.counts[variables.families.indexOf(f)]].map(count,
  variables.moments.exists(m,
    m.map(l, f.slots in l ? quantity(l[f.slots]).asInteger() : 0).sum() >= count.held.sum()) ? [] :
  variables.containers.map(c, {
    'listed': dyn(f.slots in c.limits),
    'path': dyn(c.at < size(variables.inits) ? '/spec/initContainers/' + string(c.at) :
      '/spec/containers/' + string(c.at - size(variables.inits))),
    'name': dyn(f.slots),
    'amount': dyn(count.own[c.at] + (c.at != size(variables.inits) ? 0 :
      count.held.sum() - variables.containers.map(d, d.stays ? count.own[d.at] : 0).sum()))
  }).filter(e, e.amount > 0 || e.listed))[0])""",
}

# One mutation a family. Only the first app container can get a line without having asked for anything.
_PATCH = """\
['limits', 'requests'].filter(field, !(field in object.spec.containers[0].resources) &&
  variables.edits[INDEX].exists(e, e.path == '/spec/containers/0')).map(field,
  JSONPatch{op: 'add', path: '/spec/containers/0/resources/' + field, value: {}}) +
variables.edits[INDEX].map(e,
  JSONPatch{op: 'add', path: e.path + '/resources/limits/' + jsonpatch.escapeKey(e.name), value: string(e.amount)}) +
variables.edits[INDEX].map(e,
  JSONPatch{op: 'add', path: e.path + '/resources/requests/' + jsonpatch.escapeKey(e.name), value: string(e.amount)})"""


def _api_version(version: tuple[int, int] | None) -> str:
    if version is None or version >= (1, 36):
        return "admissionregistration.k8s.io/v1"
    if version >= (1, 34):
        return "admissionregistration.k8s.io/v1beta1"
    # 1.32 and 1.33 have v1alpha1, but 1.33 refuses a mutation that reads variables.
    raise ValueError(
        f"Kubernetes {version[0]}.{version[1]} is too old for the .slots policy, which needs 1.34; "
        "add a <name>.slots line to each container's limits by hand, one for each unit that it asks for"
    )


def _literal(resources: Iterable[str]) -> str:
    """JSON that is also CEL."""
    rows = [{"name": n, "prefix": names.sub_prefix(n), "slots": names.slots_name(n)} for n in sorted(set(resources))]
    return json.dumps(rows, separators=(",", ":"))


def rule(group: str, operation: str, *resources: str) -> dict[str, Any]:
    return {"apiGroups": [group], "apiVersions": ["v1"], "operations": [operation], "resources": list(resources)}


def match_constraints(*rules: dict[str, Any]) -> dict[str, Any]:
    """The API server's defaults are written out, or Argo CD reports the policy as OutOfSync."""
    return {
        "matchPolicy": "Equivalent",
        "namespaceSelector": {},
        "objectSelector": {},
        "resourceRules": [{**given, "scope": "*"} for given in rules],
    }


def policy_spec(families: str, resources: str, indexes: Iterable[str]) -> dict[str, Any]:
    """The arguments are CEL: the resources that have probes, all resources, and each index of the first list."""
    variables = {"families": families, "resources": resources, **_VARIABLES}
    return {
        # A pod's limits cannot change later, so a policy on UPDATE would lock the pods that are older than it.
        "matchConstraints": match_constraints(rule("", "CREATE", "pods")),
        "matchConditions": [{"name": "asks-for-a-shared-device", "expression": _ASKS.replace("FAMILIES", families)}],
        # Without the line a pod may be refused on the node, but the ledger still never books a slot twice.
        "failurePolicy": "Ignore",
        # A webhook may add containers after this policy has run.
        "reinvocationPolicy": "IfNeeded",
        "variables": [{"name": name, "expression": text} for name, text in variables.items()],
        "mutations": [
            {"patchType": "JSONPatch", "jsonPatch": {"expression": _PATCH.replace("INDEX", index)}} for index in indexes
        ],
    }


def slots_policy(
    probed: Sequence[str], configured: Sequence[str], version: tuple[int, int] | None
) -> list[dict[str, Any]]:
    """The policy and its binding for the resources that have probes, or nothing where there are none.

    Names are full resource names. A version of None means the newest Kubernetes; one too old raises ValueError.
    """
    if not probed:
        return []
    api = _api_version(version)
    indexes = [str(index) for index in range(len(set(probed)))]
    policy = policy_spec(_literal(probed), _literal([*configured, *probed]), indexes)
    return [
        {"apiVersion": api, "kind": kind, "metadata": {"name": NAME}, "spec": spec}
        for kind, spec in (
            ("MutatingAdmissionPolicy", policy),
            ("MutatingAdmissionPolicyBinding", {"policyName": NAME}),
        )
    ]
