"""A file of manifests, with its workloads converted, and every other byte as it was. No I/O."""

import codecs
import re
from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import Any

import yaml
from msgspec import Struct

from ..host_mounts import is_device_path, normalised
from ..kubectl import ClusterError
from . import yaml_text
from .workload import Document, Workload, workload_of

# YAML allows no such line within a value, so a file can be cut here before it is read.
# Files that were joined can each have brought their byte order mark.
_DOCUMENT_START = re.compile(r"^(?:%.*\n)*---(?=\s|\Z)|(?<=\n\ufeff)|(?<=\n\.\.\.\n)|(?<=\n\.\.\.\r\n)", re.M)
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32-le",
    codecs.BOM_UTF32_BE: "utf-32-be",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
    codecs.BOM_UTF8: "utf-8",
}


class _Part(Struct):
    """One document of the file. Only one that may mount a device is read."""

    text: str
    root: yaml_text.Value | None = None
    workloads: list[Workload] = []


class Manifests:
    def __init__(self, content: bytes, name: str, namespace: str) -> None:
        """`name` is the file's, and `namespace` is for objects that name none. Raises ClusterError."""
        self._mark = next((mark for mark in _MARKS if content.startswith(mark)), b"")
        self._encoding = _MARKS.get(self._mark, "utf-8")
        # A comment in another encoding passes through.
        self._errors = "surrogateescape" if self._encoding == "utf-8" else "strict"
        try:
            text = content.removeprefix(self._mark).decode(self._encoding, self._errors)
        except UnicodeError as error:
            raise ClusterError(f"{name}: {error}; save it as UTF-8") from None
        if "\0" in text:
            raise ClusterError(f"{name} is not text, or is UTF-16 with no byte order mark; save it as UTF-8")
        if not text.strip():
            raise ClusterError(f"{name} is empty")
        # Objects that mount a device and cannot be converted, each with the reason.
        self.passed_over: list[str] = []
        self._parts: list[_Part] = []
        line = 1
        for start, end in pairwise([0, *(found.start() for found in _DOCUMENT_START.finditer(text)), len(text)]):
            part = _Part(text[start:end])
            if "hostPath" in part.text and re.search(r"\bdev\b|CharDevice|BlockDevice", part.text):
                self._read(part, name, line, namespace)
            self._parts.append(part)
            line += part.text.count("\n")

    def _read(self, part: _Part, name: str, line: int, namespace: str) -> None:
        try:
            part.root = yaml_text.read(part.text)
        except (yaml.YAMLError, RecursionError) as error:
            problem = str(error).partition("\n")[0]
            if isinstance(error, yaml.MarkedYAMLError) and error.problem_mark:
                line, problem = line + error.problem_mark.line, str(error.problem)
            advice = "; render the chart first, with `helm template`" if "{{" in part.text else ""
            advice = "; put several JSON objects into a List" if re.search(r"(?m)^}\s*{", part.text) else advice
            raise ClusterError(f"{name}:{line}: this is not YAML: {problem}{advice}") from None
        for document in _objects(part.root.data):
            try:
                workload = workload_of(document, namespace)
                why = "This kind is not converted, so change it by hand, or adopt what it renders."
            except ValueError as error:
                workload, why = None, f"It is not valid: {error}."
            if workload and workload.mounts:
                part.workloads.append(workload)
            elif not workload and _mounts_a_device(document):
                kind = document.get("kind", "document") if isinstance(document, dict) else "document"
                self.passed_over.append(f"{name}:{line}: this {kind} mounts a device, and is left as it is. {why}")

    @property
    def workloads(self) -> list[Workload]:
        return [workload for part in self._parts for workload in part.workloads]

    def written(self, converted: Callable[[Workload], Document], failed: Callable[[Workload, str], None]) -> bytes:
        """`failed` is told of each workload that stays as it was because its text cannot be changed safely."""
        texts = []
        for part in self._parts:
            text = part.text
            if part.root and part.workloads:
                new = {id(workload.document): converted(workload) for workload in part.workloads}
                try:
                    text = yaml_text.rewritten(text, part.root, _with(part.root.data, new))
                except yaml_text.CannotSpliceError as error:
                    for workload in part.workloads:
                        failed(workload, str(error))
            texts.append(text)
        return self._mark + "".join(texts).encode(self._encoding, self._errors)


def _items(document: Any) -> list[Any] | None:
    is_list = isinstance(document, dict) and str(document.get("kind")).endswith("List")
    return document["items"] if is_list and isinstance(document.get("items"), list) else None


def _objects(document: Any) -> Iterator[Any]:
    if (items := _items(document)) is None:
        yield document
    for item in items or ():
        yield from _objects(item)


def _with(document: Any, new: dict[int, Document]) -> Any:
    """Returns the document with the converted objects in their places."""
    if items := _items(document):
        return document | {"items": [_with(item, new) for item in items]}
    return new.get(id(document), document)


def _mounts_a_device(value: Any) -> bool:
    """Charts' values often give a hostPath as a plain path."""
    if isinstance(value, dict):
        path = value.get("hostPath")
        path = path.get("path") if isinstance(path, dict) else path
        return (isinstance(path, str) and is_device_path(normalised(path))) or _mounts_a_device(list(value.values()))
    return isinstance(value, list) and any(map(_mounts_a_device, value))
