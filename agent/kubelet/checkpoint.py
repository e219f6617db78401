"""The kubelet's checkpoint: the only record of what init containers hold, and of what any container was given.

The format is private to the kubelet, so anything unexpected is an error and never an empty answer.
"""

import base64
from functools import lru_cache
from pathlib import Path

import msgspec

from ..ledger.claim import Holder
from ..ledger.granted import Kit
from ..ledger.ledger import Record
from ..model.device import Lease, Origin
from ..model.names import INTERFACES_ANNOTATION, LIVE_ANNOTATION, PORTABLE_ANNOTATION, env_name
from ..runtime.threads import in_thread
from .generated import v1beta1 as api

FILE = "kubelet_internal_checkpoint"
_LiveUnit = tuple[Lease, frozenset[str], Origin | None]


class _Entry(msgspec.Struct):
    PodUID: str
    ContainerName: str
    ResourceName: str
    # By NUMA node. Old kubelets wrote a flat list.
    DeviceIDs: dict[str, list[str] | None] | list[str] | None
    AllocResp: str | None = None


class _Data(msgspec.Struct):
    PodDeviceEntries: list[_Entry] | None
    # Most of the file, and rarely needed.
    RegisteredDevices: dict[str, msgspec.Raw] | None = None


class Checkpoint(msgspec.Struct):
    Data: _Data

    def records(self) -> list[Record]:
        records = []
        for entry in self.Data.PodDeviceEntries or ():
            holder = Holder(entry.ContainerName, uid=entry.PodUID)
            paths, variables, live, kit = _given(entry.AllocResp or "")
            ours = env_name(entry.ResourceName) in variables
            lists = entry.DeviceIDs.values() if isinstance(entry.DeviceIDs, dict) else [entry.DeviceIDs]
            for id in filter(None, (id for ids in lists for id in ids or ())):
                lease, own, origin = live.get(id, (None, paths, None))
                records.append(Record(entry.ResourceName, id, holder, own, ours, lease, origin, kit=kit))
        return records

    def healthy(self, name: str) -> int | None:
        """How many Healthy IDs the kubelet has for this name."""
        raw = (self.Data.RegisteredDevices or {}).get(name)
        return None if raw is None else len(msgspec.json.decode(raw, type=list[msgspec.Raw] | None) or ())


def parse(data: bytes) -> Checkpoint:
    """Raises ValueError."""
    try:
        return msgspec.json.decode(data, type=Checkpoint)
    except RecursionError:
        raise ValueError("nested too deeply") from None


async def read(folder: str) -> Checkpoint:
    """Raises OSError or ValueError."""
    # In one step, so that a read that is cancelled leaves no file open.
    return parse(await in_thread(Path(folder, FILE).read_bytes))


@lru_cache(maxsize=256)
def _given(reply: str) -> tuple[frozenset[str], frozenset[str], dict[str, _LiveUnit], Kit | None]:
    """The host paths, the names of the variables, the lease, links and origin of each live ID, and the kit."""
    live, kit = {}, None
    try:
        grant = api.ContainerGrant.parse(base64.b64decode(reply))
        paths = [device.host_path for device in grant.devices] + [mount.host_path for mount in grant.mounts]
        for key, value in grant.annotations.items():
            if key.startswith(LIVE_ANNOTATION):
                from ..grants.live.reply import origins, recalled

                found_by = origins(value)
                live = {id: (*unit, found_by[id]) for id, unit in recalled(value).items()}
            elif key.startswith(INTERFACES_ANNOTATION):
                paths += value.split()
            elif key.startswith(PORTABLE_ANNOTATION):
                from ..grants.portable import reply as portable

                kit = portable.recalled(value)
                paths = [path for path in paths if not path.startswith(kit.folder)]
                paths += (each.source for each in kit.given)
    except Exception:
        # betterproto2 has no error class of its own. The IDs still count without their paths.
        return frozenset(), frozenset(), {}, None
    homes = tuple(lease.live.home for lease, _, _ in live.values())
    fixed = (path for path in paths if path and isinstance(path, str) and not path.startswith(homes))
    return frozenset(fixed), frozenset(grant.envs), live, kit
