"""What a pod is told of a device, in the forms of udev's database and of libudev's events."""

import struct
from collections.abc import Mapping

from msgspec import Struct

from ...model.properties import in_record

Properties = dict[str, str]
_MASK = 0xFFFFFFFF


class UdevFacts(Struct, frozen=True):
    """What the kernel and udev say of one node."""

    # The name of its file in udev's database.
    name: str
    # The lines of that file and of its parents' files, by name.
    records: dict[str, list[str]]
    kernel: Properties
    links: tuple[str, ...]


def files_of(facts: UdevFacts, path: str | None) -> dict[str, str]:
    """By their paths in /run/udev. `path` is where the container has the node, if it lacks the kernel's name."""
    records = dict(facts.records)
    if path:
        # Programs that look for their port open DEVNAME, and the database has the last word on a property.
        records[facts.name] = [*records.get(facts.name, ()), f"E:DEVNAME={path}"]
    files = {f"data/{name}": "".join(f"{line}\n" for line in lines) for name, lines in records.items()}
    tags = ((tag, name) for name, lines in records.items() for tag in _values(lines, "G"))
    return files | {f"tags/{tag}/{name}": "" for tag, name in tags if tag.replace("-", "_").isidentifier()}


def properties_of(facts: UdevFacts, path: str | None) -> Properties:
    own = {"DEVNAME": path or "", "DEVLINKS": " ".join(facts.links)}
    recorded = {key: text for key, text in in_record(facts.records.get(facts.name, [])).items() if key != "DEVLINKS"}
    return facts.kernel | recorded | {key: text for key, text in own.items() if text}


def changes(before: Mapping[str, Properties], now: Mapping[str, Properties]) -> list[Properties]:
    """The events that lead from one set of nodes to the other. A node that came back has another key."""
    return [
        *({"ACTION": "remove"} | before[key] for key in before if key not in now),
        *({"ACTION": "add"} | now[key] for key in now if key not in before),
        *({"ACTION": "change"} | now[key] for key in now if before.get(key, now[key]) != now[key]),
    ]


def message(event: Properties, number: int) -> bytes:
    """As udevd sends it. A listener's socket filter goes by the hashes, and lets all tags through to libudev's own."""
    pairs = (event | {"SEQNUM": str(number)}).items()
    body = "".join(f"{key}={value}\0" for key, value in pairs).encode(errors="surrogateescape")
    hashes = (_murmur2(event[key].encode()) if key in event else 0 for key in ("SUBSYSTEM", "DEVTYPE"))
    size = 40
    head = b"libudev\0" + struct.pack("!I", 0xFEEDCAFE) + struct.pack("=3I", size, size, len(body))
    return head + struct.pack("!4I", *hashes, _MASK, _MASK) + body


def _values(lines: list[str], letter: str) -> list[str]:
    return [line[2:] for line in lines if line.startswith(f"{letter}:")]


def _murmur2(data: bytes) -> int:
    """MurmurHash2 with the seed 0, on words in this machine's byte order."""
    factor, whole = 0x5BD1E995, len(data) - len(data) % 4
    result = len(data)
    for (word,) in struct.iter_unpack("=I", data[:whole]):
        mixed = word * factor & _MASK
        result = (result * factor ^ (mixed ^ mixed >> 24) * factor) & _MASK
    if rest := data[whole:]:
        result = (result ^ int.from_bytes(rest, "little")) * factor & _MASK
    result = (result ^ result >> 13) * factor & _MASK
    return result ^ result >> 15
