"""What the commands print. Text from an agent or a device must not steer the terminal, so it passes `printable`."""

import os
import re
import shutil
import sys
import textwrap
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby, zip_longest

from ...model.facts import printable
from .. import text as plain

_GAP = "  "


def write(text: str) -> None:
    # As bytes, since a device's name need not fit the encoding that Windows gives a pipe.
    sys.stdout.buffer.write(f"{text}\n".encode())
    sys.stdout.buffer.flush()


def say(line: str) -> None:
    write(printable(line))


def warn(line: str) -> None:
    print(f"warning: {printable(line)}", file=sys.stderr, flush=True)


def terminal_width() -> int | None:
    """A pipe has none, so that it gets each row as one line, for grep."""
    return shutil.get_terminal_size().columns if sys.stdout.isatty() or "COLUMNS" in os.environ else None


def without_backticks(text: str) -> str:
    """A terminal cannot show what backticks stand for."""
    return re.sub("`([^`\n]+)`", r"'\1'", text)


def at_most(most: int, lines: Sequence[str], advice: str = "") -> tuple[str, ...]:
    """Returns the first lines, and one that counts the rest."""
    if len(lines) <= most:
        return tuple(lines)
    return *lines[:most], f"and {len(lines) - most} more{advice}"


def table(heading: tuple[str, ...], rows: Iterable[Sequence[object]], width: int | None = None) -> str:
    """No line is longer than `width`, and nothing is cut off."""
    cells = [[printable(str(cell)) for cell in row] for row in rows]
    wide = plain.table(heading, *(tuple(cell or "-" for cell in row) for row in cells))
    if width and max(map(len, wide.split("\n"))) > width:
        return _narrow_table(heading, cells, width)
    return wide


def _narrow_table(heading: Sequence[str], rows: Sequence[Sequence[str]], width: int) -> str:
    """The first column becomes a line above its rows, the last goes below its row, and the others wrap."""
    widths = [max(map(len, column)) for column in zip(heading, *rows, strict=True)][1:-1]
    while sum(widths) + len(_GAP) * len(widths) > width and max(widths) > 1:
        widths[widths.index(max(widths))] -= 1
    lines = list(_side_by_side(heading[1:-1], widths))
    for first, group in groupby(rows, key=lambda row: row[0]):
        lines += wrapped(first, width)
        for _, *cells, last in group:
            lines += _side_by_side(cells, widths)
            lines += wrapped(last, width, indent=_GAP * 2 if any(cells) else _GAP)
    return "\n".join(lines)


def wrapped(text: str, width: int, indent: str = "") -> list[str]:
    # A hyphen is part of a name or a flag.
    return [indent + line for line in textwrap.wrap(text, max(1, width - len(indent)), break_on_hyphens=False)]


def _side_by_side(cells: Sequence[str], widths: Sequence[int]) -> Iterator[str]:
    for parts in zip_longest(*map(wrapped, cells, widths), fillvalue=""):
        yield "".join(_GAP + part.ljust(width) for part, width in zip(parts, widths, strict=True)).rstrip()
