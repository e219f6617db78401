"""Explains the runtime's message for a container that a gate or a link has kept from starting."""

import re

from msgspec.structs import replace

from .case import Case, Finding

# A link, a gate or a portable copy in the state folder. Where a link is broken, containerd names the part in sysfs.
_OUR_PATH = re.compile(r"/links/[0-9a-f]{16}-|/portable/[^/ ]+/[0-9a-f]{16}/|lstat /sys/(dev/char/189:|devices/)")
_MEANING = "that path exists only while the pod's own device is there, so the container cannot start without it"


def explained(case: Case, findings: list[Finding]) -> list[Finding]:
    """Adds the message to the finding that tells why the device is away, or else makes it the cause."""
    if not (message := _runtimes_message(case)):
        return findings
    first, node = findings[0], case.pod.spec.node_name
    details = f"the runtime said: {message}", _MEANING
    if first.cause not in ("not-ours", "unknown", "no-answer", "none"):
        return [replace(first, details=first.details + details), *findings[1:]]
    if case.views_here:
        text = "The pod's device was away when its container was to start."
        remedy = "Wait for the kubelet's next try. If that fails too, look for a warning in `status`."
        return [Finding("starting", text, remedy, details)]
    text = f"The pod's device was unplugged or replugged, and the agent on {node} does not answer."
    remedy = "Plug the device in, and see that the agent runs: only it can lead the pod to a device that has come back."
    errors = (f"{node}: {report.error}" for report in case.silent_here)
    return [Finding("no-answer", text, remedy, (*details, *errors))]


def _runtimes_message(case: Case) -> str | None:
    pod = case.pod
    phases = (status.state.waiting or status.state.terminated for status in pod.statuses)
    messages = [phase.message for phase in phases if phase]
    if pod.state == "CrashLoopBackOff" and not case.views_here:
        # Under DRA, containerd fails only at the start, and the kubelet's back-off then hides the message.
        messages += [event.message for event in case.events if event.reason == "Failed"][-1:]
    return next(filter(_OUR_PATH.search, messages), None)
