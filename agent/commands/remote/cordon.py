"""`cordon` and `uncordon`: they write the Node's annotations, and wait until its agents show that."""

import json
import time
from argparse import Namespace
from collections.abc import Callable, Mapping

from ...cluster.objects import Node
from ...cordons.annotations import CORDON, DRAIN, cordons_in, value_for
from ...model.text import some
from ...model.view import CordonView, DeviceView, HardwareView, HolderView, NodeView
from . import gather, naming
from .kubectl import ClusterError, Kubectl
from .terminal import say, warn

_OFF = "does not follow cordons; start it with --cordons (in the chart, cordons: true)"


def wait_until(deadline: float, condition: Callable[[], bool]) -> bool:
    """Returns whether the condition came true. `deadline` is by time.monotonic()."""
    while not condition():
        if time.monotonic() > deadline:
            return False
        time.sleep(0.5)
    return True


class Target:
    """One Node, and those of its agents that follow cordons."""

    def __init__(self, kubectl: Kubectl, options: Namespace) -> None:
        self.kubectl, self.name, self._options = kubectl, options.node, options
        # From the last look: what those agents said, and why there is no word of the others.
        self.views: list[NodeView] = []
        self.problems: list[str] = []

    def node(self) -> Node:
        return self.kubectl.get(Node, "node", self.name, "--output=json")

    def annotate(self, annotations: Mapping[str, str | None]) -> None:
        """Sends a merge patch, which leaves all other annotations as they are."""
        patch = json.dumps({"metadata": {"annotations": annotations}})
        if error := self.kubectl.write("patch", "node", self.name, "--type=merge", "--patch", patch):
            raise ClusterError(f"cannot change the Node {self.name}: {error}")

    def look(self) -> None:
        reports, _ = gather.reports(self.kubectl, self._options, [self.name])
        self.views, self.problems = [], []
        for report in reports:
            if report.view and report.view.cordons is not None:
                self.views.append(report.view)
            else:
                self.problems.append(report.error or f"the agent {report.agent} {_OFF}")

    def wait_for_agents(self, are_right: Callable[[tuple[CordonView, ...]], bool]) -> None:
        """`are_right` judges the cordons of one agent."""

        def is_shown() -> bool:
            self.look()
            return bool(self.views) and all(are_right(view.cordons or ()) for view in self.views)

        if not wait_until(time.monotonic() + self._options.wait, is_shown):
            why = some([*self.problems, *(text for view in self.views for text in view.warnings)])
            raise ClusterError(
                f"the Node {self.name} is changed, but its agent does not show that after "
                f"{self._options.wait:g} s: {why or 'see its log'}"
            )

    def hardware(self) -> list[HardwareView]:
        return [hardware for view in self.views for hardware in view.hardware]

    def devices(self, key: str) -> list[DeviceView]:
        return [device for view in self.views for device in view.devices if key in device.cordons]

    def holders(self, key: str) -> list[HolderView]:
        return [holder for device in self.devices(key) for holder in device.claims]

    def begin_cordon(self, *, draining: bool) -> tuple[str, HardwareView]:
        """Returns the cordon's key and hardware. Without `draining`, it clears what a killed drain has left."""
        # A Node that does not exist gets kubectl's own error.
        self.node()
        self.look()
        if not self.views:
            raise ClusterError(f"{self.name}: {some(self.problems)}. Nothing was changed")
        for problem in self.problems:
            warn(problem)
        try:
            key, hardware = naming.to_cordon(self._options.device, self.hardware())
        except LookupError as error:
            raise ClusterError(f"{self.name}: {error}") from None
        self.annotate({CORDON + key: value_for(hardware), DRAIN + key: "true" if draining else None})
        return key, hardware

    def confirm_cordon(self, key: str, hardware: HardwareView, *, draining: bool) -> None:
        # Another user may begin a drain meanwhile.
        self.wait_for_agents(lambda cordons: any(shown.key == key and shown.draining >= draining for shown in cordons))
        resources = some(sorted(device.resource for device in self.devices(key)), 10)
        say(f"{self.name}: cordoned {hardware.name}" + (f", in {resources}" if resources else ""))


def cordon(kubectl: Kubectl, options: Namespace) -> None:
    target = Target(kubectl, options)
    key, hardware = target.begin_cordon(draining=False)
    target.confirm_cordon(key, hardware, draining=False)
    if pods := [holder.title for holder in target.holders(key)]:
        say(f"It stays with {some(pods, 10)}; 'drain' evicts its holders.")


def uncordon(kubectl: Kubectl, options: Namespace) -> None:
    """This needs no agent, as the annotations describe their hardware."""
    target = Target(kubectl, options)
    cordons, _ = cordons_in(target.node().metadata.annotations)
    try:
        target.look()
    except ClusterError as error:
        warn(str(error))
    for problem in target.problems:
        warn(problem)
    try:
        ending = naming.to_uncordon(options.device, target.hardware(), cordons)
    except LookupError as error:
        raise ClusterError(f"{target.name}: {error}") from None
    if not ending:
        say(f"{target.name}: {options.device} is not cordoned")
        return
    keys = {ended.key for ended in ending}
    target.annotate({prefix + key: None for key in keys for prefix in (CORDON, DRAIN)})
    if target.views:
        target.wait_for_agents(lambda cordons: keys.isdisjoint(shown.key for shown in cordons))
    for ended in ending:
        say(f"{target.name}: uncordoned {ended.name}")
