"""Whether a name could ever be offered, and which was meant if not."""

import difflib
import re
from collections.abc import Iterable, Sequence
from functools import cache

from ....dra.naming import class_name
from ....model import names
from ....model.spec import BUILT_IN_PROBES, Probe
from ....model.view import DeviceView, NodeView
from ....probes import declaration_of


class Vocabulary:
    """The names that mean something in a cluster."""

    def __init__(self, views: Sequence[NodeView]) -> None:
        resources = [resource for view in views for resource in view.resources]
        self.parents = sorted({resource.name for resource in resources if not resource.parent})
        self.domains = {name.partition("/")[0] for name in self.parents}
        self.counters = set(map(names.slots_name, self.parents))
        self.offered = {resource.name for resource in resources if resource.capacity}
        self._views = views
        self._probed = {parent for view in views for parent in probed_in(view)}
        # Those that a node offers, or would with a wider `expose`.
        self._real = {resource.name for resource in resources}
        self._real.update(name for view in views for device in view.devices for name in capability_names(device))
        # Those that other hardware would bring.
        self._possible = {
            names.sub_name(parent, capability) for parent in self._probed for capability in _reportable(views, parent)
        }

    def knows(self, name: str) -> bool:
        if name in self._real or name in self._possible or name in self.counters:
            return True
        return any(missing_probe(view, name) for view in self._views)

    def parent_of(self, name: str) -> str | None:
        """Returns the resource whose capability this would be."""
        return parent_among(self._probed, name)

    def behind_class(self, title: str) -> str:
        """Returns the resource name of a DeviceClass, or else the name that its title reads as."""
        label, _, driver = title.partition(".")
        fitting = (name for name in (*sorted(self._real), *sorted(self._possible)) if class_name(driver, name) == title)
        return next(fitting, f"{driver}/{label}")

    def nearest(self, name: str) -> str | None:
        """Returns the name that an unknown one is probably a slip for."""
        tiers = [sorted(self.offered), sorted(self._real - self.offered), sorted(self._possible - self._real)]
        choices = [choice for tier in tiers for choice in tier]
        if same := [choice for choice in choices if _plain(names.local(choice)) == _plain(names.local(name))]:
            return same[0]
        # Another plugin's name can resemble one of ours by chance.
        if name.partition("/")[0] not in self.domains:
            return None
        parent = self.parent_of(name)
        if not parent:
            return _closest(name, choices, "", 0.65) or _spelled_out(names.local(name), tiers[:2], "")
        prefix = names.sub_prefix(parent)
        family = [choice for choice in choices if choice.startswith(prefix)]
        # Such as H264High for VAProfileH264High.
        if longer := [choice for choice in family if _plain(choice).endswith(_plain(name.removeprefix(prefix)))]:
            return longer[0]
        if longer_name := _spelled_out(name.removeprefix(prefix), tiers, prefix):
            return longer_name
        near = _closest(name, family, prefix, 0.75)
        # usb-1a87 beside usb-1a86, or cc-8.9 beside cc-8.6, is other hardware.
        if near and near not in self._possible and re.sub("[0-9]", "", near) == re.sub("[0-9]", "", name):
            return None
        return near or _closest(name, self.parents, "", 0.85)


def _reportable(views: Sequence[NodeView], parent: str) -> list[str]:
    """Only a device shows which probes its resource has, so with none it could be any."""
    devices = (device for view in views for device in view.devices_of(parent))
    probes = {probe.name for device in devices for probe in device.probes}
    probes |= {failure.probe for view in views for failure in view.failed_probes if failure.resource == parent}
    built_in = [name for name in BUILT_IN_PROBES if name in probes or not probes]
    return [capability for name in built_in for capability in declaration_of(Probe(name=name)).known]


def missing_probe(view: NodeView, name: str) -> tuple[str, str] | None:
    """Returns the resource that the name would be of, and the probe that it lacks for that."""
    parent = parent_among((resource.name for resource in view.resources if not resource.parent), name)
    if not parent or view.resource_named(name):
        return None
    running = {probe.name for device in view.devices_of(parent) for probe in device.probes}
    # Only a device shows which probes its resource has.
    if not running and parent in probed_in(view):
        return None
    able = _probes_for(name.removeprefix(names.sub_prefix(parent)))
    return (parent, able[0]) if able and running.isdisjoint(able) else None


@cache
def _probes_for(capability: str) -> list[str]:
    """Returns the built-in probes that report it. A pattern counts only if it starts with a word, as `pci-` does."""
    able = []
    for name in BUILT_IN_PROBES:
        probe = declaration_of(Probe(name=name))
        if capability in probe.known or (
            re.match(r"\(?[a-z]", probe.others) and re.fullmatch(probe.others, capability)
        ):
            able.append(name)
    return able


def capability_names(device: DeviceView) -> dict[str, str]:
    """Returns each capability by the name that it has where it is exposed."""
    return {names.sub_name(device.resource, capability): capability for capability in device.capabilities}


def probed_in(view: NodeView) -> set[str]:
    return {resource.name for resource in view.resources if resource.probed}


def parent_among(parents: Iterable[str], name: str) -> str | None:
    return max((parent for parent in parents if name.startswith(names.sub_prefix(parent))), key=len, default=None)


def _spelled_out(short: str, tiers: list[list[str]], prefix: str) -> str | None:
    """Returns the shortest name with all the words of `short`, such as av1-encode, from the first tier that has one."""
    words = [_plain(word) for word in short.split("-")]
    # A number is no abbreviation: mem-8g is not short for mem-48g.
    if not all(len(word) > 2 and word[0].isalpha() for word in words):
        return None
    for tier in tiers:
        tails = {name: _telling(name, prefix) for name in tier if name.startswith(prefix)}
        if fitting := [name for name, tail in tails.items() if all(word in tail for word in words)]:
            return min(fitting, key=len)
    return None


def _closest(name: str, choices: list[str], prefix: str, cutoff: float) -> str | None:
    by_text = {_telling(choice, prefix): choice for choice in reversed(choices)}
    close = difflib.get_close_matches(_telling(name, prefix), by_text, n=1, cutoff=cutoff)
    return by_text[close[0]] if close else None


def _telling(name: str, prefix: str) -> str:
    """Returns what follows the prefix, or else the domain, since what all names share makes them look alike."""
    return _plain(names.local(name.removeprefix(prefix)))


def _plain(text: str) -> str:
    """Drops case and signs. VA-API and V4L2 call H.265 HEVC."""
    return re.sub("[^a-z0-9]", "", text.lower()).replace("h265", "hevc")
