"""Runs the cluster commands through kubectl, and makes the config entries that their tests use."""

import sys
from pathlib import Path

from tests.e2e.lab import Cluster, Object


def devices(cluster: Cluster, *arguments: str) -> str:
    """As a plugin of kubectl."""
    path = f"PATH={Path(sys.executable).parent}:{cluster.env['PATH']}"
    return cluster.run("env", path, "kubectl", "devices", *arguments)


def at(name: str, path: str, count: int = 1, **more: object) -> Object:
    return {"name": name, "groups": [{"count": count, "paths": [{"path": path}]}], **more}
