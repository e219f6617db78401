"""`names`: what a pod can ask for, summed over the nodes. No I/O."""

from collections import defaultdict
from collections.abc import Sequence

from msgspec import Struct

from ...dra.naming import class_name
from ...model.text import some
from ...model.view import NodeView, ResourceView
from .asking import Rules
from .report import Report, name_fits
from .terminal import table


class Name(Struct, frozen=True, rename="camel"):
    name: str
    free: int
    slots: int
    nodes: list[str]
    # None where the user may not read the admission policies.
    restricted: bool | None
    # What a namespace needs for a restricted name.
    label: str | None
    # A container's lines for one unit. Where there are none, it takes a claim for the DeviceClass.
    limits: dict[str, int]
    device_class: str | None


def summed(reports: Sequence[Report], rules: Rules, globs: Sequence[str]) -> list[Name]:
    """Returns the names that have a device and fit a glob. Nobody recalls a codec's capitals, so case is ignored."""
    offers: dict[str, list[tuple[str, NodeView, ResourceView]]] = defaultdict(list)
    for report in reports:
        if view := report.view:
            for resource in view.resources:
                if resource.capacity and not resource.counter:
                    offers[resource.name].append((report.node, view, resource))
    lowered = [glob.lower() for glob in globs] or ["*"]
    found = [_name(name, offers[name], rules) for name in sorted(offers) if name_fits(name.lower(), lowered)]
    return [name for name in found if name.limits or name.device_class]


def _name(name: str, offers: list[tuple[str, NodeView, ResourceView]], rules: Rules) -> Name:
    _, view, resource = offers[0]
    lines = (name, rules.counter_to_add(view, resource)) if rules.takes_limit(view, name) else ()
    label = rules.label_for(name)
    return Name(
        name=name,
        free=sum(resource.free for _, _, resource in offers),
        slots=sum(resource.capacity for _, _, resource in offers),
        nodes=sorted({node for node, _, _ in offers}),
        restricted=None if rules.validating is None else bool(label),
        label=label or None,
        limits=dict.fromkeys(filter(None, lines), 1),
        device_class=_class_of(name, rules) if view.api == "dra" else None,
    )


def _class_of(name: str, rules: Rules) -> str | None:
    """A class's title ends with its driver, which need not be the name's domain."""
    if rules.classes is None:
        return class_name(name.partition("/")[0], name)
    titles = (device_class.metadata.name for device_class in rules.classes)
    return next((title for title in titles if title == class_name(title.partition(".")[2], name)), None)


def render(names: Sequence[Name]) -> list[str]:
    """Returns a table, and the lines with which a pod asks for the first name."""
    words = {True: "yes", False: "no", None: "unknown"}
    rows = [(name.name, f"{name.free}/{name.slots}", some(name.nodes), words[name.restricted]) for name in names]
    lines = [*table(("NAME", "FREE", "NODES", "RESTRICTED"), rows).split("\n"), ""]
    first = names[0]
    if first.limits:
        lines += [f"A container asks for {first.name} with:", "  resources:", "    limits:"]
        lines += (f"      {name}: {units}" for name, units in first.limits.items())
    else:
        lines += [f"A ResourceClaim asks for {first.name} with:", "  requests:", "    - name: device"]
        lines.append(f"      exactly: {{deviceClassName: {first.device_class}}}")
    if first.label:
        lines.append(f"Its namespace needs the label {first.label}=true.")
    return lines
