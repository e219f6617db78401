"""`adopt`, from the options to what is printed. Only --apply changes anything."""

import json
import shlex
import sys
from argparse import Namespace
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from urllib.parse import quote

from ....cluster.objects import Stored
from ....discovery.hardware.listing import Listing
from ....model.facts import printable
from ....model.text import some
from .. import SHORT_KINDS, gather
from ..asking import fetch_rules
from ..host_mounts import is_below
from ..kubectl import ClusterError, Kubectl
from ..terminal import say, table, terminal_width, without_backticks, write
from .convert import Conversion, Setting, convert
from .manifests import Manifests
from .patch import operations
from .refusal import Refusal, as_values
from .scope import Site
from .workload import Document, Workload, by_owner, workload_of

_LISTS = {kind: f"/apis/{'batch' if kind == 'CronJob' else 'apps'}/v1{{}}/{kind.lower()}s" for kind in SHORT_KINDS}


def adopt(kubectl: Kubectl, options: Namespace) -> None:
    namespace = options.namespace or kubectl.namespace()
    if options.filename:
        _adopt_file(kubectl, options, options.filename[0], namespace)
    elif options.workload:
        _adopt_one(kubectl, options, namespace)
    else:
        _list(kubectl, options, "" if options.all_namespaces else namespace)


def _fetch(kubectl: Kubectl, path: str, namespace: str) -> list[Workload]:
    """Without a namespace, it lists them all."""
    documents = kubectl.items(Document, path.format(namespace and f"/namespaces/{quote(namespace, safe='')}"))
    return [workload for document in documents if (workload := workload_of(document, namespace))]


def _setting(kubectl: Kubectl, options: Namespace, pods: list[Workload], quantity: Callable[[int], object]) -> Setting:
    with ThreadPoolExecutor() as threads:
        rules = threads.submit(fetch_rules, kubectl)
        listed = threads.submit(kubectl.items_if_allowed, Stored, "/api/v1/namespaces")
        reports, nodes = gather.reports(kubectl, options)
        listings = gather.of_agents(kubectl, options, "hardware", Listing)
    namespaces = {namespace.metadata.name: namespace.metadata.labels for namespace in listed.result() or ()}
    return Setting(Site(reports, listings, nodes, rules.result()), by_owner(pods), namespaces, options.device, quantity)


def _pods(kubectl: Kubectl, namespace: str) -> list[Workload]:
    return _fetch(kubectl, "/api/v1{}/pods", namespace)


def _attempt(workload: Workload, setting: Setting) -> Conversion | Refusal:
    try:
        return convert(workload, setting)
    except Refusal as refusal:
        return refusal


def _list(kubectl: Kubectl, options: Namespace, namespace: str) -> None:
    pods = _pods(kubectl, namespace)
    with ThreadPoolExecutor() as threads:
        lists = threads.map(lambda path: _fetch(kubectl, path, namespace), _LISTS.values())
    controllers = [workload for listed in lists for workload in listed]
    known = {workload.key for workload in controllers}
    others = [pod for key, owned in by_owner(pods).items() if key not in known for pod in owned]
    if not (workloads := [workload for workload in (*controllers, *others) if workload.mounts]):
        where = f"in the namespace {namespace}; -A looks in all" if namespace else "in any namespace"
        say(f"No workload mounts a device by hostPath {where}.")
        return
    setting = _setting(kubectl, options, pods, str)
    rows, refusals = [], []
    for workload in sorted(workloads, key=lambda workload: workload.key):
        names, notes = [], []
        if isinstance(result := _attempt(workload, setting), Refusal):
            refusals.append(result)
            notes.append(str(result))
        else:
            names = result.names
        if owner := workload.operator or workload.manager:
            notes.append(f"It belongs to {owner}.")
        paths = some(mount.host_path for mount in workload.mounts)
        note = without_backticks(" ".join(notes))
        rows.append((workload.metadata.namespace, workload.title, paths, ", ".join(names), note))
    write(table(("NAMESPACE", "WORKLOAD", "HOSTPATH", "RESOURCE", "NOTE"), rows, terminal_width()))
    _show(_values(refusals, setting))
    if len(refusals) < len(rows):
        _show(["", "`kubectl devices adopt WORKLOAD -n NAMESPACE` prints the patch for one that has a resource."])


def _adopt_one(kubectl: Kubectl, options: Namespace, namespace: str) -> None:
    kind, name = options.workload
    document = kubectl.get(Document, f"{kind.lower()}s", name, f"--namespace={namespace}", "--output=json")
    if not (workload := workload_of(document, namespace)) or not workload.mounts:
        say(f"{SHORT_KINDS[kind]}/{name} has no hostPath of a device to convert.")
        return
    _check_chosen(options.device, [workload])
    setting = _setting(kubectl, options, _pods(kubectl, namespace), str)
    if isinstance(result := _attempt(workload, setting), Refusal):
        raise ClusterError("\n".join([f"{workload.title} is left as it is. {result}", *_values([result], setting)]))
    _show(_account(workload, result))
    target = ["patch", f"{kind.lower()}s", name, f"--namespace={namespace}", "--type=json", "--patch"]
    patch, undo = _patch(document, result.document), _patch(result.document, document)
    if workload.operator and options.apply:
        raise ClusterError(f"{workload.title} is left as it is. {_lasting_change(workload)}")
    if workload.operator or workload.manager:
        _show(["", _lasting_change(workload)])
    if workload.operator:
        return
    if not options.apply:
        _show(["", "Nothing has been changed. Add --apply, or run:"])
        say(shlex.join([*kubectl.as_typed, *target, patch]))
        return
    # Before the change, so that no interruption can lose it.
    _show(["", "To undo this, run:"])
    say(shlex.join([*kubectl.as_typed, *target, undo]))
    if error := kubectl.write(*target, patch):
        raise ClusterError(f"cannot patch {workload.title}: {error}")
    _show(["", f"{workload.title} is patched."])


def _lasting_change(workload: Workload) -> str:
    if workload.operator:
        return (
            f"It belongs to {workload.operator}, whose operator would undo a patch. Make these changes in that object."
        )
    text = f"It belongs to {workload.manager}, whose next upgrade or sync undoes a patch."
    if "Helm" in workload.manager:
        return f"{text} Make these changes in its values, or pass each rendering through `kubectl devices adopt -f -`."
    return f"{text} Make these changes in its source, as `kubectl devices adopt -f FILE` does."


def _adopt_file(kubectl: Kubectl, options: Namespace, file: str, namespace: str) -> None:
    is_piped = file == "-"
    try:
        content = sys.stdin.buffer.read() if is_piped else Path(file).read_bytes()
    except OSError as error:
        raise ClusterError(f"cannot read {file}: {error.strerror}") from None
    manifests = Manifests(content, "the standard input" if is_piped else file, namespace)
    lines, left = list(manifests.passed_over), len(manifests.passed_over)
    if workloads := manifests.workloads:
        _check_chosen(options.device, workloads)
        namespaces = {workload.metadata.namespace for workload in workloads}
        setting = _setting(kubectl, options, _pods(kubectl, min(namespaces) if len(namespaces) == 1 else ""), int)
        results = {id(workload): _attempt(workload, setting) for workload in workloads}

        def converted(workload: Workload) -> Document:
            result = results[id(workload)]
            return workload.document if isinstance(result, Refusal) else result.document

        def failed(workload: Workload, why: str) -> None:
            if isinstance(result := results[id(workload)], Conversion):
                changes = "; ".join(result.changes)
                results[id(workload)] = Refusal(f"In its document, {why}. Change it by hand: {changes}.")

        content = manifests.written(converted, failed)
        refusals = [result for result in results.values() if isinstance(result, Refusal)]
        for workload, result in zip(workloads, results.values(), strict=True):
            if isinstance(result, Refusal):
                lines.append(f"{workload.title} is left as it is. {result}")
            else:
                lines += (*_account(workload, result), *_before_server_side_apply(kubectl, workload, result))
            if workload.operator or "Helm" in workload.manager:
                lines.append(_lasting_change(workload))
        lines += _values(refusals, setting)
        left += len(refusals)
    sys.stdout.buffer.write(content)
    sys.stdout.buffer.flush()
    for line in lines or ["No workload in it mounts a device by hostPath."]:
        print(printable(line), file=sys.stderr)
    if left:
        raise ClusterError(f"the output has every object, but not all are converted ({left} left)")


def _check_chosen(paths: Sequence[str], workloads: Sequence[Workload]) -> None:
    mounted = [mount.mount_path for workload in workloads for mount in workload.mounts]
    for path in paths:
        if not any(is_below(path, folder) for folder in mounted):
            raise ClusterError(f"--device: {path} is not in {some(mounted)}; give the path that the container has")


def _account(workload: Workload, conversion: Conversion) -> Iterator[str]:
    yield f"{workload.title} gets {', '.join(conversion.names)}:"
    yield from (f"  - {change}" for change in conversion.changes)
    yield from conversion.notes


def _before_server_side_apply(kubectl: Kubectl, workload: Workload, conversion: Conversion) -> Iterator[str]:
    """The API server has filled in a rollingUpdate, which such an apply cannot remove, and Recreate forbids."""
    if conversion.document["spec"].get("strategy") != workload.document["spec"].get("strategy"):
        patch = '{"spec":{"strategy":{"type":"Recreate","rollingUpdate":null}}}'
        target = ["deployments", workload.metadata.name, f"--namespace={workload.metadata.namespace}"]
        yield "If it exists already, a server-side apply such as Flux's is refused until you have run:"
        yield shlex.join([*kubectl.as_typed, "patch", *target, "--type=merge", "--patch", patch])


def _values(refusals: Iterable[Refusal], setting: Setting) -> list[str]:
    lines = as_values((refusal.entry for refusal in refusals if refusal.entry), setting.site.configured)
    head = "# Append this to the agents' values, and upgrade their chart. `auto` then no longer offers these devices."
    return ["", head, *lines] if lines else []


def _patch(old: Document, new: Document) -> str:
    return json.dumps(list(operations(old, new)), separators=(",", ":"))


def _show(lines: Iterable[str]) -> None:
    for line in lines:
        say(without_backticks(line))
