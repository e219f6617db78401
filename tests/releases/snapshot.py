"""The agent's and the kubelet's files on a scratch node, as text that git can hold, and back.

`files.txt` lists every file with its mode, and has the links, device files and small texts. `state.json`, `cdi.json`
and `claims.json` have the JSON files of one folder each, by path. `checkpoint.json` is the kubelet's checkpoint, with
its replies decoded. In all of them:

- A line with ranges such as <0..63> stands for one line for each number. Its ranges count in step.
- @NODE@, @KEEPER@, @BOOT@ and @NOW@ stand for what differs from run to run; see `_variables`.
"""

import base64
import hashlib
import json
import os
import re
import stat
import time
from functools import cache
from pathlib import Path

from tests.support.protobuf import pack, text, unpack

# By folder of the node: what its JSON files are kept in.
_FOLDERS = {"state": "state.json", "live": "live.json", "cdi": "cdi.json", "k/plugins": "claims.json"}
_TIME = re.compile(r"\b1[0-9]{9}\.[0-9]+")
_RANGE = re.compile(r"<([0-9]+)\.\.([0-9]+)>")
_SHORTEST_RUN = 4
_WIDTH = 160


def save(node, api, folder):
    listing, documents = [], {}
    files = [file for top in _FOLDERS for file in (node.dir / top, *(node.dir / top).rglob("*"))]
    for file in sorted(filter(os.path.lexists, files), key=_in_natural_order):
        info, name = file.lstat(), str(file.relative_to(node.dir))
        start = f"{stat.S_IMODE(info.st_mode):04o} {name}"
        if stat.S_ISDIR(info.st_mode):
            listing.append(f"{start} folder")
        elif stat.S_ISLNK(info.st_mode):
            listing.append(f"{start} link {os.readlink(file)}")
        elif stat.S_ISCHR(info.st_mode) or stat.S_ISBLK(info.st_mode):
            kind = "char" if stat.S_ISCHR(info.st_mode) else "block"
            listing.append(f"{start} {kind} {os.major(info.st_rdev)}:{os.minor(info.st_rdev)}")
        elif file.suffix == ".json":
            listing.append(f"{start} json")
            documents.setdefault(_kept_in(name), {})[name] = json.loads(file.read_text())
        elif stat.S_ISREG(info.st_mode):
            listing.append(f"{start} text {json.dumps(file.read_text())}")
    texts = {name: as_json(content) for name, content in documents.items()}
    texts["files.txt"] = "\n".join(listing)
    if api == "device-plugin":
        checkpoint = json.loads(node.kubelet.checkpoint.read_text())
        for entry in checkpoint["Data"]["PodDeviceEntries"]:
            entry["AllocResp"] = _decoded(base64.b64decode(entry["AllocResp"]))
        texts["checkpoint.json"] = as_json(checkpoint)
    for name, content in texts.items():
        portable = _TIME.sub("@NOW@", content)
        for variable, value in _variables(node, api).items():
            portable = portable.replace(value, variable)
        (folder / name).write_text(_folded(portable))


def restore(node, api, folder):
    """Returns the replies in the checkpoint by pod, and has the stand-in kubelet hold them."""

    @cache
    def read(name):
        content = _unfolded((folder / name).read_text()).replace("@NOW@", str(time.time()))
        for variable, value in _variables(node, api).items():
            content = content.replace(variable, value)
        return content

    for line in read("files.txt").splitlines():
        mode, name, kind, *rest = line.split(" ", 3)
        file = node.dir / name
        if kind == "link":
            file.symlink_to(rest[0])
            continue
        if kind == "folder":
            file.mkdir(exist_ok=True)
        elif kind in ("char", "block"):
            numbers = os.makedev(*map(int, rest[0].split(":")))
            os.mknod(file, stat.S_IFCHR if kind == "char" else stat.S_IFBLK, numbers)
        elif kind == "json":
            file.write_text(json.dumps(json.loads(read(_kept_in(name)))[name], separators=(",", ":")))
        else:
            file.write_text(json.loads(rest[0]))
        file.chmod(int(mode, 8))
    if api == "dra":
        return {}
    replies = {}
    for entry in json.loads(read("checkpoint.json"))["Data"]["PodDeviceEntries"]:
        pod, reply = entry["PodUID"].removeprefix("uid-"), entry["AllocResp"]
        held = {"pod": pod, "resource": entry["ResourceName"], "init": False}
        (id,) = entry["DeviceIDs"]["-1"]
        node.kubelet.held.append(held | {"id": id, "wire": base64.b64encode(_encoded(reply)).decode()})
        replies[pod] = reply
    node.kubelet.write_checkpoint()
    return replies


def as_json(value, indent=""):
    """Whatever is short enough stays on one line."""
    line = json.dumps(value)
    if len(line) <= _WIDTH or not isinstance(value, dict | list):
        return line
    inner = indent + " "
    if isinstance(value, list):
        return "[\n" + ",\n".join(inner + as_json(item, inner) for item in value) + f"\n{indent}]"
    if not any(isinstance(item, dict | list) for item in value.values()) and len(line) < 2 * _WIDTH:
        return line
    lines = (f"{inner}{json.dumps(key)}: {as_json(item, inner)}" for key, item in value.items())
    return "{\n" + ",\n".join(lines) + f"\n{indent}}}"


def _kept_in(path):
    return next(name for top, name in _FOLDERS.items() if path.startswith(f"{top}/"))


def _variables(node, api):
    # An agent marks its live folders with a hash of these.
    keeper = f"{node.state} {'devic.es' if api == 'dra' else node.kubelet.plugins}"
    return {
        "@NODE@": str(node.dir),
        "@KEEPER@": hashlib.sha256(keeper.encode()).hexdigest()[:16],
        "@BOOT@": Path("/proc/sys/kernel/random/boot_id").read_text().strip(),
    }


def _decoded(wire):
    fields = unpack(wire)

    def paths(item):
        return {"container_path": text(item, 1), "host_path": text(item, 2)}

    annotations = {text(item, 1): text(item, 2) for item in map(unpack, fields[4])}
    reply = {
        "envs": {text(item, 1): text(item, 2) for item in map(unpack, fields[1])},
        "mounts": [paths(item) | {"read_only": any(item[3])} for item in map(unpack, fields[2])],
        "devices": [paths(item) | {"permissions": text(item, 3)} for item in map(unpack, fields[3])],
        "annotations": {key: json.loads(value) if value[:1] == "{" else value for key, value in annotations.items()},
    }
    assert _encoded(reply) == wire, "the reply has a field that would be lost"
    return reply


def _encoded(reply):
    def message(*values):
        return pack(*((number, value) for number, value in enumerate(values, 1) if value))

    def as_text(value):
        return value if isinstance(value, str) else json.dumps(value, separators=(",", ":"))

    return pack(
        *((1, message(key, value)) for key, value in reply["envs"].items()),
        *((2, message(*mount.values())) for mount in reply["mounts"]),
        *((3, message(*device.values())) for device in reply["devices"]),
        *((4, message(key, as_text(value))) for key, value in reply["annotations"].items()),
    )


def _in_natural_order(file):
    return [[int(piece) if piece.isdigit() else piece for piece in _pieces(part)] for part in file.parts]


def _pieces(line):
    """Text and numbers in turn."""
    return re.split("([0-9]+)", line)


def _folded(content):
    lines, folded, start = content.splitlines(), [], 0
    while start < len(lines):
        end = start + 1
        while end < len(lines) and _expanded(_run(lines[start], lines[end])) == lines[start : end + 1]:
            end += 1
        if end - start < _SHORTEST_RUN:
            end = start + 1
        folded.append(_run(lines[start], lines[end - 1]))
        start = end
    result = "\n".join(folded) + "\n"
    assert _unfolded(result) == content
    return result


def _run(first, last):
    """The first line, with a range for each number that is a little greater in the last."""
    pieces = []
    for low, high in zip(_pieces(first), _pieces(last), strict=False):
        counts_up = low.isdigit() and high.isdigit() and 0 < int(high) - int(low) < 256
        pieces.append(f"<{low}..{high}>" if counts_up else low)
    return "".join(pieces)


def _expanded(line):
    if not (first := _RANGE.search(line)):
        return [line]
    steps = range(int(first[2]) - int(first[1]) + 1)
    return [_RANGE.sub(lambda found, step=step: str(int(found[1]) + step).zfill(len(found[1])), line) for step in steps]


def _unfolded(content):
    return "\n".join(expanded for line in content.splitlines() for expanded in _expanded(line))
