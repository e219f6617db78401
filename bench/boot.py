"""Whether a host service is in time for the kubelet, at the reboots of a stock node that is kept busy."""

import os

from tests.e2e import lab, mishaps
from tests.e2e.image_chart import new_cluster
from tests.stock.host_service import host_service
from tests.stock.node import stock_node, until
from tests.support.node import paths

RUNS = 3
NAMES = "abcd"
CONFIG = {"devices": [paths(name, "/dev/null", count=2) for name in NAMES]}
# Each is a service of its own, with the same share of the one CPU as the kubelet's.
LOOPS = 4
BUSY = """
[Unit]
After=kubelet.service
[Service]
ExecStart=sh -c 'while :; do :; done'
[Install]
WantedBy=multi-user.target
"""
# The drop-in of each case, and the service that gets it.
CASES = {
    "No CPUWeight": ("device-agent", "CPUWeight="),
    "The unit": ("device-agent", ""),
    "The unit's for the kubelet too": ("kubelet", "CPUWeight=10000"),
}


def pods_lost(node):
    cluster = node.cluster
    # Bare pods, so that one which fails stays Failed.
    cluster.kubectl("delete", "pods", "--field-selector=status.phase=Failed")
    cluster.apply(*(mishaps.bare_pod(name, f"devic.es/{name}", node) for name in NAMES))
    until(lambda: len(mishaps.running(cluster)) == len(NAMES), "the pods to run")
    before = set(mishaps.running(cluster).values())
    node.reboot()
    until(lambda: node.sh("journalctl -b -q -u kubelet -g 'SyncLoop .PLEG'"), "the kubelet to be past its admissions")
    node.sh("systemctl stop 'busy@*'")

    def lost():
        return list(cluster.phases().values()).count("Failed")

    until(lambda: lost() + len(set(mishaps.running(cluster).values()) - before) == len(NAMES), "each pod's fate")
    return lost()


def run():
    lab.install_tools()
    print("\n| A busy boot | Pods lost | Load |", flush=True)
    print("|---|---|---|")
    with new_cluster() as cluster, stock_node(cluster) as node, host_service(node, CONFIG):
        node.sh("cat >/etc/systemd/system/busy@.service", BUSY)
        node.sh(f"systemctl -q enable busy@{{1..{LOOPS}}}")
        for _ in range(RUNS):
            for name, (service, setting) in CASES.items():
                drop_in = f"/etc/systemd/system/{service}.service.d/weight.conf"
                node.sh(f"install -D -m 644 /dev/stdin {drop_in}", f"[Service]\n{setting}\n")
                print(f"| {name} | {pods_lost(node)} | {os.getloadavg()[0]:.1f} |", flush=True)
                node.sh(f"rm {drop_in}")
