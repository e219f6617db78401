"""A fence as a program of the type BPF_PROG_TYPE_CGROUP_DEVICE. The constants are those of linux/bpf.h.

The program is called with r1 pointing at the request, and answers in r0. It tries its rules in turn, and the first
that fits decides.
"""

import struct

from .plan import Fence, Numbers

# The offsets in struct bpf_cgroup_dev_ctx. The first word has the access in its upper half, and the type in its lower.
_ACCESS_AND_TYPE, _MAJOR, _MINOR = 0, 4, 8
_READ_OR_WRITE, _BLOCK, _CHARACTER = (2 | 4) << 16, 1, 2
_LOAD_WORD, _AND, _SET, _EXIT = 0x61, 0x57, 0xB7, 0x95
_JUMP_IF_NOT, _JUMP_IF_BELOW, _JUMP_IF_ABOVE = 0x55, 0xA5, 0x25


def program_for(fence: Fence) -> bytes:
    # The runtime makes the container's device files from within the cgroup, and making one opens nothing.
    mknod = [_load(_ACCESS_AND_TYPE), _on_r2(_AND, _READ_OR_WRITE), _on_r2(_JUMP_IF_NOT, 0, skip=2), *_answer(True)]
    own = (_rule(numbers, allow=True) for numbers in sorted(fence.own))
    closed = (_rule(numbers, allow=False) for numbers in sorted(fence.closed))
    return b"".join((*mknod, *own, *closed, *_answer(True)))


def _rule(numbers: Numbers, *, allow: bool) -> bytes:
    """Each jump leads to the next rule. As that loads anew, the kernel's verifier has to follow only one path to it."""
    steps = (
        _load(_ACCESS_AND_TYPE),
        _on_r2(_AND, 0xFFFF),
        _on_r2(_JUMP_IF_NOT, _BLOCK if numbers.block else _CHARACTER, skip=7),
        _load(_MAJOR),
        _on_r2(_JUMP_IF_NOT, numbers.major, skip=5),
        _load(_MINOR),
        _on_r2(_JUMP_IF_BELOW, numbers.first, skip=3),
        _on_r2(_JUMP_IF_ABOVE, numbers.last, skip=2),
        *_answer(allow),
    )
    return b"".join(steps)


def _load(offset: int) -> bytes:
    """From the request into r2."""
    return _instruction(_LOAD_WORD, target=2, source=1, offset=offset)


def _on_r2(code: int, value: int, skip: int = 0) -> bytes:
    return _instruction(code, target=2, offset=skip, value=value)


def _answer(allow: bool) -> tuple[bytes, bytes]:
    return _instruction(_SET, value=int(allow)), _instruction(_EXIT)


def _instruction(code: int, *, target: int = 0, source: int = 0, offset: int = 0, value: int = 0) -> bytes:
    """As struct bpf_insn is on a little-endian machine."""
    return struct.pack("<BBhi", code, source << 4 | target, offset, value)
