"""Which hardware, or which cordons, the DEVICE of a command means. No I/O."""

import posixpath
from collections.abc import Iterable, Sequence

from ...model.text import some
from ...model.view import CordonView, HardwareView


def to_cordon(word: str, hardware: Sequence[HardwareView]) -> tuple[str, HardwareView]:
    """Returns the cordon's key, and its hardware. Raises LookupError."""
    if named := _named(word, hardware):
        return named
    known = some({part.ids[0]: _described(part) for part in reversed(hardware)}.values(), 10) or "none"
    raise LookupError(f"no device has the serial, port or path {word!r}; the agent has: {known}")


def to_uncordon(word: str, hardware: Sequence[HardwareView], cordons: Sequence[CordonView]) -> list[CordonView]:
    """Returns none for hardware that is not cordoned. Raises LookupError."""
    if by_key := [cordon for cordon in cordons if cordon.key == word]:
        return by_key
    recorded = [cordon for cordon in cordons if _is_whole(word, cordon) or _is_file(word, cordon)]
    if named := _named(word, hardware):
        key, first = named
        meant = [first] if _is_file(word, first) else [part for part in hardware if part.is_under(key)]
        found = [cordon for cordon in cordons if any(part.is_under(cordon.key) for part in meant)]
        if recorded and not found:
            raise LookupError(
                f"{word} is now {first.name}, which is not cordoned; for the device that had that name, give its "
                f"key: {_listed(recorded)}"
            )
        return found
    if len({cordon.key.partition(".")[0] for cordon in recorded}) > 1:
        raise LookupError(f"{word!r} fits several cordons; give one's key: {_listed(recorded)}")
    if not recorded:
        raise LookupError(f"no device or cordon has the serial, port or path {word!r}; cordoned: {_listed(cordons)}")
    return recorded


def _named(word: str, hardware: Sequence[HardwareView]) -> tuple[str, HardwareView] | None:
    fitting = [part for part in hardware if _is_whole(word, part) or _is_file(word, part)]
    # The path or the port of a held device that is away may be another's by now.
    fitting = [part for part in fitting if part.present] or fitting
    by_key = {part.ids[0] if _is_whole(word, part) else part.key: part for part in reversed(fitting)}
    if len(by_key) > 1:
        several = some(sorted(map(_described, by_key.values())), 10)
        raise LookupError(f"{word!r} fits several devices; give the port or the path of one: {several}")
    return next(iter(by_key.items()), None)


def _is_whole(word: str, named: HardwareView | CordonView) -> bool:
    return word in (named.serial, named.port)


def _is_file(word: str, named: HardwareView | CordonView) -> bool:
    return posixpath.normpath(word) in named.names


def _described(hardware: HardwareView) -> str:
    return f"{hardware.name} with serial {hardware.serial}" if hardware.serial else hardware.name


def _listed(cordons: Iterable[CordonView]) -> str:
    return some((f"{cordon.key} for {cordon.name}" for cordon in cordons), 10) or "none"
