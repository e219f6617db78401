"""Why the scheduler finds no node for a pod."""

from collections import Counter
from collections.abc import Iterator

from msgspec import Struct

from ....cluster.restricted import LABEL_COMMAND
from ....cluster.verdicts import is_over_quota, waits_for_claim, why_unscheduled
from ....dra.naming import class_name
from ....model.text import some
from . import rollouts
from .case import Case, Finding, of_refused_creation, of_restriction
from .supply import explain, shortages


class Want(Struct, frozen=True):
    name: str
    amount: int
    # The DeviceClass by which a claim asks for it. Empty for a line in a container's limits.
    device_class: str = ""
    # The claim narrows the choice in ways that only the scheduler can work out.
    choosy: bool = False


def findings(case: Case) -> list[Finding]:
    """Returns none where nothing of ours stands in the way."""
    if restricted := of_restriction("The scheduler cannot give the pod its device", why_unscheduled(case.pod)):
        return [restricted]
    found = list(_missing_claims(case))
    of_counters: list[Finding] = []
    met = []
    for choices in _needs(case):
        results = [name_trouble(case, want) or _unmet(case, want) for want in choices]
        if not all(results):
            met.append(choices[results.index(None)])
        elif choices[0].name in case.vocabulary.counters:
            of_counters += filter(None, results)
        else:
            found += filter(None, results)
    # A counter's trouble mostly echoes that of the name that it counts.
    return found or of_counters or [*missing_labels(case), *_despite_supply(case, met)][:1]


def missing_labels(case: Case) -> Iterator[Finding]:
    """Finds the agents' labels that the pod selects its node by, where that leaves it no node."""
    if len(case.barred) < len(case.nodes):
        return
    for label in case.own_labels:
        if case.nodes and not any(label in node.metadata.labels for node in case.nodes):
            text = f"The pod selects its node by the label {label}, which no node has."
            remedy = "Plug the device in, and check that the chart has `nodeLabels: true`, by which the agents set it."
            yield Finding("placement", text, remedy)


def _needs(case: Case) -> Iterator[list[Want]]:
    """Each need is a list of choices, of which one will do."""
    for name, amount in case.pod.limits.items():
        yield [Want(name, amount)]
    own = _claim_names(case).values()
    for claim in case.claims or ():
        # A claim that the pod shares with another has its devices already.
        if claim.metadata.name in own and not claim.status.allocation:
            devices = claim.spec.devices
            for request in devices.requests:
                asks = [request.exactly] if request.exactly else request.first_available
                yield [
                    Want(
                        _name_behind(case, ask.device_class_name),
                        0 if ask.admin_access else ask.count,
                        ask.device_class_name,
                        bool(ask.selectors or ask.capacity or devices.constraints),
                    )
                    for ask in asks
                ]


def _name_behind(case: Case, title: str) -> str:
    name = case.vocabulary.behind_class(title)
    existing = next((listed for listed in case.classes or () if listed.metadata.name == title), None)
    # A class of the user's own can be called anything.
    if existing and not case.vocabulary.knows(name):
        return existing.spec.extended_resource_name or title
    return name


def _claim_names(case: Case) -> dict[str, str]:
    """Maps the pod's own name for each claim to the ResourceClaim's, which is empty until that is made."""
    claims = case.pod.spec.resource_claims + case.pod.status.resource_claim_statuses
    return {claim.name: claim.resource_claim_name for claim in claims}


def _missing_claims(case: Case) -> Iterator[Finding]:
    if case.claims is None:
        yield Finding("claim", "The pod's ResourceClaims cannot be read.", "Ask for the right to list resourceclaims.")
        return
    present = {claim.metadata.name for claim in case.claims}
    failures = [event.message for event in case.events if event.reason == "FailedResourceClaimCreation"]
    for own, name in _claim_names(case).items():
        if not name and failures and (is_over_quota(failures[-1]) or LABEL_COMMAND.search(failures[-1])):
            yield of_refused_creation(f"The pod's claim {own}", failures[-1], case.pod.metadata.namespace)
        elif not name:
            text = f"No ResourceClaim has been made for the pod's claim {own}."
            remedy = "Check that its ResourceClaimTemplate exists in the pod's namespace."
            yield Finding("claim", text, remedy, tuple(failures[-1:]))
        elif name not in present:
            yield Finding("claim", f"The ResourceClaim {name} does not exist.", "Make it in the pod's namespace.")


def misnamed(case: Case) -> list[Finding]:
    """Finds the names in the pod's limits that are meant for the agents, and that no hardware would bring."""
    found = {name: name_trouble(case, Want(name, amount)) for name, amount in case.pod.limits.items()}
    return [
        finding
        for name, finding in found.items()
        if finding and (finding.cause == "mistyped" or name.partition("/")[0] in case.vocabulary.domains)
    ]


def name_trouble(case: Case, want: Want) -> Finding | None:
    """Explains a name that no hardware would bring."""
    vocabulary = case.vocabulary
    if vocabulary.knows(want.name) or _is_offered_by_others(case, want):
        return None
    spelled = want.device_class or want.name
    if near := vocabulary.nearest(want.name):
        lines = () if near in vocabulary.offered else ("no node offers the suggested name at present either",)
        if want.device_class:
            near = class_name(_driver_for(near, vocabulary.parents), near)
        return Finding("mistyped", f"{spelled} is not a name that any agent has.", f"Did you mean {near}?", lines)
    if vocabulary.parent_of(want.name):
        return None
    if want.name.partition("/")[0] not in vocabulary.domains:
        # With a domain of their own, it could be the agents' after all.
        if case.silent or case.lags:
            text = f"No node offers {spelled}, and no agent that answers has it in its config."
            return Finding("unknown-name", text, "Check the agents, and the name's own plugin if it has one.")
        text = f"No node offers {spelled}, and it is no name of the agents."
        return Finding("not-ours", text, "Check its own plugin.")
    remedy = f"Add it to the agents' config, or use one of {some(vocabulary.parents, 8)}."
    return Finding("unknown-name", f"No agent is configured with {spelled}.", remedy)


def _driver_for(name: str, parents: list[str]) -> str:
    """Returns the agents' domain, which a resource such as nvidia.com/gpu need not have. Most of their names do."""
    domains = [parent.partition("/")[0] for parent in parents]
    return max([name.partition("/")[0], *domains], key=domains.count)


def _is_offered_by_others(case: Case, want: Want) -> bool:
    """Whether another plugin or driver offers it, or an agent that has not answered."""
    if want.device_class:
        return case.classes is None or any(listed.metadata.name == want.device_class for listed in case.classes)
    if any(listed.spec.extended_resource_name == want.name for listed in case.classes or ()):
        return True
    amounts = [(report, case.allocatable(report.node, want.name)) for report in case.reports]
    return any(amount or (report.silent and amount is not None) for report, amount in amounts)


def _unmet(case: Case, want: Want) -> Finding | None:
    barred = case.barred
    by_node = shortages(case, want.name, want.amount)
    if all(shortage and shortage.cause == "unknown-name" for shortage in by_node.values()):
        return None
    free_on = [node for node, shortage in by_node.items() if not shortage]
    if any(node not in barred for node in free_on):
        return _class_trouble(case, want)
    # An agent takes its label off a node that cannot offer the name, so there the shortage is what bars the pod.
    by_label = want.name in case.pod.spec.node_selector
    short = {node: shortage for node, shortage in by_node.items() if shortage and (by_label or node not in barred)}
    finding = explain(want.name, short) if short else None
    if finding and finding.cause == "full":
        holders = (holder for node, shortage in short.items() if node not in barred for holder in shortage.holders)
        finding = rollouts.explained(case, finding, holders)
    if not free_on or (finding and finding.cause == "rollout"):
        return finding
    text = f"{want.name} is free only where the pod may not run."
    lines = tuple(f"{node} has it free, but {barred[node]}" for node in free_on[:3])
    remedy = "Let the pod onto that node, or free a device where it may run."
    return Finding("placement", text, remedy, lines + (finding.details if finding else ()))


def _class_trouble(case: Case, want: Want) -> Finding | None:
    """Under DRA a name that the agent has reaches the scheduler only through a DeviceClass."""
    apis = {view.api for view in case.views if view.resource_named(want.name)}
    if want.device_class and apis == {"device-plugin"}:
        text = f"The agents offer {want.name} through the device-plugin API, and not to claims."
        return Finding("claim", text, f"Put `{want.name}: 1` in the container's limits, or set `api: dra`.")
    if apis != {"dra"} or case.classes is None:
        return None
    titles = {listed.metadata.name: listed for listed in case.classes}
    fitting = [listed for title, listed in titles.items() if title == class_name(title.partition(".")[2], want.name)]
    if not fitting:
        remedy = "Name it in full under `expose` and upgrade the chart, or apply `device-agent manifests --api dra`."
        return Finding("not-exposed", f"A device has {want.name}, but there is no DeviceClass for it.", remedy)
    if not want.device_class and not any(listed.spec.extended_resource_name for listed in fitting):
        text = f"Under DRA, this cluster does not take {want.name} in a container's limits."
        remedy = f"Claim the DeviceClass {fitting[0].metadata.name}, or turn on the DRAExtendedResource gate."
        return Finding("claim", text, remedy)
    return None


def _despite_supply(case: Case, wants: list[Want]) -> Iterator[Finding]:
    """Each want alone can be met. The first finding is the likeliest reason why that is not enough."""
    resources = {resource.name: resource for view in case.views for resource in view.resources}
    wants = [want for want in wants if want.name in resources]
    able = {}
    for want in wants:
        by_node = shortages(case, want.name, want.amount)
        able[want] = sorted(node for node, shortage in by_node.items() if not shortage and node not in case.barred)
    if not all(able.values()) or not wants:
        return
    nodes = sorted(set.intersection(*map(set, able.values())))
    if not nodes:
        lines = tuple(f"{want.name} is free on {some(able[want])}" for want in wants)
        yield Finding("split", "No one node has all that the pod asks for.", "Ask for less, or move a device.", lines)
        return
    for want in wants:
        if want.choosy and waits_for_claim(case.pod):
            text = f"{want.name} is free on {some(nodes)}, but nothing there fits the claim's selectors or capacity."
            remedy = "Compare them with `kubectl get resourceslices -o yaml`."
            yield Finding("claim", text, remedy, (f"the scheduler says: {why_unscheduled(case.pod)}",))
        elif not want.device_class and all(_lags(case, node, want) for node in nodes):
            text = f"{want.name} is free on {some(nodes)}, but the Node does not show it yet."
            yield Finding("starting", text, "Wait: the kubelet reports every 10 s. If it lasts, look at the kubelet.")
    # Two names of one resource take two of its slots.
    totals: Counter[str] = Counter()
    for want in wants:
        if not resources[want.name].counter:
            totals[resources[want.name].parent or want.name] += want.amount
    for parent, total in totals.items():
        short = {node: shortage for node, shortage in shortages(case, parent, total).items() if shortage}
        if all(node in short for node in nodes):
            yield explain(parent, {node: short[node] for node in nodes})


def _lags(case: Case, node: str, want: Want) -> bool:
    is_plugin = any(report.node == node and report.view and report.view.api != "dra" for report in case.reports)
    return bool(case.nodes) and is_plugin and (case.allocatable(node, want.name) or 0) < want.amount
