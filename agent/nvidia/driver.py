"""Where the host keeps NVIDIA's driver. NVML's library marks the place, and all else is taken from there."""

import os
import re
import sys
from collections.abc import Sequence
from contextlib import suppress
from functools import cache

from ..host.root import HostRoot
from ..model.facts import Entry
from ..model.glob import matches
from .devices import LIBRARIES, NAMED_LIBRARIES, OPERATOR_ROOT, PROGRAMS, SHARED_FILES

NVML = "libnvidia-ml.so.1"
_CUDA = "libcuda.so.1"
_DEVICE_FILES = "/dev/nvidia"
_FOLDERS = (
    "/usr/lib/*-linux-gnu",
    "/usr/lib64",
    "/usr/lib",
    "/usr/local/nvidia/lib64",
    # Talos, from 1.13 and before.
    "/usr/local/lib",
    "/usr/local/glibc/usr/lib",
    # GKE.
    "/home/kubernetes/bin/nvidia/lib64",
    f"{OPERATOR_ROOT}/usr/lib/*-linux-gnu",
    f"{OPERATOR_ROOT}/usr/lib64",
    # NixOS.
    "/run/opengl-driver/lib",
    # Jetson.
    "/usr/lib/*-linux-gnu/nvidia",
    "/usr/lib/*-linux-gnu/tegra",
)
_LOADER_FILES = (
    "vulkan/icd.d/nvidia_icd*.json",
    "vulkan/implicit_layer.d/nvidia_layers.json",
    "glvnd/egl_vendor.d/*nvidia*.json",
    "egl/egl_external_platform.d/*nvidia*.json",
    "OpenCL/vendors/nvidia.icd",
)
# A string in JSON, or the one line of OpenCL's file.
_ABSOLUTE_LIBRARY = re.compile(r'(?:^|")(/[\w./+-]*/lib[\w.+-]*nvidia[\w.+-]*)', re.ASCII)


def is_loaded(root: HostRoot) -> bool:
    return root.entry("/dev/nvidiactl").is_device or root.entry("/sys/module/nvidia").kind == "folder"


def find_nvml(root: HostRoot) -> Entry | None:
    """Of several installs, it prefers the one that fits the loaded kernel module, and then one that is complete."""
    version = root.text("/sys/module/nvidia/version")

    def rank(library: Entry) -> tuple[bool, bool]:
        return library.name.endswith(f".so.{version}"), _has_cuda(root, _folder(library.path))

    return max(_files(root, _FOLDERS, NVML), key=rank, default=None)


def follows_driver(pattern: str) -> bool:
    """Returns whether its matches depend on where NVML was found."""
    return pattern.startswith((LIBRARIES, PROGRAMS, SHARED_FILES, NAMED_LIBRARIES, _DEVICE_FILES))


def glob(root: HostRoot, pattern: str, library: str) -> tuple[Entry, ...]:
    """This is `root.glob` with the names that stand for the driver's folders. `library` is NVML's path, if known."""
    folder, _, name = pattern.rpartition("/")
    if folder == LIBRARIES:
        return _first_of_each_name(_files(root, _library_folders(root, library), name))
    if folder == PROGRAMS:
        return _first_of_each_name(_files(root, _program_folders(library), name))
    if pattern.startswith(f"{SHARED_FILES}/"):
        return _shared_files(root, library, pattern.removeprefix(f"{SHARED_FILES}/"))
    if folder == NAMED_LIBRARIES:
        return tuple(entry for entry in _named_libraries(root, library) if matches(name, entry.path.rpartition("/")[2]))
    found = root.glob(pattern)
    if pattern.startswith(_DEVICE_FILES) and library.startswith(f"{OPERATOR_ROOT}/"):
        # A driver that runs in a container makes its device files there.
        return _first_of_each_name([*found, *root.glob(OPERATOR_ROOT + pattern)])
    return found


def _library_folders(root: HostRoot, library: str) -> list[str]:
    # Debian's NVML is a link, through /etc/alternatives, to a folder that has the rest.
    own = list(dict.fromkeys(map(_folder, (library, root.resolve(library))))) if library else []
    if any(_has_cuda(root, folder) for folder in own):
        return own
    # NVML came alone, as when --nvidia-library names a file in the agent's container.
    return own + [_folder(cuda.path) for cuda in _files(root, _FOLDERS, _CUDA)[:1]]


def _program_folders(library: str) -> list[str]:
    """The bin beside the driver's lib comes before the usual ones."""
    return [f"{_prefix(library)}/bin", "/usr/local/bin", "/usr/bin"]


def _shared_files(root: HostRoot, library: str, pattern: str) -> tuple[Entry, ...]:
    """A driver with a place of its own has them there, and on GKE at its very top. Else /etc overrides /usr."""
    prefix = _prefix(library)
    top = OPERATOR_ROOT if library.startswith(f"{OPERATOR_ROOT}/") else ""
    own = [] if prefix == f"{top}/usr" else [f"{prefix}/etc", f"{prefix}/share", prefix]
    folders = [*own, f"{top}/etc", f"{top}/usr/local/share", f"{top}/usr/share"]
    return _first_of_each_name(_files(root, folders, pattern))


def _named_libraries(root: HostRoot, library: str) -> list[Entry]:
    """RPM hosts and NixOS name them with their folder, where a container must then have them too."""
    files = (file for pattern in _LOADER_FILES for file in _shared_files(root, library, pattern))
    paths = (path for file in files for path in _ABSOLUTE_LIBRARY.findall(root.text(file.resolved)))
    return [entry for entry in map(root.entry, dict.fromkeys(paths)) if _is_usable(root, entry)]


def _prefix(library: str) -> str:
    """Returns the folder above the last lib in the path, since a driver may lie in /var/lib/nvidia/lib64."""
    found = re.match(r"(.*)/lib(64)?/", library)
    return (found[1] if found else _folder(library)) or "/usr"


def _has_cuda(root: HostRoot, folder: str) -> bool:
    return _is_usable(root, root.entry(f"{folder}/{_CUDA}"))


def _files(root: HostRoot, folders: Sequence[str], name: str) -> list[Entry]:
    return [entry for folder in folders for entry in root.glob(f"{folder}/{name}") if _is_usable(root, entry)]


def _first_of_each_name(entries: list[Entry]) -> tuple[Entry, ...]:
    by_name: dict[str, Entry] = {}
    for entry in entries:
        by_name.setdefault(entry.path.rpartition("/")[2], entry)
    return tuple(by_name.values())


def _is_usable(root: HostRoot, entry: Entry) -> bool:
    """It must be built for our processor: 32-bit libraries have the same names, in folders that sort first."""
    return entry.kind == "file" and _machine(root.local(entry.resolved)) in (None, _own_machine())


@cache
def _own_machine() -> bytes | None:
    return _machine(sys.executable)


def _machine(path: str) -> bytes | None:
    """Returns an ELF file's word size, byte order and processor."""
    with suppress(OSError), open(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb", buffering=0) as file:
        header = file.read(20) or b""
        if header.startswith(b"\x7fELF"):
            return header[4:6] + header[18:20]
    return None


def _folder(path: str) -> str:
    return path.rpartition("/")[0]
