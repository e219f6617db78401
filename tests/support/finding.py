"""Scan and match in this process, for tests that need no running agent."""

import json

from agent.config import flags
from agent.config.load import load
from agent.discovery.scan import scan
from agent.grants.inventory import Inventory
from agent.grants.reply import contents
from agent.host.root import HostRoot
from agent.matching.main_file import with_mount_path
from agent.matching.matching import Found, find_all
from agent.model.facts import Entry, Facts


def found_with(host, *resources, known=(), nvml=None):
    """What the first resource finds, and the identities to remember. A string stands for a preset."""
    entries = [{"preset": each} if isinstance(each, str) else each for each in resources]
    loaded = load(flags.parse([])[0], {}, "c.json", json.dumps({"devices": entries}).encode()).settings.devices
    found, known = find_all(loaded, scan(HostRoot(str(host.root)), loaded, nvml), known, "/state")
    return found[0], known


def found_by(host, *resources, nvml=None):
    found, _ = found_with(host, *resources, nvml=nvml)
    assert all(skip.remedy for skip in found.skipped), found.skipped
    return found


def nodes(found):
    """Each device's nodes, without /dev/."""
    return [[node.entry.path.removeprefix("/dev/") for node in device.nodes] for device in found.devices]


def reasons(found):
    return [skip.reason for skip in found.skipped]


def reply_of(resource, name, devices):
    """The files and variables of a container that gets these devices."""
    return contents(resource, name, {device.key: with_mount_path(resource, name, device) for device in devices})


def inventory_of(families, absent=()):
    """What a survey would have found beside these made-up families. Nothing is at the `absent` paths."""
    facts = Facts(held={path: Entry(path, path, "missing") for path in absent})
    return Inventory(facts, found=[Found(family.resource, family.devices, ()) for family in families])
