"""What is worth an Event, on which object, and in which words. No I/O."""

from collections.abc import Container, Hashable, Iterator
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from ..model import changes
from ..model.view import DeviceView, FailedProbeView, HolderView, MissingView, NodeView

_WARNINGS = {"DeviceLost", "DeviceUnhealthy", "ProbeFailed", "ConfigRejected", "PodHealed", "PodNotHealed"}
_GONE = "is gone: it was unplugged, or the config no longer finds it"
_RENUMBERED = "is back under other device numbers; restart the container to reach it"
_OUTDATED = "is back, but not at the path that the pod was given; delete the pod to reach it"
_RAW_USB = "/dev/bus/usb/"


class Subject(Struct, frozen=True, omit_defaults=True):
    """An Event's `involvedObject`. `kubectl describe` finds Events by all of these."""

    kind: Literal["Node", "Pod"]
    name: str
    uid: str
    namespace: str = ""


class Note(Struct, frozen=True):
    subject: Subject
    reason: str
    # Notes that agree in subject, reason and topic are one series.
    topic: str
    message: str

    @property
    def is_warning(self) -> bool:
        return self.reason in _WARNINGS


def reconnecting(old: NodeView, new: NodeView) -> set[tuple[str, str]]:
    """Returns the keys of the live USB devices that have just left the bus, as a Coral does to load its firmware."""
    devices, here = {device.key: device for device in new.devices}, _present(new)
    return {
        was.key
        for was in old.devices
        if was.present and _follows_new_ids(was)
        if (devices[was.key].lost if was.key in devices else _hardware(was) not in here)
    }


def settled(old: NodeView, new: NodeView, expected_back: Container[tuple[str, str]] = ()) -> NodeView:
    """Returns the part of `new` that Events tell of, with the word of `old` on whatever the agent has yet to learn.

    Without that, each start would lose and find again every device that waits for a probe, and all its holders.
    The devices whose keys are in `expected_back` count as still there.
    """
    unsure = {resource.name for resource in new.every_resource if resource.pending or resource.waiting}
    unsure.update(new.undecided)
    devices = {device.key: device for device in new.devices if device.resource not in new.undecided}
    failing = {(failure.resource, failure.id) for failure in new.failed_probes}
    for was in old.devices:
        now = devices.get(was.key)
        if was.key in expected_back:
            devices[was.key] = was
        elif not now:
            if was.resource in unsure:
                devices[was.key] = was
            elif was.key in failing:
                # It is there, and `require` leaves it out until its probe works.
                devices[was.key] = replace(was, claims=())
        elif now.awaited or (now.present and any(probe.state == "pending" for probe in now.probes)):
            devices[was.key] = was
        else:
            devices[was.key] = replace(now, claims=_known_holders(was, now, new.holders_known))
    failures = {key: failure for key, failure in _failures(old).items() if failure.resource in unsure} | _failures(new)
    return NodeView(
        node=new.node,
        devices=tuple(devices.values()),
        failed_probes=tuple(failures.values()),
        config_error=new.config_error,
        cordons=new.cordons,
        missing=tuple(gone for gone in new.missing if gone.key not in expected_back),
        waits=new.waits,
    )


def _known_holders(was: DeviceView, now: DeviceView, all_known: bool) -> tuple[HolderView, ...]:
    named = [holder for holder in now.claims if _pod(holder)]
    taken = {(holder.resource, holder.id) for holder in named}
    nameless = {(holder.resource, holder.id) for holder in now.claims} - taken
    for holder in was.claims:
        slot = holder.resource, holder.id
        if slot in nameless or (not all_known and slot not in taken):
            named.append(holder)
    return tuple(named)


def between(old: NodeView, new: NodeView) -> list[Note]:
    """Both views are `settled`."""
    # A pod may hold many slots of one device.
    return distinct([*_for_node(old, new), *_for_pods(old, new), *_for_waits(old, new)])


def distinct(notes: list[Note]) -> list[Note]:
    """Returns the last of each series."""
    return list({(note.subject, note.reason, note.topic): note for note in notes}.values())


def standing(view: NodeView) -> list[Note]:
    """Returns the warnings of a `settled` view that still hold. Each goes on with its first series."""
    troubled = tuple(device for device in view.devices if device.reason or device.lost)
    notes = [note for note in between(NodeView(), replace(view, devices=troubled)) if note.is_warning]
    for gone in view.missing:
        topic = _topic(gone, is_raw_usb=gone.path.startswith(_RAW_USB))
        text = f"{gone.resource}: {gone.name} is still gone; {gone.holder} held it"
        notes.append(Note(_node(view.node), "DeviceLost", topic, text))
    return notes


def of_healing(node: str, pod: Subject, cause: str, message: str) -> list[Note]:
    """The Node gets one too, since a deleted pod cannot be described."""
    text = f"Deleted the pod {pod.namespace}/{pod.name}: {message}"
    return [Note(subject, "PodHealed", cause, text) for subject in (pod, _node(node))]


def _for_node(old: NodeView, new: NodeView) -> Iterator[Note]:
    node = _node(new.node)
    stayed = _present(old) & _present(new)
    for change in changes.diff(old, new):
        match change:
            # An edit of the config, or its firmware, has given it another ID.
            case changes.Found(device) | changes.Lost(device) if _hardware(device) in stayed:
                pass
            case changes.Found(device):
                yield _note(node, "DeviceFound", device, "was found")
            case changes.Lost(device):
                yield _note(node, "DeviceLost", device, _GONE)
            case changes.HealthChanged(device) if device.reason:
                yield _note(node, "DeviceUnhealthy", device, f"is unhealthy: {device.reason}")
            case changes.HealthChanged(device):
                yield _note(node, "DeviceHealthy", device, "is healthy again")
    before, after = ({cordon.key: cordon.name for cordon in view.cordons or ()} for view in (old, new))
    for id in sorted(after.keys() - before.keys()):
        yield Note(node, "DeviceCordoned", id, f"{after[id]} is cordoned: its holders keep it, and no new pod gets it")
    for id in sorted(before.keys() - after.keys()):
        yield Note(node, "DeviceUncordoned", id, f"{before[id]} is no longer cordoned")
    known = _failures(old)
    for key, failure in _failures(new).items():
        if key not in known:
            text = f"{failure.resource}: the {failure.probe} probe failed on {failure.device}: {failure.error}"
            yield Note(node, "ProbeFailed", " ".join(key), text)
    if new.config_error and new.config_error != old.config_error:
        yield Note(node, "ConfigRejected", "", f"The last good config stays in use: {new.config_error}")


def _for_pods(old: NodeView, new: NodeView) -> Iterator[Note]:
    """This goes by hold and not by device, as an edit of the config can move a hold from one device to another."""
    before = _holds(old)
    for hold, device in _holds(new).items():
        pod, was = hold[0], before.get(hold)
        if not was:
            yield _note(pod, "DeviceAssigned", device, "is assigned to this pod")
        if device.lost:
            if not was or not was.lost:
                yield _note(pod, "DeviceLost", device, _GONE)
        elif device.reason:
            if not was or was.reason != device.reason:
                yield _note(pod, "DeviceUnhealthy", device, f"is unhealthy: {device.reason}")
        elif was and (news := _return_of(device, was, pod)):
            yield _note(pod, "DeviceReturned", device, news)


def _return_of(device: DeviceView, was: DeviceView, pod: Subject) -> str | None:
    is_renumbered = device.renumbered and device.renumbered != was.renumbered
    if not is_renumbered and not (was.reason and device.present):
        return None
    if any(holder.repair == "new-pod" and holder.pod_uid == pod.uid for holder in device.claims):
        return _OUTDATED
    if is_renumbered:
        return _RENUMBERED
    return "is back" if was.lost else "is healthy again"


def _for_waits(old: NodeView, new: NodeView) -> Iterator[Note]:
    for wait in new.waits:
        if wait not in old.waits:
            pod = Subject("Pod", wait.pod, wait.pod_uid, wait.namespace)
            yield Note(pod, "PodNotHealed", f"{wait.resource} {wait.id}", f"The pod is left as it is: {wait.reason}")


def _note(subject: Subject, reason: str, device: DeviceView, news: str) -> Note:
    topic = _topic(device, is_raw_usb=all(file.host_path.startswith(_RAW_USB) for file in device.nodes))
    return Note(subject, reason, topic, f"{device.resource}: {device.name} {news}")


def _topic(device: DeviceView | MissingView, *, is_raw_usb: bool) -> str:
    # A raw USB file has another path after each replug, and so may have another ID.
    which = device.attributes.get("port", device.id) if is_raw_usb else device.id
    return f"{device.resource} {which}"


def _node(name: str) -> Subject:
    # The kubelet, too, gives the name in place of the UID.
    return Subject("Node", name, name)


def _pod(holder: HolderView) -> Subject | None:
    if holder.namespace and holder.pod and holder.pod_uid:
        return Subject("Pod", holder.pod, holder.pod_uid, holder.namespace)
    return None


def _holds(view: NodeView) -> dict[tuple[Subject, str, str], DeviceView]:
    """After a rename a hold shows under both names. The pod has its hardware if either has it, so that one counts."""
    return {
        (pod, holder.resource, holder.id): device
        for device in sorted(view.devices, key=lambda device: (device.present, device.reason is not None))
        for holder in device.claims
        if (pod := _pod(holder))
    }


def _follows_new_ids(device: DeviceView) -> bool:
    is_raw_usb = any(file.host_path.startswith(_RAW_USB) for file in device.nodes)
    return device.live is True and is_raw_usb and "port" in device.attributes


def _hardware(device: DeviceView) -> Hashable:
    if _follows_new_ids(device):
        return device.resource, device.attributes["port"], device.attributes.get("serial")
    return device.resource, frozenset(file.host_path for file in device.nodes), frozenset(device.attributes.items())


def _present(view: NodeView) -> set[Hashable]:
    return {_hardware(device) for device in view.devices if device.present}


def _failures(view: NodeView) -> dict[tuple[str, str, str], FailedProbeView]:
    return {(failure.resource, failure.id, failure.probe): failure for failure in view.failed_probes}
