"""The kubelet's checkpoint: the only record of what init containers hold, and of what any container was given.

The format is private to the kubelet, so anything unexpected is an error and never an empty answer.
"""

import base64
from functools import lru_cache
from pathlib import Path

import msgspec

from ..grants import migrate
from ..grants.grant import ANNOTATION, Grant, grants_in
from ..ledger.claim import Holder
from ..ledger.ledger import Record
from ..model.names import env_name
from ..runtime.threads import in_thread
from .generated import v1beta1 as api

FILE = "kubelet_internal_checkpoint"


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
        records: list[Record] = []
        for entry in self.Data.PodDeviceEntries or ():
            holder = Holder(entry.ContainerName, uid=entry.PodUID)
            lists = entry.DeviceIDs.values() if isinstance(entry.DeviceIDs, dict) else [entry.DeviceIDs]
            ids = tuple(id for ids in lists for id in ids or () if id)
            grants, is_ours = _given(entry.ResourceName, ids, entry.AllocResp or "")
            records += (Record(entry.ResourceName, id, holder, grants.get(id), is_ours) for id in ids)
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
def _given(name: str, ids: tuple[str, ...], encoded: str) -> tuple[dict[str, Grant], bool]:
    """The grant of each ID, and whether the reply was a device-agent's."""
    try:
        reply = api.ContainerGrant.parse(base64.b64decode(encoded))
        paths = {file.host_path: file.container_path for file in reply.devices}
        paths |= {mount.host_path: mount.container_path for mount in reply.mounts}
        paths = {path: inside for path, inside in paths.items() if path.startswith("/")}
    except Exception:
        # betterproto2 has no error class of its own. The IDs still count without their grants.
        return {}, False
    recorded = next((text for key, text in reply.annotations.items() if key.startswith(ANNOTATION)), None)
    try:
        grants = (
            grants_in(recorded) if recorded else migrate.from_reply(name, ids, paths, reply.envs, reply.annotations)
        )
    except ValueError:
        grants = []
    return {id: grant for grant in grants for id in grant.ids}, env_name(name) in reply.envs
