"""Earlier releases made seeds of sysfs paths that have numbers from one boot. Their holders' links still name those.

Once such a link has been traced, a record keeps what the path meant: its model is `place`, its serial is that path, and
its owner is the lasting one. So the holder keeps its hardware when the numbers change.
"""

import re
from collections.abc import Iterator

from ..matching.identity import Serial, owner_of, steady
from ..matching.places import lasting, lasting_place, numbered_place
from ..model.facts import Entry

PLACE = "place"
# A PCI function has one of these, so its number tells nothing.
_SOLE = re.compile(r"(.*\.[0-7])(/nvme/nvme([0-9]+)(?:/.*)?|/host([0-9]+)/target.*)")
_NUMBERS_TRIED = 64


def places_of(entry: Entry, known: tuple[Serial, ...]) -> set[str]:
    """All that a node which is not on USB could have gone by, under any config and release."""
    found = {steady(lasting_place(entry), known)}
    for path in _folders(entry):
        if (same := lasting(entry, path)) != path:
            found.update(each.serial for each in known if (each.model, each.owner) == (PLACE, same))
            found.add(steady(same, known))
        found.update(each for each in (path, steady(path, known)) if not owner_of(known, PLACE, each))
    return found


def possible_records(entry: Entry, known: tuple[Serial, ...], *, renumbered: bool) -> Iterator[Serial]:
    """For the node's paths as they are now or, if `renumbered`, as they may have been before the last boot."""
    for path in _folders(entry):
        if (same := lasting(entry, path)) != path:
            paths = _with_other_numbers(path) if renumbered else (path, steady(path, known))
            yield from (Serial(PLACE, each, same) for each in paths)


def _folders(entry: Entry) -> set[str]:
    own = entry.chain[0]
    if own.subsystem == "block":
        # A disk's own folder stood for its partitions, whose holder must not get the whole of it.
        return {numbered_place(entry), *([entry.hardware.path] if entry.hardware else [])}
    above = own.path.rpartition("/")[0], own.path.rpartition(f"/{own.subsystem}/")[0]
    return {own.path, *above, (entry.hardware or own).path}


def _with_other_numbers(path: str) -> list[str]:
    if not (sole := _SOLE.fullmatch(path)):
        return []
    number = re.compile(rf"(/nvme|/host|/target|/){sole[3] or sole[4]}(?![0-9])")
    return [sole[1] + number.sub(rf"\g<1>{other}", sole[2]) for other in range(_NUMBERS_TRIED)]
