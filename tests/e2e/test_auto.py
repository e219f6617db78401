"""`presets: [auto]` through the chart, in an image without vainfo."""

import pytest
import yaml

from tests.e2e.image_chart import DEPLOY, install, ready_agent
from tests.e2e.lab import AGENT, pod, until


# The names differ, since Kubernetes 1.34 keeps DRA from one that a device plugin has served.
@pytest.mark.parametrize(("api", "domain"), [("device-plugin", "auto.example"), ("dra", "auto-dra.example")])
def test_a_pod_waits_for_hardware_that_comes_later(node, api, domain):
    values = yaml.safe_load((DEPLOY / "values/unattended.yaml").read_text())
    values |= {"api": api, "config": {"domain": domain, "presets": ["auto"]}}
    install(node, "slim", **values)
    address = ready_agent(node)["status"]["podIP"]
    name = f"{domain}/rockchip"
    node.apply(pod("user", {name: 1}, "test -c /dev/mpp_service"))
    until(lambda: "/dev/mpp_service does not exist" in node.run(AGENT, "why", "user"), "why to name what is missing")
    assert name not in [each["name"] for each in node.status(address)["resources"]]
    node.mknod("/dev/mpp_service", 1, 3)
    node.wait_phase("user", "Succeeded")
    assert node.status(address)["warnings"] == []
