"""`paths` groups, zipped as generic-device-plugin zips them."""

from collections.abc import Collection, Iterator

from ..device import Device, Node, Skip, attributes_of, container_path
from ..facts import Entry, Facts, printable
from ..glob import is_pattern
from ..spec import Group, PathSpec


def find(number: int, group: Group, facts: Facts, repeated: Collection[str]) -> Iterator[Device | Skip]:
    """`repeated` holds the paths that other groups of the resource name too."""
    columns = []
    for spec in group.paths:
        entries, problems = usable(spec, facts)
        yield from (Skip(number, problem) for problem in problems)
        if entries or not spec.optional:
            columns.append((spec, entries))
    if not columns:
        yield Skip(number, f"none of its optional paths exists: {', '.join(spec.path for spec in group.paths)}")
        return
    rows = min(max(len(entries) for _, entries in columns), *(len(entries) * spec.limit for spec, entries in columns))
    for row in range(rows):
        cells = [(spec, entries[row % len(entries)]) for spec, entries in columns]
        nodes = tuple(
            node for spec, entry in cells for node in nodes_of(spec, entry, spec.limit > 1 or spec.path in repeated)
        )
        seed = "".join(entry.path for _, entry in cells)
        yield Device(seed=seed, slots=group.count, group=number, nodes=nodes, attributes=attributes_of(nodes))
    if rows and (spare := [entry.path for _, entries in columns for entry in entries[rows:]]):
        yield Skip(number, f"{', '.join(spare[:5])} has no partner: another path has fewer matches; raise its limit")


def usable(spec: PathSpec, facts: Facts) -> tuple[list[Entry], list[str]]:
    """The matches that a runtime would take, and what is wrong with the rest."""
    if refusal := facts.refused.get(spec.path):
        return [], [f"{spec.path} is refused: {refusal}; write a narrower glob"]
    entries, problems = [], []
    for entry in facts.paths[spec.path]:
        if problem := _problem(spec, entry):
            problems.append(f"{printable(entry.path)} {problem}")
        else:
            entries.append(entry)
    if not entries and not problems and not spec.optional:
        problems.append(f"nothing matches {spec.path}" if is_pattern(spec.path) else f"{spec.path} does not exist")
    return entries, problems


def nodes_of(spec: PathSpec, entry: Entry, shared: bool = False) -> list[Node]:
    path = container_path(spec.mount_path, entry.path)
    if spec.type == "Mount":
        return [Node(entry, path, mount=True, read_only=spec.read_only, shared=shared)]
    inner = entry.below if spec.expand and entry.kind == "folder" else (entry,)
    return [Node(one, path + one.path.removeprefix(entry.path), spec.permissions, shared=shared) for one in inner]


def _problem(spec: PathSpec, entry: Entry) -> str | None:
    if not entry.path.isprintable():
        return "has a name that is not printable UTF-8"
    if entry.kind == "missing":
        return f"is a dangling link: {printable(entry.resolved)} does not exist"
    if spec.type == "Device" and entry.kind == "file":
        return "is not a device node; use type: Mount to hand out a file"
    if spec.type == "Device" and spec.expand and entry.kind == "folder" and not entry.below:
        return "has no device node below it"
    return None
