"""Names on the host that are not UTF-8 break nothing that reads the agent."""

import json
import os

from tests.support.node import matching, paths
from tests.support.waiting import until

ODD = os.fsdecode(b"caf\xe9")
FILES = {"name": "files", "groups": [{"paths": [{"path": "/srv/current", "type": "Mount"}]}]}
CONFIG = FILES, paths("linked", "/dev/radio"), paths("globbed", "/dev/caf*"), matching("stick", subsystem="tty")


def strictly(text):
    """Python's JSON takes a lone surrogate, which many other readers refuse."""
    document = json.loads(text)
    json.dumps(document, ensure_ascii=False).encode()
    return document


def make_odd_names(node):
    node.at(f"/srv/{ODD}").write_text("")
    node.link("/srv/current", f"/srv/{ODD}")
    node.mknod(f"/dev/{ODD}")
    node.link("/dev/radio", f"/dev/{ODD}")
    node.plug("1-1", "10c4:ea60", 4, 0, product="Stick", serial="A")
    node.link(f"/dev/serial/by-id/usb-{ODD}", "/dev/ttyUSB0")
    node.link(f"/dev/serial/by-path/{ODD}", "/dev/ttyUSB0")
    node.gpu(128, "H264High:VLD")
    node.link(f"/dev/dri/by-path/{ODD}", "/dev/dri/renderD128")
    node.mknod(f"/dev/dri/renderD{ODD}", 226)
    node.mknod(f"/dev/ttyS{ODD}")


def test_the_routes_the_log_and_events(node, api):
    make_odd_names(node)
    flags = "--events", "--node-labels", "--usage", "--node-name=pi"
    node.start(*CONFIG, "--preset=dri", *flags, "--kubeconfig", api.kubeconfig(node.dir / "kubeconfig"))
    node.offers(files=1, linked=1, stick=1)
    for name in ("files", "linked", "stick"):
        node.kubelet.admit(name, f"devic.es/{name}")
    until(lambda: {claim["pod"] for claim in node.claims()} == {"files", "linked", "stick"})
    (files,) = [device for device in node.status()["devices"] if device["resource"] == "devic.es/files"]
    assert files["nodes"][0]["resolved"] == r"/srv/caf\xe9"

    def read_all():
        answers = {route: node.get(route) for route in ("/devices", "/hardware", "/usage", "/metrics", "/readyz")}
        assert {route: status for route, (status, _) in answers.items()} == dict.fromkeys(answers, 200)
        for route in ("/devices", "/hardware", "/usage"):
            strictly(answers[route][1])

    read_all()
    node.at(f"/dev/{ODD}").unlink()
    node.at(f"/srv/{ODD}").unlink()
    until(lambda: sum(event["reason"] == "DeviceLost" for event in list(api.events.values())) == 4)
    read_all()
    strictly(json.dumps(list(api.events.values())))
    assert r"caf\\xe9" in node.log()
    for line in node.log().splitlines():
        strictly(line)


def test_discover(node):
    make_odd_names(node)
    view = node.discover(*CONFIG)
    assert r"/dev/caf\xe9" in [device["nodes"][0]["resolved"] for device in view["devices"]]
    strictly(json.dumps(view))
