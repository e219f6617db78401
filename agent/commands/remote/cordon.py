"""`cordon` and `uncordon`: they write the Node's annotations, and wait until its agents show that."""

import json
import sys
import time
from argparse import Namespace
from collections.abc import Callable, Mapping

from ...cluster.objects import Node
from ...cordons.annotations import CORDON, DRAIN, cordons_in, value_for
from ...model.facts import printable
from ...model.view import DeviceView, HardwareView, NodeView
from . import gather, naming
from .kubectl import ClusterError
from .report import holders_of, some
from .writer import Writer

_OFF = "does not follow cordons; start it with --cordons (in the chart, cordons: true)"


def say(text: str) -> None:
    # As bytes, since a device's name need not fit the encoding that Windows gives a pipe.
    sys.stdout.buffer.write(f"{printable(text)}\n".encode())
    sys.stdout.buffer.flush()


def warn(text: str) -> None:
    print(f"warning: {printable(text)}", file=sys.stderr, flush=True)


class Target:
    """One Node, and those of its agents that follow cordons."""

    def __init__(self, kubectl: Writer, options: Namespace) -> None:
        self.kubectl, self.name, self._options = kubectl, options.node, options
        # From the last look: what the agents said, why some said nothing, and which have cordons off.
        self.views: list[NodeView] = []
        self.silent: list[str] = []
        self.off: list[str] = []

    def node(self) -> Node:
        return self.kubectl.get(Node, "node", self.name, "--output=json")

    def annotate(self, annotations: Mapping[str, str | None]) -> None:
        """A merge patch, which leaves all other annotations as they are."""
        patch = json.dumps({"metadata": {"annotations": annotations}})
        if error := self.kubectl.write("patch", "node", self.name, "--type=merge", "--patch", patch):
            raise ClusterError(f"cannot change the Node {self.name}: {error}")

    def look(self) -> None:
        reports, _ = gather.reports(self.kubectl, self._options, [self.name])
        self.views = [each.view for each in reports if each.view and each.view.cordons is not None]
        self.silent = [each.error for each in reports if each.error]
        self.off = [f"the agent {each.agent} {_OFF}" for each in reports if each.view and each.view.cordons is None]

    def wait_until(self, is_shown: Callable[[NodeView], bool]) -> None:
        deadline = time.monotonic() + self._options.wait
        while True:
            self.look()
            if self.views and all(map(is_shown, self.views)):
                return
            if time.monotonic() > deadline:
                why = some([*self.silent, *self.off, *(text for view in self.views for text in view.warnings)])
                raise ClusterError(
                    f"the Node {self.name} is changed, but its agent does not show that after "
                    f"{self._options.wait:g} s: {printable(why) or 'see its log'}"
                )
            time.sleep(0.5)

    def hardware(self) -> list[HardwareView]:
        return [each for view in self.views for each in view.hardware]

    def devices(self, key: str) -> list[DeviceView]:
        return [device for view in self.views for device in view.devices if key in device.cordons]


def cordon(target: Target, word: str) -> None:
    key, hardware = find(target, word)
    mark(target, key, hardware, draining=False)
    confirm(target, key, hardware, draining=False)
    if holders := [holder for device in target.devices(key) for holder in holders_of(device)]:
        say(f"It stays with {some(holders, 10)}; 'drain' evicts its holders.")


def find(target: Target, word: str) -> tuple[str, HardwareView]:
    target.node()
    target.look()
    if not target.views:
        raise ClusterError(f"{target.name}: {printable(some([*target.off, *target.silent]))}. Nothing was changed")
    for text in (*target.off, *target.silent):
        warn(text)
    try:
        return naming.to_cordon(word, target.hardware())
    except LookupError as error:
        raise ClusterError(f"{target.name}: {printable(str(error))}") from None


def mark(target: Target, key: str, hardware: HardwareView, *, draining: bool) -> None:
    """Without `draining`, it also clears what a drain that was killed has left."""
    target.annotate({CORDON + key: value_for(hardware), DRAIN + key: "true" if draining else None})


def confirm(target: Target, key: str, hardware: HardwareView, *, draining: bool) -> None:
    # Another user may begin a drain meanwhile.
    target.wait_until(lambda view: any(each.key == key and each.draining >= draining for each in view.cordons or ()))
    resources = some(sorted(device.resource for device in target.devices(key)), 10)
    say(f"{target.name}: cordoned {hardware.name}" + (f", in {resources}" if resources else ""))


def uncordon(target: Target, word: str) -> None:
    """It needs no agent, as the annotations describe their hardware."""
    cordons, _ = cordons_in(target.node().metadata.annotations)
    try:
        target.look()
    except ClusterError as error:
        target.silent = [str(error)]
    for text in (*target.off, *target.silent):
        warn(text)
    try:
        ending = naming.to_uncordon(word, target.hardware(), cordons)
    except LookupError as error:
        raise ClusterError(f"{target.name}: {printable(str(error))}") from None
    if not ending:
        say(f"{target.name}: {word} is not cordoned")
        return
    keys = {each.key for each in ending}
    target.annotate({prefix + key: None for key in keys for prefix in (CORDON, DRAIN)})
    if target.views:
        target.wait_until(lambda view: keys.isdisjoint(each.key for each in view.cordons or ()))
    for each in ending:
        say(f"{target.name}: uncordoned {each.name}")
