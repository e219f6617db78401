"""`discover`: one scan with its probes, and no kubelet. It writes nothing."""

import asyncio
import json
from argparse import Namespace

from ..config.load import Config
from ..config.settings import Settings
from ..discovery import Discovery, new_ledger
from ..model.activity import Activity
from ..model.ledger import Ledger
from ..model.report import Json, report


def main(config: Config, options: Namespace) -> int:
    if options.suggest:
        from .suggest import suggest

        print(suggest(config.settings), end="")
        return 0
    activity = Activity()
    activity.warn("config", *config.warnings)
    document = report(asyncio.run(scan_once(config.settings, activity)), activity)
    print(json.dumps(document, indent=2) if options.json else describe(document))
    return 0


class _Finished(Exception):
    """Ends the task group, with the probes that are waiting to retry."""


async def scan_once(settings: Settings, activity: Activity) -> Ledger:
    ledger = new_ledger(settings)
    try:
        async with asyncio.TaskGroup() as tasks:
            discovery = Discovery(settings, ledger, activity, tasks, serving=False)
            await discovery.refresh()
            while any(b.family.pending or any(one.pending for one in b.family.devices) for b in ledger.books.values()):
                await discovery.wake.next()
                await discovery.refresh()
            raise _Finished
    except* _Finished:
        pass
    return ledger


def table(*rows: tuple[object, ...]) -> str:
    widths = [max(len(str(cell)) for cell in column) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(f"{cell!s:{w}}" for cell, w in zip(row, widths, strict=True)).rstrip() for row in rows)


def describe(document: Json) -> str:
    parts = [table(("RESOURCE", "CAPACITY"), *((each["name"], each["capacity"]) for each in document["resources"]))]
    if devices := document["devices"]:
        parts.append(table(("DEVICE OF", "SLOTS", "HEALTH", "NODES", "HARDWARE"), *map(_row, devices)))
    notes = {
        "Probes that failed": [
            f"{device['nodes'][0]['hostPath']}: {probe['error']}"
            for device in devices
            for probe in device["probes"]
            if probe["error"]
        ],
        "Skipped": [
            f"{skip['resource']}{'' if skip['group'] is None else ', group ' + str(skip['group'])}: {skip['reason']}"
            for skip in document["skipped"]
        ],
        "Warnings": document["warnings"],
    }
    for title, lines in notes.items():
        if lines:
            parts.append("\n  ".join([f"{title}:", *(line.replace("\n", "\n      ") for line in lines)]))
    return "\n\n".join(parts)


def hardware(seen: dict[str, str]) -> str:
    words = [":".join(filter(None, (seen.get("vendor"), seen.get("product")))), seen.get("productName")]
    words += [f"{key} {seen[key]}" for key in ("serial", "port", "driver") if key in seen]
    return ", ".join(filter(None, words))


def _row(device: Json) -> tuple[object, ...]:
    nodes = " ".join(node["hostPath"] for node in device["nodes"])
    health = f"Unhealthy: {device['reason']}" if device["reason"] else "Healthy"
    return device["resource"], device["slots"], health, nodes, hardware(device["attributes"])
