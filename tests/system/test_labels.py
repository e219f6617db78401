"""--node-labels against a stand-in API server on loopback."""

import pytest

from agent.cluster.labels import ANNOTATION
from tests.support.node import matching, paths
from tests.support.waiting import until

STICK, FUSE = paths("stick", "/dev/ttyUSB*"), paths("fuse", "/dev/fuse")


def start(node, api, *args):
    node.start("--node-labels", "--node-name=pi", "--kubeconfig", api.kubeconfig(node.dir / "kubeconfig"), *args)


def true(*names):
    return {f"devic.es/{name}": "true" for name in names}


@pytest.mark.slow
def test_a_label_comes_and_goes_with_its_hardware_and_others_stay(node, api):
    foreign = true("by-hand", "fuse") | {"role": "media"}
    api.edit_node(labels=foreign)
    node.mknod("/dev/fuse")
    node.mknod("/dev/ttyUSB0")
    start(node, api, STICK, FUSE, paths("absent", "/dev/absent"))
    until(lambda: api.node["labels"] == foreign | true("stick"))
    node.at("/dev/fuse").unlink()
    node.at("/dev/ttyUSB0").unlink()
    until(lambda: api.node["labels"] == foreign)
    assert api.node["annotations"] == {}


@pytest.mark.slow
def test_after_a_restart_what_the_config_lost_goes_and_what_waits_for_a_probe_stays(node, api):
    gpu = paths("gpu", "/dev/gpu", probes=[{"command": [node.program("probe", "echo fast")]}])
    node.mknod("/dev/gpu")
    node.mknod("/dev/fuse")
    start(node, api, gpu, FUSE)
    until(lambda: api.node["labels"] == true("gpu", "gpu-fast", "fuse"))
    node.kill()
    node.program("probe", f"until [ -e {node.dir}/go ]; do sleep 0.05; done; echo slow")
    start(node, api, gpu)
    until(lambda: "devic.es/fuse" not in api.node["labels"])
    assert api.node["labels"] == true("gpu", "gpu-fast")
    (node.dir / "go").touch()
    until(lambda: api.node["labels"] == true("gpu", "gpu-slow"))


def test_a_device_that_is_away_for_a_moment_keeps_its_label(node, api):
    node.mknod("/dev/ttyUSB0")
    start(node, api, STICK, FUSE)
    until(lambda: api.node["labels"] == true("stick"))
    node.at("/dev/ttyUSB0").unlink()
    node.offers(stick=0)
    node.mknod("/dev/fuse")
    until(lambda: "devic.es/fuse" in api.node["labels"])
    assert api.node["labels"] == true("stick", "fuse")


@pytest.mark.parametrize("live", [True, "all"])
@pytest.mark.slow
def test_a_live_holder_keeps_its_label_while_its_device_is_away(node, api, live):
    stick = matching("stick", subsystem="tty")
    stick["groups"][0]["live"] = live
    node.plug("1-2", "10c4:ea60", 2, 0, serial="A1")
    node.mknod("/dev/fuse")
    start(node, api, stick, FUSE)
    node.offers(stick=1)
    node.kubelet.admit("zigbee", "devic.es/stick")
    until(lambda: api.node["labels"] == true("stick", "fuse"))
    node.unplug("1-2")
    until(lambda: not any(each["nodes"] and each["present"] for each in node.status()["devices"] if each["live"]))
    node.at("/dev/fuse").unlink()
    until(lambda: "devic.es/fuse" not in api.node["labels"])
    assert api.node["labels"] == true("stick")
    node.kubelet.finished.add("zigbee")
    until(lambda: api.node["labels"] == {})


@pytest.mark.parametrize(("verb", "status"), [("get", 0), ("patch", 403)])
def test_a_server_that_fails_is_a_warning_and_changes_nothing_else(node, api, verb, status):
    api.failures[verb] = [status] * 100
    node.mknod("/dev/fuse")
    start(node, api, FUSE)
    until(lambda: "labels are not updated" in "".join(node.status()["warnings"]))
    node.offers(fuse=1)
    api.failures.clear()
    until(lambda: api.node["labels"] == true("fuse"))
    until(lambda: not node.status()["warnings"])


def test_a_label_that_someone_sets_between_the_read_and_the_write_is_theirs(node, api):
    answer = api.answer

    def overtaken(verb, *rest):
        if verb == "patch" and not api.node["labels"]:
            api.edit_node(labels={"devic.es/fuse": "no"})
        return answer(verb, *rest)

    api.answer = overtaken
    node.mknod("/dev/fuse")
    node.mknod("/dev/ttyUSB0")
    start(node, api, STICK, FUSE)
    until(lambda: api.node["labels"] == true("stick") | {"devic.es/fuse": "no"})
    assert api.node["annotations"] == {ANNOTATION: "devic.es/stick"}
    assert "not updated" not in node.log()
