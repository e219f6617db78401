"""Everything that a flag or a top-level key can set. The flags are made from this class."""

from typing import Annotated, Literal

from ..model import checks
from ..model.spec import ONE_OR_MANY, Resource, Spec

# By key: the variables that generic-device-plugin reads, and those that a DaemonSet sets.
VARIABLES = {
    "domain": "DOMAIN",
    "plugin-directory": "PLUGIN_DIRECTORY",
    "listen": "LISTEN",
    "log-level": "LOG_LEVEL",
    "node-name": "NODE_NAME",
    "public-pod-names": "DEVICE_AGENT_PUBLIC_POD_NAMES",
    "unfenced": "DEVICE_AGENT_UNFENCED",
    "assume-cdi": "DEVICE_AGENT_ASSUME_CDI",
}


def _absolute(path: str) -> str:
    if not path.startswith("/"):
        raise ValueError("expected an absolute path, such as /dev/device-agent")
    return path


class Settings(Spec, frozen=True, rename="kebab"):
    devices: Annotated[tuple[Resource, ...], "The resources to offer."] = ()
    presets: Annotated[tuple[str, ...], "Built-in resources to offer.", ONE_OR_MANY] = ()
    domain: Annotated[str, "The part of resource names before the slash.", checks.domain] = "devic.es"
    listen: Annotated[str, 'The HTTP address, or "" for none.', checks.address] = ":8080"
    log_level: Annotated[Literal["all", "debug", "info", "warn", "error", "none"], "How much to log."] = "info"
    log_format: Annotated[Literal["json", "text"] | None, "Text on a terminal, else JSON."] = None
    plugin_directory: Annotated[str, "The folder with kubelet.sock."] = "/var/lib/kubelet/device-plugins/"
    kubelet_root: Annotated[str, "The folder with pod-resources/, plugins/ and plugins_registry/."] = "/var/lib/kubelet"
    host_root: Annotated[str, "Where the host's /dev, /sys and Mount paths are read."] = "/"
    state_dir: Annotated[
        str, "For stable links and identities; the same path on the host. Default: device-agent/ in the plugin folder."
    ] = ""
    live_dir: Annotated[str, "Where the folders of live devices are kept. The same path on the host.", _absolute] = (
        "/dev/device-agent"
    )
    boot_grace_seconds: Annotated[
        int, "After a start, how long a held device that has not yet appeared stays Healthy."
    ] = 30
    api: Annotated[Literal["device-plugin", "dra"], "How devices are offered."] = "device-plugin"
    cdi_dir: Annotated[str, "Where CDI specs are written, for DRA."] = "/var/run/cdi"
    publish_capacity: Annotated[bool, "Write capacity changes to the Node at once."] = False
    events: Annotated[bool, "Tell of devices in Events on the Node and on their pods."] = False
    node_labels: Annotated[bool, "Label the Node with each resource name that it has hardware for."] = False
    heal: Annotated[bool, "Delete pods that are stuck for want of their device, if a controller replaces them."] = False
    # It may be the host's name, which the kubelet puts in lower case.
    node_name: Annotated[str, "This Node's name, for `nodes` and for all that uses the API server.", str.lower] = ""
    kubeconfig: Annotated[str, "How to reach the API server. Default: the pod's service account."] = ""
    nvidia_library: Annotated[str, "The driver's libnvidia-ml.so.1. Default: look in the usual folders."] = ""
    # These mean that a program on the GPU misbehaved, not the GPU.
    nvidia_ignore_xids: Annotated[tuple[int, ...], "Xid errors that leave a GPU Healthy."] = (13, 31, 43, 45, 68, 109)
    nvidia_recovery_seconds: Annotated[int, "How long a GPU must go without an Xid to be Healthy again."] = 60
    heal_as_node: Annotated[bool, "With --heal: read this node's pods by constrained impersonation of it."] = False
    cordons: Annotated[bool, "Give no new pod a device that `device-agent cordon` has marked on the Node."] = False
    portable: Annotated[bool, "Make every resource portable that does not say otherwise."] = False
    proc_dir: Annotated[
        str, "The host's /proc, for --usage and for udev's events in portable pods. Default: proc/ in the host root."
    ] = ""
    usage: Annotated[bool, "Measure how hard each GPU works, and for which pod, while somebody asks."] = False
    public_pod_names: Annotated[bool, "Tell pods' names to every caller of the HTTP port."] = False
    unfenced: Annotated[bool, "Offer live devices also where a pod cannot be kept from others of their kind."] = False
    assume_cdi: Annotated[bool, "Under DRA, publish devices also on containerd 1.x, where you turned CDI on."] = False

    @property
    def api_flags(self) -> list[str]:
        """The flags in force that need the API server."""
        switches = {
            "--api dra": self.api == "dra",
            "--publish-capacity": self.publish_capacity,
            "--events": self.events,
            "--node-labels": self.node_labels,
            "--heal": self.heal,
            "--cordons": self.cordons,
        }
        return [flag for flag, on in switches.items() if on]
