"""Whether a name could ever be offered, and which was meant if not."""

import difflib
import re
from collections.abc import Iterable, Sequence

from ...dra.naming import class_name
from ...model import names
from ...model.spec import BUILT_IN_PROBES, Probe
from ...model.view import NodeView
from ...probes import declaration_of


class Vocabulary:
    """The names that mean something in a cluster."""

    def __init__(self, views: Sequence[NodeView]) -> None:
        self.parents = sorted({each.name for view in views for each in view.resources if not each.parent})
        self.domains = {name.partition("/")[0] for name in self.parents}
        self._probed = {parent for view in views for parent in probed_in(view)}
        seen = {(device.resource, each) for view in views for device in view.devices for each in device.capabilities}
        self.offered = {each.name for view in views for each in view.resources if each.capacity}
        # Those that a node offers, or would with a wider `expose`.
        self._real = {each.name for view in views for each in view.resources} | {names.sub_name(*each) for each in seen}
        # Those that other hardware would bring.
        self._possible = {
            names.sub_name(parent, each) for parent in self._probed for each in _reportable(views, parent)
        }
        self._counters = set(map(names.slots_name, self.parents))

    def knows(self, name: str) -> bool:
        return name in self._real or name in self._possible or name in self._counters

    def parent_of(self, name: str) -> str | None:
        """The resource whose capability this would be."""
        return parent_among(self._probed, name)

    def behind_class(self, title: str) -> str:
        """The resource name of a DeviceClass, or else the name that its title reads as."""
        label, _, driver = title.partition(".")
        fitting = (name for name in (*sorted(self._real), *sorted(self._possible)) if class_name(driver, name) == title)
        return next(fitting, f"{driver}/{label}")

    def nearest(self, name: str) -> str | None:
        """The name that an unknown one is probably a slip for."""
        tiers = [sorted(self.offered), sorted(self._real - self.offered), sorted(self._possible - self._real)]
        choices = [each for tier in tiers for each in tier]
        if same := [each for each in choices if _plain(names.local(each)) == _plain(names.local(name))]:
            return same[0]
        # Another plugin's name can resemble one of ours by chance.
        if name.partition("/")[0] not in self.domains:
            return None
        if not (parent := self.parent_of(name)):
            return _closest(name, choices, "", 0.65) or _spelled_out(names.local(name), tiers[:2], "")
        prefix = names.sub_prefix(parent)
        family = [each for each in choices if each.startswith(prefix)]
        # Such as H264High for VAProfileH264High.
        if longer := [each for each in family if _plain(each).endswith(_plain(name.removeprefix(prefix)))]:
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
    probes = {
        each.name for view in views for device in view.devices if device.resource == parent for each in device.probes
    }
    probes |= {each.probe for view in views for each in view.failed_probes if each.resource == parent}
    built_in = [name for name in BUILT_IN_PROBES if name in probes or not probes]
    return [each for name in built_in for each in declaration_of(Probe(name=name)).known]


def probed_in(view: NodeView) -> set[str]:
    """The resources that can have capabilities. Under DRA nothing shows that of one with no device."""
    probed = {each.parent for each in view.resources if each.parent}
    probed |= {each.resource for each in view.devices if each.probes or each.capabilities}
    if view.api == "dra":
        probed |= {each.name for each in view.resources if not each.parent and not each.capacity}
    return probed


def parent_among(parents: Iterable[str], name: str) -> str | None:
    return max((each for each in parents if name.startswith(names.sub_prefix(each))), key=len, default=None)


def _spelled_out(short: str, tiers: list[list[str]], prefix: str) -> str | None:
    """The shortest name with all the words of `short`, such as av1-encode, from the first tier that has one."""
    words = [_plain(word) for word in short.split("-")]
    # A number is no abbreviation: mem-8g is not short for mem-48g.
    if not all(len(word) > 2 and word[0].isalpha() for word in words):
        return None
    for tier in tiers:
        tails = {each: _plain(names.local(each.removeprefix(prefix))) for each in tier if each.startswith(prefix)}
        if fitting := [each for each, tail in tails.items() if all(word in tail for word in words)]:
            return min(fitting, key=len)
    return None


def _closest(name: str, choices: list[str], prefix: str, cutoff: float) -> str | None:
    """By what follows the prefix, or else the domain, since what all share makes all look alike."""

    def telling(text: str) -> str:
        return _plain(names.local(text.removeprefix(prefix)))

    by_text = {telling(each): each for each in reversed(choices)}
    close = difflib.get_close_matches(telling(name), by_text, n=1, cutoff=cutoff)
    return by_text[close[0]] if close else None


def _plain(text: str) -> str:
    """Without case and signs. VA-API and V4L2 call H.265 HEVC."""
    return re.sub("[^a-z0-9]", "", text.lower()).replace("h265", "hevc")
