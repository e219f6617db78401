"""Finds each pod's cgroup, and keeps its program equal to its fence. It blocks, so it belongs in a thread."""

import os
from collections.abc import Collection, Mapping
from contextlib import suppress
from functools import cache
from glob import escape, glob
from pathlib import Path

from ...host.root import HostRoot
from . import bpf
from .plan import Fence
from .program import program_for

_ROOT = "/sys/fs/cgroup"
_OR_UNFENCED = "or set --unfenced (the chart's unfenced) to let its pods open other devices of the same kind"


class Cgroups:
    def __init__(self, host_root: str) -> None:
        self._host_root = host_root
        # By the pod's UID: the fence that its cgroup has, or why it lacks the latest. A pod that has yet to start, or
        # has ended, has no cgroup, and is in neither.
        self.fences: dict[str, Fence] = {}
        self.failures: dict[str, str] = {}

    def update(self, wanted: Mapping[str, Fence | None], starting: Collection[str]) -> None:
        """The cgroup of a pod that is `starting` may have been made again since it was fenced."""
        if trouble_with_fences(self._host_root):
            return
        root = HostRoot(self._host_root).local(_ROOT)
        # The loop reads the two meanwhile.
        fences, failures = {}, {}
        for uid in self.fences.keys() - wanted.keys():
            # A pod that was deleted by force may still run, while its device goes to the next.
            with suppress(OSError):
                _set(root, uid, Fence(self.fences[uid].closed))
        for uid, fence in wanted.items():
            old = self.fences.get(uid)
            try:
                if old and (not fence or (fence == old and uid not in starting)):
                    fences[uid] = old
                elif fence and _set(root, uid, fence):
                    fences[uid] = fence
            except OSError as error:
                failures[uid] = str(error)
        self.fences, self.failures = fences, failures


@cache
def trouble_with_fences(host_root: str) -> tuple[str, str] | None:
    """Why this process cannot fence a pod, and the remedy."""
    root = HostRoot(host_root).local(_ROOT)
    if not os.path.exists(f"{root}/cgroup.controllers"):
        return f"its pods cannot be fenced, as {_ROOT} is not cgroup v2", f"boot the node with that, {_OR_UNFENCED}"
    has_own_namespace = "0::/" in Path("/proc/self/cgroup").read_text().splitlines()
    if has_own_namespace and not _kubepods(root):
        return f"its pods cannot be fenced, as {_ROOT} is not the host's", f"mount the host's there, {_OR_UNFENCED}"
    try:
        os.close(bpf.load(program_for(Fence())))
    except OSError as error:
        reason = f"its pods cannot be fenced, as no BPF program for their cgroup can be loaded: {error.strerror}"
        return reason, f"give the agent SYS_ADMIN and NET_ADMIN, on Linux 4.15 or later, {_OR_UNFENCED}"
    return None


def _set(root: str, uid: str, fence: Fence) -> bool:
    """False if the pod has no cgroup."""
    cgroup = _cgroup_of(root, uid)
    if cgroup:
        bpf.replace_program(cgroup, program_for(fence) if fence.closed else None)
    return cgroup is not None


def _kubepods(root: str) -> list[str]:
    """The cgroups that hold all pods. With the kubelet's cgroupRoot they lie deeper."""
    found = (glob(f"{escape(root)}/{above}*kubepods*") for above in ("", "*/", "*/*/"))
    return next(filter(None, found), [])


def _cgroup_of(root: str, uid: str) -> str | None:
    """A Guaranteed pod's lies directly in kubepods, and any other in that of its QoS class."""
    # For the cgroupfs driver, and for systemd's.
    names = f"pod{escape(uid)}", f"*-pod{escape(uid.replace('-', '_'))}.slice"
    patterns = (f"{escape(top)}/{qos}{name}" for top in _kubepods(root) for qos in ("", "*/") for name in names)
    return next((path for pattern in patterns for path in glob(pattern)), None)
