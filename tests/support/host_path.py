"""Workloads that reach their devices as people do without a device plugin: privileged, with a hostPath."""


def mounting(*paths, name="app", **fields):
    """A privileged container. Each path is HOST or HOST:INSIDE. `workload` makes its volumes."""
    mounts = [{"name": path.partition(":")[0], "mountPath": path.rpartition(":")[2]} for path in paths]
    return {"name": name, "image": "app", "securityContext": {"privileged": True}, "volumeMounts": mounts, **fields}


def workload(*containers, name="app", kind="Deployment", init=(), outer=None, **spec):
    """Keywords are fields of the pod's spec, and `outer` has those of the workload's."""
    volumes = {}

    def with_volumes(container):
        mounts = []
        for mount in container.get("volumeMounts", ()):
            volume = volumes.setdefault(mount["name"], f"v{len(volumes)}")
            mounts.append(mount | {"name": volume})
        return container | ({"volumeMounts": mounts} if mounts else {})

    pod = {"initContainers": list(map(with_volumes, init))} if init else {}
    pod["containers"] = list(map(with_volumes, containers))
    pod["volumes"] = [{"name": volume, "hostPath": {"path": path}} for path, volume in volumes.items()]
    template = {"metadata": {"labels": {"app": name}}, "spec": pod | spec}
    head = {"apiVersion": "apps/v1", "kind": kind, "metadata": {"name": name, "namespace": "default"}}
    if kind == "CronJob":
        job = {"spec": {"template": template}}
        return head | {"apiVersion": "batch/v1", "spec": {"schedule": "0 0 1 1 *", "jobTemplate": job}}
    return head | {"spec": {"selector": {"matchLabels": {"app": name}}, "template": template, **(outer or {})}}


def running(document, node):
    """A pod of that Deployment or DaemonSet."""
    name, kind = document["metadata"]["name"], document["kind"]
    owner = {"kind": "ReplicaSet", "name": f"{name}-5d"} if kind == "Deployment" else {"kind": kind, "name": name}
    metadata = {"name": f"{name}-{node}", "namespace": "default", "labels": {"pod-template-hash": "5d"}}
    metadata["ownerReferences"] = [owner | {"controller": True}]
    spec = document["spec"]["template"]["spec"] | {"nodeName": node}
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec, "status": {"phase": "Running"}}
