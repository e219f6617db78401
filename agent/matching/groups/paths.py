"""`paths` groups, zipped as generic-device-plugin zips them."""

from collections.abc import Collection, Iterator

from ...model.device import Device, Node, Skip, attributes_of, container_path
from ...model.facts import Entry, Facts, printable
from ...model.glob import is_pattern
from ...model.spec import Group, PathSpec
from .reasons import MOUNT_DEV, none_found, some_of


def find(number: int, group: Group, facts: Facts, repeated: Collection[str]) -> Iterator[Device | Skip]:
    """`repeated` holds the paths that other groups of the resource name too."""
    if group.if_none and not any(facts.paths[spec.path] or spec.path in facts.refused for spec in group.paths):
        yield none_found(number, group.if_none)
        return
    columns = []
    for spec in group.paths:
        entries, problems = sort_out(number, spec, facts)
        yield from problems
        if entries or not spec.optional:
            columns.append((spec, entries))
    if not columns:
        names = ", ".join(spec.path for spec in group.paths)
        yield Skip(number, f"none of its optional paths exists: {names}", _remedy_for_absent(group.paths[0]))
        return
    rows = min(max(len(entries) for _, entries in columns), *(len(entries) * spec.limit for spec, entries in columns))
    for row in range(rows):
        cells = [(spec, entries[row % len(entries)]) for spec, entries in columns]
        nodes = tuple(
            node for spec, entry in cells for node in nodes_of(spec, entry, spec.limit > 1 or spec.path in repeated)
        )
        seed = "".join(entry.path for _, entry in cells)
        yield Device(seed=seed, slots=group.count, group=number, nodes=nodes, attributes=attributes_of(nodes))
    spare = [entry.path for _, entries in columns for entry in entries[rows:]]
    if rows and spare:
        reason = f"{some_of(spare)} has no partner: another path has fewer matches"
        yield Skip(number, reason, "raise the limit of that path, or use a match group, which pairs nodes by hardware")


def sort_out(number: int | None, spec: PathSpec, facts: Facts) -> tuple[list[Entry], list[Skip]]:
    """Returns the matches that a runtime would take, and what is wrong with the rest."""
    if refusal := facts.refused.get(spec.path):
        remedy = "write a narrower glob, with fewer wildcards, and keep it out of folders that link to themselves"
        return [], [Skip(number, f"{spec.path} is refused: {refusal}", remedy)]
    entries, problems = [], []
    for entry in facts.paths[spec.path]:
        if problem := _problem(spec, entry):
            fault, remedy = problem
            problems.append(Skip(number, f"{printable(entry.path)} {fault}", remedy))
        else:
            entries.append(entry)
    if not entries and not problems and not spec.optional:
        reason = f"nothing matches {spec.path}" if is_pattern(spec.path) else f"{spec.path} does not exist"
        problems.append(Skip(number, reason, _remedy_for_absent(spec)))
    return entries, problems


def nodes_of(spec: PathSpec, entry: Entry, shared: bool = False) -> list[Node]:
    path = container_path(spec.mount_path, entry.path)
    if spec.type == "Mount":
        return [Node(entry, path, mount=True, read_only=spec.read_only, shared=shared)]
    inner = entry.below if spec.expand and entry.kind == "folder" else (entry,)
    return [Node(file, path + file.path.removeprefix(entry.path), spec.permissions, shared=shared) for file in inner]


def _remedy_for_absent(spec: PathSpec) -> str:
    if spec.type == "Mount":
        return "create it on the host, and mount it in the agent's pod (the chart's hostMounts)"
    return f"plug the device in or load its driver; if the host has the path, {MOUNT_DEV}"


def _problem(spec: PathSpec, entry: Entry) -> tuple[str, str] | None:
    """Returns what is wrong, and the remedy."""
    if not entry.path.isprintable():
        return "has a name that is not printable UTF-8", "rename it, or name a link to it"
    if entry.kind == "missing":
        return f"is a dangling link: {printable(entry.resolved)} does not exist", _remedy_for_absent(spec)
    if spec.type == "Device" and entry.kind == "file":
        return "is not a device node", "use type: Mount to hand out a file"
    if spec.type == "Device" and spec.expand and entry.kind == "folder" and not entry.below:
        return "has no device node below it", "load the device's driver, or use type: Mount to hand out the folder"
    return None
