"""Which workload a pod belongs to, told from the pod alone. No I/O."""

from ...cluster.objects import Pod

# A namespace, a kind and a name.
Key = tuple[str, str, str]


def owner_key(pod: Pod) -> Key:
    """A ReplicaSet and a Job are named after their own controller, with a suffix. A bare pod belongs to itself."""
    metadata, owner = pod.metadata, pod.controller
    if not owner:
        return metadata.namespace, "Pod", metadata.name
    stem, _, suffix = owner.name.rpartition("-")
    if owner.kind == "ReplicaSet" and suffix == metadata.labels.get("pod-template-hash"):
        return metadata.namespace, "Deployment", stem
    if owner.kind == "Job" and suffix.isdecimal():
        return metadata.namespace, "CronJob", stem
    return metadata.namespace, owner.kind, owner.name
