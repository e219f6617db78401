"""Reads what the chart renders, and runs its Job's check."""

import subprocess
from pathlib import Path

from agent.config import flags, load
from agent.config.settings import Settings
from tests.e2e.lab import AGENT, Object

IN_A_CLUSTER = ("--api-versions=batch/v1/Job", "--kube-version=1.34")
GROUPS = [{"paths": [{"path": "/dev/null"}]}]


def of_kind(objects: list[Object], *kinds: str) -> list[Object]:
    found = [each for each in objects if each["kind"] in kinds]
    return sorted(found, key=lambda each: (each["kind"], each["metadata"]["name"]))


def pod_spec(objects: list[Object], kind: str = "DaemonSet") -> Object:
    (owner,) = of_kind(objects, kind)
    return owner["spec"]["template"]["spec"]


def settings_of(text: str, api: str) -> Settings:
    options, _ = flags.parse(["--api", api])
    return load.load(options, {}, "config.yaml", text.encode()).settings


def config_text(objects: list[Object]) -> str:
    """What the agents get. Helm has read and written it, which can change a number or a boolean."""
    (config_map,) = of_kind(objects, "ConfigMap")
    return config_map["data"]["config.yaml"]


def job_variables(objects: list[Object]) -> dict[str, str]:
    (container,) = pod_spec(objects, "Job")["containers"]
    return {each["name"]: each["value"] for each in container["env"] if "value" in each}


def run_check(objects: list[Object], config: str, folder: Path, **variables: str) -> subprocess.CompletedProcess[str]:
    """Runs the Job's command, with the Job's variables, on this config."""
    (folder / "config.yaml").write_text(config)
    (container,) = pod_spec(objects, "Job")["containers"]
    command = [AGENT, *container["args"], "--config=config.yaml"]
    env = job_variables(objects) | variables
    return subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True, timeout=60, check=False)
