"""Configs of live devices, and what a container sees through a reply for one."""

import os
import stat
from pathlib import Path

from tests.support import as_user
from tests.support.waiting import until

NAME = "devic.es/radio"


def live(name="radio", how=True, count=1, mount_path="/dev/radio/tty", **match):
    group = {"live": how, "count": count, "match": match or {"subsystem": "tty", "vendor": "10c4"}}
    return {"name": name, "groups": [group | ({"mountPath": mount_path} if mount_path else {})]}


def numbers(path):
    info = as_user.lstat(path)
    return (os.major(info.st_rdev), os.minor(info.st_rdev)) if stat.S_ISCHR(info.st_mode) else None


def seen(reply):
    """The nodes in the container's bound folders. None while one is being changed."""
    found = {}
    try:
        for mount in reply["mounts"]:
            for path in Path(mount["host_path"]).rglob("*"):
                if node := numbers(path):
                    found[f"{mount['container_path']}/{path.relative_to(mount['host_path'])}"] = node
    except FileNotFoundError:
        return None
    return found


def sees(reply, wanted):
    until(lambda: seen(reply) == wanted)


def may_open(reply):
    return {numbers(device["host_path"]) for device in reply["devices"]}


def admitted(node, config, resource, size=1):
    config.start(resource)
    until(lambda: len(node.kubelet.free(f"devic.es/{resource['name']}")) >= size)
    return node.kubelet.admit("a", f"devic.es/{resource['name']}", size=size)
