"""The admission policy that adds `<name>.slots` to pods, so that the scheduler counts a family of names as one.

The kubelet hands an init container's IDs on to later containers only under the same name. So a pod holds, for each
name, the most that its containers ask for at one time, and its slots are the sum of that over the family's names.

slots_policy.yaml has the expressions, and `make chart` copies it into the Helm chart.
"""

import json
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import yaml

from ..model import names

NAME = "device-agent-slots"
SPEC = Path(__file__).with_name("slots_policy.yaml")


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
    """Returns JSON that is also CEL."""
    rows = [
        {"name": name, "prefix": names.sub_prefix(name), "slots": names.slots_name(name)}
        for name in sorted(set(resources))
    ]
    return json.dumps(rows, separators=(",", ":"))


def slots_policy(
    probed: Sequence[str], configured: Sequence[str], version: tuple[int, int] | None
) -> list[dict[str, Any]]:
    """Returns the policy and its binding for the resources that have probes, or nothing where there are none.

    Names are full resource names. A version of None means the newest Kubernetes; one too old raises ValueError.
    """
    if not probed:
        return []
    api = _api_version(version)
    text = SPEC.read_text("utf-8")
    text = text.replace("@families@", _literal(probed)).replace("@resources@", _literal([*configured, *probed]))
    spec = yaml.safe_load(text)
    mutation = json.dumps(spec["mutations"][0])
    spec["mutations"] = [json.loads(mutation.replace("@index@", str(index))) for index in range(len(set(probed)))]
    return with_binding(api, "MutatingAdmissionPolicy", NAME, spec)


def with_binding(api: str, kind: str, name: str, spec: object, **binding: object) -> list[dict[str, Any]]:
    """Returns a policy and its binding. `binding` has further keys for the binding's spec."""
    metadata = {"name": name}
    return [
        {"apiVersion": api, "kind": kind, "metadata": metadata, "spec": spec},
        {"apiVersion": api, "kind": f"{kind}Binding", "metadata": metadata, "spec": {"policyName": name, **binding}},
    ]
