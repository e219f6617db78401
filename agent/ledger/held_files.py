"""The files that keep what was seen of held devices: one for each resource, in the state folder's `held/`.

They add to the kubelet's records, and are no record of a claim: what the kubelet does not have is not held.
"""

import os
from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from ..host.files import write_whole
from ..model.device import Device, Node
from ..model.facts import Entry
from ..model.names import digest
from ..model.spec import Resource
from ..model.view import HardwareView
from .claim import Past

_VERSION = 1
Pasts = Mapping[tuple[str, str], Past]


class _Node(Struct, frozen=True, rename="camel"):
    path: str
    container_path: str
    link: str | None
    mode: int
    gid: int


class _Claim(Struct, frozen=True):
    name: str
    id: str
    numbers: dict[str, tuple[int, int]]
    renumbered: float | None
    lost: bool


class _Device(Struct, frozen=True, rename="camel", omit_defaults=True):
    seed: str
    first_slot: int
    slots: int
    attributes: dict[str, str]
    nodes: list[_Node]
    claims: list[_Claim]
    # For a live device: its resource, in the form of the config.
    config: Resource | None = None
    # With --cordons: so that it can be cordoned and drained while it is unplugged.
    hardware: tuple[HardwareView, ...] = ()


class _Header(Struct):
    version: int


class _File(_Header):
    resource: str
    # The kernel's ID of the boot that the device numbers are from.
    boot: str
    devices: list[_Device]


class HeldFiles:
    def __init__(self, state: str) -> None:
        self.folder = f"{state}/held"
        # The files of a later release, which are left as they are.
        self._foreign: set[str] = set()
        self._boot = ""
        with suppress(OSError), open("/proc/sys/kernel/random/boot_id") as file:
            self._boot = file.read().strip()

    def read(self) -> tuple[dict[tuple[str, str], Past], list[str]]:
        """By name and ID. Also returns warnings."""
        pasts: dict[tuple[str, str], Past] = {}
        warnings, names = [], []
        with suppress(OSError):
            names = sorted(name for name in os.listdir(self.folder) if name.endswith(".json"))
        for path in (f"{self.folder}/{name}" for name in names):
            try:
                with open(path, "rb") as file:
                    data, written = file.read(), os.fstat(file.fileno()).st_mtime
                if (version := msgspec.json.decode(data, type=_Header).version) == _VERSION:
                    pasts |= _decoded(msgspec.json.decode(data, type=_File), self._boot, written)
                else:
                    self._foreign.add(path)
                    warnings.append(f"{path} has version {version}, and this release reads {_VERSION}; delete it")
            except (OSError, ValueError, RecursionError) as error:
                warnings.append(f"cannot read {path} ({error}), so an unplugged device may lack its name; delete it")
        return pasts, warnings

    def write(self, resource: str, pasts: Pasts) -> None:
        """With none, the file goes. Raises OSError."""
        path = f"{self.folder}/{digest(resource, 16)}.json"
        if path in self._foreign:
            return
        if not pasts:
            with suppress(FileNotFoundError):
                os.unlink(path)
            return
        for folder in (os.path.dirname(self.folder), self.folder):
            os.makedirs(folder, 0o700, exist_ok=True)
        # Not durable: it is written for each new pod, often to an SD card, and little is lost with it.
        data = msgspec.json.encode(_encoded(resource, self._boot, pasts))
        write_whole(path, data, draft=f"{path}.new", durable=False)


def _encoded(resource: str, boot: str, pasts: Pasts) -> _File:
    devices: dict[str, Device] = {}
    configs = {past.device.key: past.config for past in pasts.values() if past.config}
    claims: dict[str, list[_Claim]] = defaultdict(list)
    for (name, id), past in pasts.items():
        devices[past.device.key] = past.device
        claims[past.device.key].append(_Claim(name, id, past.numbers, past.renumbered, past.lost))
    stored = []
    for key, device in devices.items():
        nodes = [_Node(n.entry.path, n.container_path, n.link, n.entry.mode, n.entry.gid) for n in device.nodes]
        stored.append(
            _Device(
                device.seed,
                device.first_slot,
                device.slots,
                device.attributes,
                nodes,
                claims[key],
                configs.get(key),
                device.hardware,
            )
        )
    return _File(_VERSION, resource, boot, stored)


def _decoded(file: _File, boot: str, written: float) -> dict[tuple[str, str], Past]:
    pasts = {}
    for each in file.devices:
        nodes = tuple(
            Node(Entry(n.path, n.path, "missing", mode=n.mode, gid=n.gid), n.container_path, link=n.link)
            for n in each.nodes
        )
        device = Device(
            seed=each.seed,
            first_slot=each.first_slot,
            slots=each.slots,
            group=0,
            nodes=nodes,
            attributes=each.attributes,
            hardware=each.hardware,
        )
        for claim in each.claims:
            past = Past(resource=file.resource, device=device, lost=claim.lost, config=each.config)
            # No container outlasts a reboot, so none has the numbers of an earlier one.
            if file.boot == boot:
                past = replace(past, numbers=claim.numbers, renumbered=claim.renumbered, first_until=written)
            pasts[claim.name, claim.id] = past
    return pasts
