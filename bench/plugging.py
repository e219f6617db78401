"""What one event costs in CPU, with many `match` resources and many USB devices."""

import time
from contextlib import closing
from functools import partial

from bench.measure import TimingKubelet, cpu_ms, spread
from tests.support.node import Node, matching
from tests.support.protobuf import unpack

RUNS = 5
PER_BUS = 100
# Longer than the agent's pause between two scans.
IDLE_SECONDS = 3


def plug(node, number, resources):
    """A serial adapter, which one of the resources matches."""
    bus, port = number // PER_BUS + 1, number % PER_BUS + 1
    hub = f"/sys/devices/pci0000:00/0000:00:14.0/usb{bus}"
    node.plug(f"{bus}-{port}", f"1234:{number % resources:04x}", port + 1, number, hub=hub, serial=f"S{number}")


def add_record(node, number):
    """A network interface's, as udev writes one for each new pod."""
    draft = node.at(f"/run/udev/data/.#n{number}")
    draft.write_text("E:ID_NET_DRIVER=veth\n")
    draft.rename(draft.with_name(f"n{number}"))


def cost_ms(pid, action):
    """From the action until the agent is idle, so that the scan after a burst counts too."""
    first = last = cpu_ms(pid)
    action()
    while True:
        time.sleep(IDLE_SECONDS)
        now = cpu_ms(pid)
        if now - last < 2:
            return now - first
        last = now


def measure(resources, devices):
    with closing(Node(TimingKubelet)) as node:
        for number in range(devices):
            plug(node, number, resources)
        add_record(node, 0)
        config = [
            matching(f"r{each}", subsystem="tty", vendor="1234", product=f"{each:04x}") for each in range(resources)
        ]
        # Only with a match on properties does the agent follow udev's database.
        config[-1]["groups"][0]["match"]["properties"] = {"DEVNAME": "*"}
        node.kubelet.time(lambda: node.start(*config, "--log-level=warn"), resources)
        node.get("/health")
        cost = partial(cost_ms, node.agent.pid)
        cost(lambda: None)
        plugs = [cost(partial(plug, node, devices + each, resources)) for each in range(RUNS)]
        records = [cost(partial(add_record, node, each + 1)) for each in range(RUNS)]
        assert len(node.status()["devices"]) == devices + RUNS
        (id,) = unpack(unpack(node.kubelet.raw["devic.es/r0"])[1][0])[1]
        node.kubelet.admit("holder", "devic.es/r0", id.decode())
        held = next(device for device in node.status()["devices"] if device["claims"])
        cost(lambda: node.unplug(held["attributes"]["port"]))
        traced = [cost(partial(plug, node, devices + RUNS + each, resources)) for each in range(RUNS)]
        return plugs, traced, records


def run():
    events = "A hotplug | The same, while a held device is away | An unrelated change in udev's database"
    print(f"\n| CPU, ms: median (range, runs) | {events} |\n|---|---|---|---|")
    for resources, devices in ((10, 50), (100, 500)):
        figures = " | ".join(map(spread, measure(resources, devices)))
        print(f"| {resources} `match` resources, {devices} USB devices | {figures} |", flush=True)
