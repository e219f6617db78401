"""The gate: an empty, read-only mount whose source exists only while a grant's hardware is there.

CRI-O passes over a device file that is missing, and a CDI spec has bare device numbers. But no runtime starts a
container without one of its mounts. On the host, each gate is a folder:

    STATE/links/KEY-gate/empty/    what the container gets
    STATE/links/KEY-gate/STAMP     a tethered link to that, named for the device numbers of the moment
    STATE/links/KEY-gate/open      a link to STAMP
    STATE/links/KEY-gate/gate      a link to `open`, which stays while the device is away

A reply names `gate`. It must stay, because containerd and CRI-O make a folder of a source that is missing, but fail at
a link that leads nowhere. A CDI spec names STAMP, so a spec with outdated numbers starts no container. Runtimes make
no folder for that. Containers have these paths for life, so they must not change.
"""

from msgspec.structs import replace

from ..model.device import Node
from ..model.facts import Entry
from ..model.names import digest
from .grant import Grant
from .locate import Location
from .plan import FOLDER, Holding, Link, Plan, tethered


def with_gate(grant: Grant, links_folder: str = "") -> Grant:
    """A grant that has links gets a gate beside them. Another gets one only in `links_folder`, if that is given."""
    folder = next((file.path.rpartition("/")[0] for file in grant.files if file.kind == "link"), links_folder)
    if not folder or not grant.names_hardware:
        return grant
    key = digest(" ".join((grant.resource, grant.seed, *(file.path for file in grant.files))), 16)
    return replace(grant, gate=f"{folder}/{key}-gate")


def gate_mount(grant: Grant, location: Location | None = None) -> Node:
    """With a `location`, it opens only while the device has the numbers that it has there."""
    source = f"{grant.gate}/{_stamp(location) if location and location.files else 'gate'}"
    inside = "/dev/.gate/" + grant.gate.rpartition("/")[2].removesuffix("-gate")
    return Node(Entry(source, source, "folder"), inside, mount=True, read_only=True, placeholder=True)


def add_gate(plan: Plan, holding: Holding) -> None:
    grant, location, folder = holding.grant, holding.location, holding.grant.gate
    if not folder:
        return
    plan.cover(folder, is_known=location is not None)
    if not location:
        return
    plan.add_root(folder.rpartition("/")[0], grant.resource)
    plan.add(f"{folder}/empty", FOLDER)
    plan.add(f"{folder}/gate", Link(f"{folder}/open"))
    # A link is not there before udev has set its device file up.
    linked = (location.files.get(file.path) for file in grant.files if file.kind == "link")
    if location.present and location.files and not any(entry and entry.in_setup for entry in linked):
        stamped = f"{folder}/{_stamp(location)}"
        plan.add(stamped, Link(_tether(location, f"{folder}/empty")))
        plan.add(f"{folder}/open", Link(stamped))


def _tether(location: Location, target: str) -> str:
    return tethered(next(iter(location.files.values())), target)


def _stamp(location: Location) -> str:
    numbers = (f"{entry.major}:{entry.minor}" for entry in location.files.values())
    return digest(" ".join((_tether(location, ""), *numbers)), 16)
