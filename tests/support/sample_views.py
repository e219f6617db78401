"""Parts of a NodeView, with defaults for all that a test does not care about."""

from agent.model.states import with_states
from agent.model.view import DeviceView, HolderView, NodeView, PathView, ResourceView


def node_view(**fields):
    """With the states and troubles that an agent would decide."""
    return with_states(NodeView(**fields))


def resource(name, parent=None, **fields):
    defaults = {"registered": True, "capacity": 1, "free": 1}
    return ResourceView(name=f"devic.es/{name}", parent=parent and f"devic.es/{parent}", **defaults | fields)


def holder(pod, name="stick", **fields):
    defaults = {"id": "1", "namespace": pod and "default", "pod_uid": f"uid-{pod}", "container": "main"}
    return HolderView(resource=f"devic.es/{name}", pod=pod, **defaults | fields)


def device(of="stick", path="/dev/ttyUSB0", **fields):
    used = len(fields.get("claims", ()))
    defaults = {
        "id": path,
        "name": path,
        "health": "Unhealthy" if fields.get("reason") else "Healthy",
        "reason": None,
        "slots": 1,
        "used": used,
        "free": 0 if fields.get("reason") else max(0, fields.get("slots", 1) - used),
        "nodes": (PathView(host_path=path, container_path=path, link=None, mode="0660", gid=20),),
        "attributes": {},
        "capabilities": (),
        "probes": (),
        "claims": (),
    }
    return node_view(devices=(DeviceView(resource=f"devic.es/{of}", **defaults | fields),)).devices[0]


class FixedFeed:
    def __init__(self, view):
        self.view = view

    def latest(self):
        return self.view
