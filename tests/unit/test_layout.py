"""The order of imports in docs/architecture.md, and the maps of the folders."""

import ast
import re
from importlib.util import resolve_name
from pathlib import Path

import pytest

AGENT = Path(__file__).parents[2] / "agent"
ARCHITECTURE = (AGENT.parent / "docs/architecture.md").read_text()
# The folders of its first table, from the top.
LAYERS = re.findall(r"^\| `(\w+)/` \|", ARCHITECTURE.partition("## Features")[0], re.M)


def imports(path):
    package = ".".join(path.relative_to(AGENT.parent).parts[:-1])
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{module}.{alias.name}" for alias in node.names)
        elif isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)


@pytest.mark.parametrize("folder", LAYERS)
def test_a_folder_imports_only_from_those_above_it(folder):
    names = {name for path in (AGENT / folder).rglob("*.py") for name in imports(path)}
    ours = {name.split(".")[1] for name in names if name.startswith("agent.")}
    assert folder in ours
    # A survey marks the devices that are cordoned.
    further = {"cordons"} if folder == "discovery" else set()
    assert ours <= {folder, "__version__", *LAYERS[: LAYERS.index(folder)], *further}


def test_the_page_names_every_folder():
    assert len(LAYERS) > 5
    assert [folder for folder in FOLDERS if "/" not in folder and f"`{folder}/`" not in ARCHITECTURE] == ["."]


def test_generated_code_stays_in_the_kubelet_folder():
    users = {
        path.relative_to(AGENT).parts[0] for path in AGENT.rglob("*.py") if ".generated" in " ".join(imports(path))
    }
    assert users == {"kubelet"}


def files_in(folder):
    return {path.name for path in folder.glob("*.py") if not path.name.startswith("__")}


FOLDERS = sorted(str(path.parent.relative_to(AGENT)) for path in AGENT.rglob("__init__.py"))


@pytest.mark.parametrize("folder", [each for each in FOLDERS if "generated" not in each])
def test_each_folder_has_a_map_of_its_files(folder):
    text = ast.get_docstring(ast.parse((AGENT / folder / "__init__.py").read_text()))
    assert set(re.findall(r"(?<![\w/])[a-z]\w*\.py", text)) == files_in(AGENT / folder)


@pytest.mark.parametrize(("folder", "most"), [("model", 18), (".", 8)])
def test_few_files_lie_flat(folder, most):
    assert len(list((AGENT / folder).glob("*.py"))) <= most


def test_the_model_reads_no_clock_starts_no_thread_and_awaits_nothing():
    barred = {"time", "datetime", "asyncio", "threading", "concurrent", "os", "subprocess", "socket", "random"}
    for path in (AGENT / "model").rglob("*.py"):
        assert not barred & {name.partition(".")[0] for name in imports(path)}, path
        assert not [node for node in ast.walk(ast.parse(path.read_text())) if isinstance(node, ast.Await)], path


def test_only_the_ledger_writes_in_a_book():
    writes = re.compile(r"\bbook\.(add|amend|remove|update|charge_again)\(|\bbook\.\w+(\[.*\])? [-+|]?= ")
    assert {path.name for path in AGENT.rglob("*.py") if writes.search(path.read_text())} == {"ledger.py"}


@pytest.mark.parametrize("page", ["architecture.md", "glossary.md"])
def test_the_files_that_a_page_names_exist(page):
    named = re.findall(r"`(\w+/[\w/]+\.py)`", (AGENT.parent / "docs" / page).read_text())
    assert named
    assert [path for path in named if not (AGENT / path).exists()] == []
