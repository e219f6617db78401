"""A made-up cluster for `adopt`: devices as agents describe them, and a conversion against those."""

import json

from agent.cluster.objects import Metadata, Node
from agent.commands.remote.adopt.convert import Setting, convert
from agent.commands.remote.adopt.scope import Site
from agent.commands.remote.adopt.workload import by_owner, workload_of
from agent.commands.remote.asking import Rules
from agent.commands.remote.report import Answer
from agent.discovery.hardware.listing import Item, Listing
from agent.model.view import NodeView, PathView
from tests.support.host_path import running
from tests.support.sample_views import device, resource


def files(*paths, inside=None):
    return tuple(
        PathView(host_path=path, container_path=inside or path, link=None, mode="0660", gid=0) for path in paths
    )


def gpu(vendor="intel", number=0, codecs=(), product="1", **fields):
    paths = files(f"/dev/dri/card{number}", f"/dev/dri/renderD{128 + number}")
    fields = {"slots": 10, "portable": True, "interchangeable": True, "capabilities": (vendor, *codecs)} | fields
    fields["usual_names"] = {"/dev/dri/renderD128": paths[1].host_path}
    seen = {"bus": "pci", "vendor": vendor, "product": product}
    return device(fields.pop("of", "dri"), paths[1].host_path, nodes=paths, attributes=seen, **fields)


def stick(serial="A1", tty=0, **fields):
    seen = {"bus": "usb", "vendor": "10c4", "product": "ea60", "serial": serial, "port": f"1-{tty}", "interface": "00"}
    path = f"/dev/ttyUSB{tty}"
    fields = {"portable": True, "capabilities": (f"sn-{serial}",), "nodes": files(path, inside="/dev/zigbee")} | fields
    return device("zigbee", path, attributes=seen, **{"mount_path": "/dev/zigbee"} | fields)


def raw(of="coral", address=5):
    path = f"/dev/bus/usb/001/{address:03}"
    return device(of, path, live=True, interchangeable=of == "coral", attributes={"bus": "usb", "port": f"1-{address}"})


def by_id(serial):
    return f"/dev/serial/by-id/usb-Acme_{serial}-if00-port0"


def answers(devices, api):
    """What an agent with those devices says on /devices and /hardware."""
    resources, items, links = {}, {}, {}
    for offered in devices:
        parent = offered.resource.partition("/")[2]
        resources[parent] = resource(parent)
        for capability in offered.capabilities:
            resources[parent, capability] = resource(f"{parent}-{capability}", parent, needs=(capability,))
            if api != "dra":
                resources[parent, "slots"] = resource(f"{parent}.slots", parent, counter=True)
        paths = tuple(path.host_path for path in offered.nodes)
        items[paths] = Item(
            name=offered.name, attributes=offered.attributes, nodes=paths, resources=(offered.resource,)
        )
        if serial := offered.attributes.get("serial"):
            links[paths[0]] = (by_id(serial),)
    view = NodeView(api=api, resources=tuple(resources.values()), devices=tuple(devices))
    return view, Listing(hardware=tuple(items.values()), links=links)


def adopted(document, on="", chosen=(), rules=None, labels=None, api="device-plugin", further=(), **nodes):
    """`on` has the letters of the nodes where it runs. Each keyword is a node with its devices.

    `further` are Nodes, or None for a user who may list none.
    """
    said = {name: answers(devices, api) for name, devices in nodes.items()}
    hosts = {name: Node(Metadata(name, labels={"kubernetes.io/hostname": name})) for name in nodes}
    hosts |= {node.metadata.name: node for node in further or ()}
    reports = [Answer(name, name, view) for name, (view, _) in said.items()]
    listings = [Answer(name, name, listing) for name, (_, listing) in said.items()]
    reports += [Answer(name, name, error="did not answer") for name in hosts if name not in said]
    site = Site(reports, listings, [] if further is None else list(hosts.values()), rules or Rules())
    pods = by_owner(workload_of(running(document, node), "") for node in on)
    before = json.dumps(document)
    result = convert(workload_of(document, ""), Setting(site, pods, {"default": labels or {}}, chosen, int))
    assert json.dumps(document) == before
    return result
