"""A workload with limits in place of its devices' mounts, as a new document. No I/O.

It is converted whole or not at all, since a pod that keeps one such mount needs `privileged` as before.
"""

import json
import shlex
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence

from msgspec import Struct, field

from ....cluster.objects import Container, amount
from ....model.text import some
from ..asking import counter_of
from ..host_mounts import HostMount, is_below, local_data, normalised
from ..owners import Key
from . import privileges
from .choice import Choice, Need, choose
from .hardware import RAW_USB, Reach, Unit
from .refusal import Refusal
from .room import Room, stop_before_start
from .scope import Site
from .workload import Document, Workload, template_of, workload_of


class Conversion(Struct, frozen=True):
    document: Document
    names: list[str]
    # Each says what to do by hand, in the imperative.
    changes: list[str]
    # Each is a whole sentence.
    notes: list[str]


class Setting(Struct, frozen=True):
    """What the conversions of one run have in common."""

    site: Site
    pods: Mapping[Key, Sequence[Workload]]
    # The labels of each namespace. None where the user may not list them.
    namespaces: Mapping[str, Mapping[str, str]] | None
    # --device.
    chosen: Sequence[str]
    # How an amount is written. The API server stores text, and people write numbers.
    quantity: Callable[[int], object]
    # By node and name: the slots of the workloads that this run has converted, if they can run only there.
    booked: Counter[tuple[str, str]] = field(default_factory=Counter)


def convert(workload: Workload, setting: Setting) -> Conversion:
    """Raises Refusal."""
    return _Converter(workload, setting).run()


class _Converter:
    def __init__(self, workload: Workload, setting: Setting) -> None:
        self.workload, self.setting, self.site = workload, setting, setting.site
        # By way of JSON, so that no two places share a value, as they do after a YAML alias.
        self.document: Document = json.loads(json.dumps(workload.document))
        self.spec: Document = (template_of(self.document) or {})["spec"]
        entries = [*(self.spec.get("initContainers") or ()), *self.spec["containers"]]
        self.containers = {entry.get("name", ""): entry for entry in entries if entry}
        self.room = Room(workload, setting.pods.get(workload.key, ()), self.site, setting.booked)
        self.changes: list[str] = []
        self.notes: list[str] = []

    def run(self) -> Conversion:
        pod = self.workload.pod
        reaches = {container.name: self._reaches(container) for container in pod.containers}
        scope = self.site.scope_of(pod)
        homes = self.room.homes(scope, frozenset(reach.host for own in reaches.values() for reach in own))
        chosen: dict[str, Choice] = {}
        for container in pod.containers:
            if own := reaches[container.name]:
                asked = frozenset(container.resources.limits)
                is_privileged = container.security_context.privileged
                need = Need(own, homes, asked, is_privileged, self.room.is_per_node, some(local_data(pod)))
                if isinstance(answer := choose(scope, need), Refusal):
                    raise Refusal(str(answer), answer.entry)
                choices, scope = answer
                self._convert(container, own, choices)
                chosen |= {choice.name: choice for choice in choices}
        self._drop_volumes()
        limits = self._complete_slots(list(chosen.values()))
        has_spare = [self.room.has_spare(scope, homes, name, limits[name]) for name in chosen]
        if not all(has_spare):
            self.changes += stop_before_start(self.workload, self.document["spec"])
        for name in chosen:
            self._check_access(name)
        if not self.room.is_per_node and len(scope.nodes) > len(homes):
            self.notes.append("Other nodes have hardware that is as good, so the pod may move to one of them.")
        self.setting.booked.update(self.room.booked)
        return Conversion(self.document, list(chosen), self.changes, self.notes + self.room.notes)

    def _mounts(self, container: Container) -> list[HostMount]:
        return [mount for mount in self.workload.mounts if mount.container == container.name]

    def _reaches(self, container: Container) -> tuple[Reach, ...]:
        volumes = {mount.volume for mount in self.workload.mounts}
        for use in container.volume_mounts:
            if use.name in volumes and use.sub_path_expr:
                raise Refusal(f"Only the kubelet knows what {use.sub_path_expr} means. Write it as a subPath.")
        reaches = []
        for mount in self._mounts(container):
            inside = mount.mount_path
            if chosen := [path for path in self.setting.chosen if is_below(path, inside)]:
                reaches += [Reach(mount.host_path + path.removeprefix(inside), path) for path in chosen]
            elif mount.host_path == "/dev":
                raise Refusal(
                    f"{container.name} mounts all of /dev. Name the devices that the program uses, each with "
                    f"--device PATH, as in --device {inside}/ttyUSB0. If it needs them all, as a storage driver does, "
                    "leave it."
                )
            else:
                reaches.append(Reach(mount.host_path, inside))
        return tuple(dict.fromkeys(reaches))

    def _convert(self, container: Container, reaches: Sequence[Reach], choices: list[Choice]) -> None:
        entry, mounts = self.containers[container.name], self._mounts(container)
        for choice in choices:
            self._raise_limit(entry, choice.name, choice.units - amount(container.resources.limits.get(choice.name, 0)))
            if choice.lacking:
                self.notes.append(f"{container.name} no longer has {some(choice.lacking)}.")
        removed = {(mount.volume, mount.mount_path) for mount in mounts}

        def stays(use: Document | None) -> bool:
            return not use or (use.get("name"), normalised(use.get("mountPath") or "")) not in removed

        _keep(entry, "volumeMounts", list(filter(stays, entry["volumeMounts"])))
        self.changes += (f"{container.name}: remove the mount at {mount.mount_path}" for mount in mounts)
        units = [unit for choice in choices for unit in choice.devices]
        files = {path: file for unit in units for path, file in unit.files.items()}
        absent = [path for path in privileges.named_paths(container) if not any(is_below(file, path) for file in files)]
        for path in absent:
            if any(is_below(path, mount.mount_path) for mount in mounts):
                raise Refusal(
                    f"{container.name} is set up with {path}, which {some(choice.name for choice in choices)} would "
                    "not give it. Name all that it uses, each with --device PATH."
                )
        if container.security_context.privileged:
            needs = [f"is set up with {path}, which it does not mount" for path in absent]
            needs += privileges.other_needs(self.workload.pod.spec, container, files.values())
            if needs and any(map(_has_live_folder, units)):
                raise Refusal(
                    f"{container.name} {needs[0]}, and with `privileged` a live device may keep it from starting."
                )
            self._settle_privileged(container, needs)
        self.notes += _caveats(container, container in self.workload.pod.spec.init_containers, mounts, units)
        self.notes += _of_kernel_names(reaches, units)

    def _settle_privileged(self, container: Container, needs: list[str]) -> None:
        if needs:
            self.notes.append(f"{container.name} stays privileged, because it {'; it '.join(needs)}.")
            return
        entry = self.containers[container.name]
        others = {key: value for key, value in entry["securityContext"].items() if key != "privileged"}
        _keep(entry, "securityContext", others)
        self.changes.append(f"{container.name}: remove privileged: true")
        self.notes.append(
            f"{container.name} then loses all other devices and most capabilities, so check that it needs none."
        )
        if dropped := container.security_context.capabilities.drop:
            self.notes.append(f"{container.name} drops the capabilities {some(dropped)}, which only now takes effect.")

    def _raise_limit(self, entry: Document, name: str, more: int) -> None:
        if more <= 0:
            return
        resources = entry["resources"] = entry.get("resources") or {}
        limits = resources["limits"] = resources.get("limits") or {}
        units = amount(limits.get(name) or 0) + more
        limits[name] = self.setting.quantity(units)
        # Kubernetes wants the two to be equal.
        if name in (resources.get("requests") or ()):
            resources["requests"][name] = limits[name]
        self.changes.append(f"{entry['name']}: set the limit {name}: {units}")

    def _drop_volumes(self) -> None:
        """A volume stays for as long as any container has another use for it."""
        entries = self.containers.values()
        uses = [use for entry in entries for key in ("volumeMounts", "volumeDevices") for use in entry.get(key) or ()]
        unused = {mount.volume for mount in self.workload.mounts} - {use.get("name") for use in uses if use}
        kept = [volume for volume in self.spec["volumes"] if not volume or volume.get("name") not in unused]
        _keep(self.spec, "volumes", kept)
        self.changes += (f"remove the volume {name}" for name in sorted(unused))
        for container in self.workload.pod.containers:
            if container.security_context.privileged and not self._mounts(container):
                self.notes.append(f"{container.name} mounts no device, and is left privileged.")

    def _complete_slots(self, choices: list[Choice]) -> Counter[str]:
        """Adds `.slots` as cluster/policy.py counts them, and returns what the pod then needs of its node."""
        pod = (workload_of(self.document, "") or self.workload).pod
        limits = Counter(pod.limits)
        for choice in {counter_of(choice.offer.view, choice.offer.resource): choice for choice in choices}.values():
            view, resource = choice.offer.view, choice.offer.resource
            if counter := self.site.rules.counter_to_add(view, resource):
                parent = resource.parent or resource.name
                family = {other.name for other in view.resources if parent in (other.name, other.parent)} - {counter}
                # An init container's slots count only until the others start, so the line goes to one of those.
                apps = pod.spec.containers
                app = next((app for app in apps if family & app.resources.limits.keys()), apps[0])
                lacking = sum(limits[name] for name in family) - limits[counter]
                self._raise_limit(self.containers[app.name], counter, lacking)
        return limits

    def _check_access(self, name: str) -> None:
        namespace, rules, namespaces = self.workload.metadata.namespace, self.site.rules, self.setting.namespaces
        if rules.validating is None:
            self.notes.append(f"You may not list admission policies, so make sure that {name} is not restricted here.")
        elif label := rules.label_for(name):
            command = shlex.join(["kubectl", "label", "namespace", namespace, f"{label}=true"])
            if namespaces is None or namespace not in namespaces:
                self.notes.append(f"{name} is restricted, so the namespace needs its label: {command}")
            elif namespaces[namespace].get(label) != "true":
                raise Refusal(f"{name} is restricted, and its new pod would be refused. First run: {command}")


def _has_live_folder(unit: Unit) -> bool:
    """The runtime cannot add the host's other device files to such a folder. Only /dev/bus/usb has blanks for them."""
    at_own_paths = (file.host_path for file in unit.device.nodes if file.container_path == file.host_path)
    return bool(unit.device.live) and any(not path.startswith(RAW_USB) for path in at_own_paths)


def _caveats(container: Container, is_init: bool, mounts: list[HostMount], units: list[Unit]) -> Iterator[str]:
    """Yields what is no longer quite as it was with the hostPath."""
    name = container.name
    if is_init and container.restart_policy != "Always" and not all(unit.device.portable for unit in units):
        yield (
            f"{name} now has device files of its own, so a mode that it sets no longer reaches the other containers. "
            "The chart's `portable: true` opens them to any user."
        )
    if any(is_below(RAW_USB, mount.host_path) and mount.host_path != "/dev" for mount in mounts):
        raw = (unit.device.name for unit in units if any(path.startswith(RAW_USB) for path in unit.files))
        yield f"Of the node's USB devices, {name} keeps only {some(raw)}."


def _of_kernel_names(reaches: Sequence[Reach], units: list[Unit]) -> Iterator[str]:
    for reach in reaches:
        is_by_chance = reach.keeps_its_path and any(reach.inside in unit.by_chance for unit in units)
        if is_by_chance and reach.inside.startswith(("/dev/ttyUSB", "/dev/ttyACM")):
            yield (
                f"{reach.inside} is the kernel's name for today. If the device gets another, a new pod has it there, "
                "so set the program up with the link in /dev/serial/by-id."
            )


def _keep(parent: Document, key: str, value: Document | list[Document]) -> None:
    """The API server stores no empty list, and an empty key would be litter in a manifest."""
    if value:
        parent[key] = value
    else:
        del parent[key]
