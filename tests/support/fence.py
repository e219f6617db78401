"""Fences without a kernel: the agent writes each program into a made-up cgroup, and an interpreter runs it."""

import struct

MKNOD, READ, WRITE = 1, 2, 4
_SITECUSTOMIZE = """
import os
from agent.grants.fence import bpf
from agent.host.files import write_whole
bpf.load = lambda program: os.dup(0)
def replace_program(cgroup, program):
    write_whole(f"{cgroup}/program", program or b"", draft=f"{cgroup}/draft", durable=False)
bpf.replace_program = replace_program
"""


def with_cgroups(node):
    """Gives the host cgroup v2, and returns the variables to start the agent with."""
    node.at("/sys/fs/cgroup/cgroup.controllers").touch()
    node.at("/sys/fs/cgroup/kubepods.slice/cgroup.controllers").touch()
    (node.bin / "sitecustomize.py").write_text(_SITECUSTOMIZE)
    return {"PYTHONPATH": str(node.bin), "DEVICE_AGENT_UNFENCED": "0"}


def cgroup_of(node, uid):
    """Makes it, as the kubelet's systemd driver would."""
    name = f"kubepods-besteffort-pod{uid.replace('-', '_')}.slice"
    return node.at(f"/sys/fs/cgroup/kubepods.slice/kubepods-besteffort.slice/{name}/program").parent


def may_open(node, uid, major, minors):
    """Those of the minors that the pod's fence lets through."""
    file = cgroup_of(node, uid) / "program"
    program = file.read_bytes() if file.exists() else b""
    return [minor for minor in minors if not program or answer(program, READ, False, major, minor)]


def answer(program, access, block, major, minor):
    request = struct.pack("<III", access << 16 | (1 if block else 2), major, minor)
    instructions, registers, position = list(struct.iter_unpack("<BBhi", program)), {}, 0
    while True:
        code, both, offset, value = instructions[position]
        target, position = both & 15, position + 1
        if code == 0x95:
            return registers[0]
        if code == 0x61:
            assert both >> 4 == 1
            (registers[target],) = struct.unpack_from("<I", request, offset)
        elif code == 0xB7:
            registers[target] = value
        elif code == 0x57:
            registers[target] &= value
        elif {0x55: int.__ne__, 0xA5: int.__lt__, 0x25: int.__gt__}[code](registers[target], value):
            position += offset
