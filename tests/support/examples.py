"""The files of deploy/examples, as they are and as a test can run them."""

import re
from pathlib import Path

import yaml

EXAMPLES = Path(__file__).parents[2] / "deploy/examples"
NAMES = sorted(path.stem for path in EXAMPLES.glob("*.yaml"))


def load(name):
    return yaml.safe_load((EXAMPLES / f"{name}.yaml").read_text())


def claims(name):
    """The PersistentVolumeClaims that the example is applied with."""
    path = EXAMPLES / f"volumes/{name.removesuffix('-live')}.yaml"
    return list(yaml.safe_load_all(path.read_text())) if path.exists() else []


def pod_spec(example):
    return example["spec"].get("template", example)["spec"]


def without_claims(example):
    """For a cluster that has no storage."""
    for volume in pod_spec(example).get("volumes", []):
        if volume.pop("persistentVolumeClaim", None):
            volume["emptyDir"] = {}
    return example


def with_last_step(script, step):
    """Replaces the `exec` with which a script starts its application."""
    return re.sub(r"^exec .*\n\Z", step, script, flags=re.MULTILINE)


def with_image(example, image):
    """For an image that lacks the application. The scripts still run, and then idle."""
    spec = pod_spec(example)
    for container in spec.get("initContainers", []) + spec["containers"]:
        container["image"] = image
        if command := container.get("command"):
            command[-1] = with_last_step(command[-1], "echo started; trap exit TERM; sleep 99999 & wait")
    return example
