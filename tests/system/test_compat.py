"""What generic-device-plugin's binary gave the kubelet, for configs and a host tree that were written for this test."""

import json
from pathlib import Path

import pytest

from tests.support.kubelet import grpc
from tests.support.waiting import until

DATA = json.loads(Path(__file__).with_name("compat_cases.json").read_text())


@pytest.mark.parametrize("case", DATA["cases"], ids=lambda case: case["name"])
def test_same_ids_devices_and_mounts(node, case):
    for path in DATA["tree"]["char_devices"]:
        node.mknod(path)
    for path, content in DATA["tree"]["files"].items():
        node.at(path).write_text(content)
    for path, target in DATA["tree"]["symlinks"].items():
        node.at(path).symlink_to(target)
    arguments = case["args"]
    if file := case.get("file"):
        (node.dir / file["name"]).write_text(file["text"])
        arguments = [*arguments, "--config", node.dir / file["name"]]
    node.start(*arguments, "--listen=", env=case["env"])
    until(lambda: node.kubelet.lists.keys() == case["expect"].keys())
    offered = {name: node.kubelet.healthy(name) for name in case["expect"]}

    def reply_for(name, id):
        """A device that another resource has just given out is free again once the agent sees that no pod has it."""
        return until(lambda: node.kubelet.allocate(name, id), not_yet=(grpc.RpcError,))

    node.kubelet.write_checkpoint()
    replies = {name: {id: reply_for(name, id) for id in ids} for name, ids in offered.items()}
    given = {
        name: {id: {key: reply[key] for key in ("devices", "mounts")} for id, reply in ids.items()}
        for name, ids in replies.items()
    }
    assert given == case["expect"]
