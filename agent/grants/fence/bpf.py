"""The parts of bpf(2) that attach a device program to a cgroup. They block, and raise OSError.

Each layout is the start of a member of union bpf_attr in linux/bpf.h, which is the same on 32 and 64 bits.
"""

import ctypes
import errno
import os
import struct
from contextlib import ExitStack, suppress

# By the machine, and the size of a pointer. A 32-bit ARM program may run on a 64-bit kernel.
_SYSCALLS = {("x86_64", 8): 321, ("aarch64", 8): 280, ("aarch64", 4): 386, ("armv7l", 4): 386, ("armv8l", 4): 386}
_PROG_LOAD, _PROG_ATTACH, _PROG_DETACH, _PROG_GET_FD_BY_ID, _OBJ_GET_INFO_BY_FD, _PROG_QUERY = 5, 8, 9, 13, 15, 16
_PROG_TYPE_CGROUP_DEVICE, _CGROUP_DEVICE, _ALLOW_MULTI = 15, 6, 2
# A cgroup takes no more programs of one type.
_MOST_PROGRAMS = 64
# By this, later runs and releases know the programs that they may replace.
_NAME = b"device_agent"
# Where struct bpf_prog_info has it.
_NAME_AT = slice(64, 80)


def load(program: bytes) -> int:
    """Returns a file descriptor."""
    code, licence = ctypes.create_string_buffer(program), ctypes.create_string_buffer(1)
    addresses = ctypes.addressof(code), ctypes.addressof(licence)
    return _call(_PROG_LOAD, "IIQQ24x16s", _PROG_TYPE_CGROUP_DEVICE, len(program) // 8, *addresses, _NAME)


def replace_program(cgroup: str, program: bytes | None) -> None:
    """Puts it in place of our earlier ones. It is attached before those go, so the cgroup is never without."""
    with ExitStack() as opened:
        folder = os.open(cgroup, os.O_RDONLY | os.O_DIRECTORY)
        opened.callback(os.close, folder)
        earlier = []
        for id in _attached(folder):
            # Its owner may have just removed it.
            with suppress(FileNotFoundError):
                attached = _call(_PROG_GET_FD_BY_ID, "I", id)
                opened.callback(os.close, attached)
                if _name_of(attached) == _NAME:
                    earlier.append(attached)
        if program:
            loaded = load(program)
            opened.callback(os.close, loaded)
            _call(_PROG_ATTACH, "IIII", folder, loaded, _CGROUP_DEVICE, _ALLOW_MULTI)
        for attached in earlier:
            _call(_PROG_DETACH, "III", folder, attached, _CGROUP_DEVICE)


def _attached(folder: int) -> list[int]:
    ids = (ctypes.c_uint32 * _MOST_PROGRAMS)()
    _call(_PROG_QUERY, "II8xQI", folder, _CGROUP_DEVICE, ctypes.addressof(ids), len(ids))
    return list(filter(None, ids))


def _name_of(program: int) -> bytes:
    info = ctypes.create_string_buffer(_NAME_AT.stop)
    _call(_OBJ_GET_INFO_BY_FD, "IIQ", program, len(info), ctypes.addressof(info))
    return info.raw[_NAME_AT].rstrip(b"\0")


def _call(command: int, layout: str, *fields: object) -> int:
    number = _SYSCALLS.get((os.uname().machine, ctypes.sizeof(ctypes.c_void_p)))
    if number is None:
        raise OSError(errno.ENOSYS, f"bpf(2) is not known on {os.uname().machine}")
    # With room for the fields that the kernel writes back.
    attributes = ctypes.create_string_buffer(struct.pack(f"={layout}", *fields), 128)
    result: int = ctypes.CDLL(None, use_errno=True).syscall(number, command, attributes, len(attributes))
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result
