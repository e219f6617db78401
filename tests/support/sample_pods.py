"""Pods as the API server gives them, with defaults for all that a test of the healer does not care about."""

from datetime import UTC, datetime

GROUPS = {"Job": "batch/v1", "ReplicationController": "v1", "Node": "v1"}


def pod(name, *asks, owner="ReplicaSet", workload=None, node="pi", started=0, container="main", **status):
    """A running pod whose UID is uid-NAME. `asks` are resource names; keywords go into its status."""
    metadata = {"namespace": "default", "name": name, "uid": f"uid-{name}", "resourceVersion": "1"}
    if owner:
        reference = {"apiVersion": GROUPS.get(owner, "apps/v1"), "kind": owner, "uid": workload or f"owner-of-{name}"}
        metadata["ownerReferences"] = [reference | {"controller": True}]
    limits = {"cpu": "1"} | dict.fromkeys(asks, "1")
    return {
        "metadata": metadata,
        "spec": {"nodeName": node, "containers": [{"name": container, "resources": {"limits": limits}}]},
        "status": {"phase": "Running", "containerStatuses": [running(container, started)], **status},
    }


def running(container, started):
    stamp = datetime.fromtimestamp(int(started), UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
    return {"name": container, "state": {"running": {"startedAt": stamp}}}


def refused(name, *asks, why=None, **fields):
    """A pod that the kubelet did not admit, by default for the first name that it asks for."""
    why = why or f"no healthy devices present; cannot allocate unhealthy devices {asks[0]}"
    message = f"Pod was rejected: Allocate failed due to {why}, which is unexpected"
    status = {"phase": "Failed", "reason": "UnexpectedAdmissionError", "message": message, "containerStatuses": []}
    return pod(name, *asks, **status | fields)
