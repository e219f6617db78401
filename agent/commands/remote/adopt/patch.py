"""The difference of two documents as a JSON patch. No I/O.

A patch tests each value that it changes, and the name of each list item that it enters. So if somebody has changed that
part meanwhile, the API server refuses the whole patch, and nothing is overwritten.
"""

from collections.abc import Iterator
from typing import Any

Operation = dict[str, Any]


def operations(old: Any, new: Any, path: str = "") -> Iterator[Operation]:
    if old == new:
        return
    if isinstance(old, dict) and isinstance(new, dict):
        for key in {**old, **new}:
            below = f"{path}/{key.replace('~', '~0').replace('/', '~1')}"
            if key in old and key in new:
                yield from operations(old[key], new[key], below)
            elif key in old:
                yield from _removal(below, old[key])
            else:
                # For the API server, a key that is absent equals null.
                yield {"op": "test", "path": below, "value": None}
                yield {"op": "add", "path": below, "value": new[key]}
    elif isinstance(old, list) and isinstance(new, list):
        yield from _of_list(old, new, path)
    else:
        yield {"op": "test", "path": path, "value": old}
        yield {"op": "replace", "path": path, "value": new}


def _of_list(old: list[Any], new: list[Any], path: str) -> Iterator[Operation]:
    """A list either has items changed, or only loses some, or only gains some."""
    if len(new) < len(old):
        for index in reversed(dropped(old, new)):
            yield from _removal(f"{path}/{index}", old[index])
    elif len(new) > len(old):
        for index in dropped(new, old):
            yield {"op": "add", "path": f"{path}/{index}", "value": new[index]}
    else:
        for index, (before, after) in enumerate(zip(old, new, strict=True)):
            if before != after:
                yield {"op": "test", "path": f"{path}/{index}/name", "value": before["name"]}
                yield from operations(before, after, f"{path}/{index}")


def dropped(longer: list[Any], shorter: list[Any]) -> list[int]:
    """Returns the positions of the items that the shorter list lacks."""
    positions: list[int] = []
    for index, item in enumerate(longer):
        kept = index - len(positions)
        if kept == len(shorter) or item != shorter[kept]:
            positions.append(index)
    return positions


def _removal(path: str, value: Any) -> Iterator[Operation]:
    yield {"op": "test", "path": path, "value": value}
    yield {"op": "remove", "path": path}
