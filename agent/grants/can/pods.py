"""Finds the network namespace of a pod through its processes. It blocks."""

import os
from collections.abc import Collection
from contextlib import ExitStack, suppress
from pathlib import Path


def open_networks(proc: str, pod_uids: Collection[str], opened: ExitStack) -> dict[str, int | None]:
    """Returns a descriptor for each pod, or None if it has the host's network. A pod with no process is left out.

    `proc` is the host's /proc. Raises OSError.
    """
    hosts_mounts, hosts_network = (os.stat(f"{proc}/1/ns/{kind}") for kind in ("mnt", "net"))
    networks: dict[str, int | None] = {}
    for process in (f"{proc}/{name}" for name in os.listdir(proc) if name.isdigit()):
        # A process can end at any moment.
        with suppress(OSError):
            uid = _pod_of(process, pod_uids)
            # The runtime's own processes are in the pod's cgroup too, but in the host's namespaces.
            if not uid or networks.get(uid) or os.path.samestat(os.stat(f"{process}/ns/mnt"), hosts_mounts):
                continue
            network = os.open(f"{process}/ns/net", os.O_RDONLY)
            opened.callback(os.close, network)
            networks[uid] = None if os.path.samestat(os.fstat(network), hosts_network) else network
    return networks


def has_sandbox_processes(proc: str) -> bool:
    """Whether a pod has a process before its first container. By default CRI-O starts none."""
    return not os.path.exists(f"{proc}/1/root/run/crio/crio.sock")


def _pod_of(process: str, pod_uids: Collection[str]) -> str | None:
    cgroups = Path(process, "cgroup").read_text(errors="replace")
    for uid in pod_uids:
        # For the cgroupfs driver, and for systemd's.
        if f"/pod{uid}/" in cgroups or f"-pod{uid.replace('-', '_')}.slice/" in cgroups:
            return uid
    return None
