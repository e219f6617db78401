"""Why the scheduler finds no node for a pod."""

from collections.abc import Iterator

from msgspec import Struct

from ...cluster.placement import obstacle
from ...cluster.restricted import LABEL_COMMAND
from ...cluster.verdicts import is_over_quota, waits_for_claim, why_unscheduled
from ...dra.naming import class_name
from ...model import names
from .case import Case, Finding, of_refused_creation, of_restriction
from .report import resource_named, some
from .spelling import Vocabulary
from .supply import explain, shortages


class Want(Struct, frozen=True):
    name: str
    amount: int
    # The DeviceClass by which a claim asks for it. Empty for a line in a container's limits.
    device_class: str = ""
    # The claim narrows the choice in ways that only the scheduler can work out.
    choosy: bool = False


def findings(case: Case, vocabulary: Vocabulary) -> list[Finding]:
    """Empty where nothing of ours stands in the way."""
    if restricted := of_restriction("The scheduler cannot give the pod its device", scheduler_says(case)):
        return [restricted]
    barred = {node.metadata.name: why for node in case.nodes if (why := obstacle(case.pod, node))}
    allowed = {report.node for report in case.reports} - barred.keys()
    found = list(_missing_claims(case))
    counters = {names.slots_name(parent) for parent in vocabulary.parents}
    of_counters: list[Finding] = []
    met = []
    for choices in _needs(case, vocabulary):
        results = [name_trouble(case, vocabulary, want) or _unmet(case, want, barred) for want in choices]
        if not all(results):
            met.append(choices[results.index(None)])
        elif choices[0].name in counters:
            of_counters += filter(None, results)
        else:
            found += filter(None, results)
    # A counter's trouble mostly echoes that of the name that it counts.
    return found or of_counters or list(_despite_supply(case, met, allowed))[:1]


def _needs(case: Case, vocabulary: Vocabulary) -> Iterator[list[Want]]:
    """Each is a list of choices, of which one will do."""
    for name, amount in case.limits.items():
        yield [Want(name, amount)]
    mine = _claim_names(case).values()
    for claim in case.claims or ():
        # A claim that the pod shares with another has its devices already.
        if claim.metadata.name in mine and not claim.status.allocation:
            devices = claim.spec.devices
            for request in devices.requests:
                yield [
                    Want(
                        _name_behind(case, vocabulary, ask.device_class_name),
                        0 if ask.admin_access else ask.count,
                        ask.device_class_name,
                        bool(ask.selectors or ask.capacity or devices.constraints),
                    )
                    for ask in ([request.exactly] if request.exactly else request.first_available)
                ]


def _name_behind(case: Case, vocabulary: Vocabulary, title: str) -> str:
    name = vocabulary.behind_class(title)
    existing = next((each for each in case.classes or () if each.metadata.name == title), None)
    # A class of the user's own can be called anything.
    if existing and not vocabulary.knows(name):
        return existing.spec.extended_resource_name or title
    return name


def _claim_names(case: Case) -> dict[str, str]:
    """By the pod's own name for each. Empty for one that is yet to be made from its template."""
    pod = case.pod
    return {
        each.name: each.resource_claim_name for each in pod.spec.resource_claims + pod.status.resource_claim_statuses
    }


def _missing_claims(case: Case) -> Iterator[Finding]:
    if case.claims is None:
        yield Finding("claim", "The pod's ResourceClaims cannot be read.", "Ask for the right to list resourceclaims.")
        return
    present = {claim.metadata.name for claim in case.claims}
    failures = [each.message for each in case.events if each.reason == "FailedResourceClaimCreation"]
    for own, name in _claim_names(case).items():
        if not name and failures and (is_over_quota(failures[-1]) or LABEL_COMMAND.search(failures[-1])):
            yield of_refused_creation(f"The pod's claim {own}", failures[-1], case.pod.metadata.namespace)
        elif not name:
            text = f"No ResourceClaim has been made for the pod's claim {own}."
            remedy = "Check that its ResourceClaimTemplate exists in the pod's namespace."
            yield Finding("claim", text, remedy, tuple(failures[-1:]))
        elif name not in present:
            yield Finding("claim", f"The ResourceClaim {name} does not exist.", "Make it in the pod's namespace.")


def name_trouble(case: Case, vocabulary: Vocabulary, want: Want) -> Finding | None:
    """For a name that no hardware would bring."""
    if vocabulary.knows(want.name) or _is_offered_by_others(case, want):
        return None
    spelled = want.device_class or want.name
    if near := vocabulary.nearest(want.name):
        lines = () if near in vocabulary.offered else ("no node offers the suggested name at present either",)
        if want.device_class:
            near = class_name(_driver_for(near, vocabulary), near)
        return Finding("mistyped", f"{spelled} is not a name that any agent has.", f"Did you mean {near}?", lines)
    if vocabulary.parent_of(want.name):
        return None
    if want.name.partition("/")[0] not in vocabulary.domains:
        return Finding(
            "not-ours", f"No node offers {spelled}, and it is no name of the agents.", "Check its own plugin."
        )
    remedy = f"Add it to the agents' config, or use one of {some(vocabulary.parents, 8)}."
    return Finding("unknown-name", f"No agent is configured with {spelled}.", remedy)


def _driver_for(name: str, vocabulary: Vocabulary) -> str:
    """The agents' domain, which a resource such as nvidia.com/gpu need not have. Most of their names do."""
    domains = [each.partition("/")[0] for each in vocabulary.parents]
    return max([name.partition("/")[0], *domains], key=domains.count)


def _is_offered_by_others(case: Case, want: Want) -> bool:
    """By another plugin or driver, or by an agent that has not answered."""
    if want.device_class:
        return case.classes is None or any(each.metadata.name == want.device_class for each in case.classes)
    if any(each.spec.extended_resource_name == want.name for each in case.classes or ()):
        return True
    amounts = [(report, case.allocatable(report.node, want.name)) for report in case.reports]
    return any(amount or (report.silent and amount is not None) for report, amount in amounts)


def _unmet(case: Case, want: Want, barred: dict[str, str]) -> Finding | None:
    by_node = shortages(case, want.name, want.amount)
    if all(each and each.cause == "unknown-name" for each in by_node.values()):
        return None
    # An agent takes its label off a node that cannot offer the name, so there the shortage is what bars the pod.
    by_label = want.name in case.pod.spec.node_selector
    short = {node: each for node, each in by_node.items() if each and (by_label or node not in barred)}
    if any(node not in barred and not each for node, each in by_node.items()):
        return _class_trouble(case, want)
    if elsewhere := [f"{node} has it free, but {barred[node]}" for node, each in by_node.items() if not each]:
        text = f"{want.name} is free only where the pod may not run."
        lines = (*elsewhere[:3], *(explain(want.name, short).details if short else ()))
        return Finding("placement", text, "Let the pod onto that node, or free a device where it may run.", lines)
    return explain(want.name, short) if short else None


def _class_trouble(case: Case, want: Want) -> Finding | None:
    """Under DRA a name that the agent has reaches the scheduler only through a DeviceClass."""
    apis = {view.api for view in case.views if resource_named(view, want.name)}
    if want.device_class and apis == {"device-plugin"}:
        text = f"The agents offer {want.name} through the device-plugin API, and not to claims."
        return Finding("claim", text, f"Put `{want.name}: 1` in the container's limits, or set `api: dra`.")
    if apis != {"dra"} or case.classes is None:
        return None
    titles = {each.metadata.name: each for each in case.classes}
    fitting = [each for title, each in titles.items() if title == class_name(title.partition(".")[2], want.name)]
    if not fitting:
        remedy = "Name it in full under `expose` and upgrade the chart, or apply `device-agent manifests --api dra`."
        return Finding("not-exposed", f"A device has {want.name}, but there is no DeviceClass for it.", remedy)
    if not want.device_class and not any(each.spec.extended_resource_name for each in fitting):
        text = f"Under DRA, this cluster does not take {want.name} in a container's limits."
        remedy = f"Claim the DeviceClass {fitting[0].metadata.name}, or turn on the DRAExtendedResource gate."
        return Finding("claim", text, remedy)
    return None


def _despite_supply(case: Case, wants: list[Want], allowed: set[str]) -> Iterator[Finding]:
    """Each want alone can be met. The first of these is the likeliest reason why that is not enough."""
    wants = [want for want in wants if any(resource_named(view, want.name) for view in case.views)]
    able = {
        want: sorted(
            node for node, each in shortages(case, want.name, want.amount).items() if not each and node in allowed
        )
        for want in wants
    }
    if not all(able.values()) or not wants:
        return
    nodes = sorted(set.intersection(*map(set, able.values())))
    if not nodes:
        lines = tuple(f"{want.name} is free on {some(able[want])}" for want in wants)
        yield Finding("split", "No one node has all that the pod asks for.", "Ask for less, or move a device.", lines)
        return
    said = scheduler_says(case)
    for want in wants:
        if want.choosy and waits_for_claim(case.pod):
            text = f"{want.name} is free on {some(nodes)}, but nothing there fits the claim's selectors or capacity."
            remedy = "Compare them with `kubectl get resourceslices -o yaml`."
            yield Finding("claim", text, remedy, (f"the scheduler says: {said}",))
        elif not want.device_class and all(_lags(case, node, want) for node in nodes):
            text = f"{want.name} is free on {some(nodes)}, but the Node does not show it yet."
            yield Finding("starting", text, "Wait: the kubelet reports every 10 s. If it lasts, look at the kubelet.")
    yield from _over_family(case, wants, nodes)


def _lags(case: Case, node: str, want: Want) -> bool:
    is_plugin = any(each.node == node and each.view and each.view.api != "dra" for each in case.reports)
    return bool(case.nodes) and is_plugin and (case.allocatable(node, want.name) or 0) < want.amount


def _over_family(case: Case, wants: list[Want], nodes: list[str]) -> Iterator[Finding]:
    """Two names of one resource take two of its slots."""
    totals: dict[str, int] = {}
    for want in wants:
        resource = next(each for view in case.views if (each := resource_named(view, want.name)))
        if not resource.counter:
            parent = resource.parent or resource.name
            totals[parent] = totals.get(parent, 0) + want.amount
    for parent, total in totals.items():
        by_node = shortages(case, parent, total)
        short = {node: shortage for node in nodes if (shortage := by_node[node])}
        if len(short) == len(nodes):
            yield explain(parent, short)


def scheduler_says(case: Case) -> str:
    return why_unscheduled(case.pod)
