"""One pass from the host to families: scan, match, links, probe results. It blocks, so it runs in a thread."""

from collections.abc import Mapping, Sequence

from msgspec import Struct
from msgspec.structs import replace

from .host.root import HostRoot
from .host.scan import scan
from .host.state import State
from .model.device import Device, Family, Node, ProbeResult
from .model.facts import Nvml
from .model.inventory import compose, overlaps
from .model.matching import Found, find_all
from .model.spec import Resource
from .probes.runner import Job, results_for

RETIRED = "the resource was removed from the config; it stays until its holders end"


class Request(Struct, frozen=True, kw_only=True):
    resources: Sequence[Resource]
    # Removed from the config, and still held.
    retired: Sequence[Resource]
    host_root: str
    probed: Mapping[Job, ProbeResult]
    nvml: Nvml | None
    no_sub_resources: str | None
    max_names: int
    write_state: bool
    before: Mapping[str, Family]


class Survey(Struct, frozen=True):
    families: list[Family]
    jobs: dict[Job, Device]
    # Where a change would give another survey.
    folders: list[str]
    warnings: list[str]


def survey(request: Request, state: State) -> Survey:
    root, resources = HostRoot(request.host_root), [*request.resources, *request.retired]
    facts = scan(root, resources, request.nvml)
    found, state.identities = find_all(resources, facts, state.identities, state.folder)
    failed: set[str] = set()
    warnings: list[str] = []
    if request.write_state:
        nodes = (node for each in found for device in each.devices for node in device.nodes + device.extras)
        failed, warnings = state.sync(nodes, [group for each in resources for group in each.groups])
    jobs: dict[Job, Device] = {}

    def finished(each: Found, device: Device, retired: bool) -> Device:
        if failed:
            extras = tuple(node for node in device.extras if node.link not in failed)
            device = replace(device, nodes=tuple(_unlinked(node, failed) for node in device.nodes), extras=extras)
        probes = results_for(each.resource.probes, device, facts, request.probed, jobs)
        return replace(device, probes=probes, withheld=RETIRED if retired else device.withheld)

    found = [
        replace(each, devices=tuple(finished(each, device, n >= len(request.resources)) for device in each.devices))
        for n, each in enumerate(found)
    ]
    families = compose(
        found, no_sub_resources=request.no_sub_resources, nvml_pending=not request.nvml, limit=request.max_names
    )
    families = [_reused(family, request.before.get(family.name)) for family in families]
    return Survey(families, jobs, [root.local(folder) for folder in root.consulted], warnings + overlaps(families))


def _unlinked(node: Node, failed: set[str]) -> Node:
    return replace(node, link=None, placeholder=False) if node.link in failed else node


def _reused(family: Family, before: Family | None) -> Family:
    """Keeps the objects that have not changed, so that the loop compares by identity and hashes no ID."""
    old = {device.key: device for device in before.devices} if before else {}
    devices = tuple(same if (same := old.get(device.key)) and same == device else device for device in family.devices)
    for device in devices:
        _ = device.ids
    family = replace(family, devices=devices)
    return before if before and before == family else family
