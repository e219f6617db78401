"""One YAML or JSON document, with the place of each value in its text, so that a change leaves all else as it was.

Writing the document anew would lose its comments, anchors and quotes, and could change what `on` or `0755` means. So
the text is spliced, and then read again to prove that it says what was meant, and no more.
"""

import json
import re
from collections.abc import Iterator
from typing import Any

import yaml
from msgspec import Struct
from msgspec.structs import replace

from .patch import dropped

_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
# As Kubernetes reads a word without quotes. No other kind of scalar matters here.
_WORDS = {
    **dict.fromkeys(("", "~", "null")),
    **dict.fromkeys(("true", "yes", "on"), True),
    **dict.fromkeys(("false", "no", "off"), False),
}
# A start, an end, and the text in place of what lies between.
_Splice = tuple[int, int, str]


class CannotSpliceError(Exception):
    """The text says why."""


class Value(Struct, frozen=True):
    data: Any
    start: int
    end: int
    # A mapping's keys and values by turns, or a list's items. Those of an alias lie at its anchor.
    parts: tuple["Value", ...] = ()
    is_flow: bool = False


def read(text: str) -> Value:
    """Raises yaml.YAMLError."""
    # The parser refuses tabs that Kubernetes takes, and bytes that are not UTF-8. These changes keep every position.
    if text.lstrip().startswith("{"):
        text = text.replace("\t", " ")
    text = re.sub("[\ud800-\udfff]", "?", re.sub(r"(?m)^[ \t]+(?=#|\r?$)", lambda blank: " " * len(blank[0]), text))
    events = yaml.parse(text.replace("\ufeff", " "), _LOADER)
    documents = [_value(next(events), events, {}) for event in events if isinstance(event, yaml.DocumentStartEvent)]
    if len(documents) > 1:
        raise yaml.YAMLError("its documents are not separated by lines of ---")
    return documents[0] if documents else Value(None, 0, 0)


def _value(event: Any, events: Iterator[Any], anchors: dict[str, Value]) -> Value:
    start, end = event.start_mark.index, event.end_mark.index
    if isinstance(event, yaml.AliasEvent):
        if event.anchor not in anchors:
            raise yaml.YAMLError(f"the alias *{event.anchor} has no anchor")
        return replace(anchors[event.anchor], start=start, end=end)
    if isinstance(event, yaml.ScalarEvent):
        is_word = event.implicit[0] or str(event.tag).endswith((":bool", ":int", ":null"))
        value = Value(_scalar(event.value) if is_word else event.value, start, end)
    else:
        parts = []
        while not isinstance(last := next(events), yaml.CollectionEndEvent):
            parts.append(_value(last, events, anchors))
        data = _mapping(parts) if isinstance(event, yaml.MappingStartEvent) else [part.data for part in parts]
        # The parser ends a block only after the comments that follow it.
        end = last.end_mark.index if event.flow_style and last.end_mark else parts[-1].end
        value = Value(data, start, end, tuple(parts), bool(event.flow_style))
    if event.anchor:
        anchors[event.anchor] = value
    return value


def _scalar(word: str) -> object:
    return int(word) if re.fullmatch("-?[0-9]{1,18}", word) else _WORDS.get(word.lower(), word)


def _mapping(parts: list[Value]) -> dict[str, Any]:
    data = {str(key.data): value.data for key, value in zip(parts[::2], parts[1::2], strict=True)}
    merged = data.pop("<<", [])
    for source in merged if isinstance(merged, list) else [merged]:
        data = source | data if isinstance(source, dict) else data
    return data


def rewritten(text: str, root: Value, wanted: Any) -> str:
    """Returns the text, changed as little as it takes to say `wanted`. Raises CannotSpliceError."""
    pieces, position = [], 0
    # Two containers that share an anchor make the same splice twice. At one place, the inner splice comes first.
    for start, end, new in sorted(dict.fromkeys(_Splicer(text).of(root, wanted)), key=lambda splice: splice[:2]):
        pieces += [text[position:start], new]
        position = max(position, end)
    result = "".join([*pieces, text[position:]])
    try:
        if read(result).data == wanted:
            return result
    except yaml.YAMLError:
        pass
    raise CannotSpliceError(
        "a part that must change is shared through a YAML anchor or a merge key, or its key is there twice"
    )


class _Splicer:
    def __init__(self, text: str) -> None:
        self._text = text
        self._newline = "\r\n" if "\r\n" in text else "\n"

    def of(self, value: Value, wanted: Any) -> Iterator[_Splice]:
        if value.data == wanted:
            return
        if isinstance(wanted, dict) and isinstance(value.data, dict) and value.parts:
            yield from self._of_mapping(value, wanted)
        elif isinstance(wanted, list) and len(wanted) == len(value.parts):
            for part, item in zip(value.parts, wanted, strict=True):
                yield from self.of(part, item)
        elif isinstance(wanted, list):
            spans = [(part.start, part.end) for part in value.parts]
            yield from self._without(value, spans, dropped(value.data, wanted))
        else:
            yield value.start, value.end, self._in_place_of(value, wanted)

    def _of_mapping(self, mapping: Value, wanted: dict[str, Any]) -> Iterator[_Splice]:
        pairs = list(zip(mapping.parts[::2], mapping.parts[1::2], strict=True))
        # Of two equal keys, the last counts.
        own = {str(key.data): (key, value) for key, value in pairs}
        column = pairs[0][0].start - self._line_start(pairs[0][0].start)
        for name, (key, value) in own.items():
            new = wanted.get(name)
            if isinstance(new, dict) and new and not value.data and not mapping.is_flow:
                # It is `key:` or `key: {}`, and gets a block below its line.
                yield self._text.index(":", key.end) + 1, value.end, ""
                yield self._after_line(value.end, _block(new, column + 2))
            elif name in wanted:
                yield from self.of(value, new)
        gone = [index for index, (key, _) in enumerate(pairs) if str(key.data) not in (*wanted, "<<")]
        yield from self._without(mapping, [(key.start, value.end) for key, value in pairs], gone)
        added = {name: new for name, new in wanted.items() if name not in own and new != mapping.data.get(name)}
        if added.keys() & mapping.data.keys():
            raise CannotSpliceError(f"its {min(added.keys() & mapping.data.keys())} comes from a YAML merge key")
        end = pairs[-1][1].end
        if added and mapping.is_flow:
            yield end, end, (", " if len(gone) < len(pairs) else "") + json.dumps(added)[1:-1]
        elif added:
            yield self._after_line(end, _block(added, column))

    def _without(self, parent: Value, spans: list[tuple[int, int]], gone: list[int]) -> Iterator[_Splice]:
        """Removes some of a mapping's pairs, or of a list's items."""
        for index in gone:
            start, end = spans[index]
            if not parent.is_flow:
                yield self._without_lines(start, end, is_item=isinstance(parent.data, list))
                continue
            # It takes the comma after it along, unless nothing that stays follows it.
            if any(later not in gone for later in range(index + 1, len(spans))):
                end = spans[index + 1][0]
            elif index:
                start = spans[index - 1][1]
            if re.search(r"\s#", self._text[start:end]):
                raise CannotSpliceError("a comment stands between the braces or brackets that must change")
            yield start, end, ""

    def _without_lines(self, start: int, end: int, is_item: bool) -> _Splice:
        """Comments that have lines of their own stay."""
        text, first = self._text, self._line_start(start)
        # An item can start on a line after its dash.
        while is_item and first and not text[first:start].lstrip(" ").startswith("-"):
            first = self._line_start(first - 1)
        last = self._line_end(end)
        kept = "".join(re.findall(r"(?m)^[ \t]*#.*\n", text[first:last]))
        # The first key of an item shares its line with the dash, which the other keys still need.
        if not is_item and (dash := text[first:start].rstrip()):
            kept = dash + self._newline + kept
        return first, last, kept

    def _after_line(self, end: int, lines: list[str]) -> _Splice:
        place = self._line_end(end)
        before = "" if self._text[place - 1] == "\n" else self._newline
        return place, place, before + "".join(line + self._newline for line in lines)

    def _in_place_of(self, value: Value, wanted: Any) -> str:
        """A word keeps the quotes that it had, which JSON must have."""
        old = self._text[value.start : value.end]
        if isinstance(wanted, str) and not old.startswith('"'):
            return f"'{wanted}'" if old.startswith("'") else wanted if old else f" {wanted}"
        return json.dumps(wanted) if old else f" {json.dumps(wanted)}"

    def _line_start(self, position: int) -> int:
        return self._text.rfind("\n", 0, position) + 1

    def _line_end(self, end: int) -> int:
        """Returns the start of the next line. A block scalar ends there already."""
        return self._text.find("\n", end - 1) + 1 or len(self._text)


def _block(mapping: dict[str, Any], column: int) -> list[str]:
    return [" " * column + line for line in yaml.safe_dump(mapping, sort_keys=False).splitlines()]
