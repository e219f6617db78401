"""Finds the capabilities in `require` and `expose` that none of a resource's probes can report."""

import difflib
import re
from collections.abc import Iterator

from ..model import glob
from ..model.spec import Resource
from ..probes import Active, Passive, declaration_of
from .tree import quote


def doubts(resource: Resource) -> Iterator[tuple[str, str, str]]:
    """Yields the key that names such a capability, the capability and a warning."""
    named = [("require", name, False) for name in resource.require]
    for rule in resource.expose or ():
        if rule.all:
            named += [("expose", name, False) for name in rule.all]
        else:
            named.append(("expose", rule.name, glob.is_pattern(rule.name)))
    probes = [declaration_of(probe) for probe in resource.probes] if named else []
    in_vain = [(key, name) for key, name, is_glob in named if not _can_report(probes, name, is_glob)]
    # Looking for the nearest name is slow, and nobody reads more.
    for key, name in in_vain[:10]:
        which = ", ".join(probe.name for probe in resource.probes)
        remedy = _remedy(name, [known for probe in probes for known in probe.known])
        yield key, name, f"no probe of this resource ({which}) can report {quote(name)}; {remedy}"


def _can_report(probes: list[Passive | Active], name: str, is_glob: bool) -> bool:
    return any(_reports(probe, name, is_glob) for probe in probes)


def _reports(probe: Passive | Active, name: str, is_glob: bool) -> bool:
    if is_glob:
        return bool(probe.others) or any(glob.matches(name, known) for known in probe.known)
    if name in probe.known:
        return True
    # V4L2 takes any four letters, but `h264` and `H265` are slips all the same.
    return bool(re.fullmatch(probe.others, name) and name) and _plain(name) not in map(_plain, probe.known)


def _plain(name: str) -> str:
    """Returns the name in lower case, and with the codecs' other names replaced by the probes' own."""
    return re.sub(r"avc|[hx]\.?264", "h264", re.sub(r"[hx]\.?265", "hevc", name.lower()))


def _remedy(name: str, known: list[str]) -> str:
    by_plain = {_plain(capability): capability for capability in known}
    if close := difflib.get_close_matches(_plain(name[:80]), by_plain, n=1, cutoff=0.4):
        return f"did you mean {by_plain[close[0]]}?"
    return "`device-agent discover` lists what a node's devices have"
