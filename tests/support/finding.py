"""Scan and match in this process, for tests that need no running agent."""

import json

from agent.config import flags
from agent.config.load import load
from agent.discovery.scan import scan
from agent.host.root import HostRoot
from agent.matching.matching import find_all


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
