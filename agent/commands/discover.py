"""`discover` prints what this node would offer, and why not more."""

import asyncio
import json
import textwrap
from argparse import Namespace
from collections import defaultdict

import msgspec
from msgspec.structs import replace

from .. import __version__
from ..config.load import Config
from ..config.nodes import choose
from ..config.settings import Settings
from ..host.root import HostRoot
from ..ledger.describe import view_of
from ..matching.auto import Presence
from ..model import names
from ..model.view import DeviceView, NodeView, SkipView
from ..nvidia.driver import is_loaded
from ..runtime.activity import Activity
from .scan import scan_once
from .suggest import suggest
from .text import hardware, table


def main(config: Config, options: Namespace) -> int:
    if options.suggest:
        print(suggest(config.settings), end="")
        return 0
    view = asyncio.run(_look(config, dict(options.label) if options.label else None))
    print(json.dumps(json.loads(msgspec.json.encode(view)), indent=2) if options.json else as_text(view))
    return 0


async def _look(config: Config, labels: dict[str, str] | None) -> NodeView:
    activity = Activity()
    activity.warn("config", *config.warnings)
    settings = await _for_this_node(config.settings, labels, activity)
    about = NodeView(node=settings.node_name, version=__version__, api=settings.api)
    ledger = await scan_once(settings, activity)
    families = [book.family for book in ledger.books.values()]
    has_nvidia = is_loaded(HostRoot(settings.host_root))
    served, activity.absent = Presence().sort_out(families, (), 0, has_nvidia=has_nvidia)
    ledger.update(served, ledger.inventory)
    return view_of(ledger, activity, about)


async def _for_this_node(settings: Settings, labels: dict[str, str] | None, activity: Activity) -> Settings:
    node = settings.node_name
    choice = choose(settings.devices, node, labels)
    why = "pass --node-name"
    if choice.undecided and node:
        from ..cluster import api, own_node

        try:
            choice = choose(settings.devices, node, await own_node.read_labels(settings.kubeconfig, node))
        except api.ApiError as error:
            why = f"{own_node.describe(error)}; or give its labels with --label KEY=VALUE"
    if choice.undecided:
        activity.warn("nodes", f"left out, since they depend on the node: {', '.join(choice.undecided)}; {why}")
    elif not choice.resources:
        activity.warn("nodes", "no entry of the config is for this node")
    return replace(settings, devices=choice.resources)


def as_text(view: NodeView) -> str:
    parts = [table(("RESOURCE", "CAPACITY"), *((resource.name, resource.capacity) for resource in view.resources))]
    if view.devices:
        parts.append(table(("DEVICE OF", "SLOTS", "HEALTH", "NODES", "HARDWARE"), *map(_row, view.devices)))
    probes = [(device.name, probe) for device in view.devices for probe in device.probes]
    waiting = [resource for resource in view.resources if resource.waiting and not resource.parent]
    notes = {
        "Capabilities without a resource name (add them to expose)": _unexposed(view),
        "Probes that failed": [f"{device}: {probe.error}" for device, probe in probes if probe.error],
        "Still waiting": [f"{resource.name}: {resource.waiting}" for resource in waiting],
        "Skipped": [_skip(skip) for skip in view.skipped],
        "Not on this node": [f"{absent.name}: {skip.reason}" for absent in view.absent for skip in absent.skipped[:1]],
        "Warnings": list(view.warnings),
    }
    for title, lines in notes.items():
        if lines:
            parts.append("\n  ".join([f"{title}:", *(line.replace("\n", "\n      ") for line in lines)]))
    return "\n\n".join(parts)


def _row(device: DeviceView) -> tuple[object, ...]:
    paths = " ".join(file.host_path for file in device.nodes)
    health = f"Unhealthy: {device.reason}" if device.reason else "Healthy"
    return device.resource, device.slots, health, paths, hardware(device.attributes)


def _skip(skip: SkipView) -> str:
    group = "" if skip.group is None else f", group {skip.group}"
    remedy = f"\nRemedy: {skip.remedy}" if skip.remedy else ""
    return f"{skip.resource}{group}: {skip.reason}{remedy}"


def _unexposed(view: NodeView) -> list[str]:
    offered = {resource.name for resource in view.resources}
    hidden: dict[str, set[str]] = defaultdict(set)
    for device in view.devices:
        for capability in device.capabilities:
            if names.sub_name(device.resource, capability) not in offered:
                hidden[device.resource].add(capability)
    return [
        textwrap.fill(f"{resource}: {', '.join(sorted(found))}", 110, break_on_hyphens=False, break_long_words=False)
        for resource, found in hidden.items()
    ]
