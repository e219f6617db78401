"""Moves CAN interfaces into pods, and restores those that have come back. It blocks, so it belongs in a thread."""

import logging
import os
import time
from collections.abc import Collection, Sequence
from contextlib import ExitStack
from typing import Literal

from msgspec import Struct

from ...host import network
from ...host.root import HostRoot
from ...model.facts import Entry
from ...model.interfaces import index_of
from .moved import Moved, MovedInterfaces, moved_file, name_on_host, plugged_stamp
from .netlink import HostLinks
from .plan import HeldInterface
from .pods import has_sandbox_processes, open_networks

log = logging.getLogger(__name__)
# In seconds: how long udev and the host's network manager get for an adapter that was plugged in again.
_HOSTS_TURN = 2


class Outcome(Struct, frozen=True):
    # "stays": on the host, and the container may start. "early": the pod has no process yet.
    state: Literal["moved", "stays", "early", "failed"]
    # What a user should know.
    text: str = ""


class Mover:
    def __init__(self, host_root: str, proc: str, state_dir: str) -> None:
        self._host_root, self._proc = host_root, proc
        self._file, self._links = moved_file(state_dir), HostLinks(proc)
        # Those of unplugged adapters stay while their pods do, for the settings.
        self.moved: tuple[Moved, ...] = ()

    def recall(self) -> None:
        stored = self._file.read()
        self.moved = stored.interfaces if stored else ()

    def restore(self, held: Collection[tuple[str, str]]) -> list[Moved]:
        """Sets up each interface that is back on the host as it was, and returns those. `held` has holders' keys."""
        root = HostRoot(self._host_root)
        # This also writes the file again if somebody has deleted it.
        self._store([moved for moved in self.moved if moved.key in held or moved.is_plugged_in(root)])
        returned = []
        for moved in self.moved:
            if moved.is_plugged_in(root) and (name := name_on_host(root, moved.chain[0])):
                returned.append(moved)
                try:
                    self._restore(moved, name)
                except OSError as error:
                    log.warning("cannot set up %s as it was before its pod had it: %s", name, error.strerror)
        return returned

    def forget(self, returned: Collection[Moved]) -> None:
        self._store([moved for moved in self.moved if moved not in returned])

    def move(self, wanted: Sequence[HeldInterface]) -> dict[tuple[str, str], Outcome]:
        """Returns what has become of each, by its key."""
        with ExitStack() as opened:
            try:
                if lacking := network.lacking(self._proc):
                    return _all_stay(wanted, f"{lacking}; {network.REMEDY}")
                if not self._links.is_initial_network():
                    return _all_stay(wanted, "this node is a container, which the interface would not come back to")
                networks = open_networks(self._proc, {held.pod_uid for held in wanted}, opened)
            except OSError as error:
                return _all_stay(wanted, f"cannot reach the host's network ({error.strerror}); {network.REMEDY}")
            return {held.key: self._outcome(held, held.entry, networks) for held in wanted if held.entry}

    def _outcome(self, held: HeldInterface, entry: Entry, networks: dict[str, int | None]) -> Outcome:
        moved = next((moved for moved in self.moved if moved.entry.path == entry.path), None)
        if held.pod_uid not in networks:
            return Outcome("early" if has_sandbox_processes(self._proc) else "stays")
        namespace = networks[held.pod_uid]
        if moved and (namespace is None or (moved.key, moved.network) != (held.key, os.fstat(namespace).st_ino)):
            return Outcome("failed", still_in_pod(moved))
        if namespace is None:
            return Outcome("stays")
        try:
            moved = moved or self._move(held, entry, namespace)
        except OSError as error:
            return Outcome("failed", f"cannot move {entry.name} into the pod {held.pod_uid}: {error.strerror or error}")
        if moved.settings.timing:
            return Outcome("moved")
        return Outcome(
            "moved",
            f"{moved.name} had no bit rate, so the pod {held.pod_uid} got it down; unless that pod sets one, end it "
            f"and run `ip link set {moved.name} type can bitrate 500000` on the host, with the rate of your bus",
        )

    def _move(self, held: HeldInterface, entry: Entry, namespace: int) -> Moved:
        before_replug = next((moved for moved in self.moved if moved.key == held.key), None)
        if before_replug:
            time.sleep(_HOSTS_TURN)
        root = HostRoot(self._host_root)
        plugged, name = plugged_stamp(root, entry.chain[0]), name_on_host(root, entry.chain[0])
        link = self._links.read(name) if name else None
        # Since the last scan, another adapter may have taken the socket, or this one may have come back from a pod.
        is_unrestored = any(name_on_host(root, moved.chain[0]) == name for moved in self._plugged_in(root))
        if not link or str(link.index) != index_of(entry) or is_unrestored:
            raise OSError("it has only just come or gone")
        if before_replug and not link.settings.timing:
            self._links.configure(link, before_replug.settings)
            link = self._links.read(link.name)
        moved = Moved(
            pod_uid=held.pod_uid,
            name_in_pod=held.name,
            network=os.fstat(namespace).st_ino,
            name=link.name,
            was_up=link.is_up,
            settings=link.settings,
            chain=entry.chain,
            properties=entry.properties,
            plugged=plugged,
        )
        others = [other for other in self.moved if other is not before_replug or other.is_plugged_in(root)]
        if not self._store([*others, moved]):
            self.forget([moved])
            raise OSError(self._file.warning)
        # Without a bit rate it cannot come up.
        self._links.move(link, namespace, held.name, up=bool(link.settings.timing))
        log.info("interface moved into its pod", extra={"interface": link.name, "pod": held.pod_uid})
        return moved

    def _restore(self, moved: Moved, name: str) -> None:
        link = self._links.read(name)
        # It comes back down, so somebody on the host has taken charge of it since.
        if link.is_up:
            return
        try:
            self._links.rename(link, moved.name)
        except FileExistsError:
            # The kernel calls it dev0 where the name that it had in the pod is taken too.
            if name.startswith("dev"):
                self._links.rename(link, "can%d")
        self._links.configure(link, moved.settings)
        if moved.was_up:
            self._links.bring_up(link)
        log.info("interface is back on the host", extra={"interface": moved.name, "pod": moved.pod_uid})

    def _plugged_in(self, root: HostRoot) -> list[Moved]:
        return [moved for moved in self.moved if moved.is_plugged_in(root)]

    def _store(self, interfaces: Sequence[Moved]) -> bool:
        self.moved = tuple(interfaces)
        return self._file.write(MovedInterfaces(self.moved) if interfaces else None)


def still_in_pod(moved: Moved) -> str:
    return f"{moved.name} is still in the network of the pod {moved.pod_uid}, and comes back when that has ended"


def _all_stay(wanted: Sequence[HeldInterface], why: str) -> dict[tuple[str, str], Outcome]:
    return {
        held.key: Outcome("stays", f"{held.name} cannot move into its pod, which therefore needs hostNetwork: {why}")
        for held in wanted
    }
