"""The package as a user installs it, into an environment that has nothing else. pip needs its index for this."""

import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

import agent
from tests.support import node as scratch
from tests.support.needs import need

REPOSITORY = Path(__file__).parents[2]


def call(*command, cwd):
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True, timeout=600, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module", params=["wheel", "git"])
def home(request, tmp_path_factory):
    """A virtual environment. Both sources are of the last commit, so files that it lacks are missed."""
    need((REPOSITORY / ".git").exists(), "a clone of the repository")
    home = tmp_path_factory.mktemp(request.param)
    call(sys.executable, "-m", "venv", home, cwd=home)
    source = f"git+{REPOSITORY.as_uri()}@{call('git', 'rev-parse', 'HEAD', cwd=REPOSITORY).strip()}"
    if request.param == "wheel":
        call(home / "bin/pip", "wheel", "--no-deps", source, cwd=home)
        (source,) = home.glob("*.whl")
    call(home / "bin/pip", "install", "-c", REPOSITORY / "requirements/runtime.txt", source, cwd=home)
    return home


def test_it_has_every_file_of_the_package_and_no_other(home):
    (package,) = home.glob("lib/python*/site-packages/agent")
    files = (path for path in package.rglob("*") if path.is_file() and path.suffix != ".pyc")
    tracked = call("git", "ls-tree", "-r", "--name-only", "HEAD", "agent", cwd=REPOSITORY).splitlines()
    assert {str(path.relative_to(package.parent)) for path in files} == set(tracked)


def test_its_dependencies_are_enough_for_every_module(home):
    script = """
import importlib, pkgutil, agent
for module in pkgutil.walk_packages(agent.__path__, "agent."):
    if module.name != "agent.__main__":
        print(importlib.import_module(module.name).__file__)"""
    files = call(home / "bin/python", "-I", "-c", script, cwd=home).splitlines()
    assert {Path(file).is_relative_to(home) for file in files} == {True}


def test_commands(home):
    program = home / "bin/device-agent"
    assert call(program, "--version", cwd=home).strip() == agent.__version__
    assert call(program, "check", "--preset=dri,zigbee", cwd=home) == "ok: devic.es/dri, devic.es/zigbee\n"
    assert "VAProfileH264High" in call(program, "demo", cwd=home)
    assert "why" in call(home / "bin/kubectl-devices", "--help", cwd=home)


def test_it_serves_a_preset_and_the_page(home, monkeypatch):
    monkeypatch.setattr(scratch, "AGENT", [home / "bin/python", *scratch.AGENT[1:]])
    with closing(scratch.Node()) as node:
        node.mknod("/dev/fuse")
        node.start("--preset=fuse")
        node.offers(fuse=100)
        assert node.get("/")[1] == next(home.rglob("page.html")).read_text()
        assert [node.get(route)[0] for route in ("/page.js", "/page.css", "/devices", "/metrics")] == [200] * 4
