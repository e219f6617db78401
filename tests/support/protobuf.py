"""Protobuf by field number, so that the tests check the agent's .proto files and do not share their mistakes."""

from collections import defaultdict


def _varint(number):
    out = bytearray()
    while number > 127:
        out.append(number & 127 | 128)
        number >>= 7
    return bytes([*out, number])


def pack(*fields):
    """Each field is (number, text | bytes | int)."""
    out = []
    for number, value in fields:
        if isinstance(value, int):
            out += _varint(number << 3), _varint(value)
        else:
            data = value.encode() if isinstance(value, str) else value
            out += _varint(number << 3 | 2), _varint(len(data)), data
    return b"".join(out)


def unpack(data):
    """{number: [values]}"""
    fields, stream = defaultdict(list), memoryview(data)

    def varint():
        nonlocal stream
        number = at = 0
        while True:
            number |= (stream[at] & 127) << 7 * at
            at += 1
            if stream[at - 1] < 128:
                stream = stream[at:]
                return number

    while stream:
        tag, value = varint(), varint()
        if tag & 7 == 2:
            value, stream = bytes(stream[:value]), stream[value:]
        fields[tag >> 3].append(value)
    return fields


def text(fields, number):
    return b"".join(fields[number]).decode()
