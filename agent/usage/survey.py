"""One look at the GPUs of a view, and at who uses them. It blocks, so it belongs in a thread."""

import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping

from msgspec.structs import replace

from ..host.root import HostRoot
from ..model.facts import printable
from ..model.gpu_use import Client, NvmlGpu, Sensors
from ..model.view import DeviceView, NodeView
from . import fdinfo, sensors
from .processes import MAJORS, Processes
from .reading import Gpu, Reading, User


def uuid_of(device: DeviceView) -> str | None:
    """Only a device that NVML knows has one."""
    return device.attributes.get("uuid") if device.attributes.get("driver") == "nvidia" else None


class Survey:
    def __init__(self, host_root: str, proc: str) -> None:
        self._host_root, self._processes = host_root, Processes(proc)

    def take(self, view: NodeView, nvml: Mapping[str, NvmlGpu]) -> Reading:
        root = HostRoot(self._host_root)
        by_uuid: dict[str, list[DeviceView]] = defaultdict(list)
        by_folder: dict[str, list[DeviceView]] = defaultdict(list)
        for device in sorted(view.devices, key=lambda device: device.key):
            if uuid := uuid_of(device):
                by_uuid[uuid].append(device)
            else:
                gpu_numbers = (numbers for numbers in device.numbers if int(numbers.partition(":")[0]) in MAJORS)
                for folder in {_folder_of(root, numbers) for numbers in gpu_numbers}:
                    by_folder[folder].append(device)
        gpus = [self._of_nvml(uuid, devices, nvml[uuid]) for uuid, devices in by_uuid.items() if uuid in nvml]
        gpus += self._of_kernel(root, by_folder) if by_folder else ()
        problem = self._processes.problem if by_folder else ""
        pods = self._processes.pod_names() if gpus else {}
        return Reading(time.monotonic(), tuple(gpus), pods, (problem,) if problem else ())

    def _of_nvml(self, uuid: str, devices: list[DeviceView], gpu: NvmlGpu) -> Gpu:
        clients = gpu.clients or {}
        users = self._users({pid: (client,) for pid, client in clients.items()})
        # Its times begin when we first ask.
        users = tuple(replace(user, is_older=False) for user in users)
        has_all = gpu.clients is not None and len(users) == len(clients)
        return Gpu(uuid, devices[0].name, tuple(devices), gpu.sensors, users, has_all)

    def _of_kernel(self, root: HostRoot, by_folder: Mapping[str, list[DeviceView]]) -> Iterator[Gpu]:
        offered = [device for devices in by_folder.values() for device in devices]
        holders = {holder.pod_uid for device in offered for holder in device.claims if holder.pod_uid}
        paths = {node.container_path for device in offered for node in device.nodes}
        # By GPU, then by process.
        descriptors: dict[str, dict[int, list[str]]] = defaultdict(lambda: defaultdict(list))
        for pid, opened in self._processes.with_gpus(holders, paths).items():
            for descriptor, numbers in opened.items():
                descriptors[_folder_of(root, numbers)][pid].append(descriptor)
        rocm: dict[str, dict[int, int]] = defaultdict(dict)
        for numbers, pid, size in sensors.rocm_memory(root):
            rocm[_folder_of(root, numbers)][pid] = size

        for folder, devices in by_folder.items():
            own = sensors.read(root, folder)
            # xe wakes the GPU to write its fdinfo.
            leave_alone = own.asleep and root.link_name(f"{folder}/driver") == "xe"
            clients = {
                pid: None if leave_alone else self._clients(pid, names, own)
                for pid, names in descriptors[folder].items()
            }
            for pid, size in rocm[folder].items():
                clients[pid] = _with_rocm(pid, clients.get(pid, ()), size)
            id = printable(folder.rpartition("/")[2])
            # A device that is a whole folder of GPUs has one name for them all.
            is_shared = sum(devices[0] in others for others in by_folder.values()) > 1
            name = id if is_shared else devices[0].name
            yield Gpu(id, name, tuple(devices), own, self._users(clients), not self._processes.problem)

    def _clients(self, pid: int, descriptors: Iterable[str], own: Sensors) -> tuple[Client, ...] | None:
        texts = (self._processes.read(pid, f"fdinfo/{name}") for name in descriptors)
        found = {client.id: client for client in map(fdinfo.parse, texts) if client}
        # Some Mali drivers print times of zero while they count none.
        return tuple(replace(client, seconds={}) if own.is_unprofiled else client for client in found.values()) or None

    def _users(self, clients: Mapping[int, tuple[Client, ...] | None]) -> tuple[User, ...]:
        pods = {pid: self._processes.pod_of(pid) for pid in sorted(clients)}
        return tuple(
            User(pid, pod, clients[pid], self._processes.is_older(pid)) for pid, pod in pods.items() if pod is not None
        )


def _folder_of(root: HostRoot, numbers: str) -> str:
    """Returns what a GPU's card and render node have in common. Without sysfs, each file stands for itself."""
    link = f"/sys/dev/char/{numbers}"
    return root.resolve(link).rsplit("/", 2)[0] if root.readlink(link) else link


def _with_rocm(pid: int, clients: tuple[Client, ...] | None, size: int) -> tuple[Client, ...]:
    """Newer kernels count ROCm's memory in fdinfo too, so only what that lacks is added."""
    counted = sum(client.memory.get("vram", 0) for client in clients or ())
    return (*(clients or ()), Client(f"rocm {pid}", memory={"vram": max(0, size - counted)}))
