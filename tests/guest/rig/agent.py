"""The agent in the guest, as its kubelet and its HTTP clients see it. Resource names omit the domain."""

from dataclasses import dataclass

from tests.guest.rig.machine import Machine
from tests.guest.rig.waiting import EVENT_SECONDS, until

DOMAIN = "devic.es/"


@dataclass(frozen=True)
class Setting:
    udevd: bool
    like_a_pod: bool
    config: str = "hotplug.yaml"


SETTINGS = {
    "no-udevd": Setting(udevd=False, like_a_pod=True),
    "pod": Setting(udevd=True, like_a_pod=True),
    "host": Setting(udevd=True, like_a_pod=False),
    "presets": Setting(udevd=False, like_a_pod=True, config="presets.yaml"),
}


@dataclass
class Agent:
    machine: Machine
    setting: Setting

    def is_ready(self):
        return self.machine.call("is_ready")

    def lists(self):
        """What the kubelet was last sent: each ID's health, by resource."""
        return {name.removeprefix(DOMAIN): ids for name, ids in self.machine.call("lists").items()}

    def healthy(self, resource):
        return {id for id, health in self.lists().get(resource, {}).items() if health == "Healthy"}

    def offers(self, resource, count=None, seconds=EVENT_SECONDS):
        """Waits for `count` Healthy IDs, or for any, and returns them in order."""
        __tracebackhide__ = True
        if count is None:
            return sorted(until(lambda: self.healthy(resource), seconds=seconds))
        until(lambda: len(self.healthy(resource)), equals=count, seconds=seconds)
        return sorted(self.healthy(resource))

    def admit(self, resource, id):
        """Starts a pod that holds the ID from now on. Returns the host path for each container path."""
        return self.machine.call("admit", f"{resource}-{id}", DOMAIN + resource, id)

    def end(self, resource, id):
        """Ends the pod that `admit` started, for a device that another test takes through another resource."""
        self.machine.call("end", f"{resource}-{id}")

    def devices(self, resource):
        return [device for device in self.machine.call("status")["devices"] if device["resource"] == DOMAIN + resource]

    def skipped(self, resource):
        entries = self.machine.call("status")["skipped"]
        return "\n".join(entry["reason"] for entry in entries if entry["resource"] == DOMAIN + resource)

    def nodes(self, resource):
        """The real nodes of each Healthy device, in order."""
        healthy = (device for device in self.devices(resource) if device["health"] == "Healthy")
        return sorted(sorted(node["hostPath"] for node in device["nodes"]) for device in healthy)

    def leads_to(self, given):
        """The real node behind each host path of an `admit`, or None where there is none."""
        return {inside: self.machine.call("leads_to", path) for inside, path in given.items()}
