"""--api dra: who holds a claim, and what an edit of the config leaves to it."""

import pytest

from tests.support.dra import STICK
from tests.support.edits import Config
from tests.support.waiting import until


def holders(node):
    return sorted((claim["pod"], claim["podUid"]) for claim in node.claims())


def test_shared_claim_lists_each_of_its_pods(rig, node):
    node.plug("1-1", "10c4:ea60", 4, 0)
    rig.allocate("a", *rig.start(STICK, devices=1))
    rig.prepare("a")
    pods = rig.api.claims["a"]["status"]["reservedFor"]
    pods.append({"resource": "pods", "name": "b", "uid": "pod-b"})
    until(lambda: holders(node), equals=[("a", "pod-a"), ("b", "pod-b")])
    assert node.status()["devices"][0]["used"] == 1
    del pods[0]
    until(lambda: holders(node), equals=[("b", "pod-b")])


@pytest.mark.parametrize("how", ["reload", "restart"])
def test_renamed_resource_publishes_a_held_stick_only_once_it_is_free(rig, node, how):
    node.plug("1-1", "10c4:ea60", 4, 0, serial="A1")
    config = Config(node)
    config.write(STICK)
    rig.allocate("a", *rig.start("--config", config.path, devices=1))
    rig.prepare("a")
    if how == "restart":
        node.kill()
    config.write(STICK | {"name": "radio"})
    if how == "restart":
        rig.start("--config", config.path)

    def radios():
        return [device for device in rig.api.devices() if device["name"].startswith("radio")]

    def free():
        return {each["name"]: each["free"] for each in node.status()["resources"] if each["registered"]}

    until(lambda: free().get("devic.es/radio"), equals=0)
    assert not radios()
    assert rig.nodes("a") == {"/dev/ttyUSB0": (188, 0)}
    rig.unprepare("a")
    until(radios)
