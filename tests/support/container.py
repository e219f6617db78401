"""Which hardware a container would reach, going by its reply and the files on a scratch node alone.

A test names each piece of hardware by a file `label` in its sysfs folder, which the agent does not read.
"""

import json
import os
import signal
import stat
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

from tests.support import as_user
from tests.support.waiting import until

# The resource that `catch_up` needs in the agent's config.
MARKER = {"name": "marker", "groups": [{"paths": [{"path": "/dev/marker*"}]}]}
_MAX_LINKS = 40


def hardware_behind(node, reply):
    """The labels of the hardware that a container which starts now would have device files of."""
    return {_label(node, *numbers) for numbers in device_files(node, reply).values()} - {None}


def device_files(node, reply):
    """By path in the container: the kind, major and minor of each device file."""
    found, covered = {}, set()
    for mount in reply["mounts"]:
        for path, file in _files_below(mount["container_path"], _resolve(node, mount["host_path"])):
            covered.add(path)
            found[path] = _numbers(file)
    for device in reply["devices"]:
        # A runtime makes no device file where a mount has a file already.
        if device["container_path"] in covered:
            continue
        if "numbers" in device:
            found[device["container_path"]] = device["numbers"]
        else:
            files = _files_below(device["container_path"], _resolve(node, device["host_path"]))
            found |= {path: _numbers(file) for path, file in files}
    return {path: numbers for path, numbers in found.items() if numbers}


def can_start(node, reply):
    """Whether each mount has its source. A runtime may pass over a missing device file, but not over such a mount."""
    return all(_resolve(node, mount["host_path"]) for mount in reply["mounts"])


def follow(path):
    """The file that a path in a scratch node's state folder leads to now, or None."""
    folder = next(parent for parent in Path(path).parents if (parent / "host").is_dir())
    return _resolve(SimpleNamespace(dir=folder, root=folder / "host"), str(path))


def leads_to(link):
    """The host's own path that a link of the agent's leads to now, or None."""
    file = follow(link) if os.path.islink(link) else None
    return file and "/" + str(file).partition("/host/")[2]


def reply_from_cdi(folder, cdi_ids):
    """What a runtime would find for these CDI devices now, in the shape of a device plugin's reply."""
    reply = {"devices": [], "mounts": []}
    for file in folder.glob("*.json"):
        try:
            spec = json.loads(file.read_text())
        except FileNotFoundError:
            continue
        for device in spec["devices"]:
            if f"{spec['kind']}={device['name']}" not in cdi_ids:
                continue
            for entry in device["containerEdits"].get("deviceNodes", []):
                given = {"container_path": entry["path"], "host_path": entry.get("hostPath", entry["path"])}
                if "major" in entry:
                    given["numbers"] = ("block" if entry["type"] == "b" else "char", entry["major"], entry["minor"])
                reply["devices"].append(given)
            for entry in device["containerEdits"].get("mounts", []):
                reply["mounts"].append({"container_path": entry["containerPath"], "host_path": entry["hostPath"]})
    return reply


def catch_up(node):
    """Returns once the agent has acted on all that came before. The second scan starts after the first has ended."""
    for _ in range(2):
        earlier = list(node.at("/dev").glob("marker*"))
        path = f"/dev/marker{max((int(file.name.removeprefix('marker')) for file in earlier), default=0) + 1}"
        node.mknod(path, 61, 0)
        for file in earlier:
            file.unlink()
        until(lambda path=path: f'"{path}"' in node.get("/devices")[1], what=f"{path} in /devices")


@contextmanager
def all_at_once(node):
    """Stops the agent meanwhile, which spares it a scan for each file and the sight of half a device."""
    node.agent.send_signal(signal.SIGSTOP)
    try:
        yield
    finally:
        node.agent.send_signal(signal.SIGCONT)


def _resolve(node, path):
    """Follows links as the host's kernel would, for which `node.root` is /. None if the path leads nowhere."""
    current, names, links = node.root, path.split("/"), 0
    while names:
        # The agent's own folders lie beside the made-up host, and have the same path for both.
        rest = "/" + "/".join(filter(None, names))
        if current == node.root and rest.startswith(f"{node.dir}/"):
            current, names = node.dir, rest.removeprefix(f"{node.dir}/").split("/")
        name = names.pop(0)
        if name == "..":
            current = current if current == node.root else current.parent
            continue
        current /= name
        try:
            target = os.readlink(current)
        except (FileNotFoundError, NotADirectoryError):
            return None
        except OSError:
            continue
        links += 1
        if links > _MAX_LINKS:
            return None
        current = node.root if target.startswith("/") else current.parent
        names = target.split("/") + names
    return current


def _files_below(container_path, file):
    if file is None:
        return
    yield container_path, file
    for folder, _, names in os.walk(file):
        for name in names:
            yield f"{container_path}/{Path(folder, name).relative_to(file)}", Path(folder, name)


def _numbers(file):
    try:
        info = as_user.lstat(file)
    except FileNotFoundError:
        return None
    if not stat.S_ISCHR(info.st_mode) and not stat.S_ISBLK(info.st_mode):
        return None
    return "block" if stat.S_ISBLK(info.st_mode) else "char", os.major(info.st_rdev), os.minor(info.st_rdev)


def _label(node, kind, major, minor):
    """None where no hardware has these numbers."""
    link = node.root / f"sys/dev/{kind}/{major}:{minor}"
    if not link.exists():
        return None
    folder = link.resolve()
    for place in (folder, *folder.parents):
        if (place / "label").exists():
            return (place / "label").read_text().strip()
    return f"unlabelled {folder.name}"
