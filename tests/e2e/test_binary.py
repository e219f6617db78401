"""`make binary`, run on a system that has no Python."""

import os
import shlex
from pathlib import Path

import pytest

import agent
from tests.e2e.image_chart import IMAGE_SCRIPT
from tests.e2e.lab import REPOSITORY, call


@pytest.fixture(scope="module")
def bare_system(tools: Path) -> Path:
    call("make", "binary", cwd=REPOSITORY, timeout=600)
    return Path(call(IMAGE_SCRIPT, "base", env=os.environ | {"LAB_TOOLS": str(tools)}, timeout=600).strip())


def run(root: Path, script: str) -> str:
    """Runs a script with `root` as its read-only root and the binary on its PATH, in namespaces of its own."""
    setup = f"""
        mount --bind -o ro {shlex.quote(str(root))} /mnt
        mount -t proc proc /mnt/proc
        for folder in dev tmp usr/local/bin; do mount -t tmpfs tmpfs /mnt/$folder; done
        cp -a /dev/null /dev/zero /dev/urandom /mnt/dev/
        cp {shlex.quote(str(REPOSITORY))}/dist/device-agent /mnt/usr/local/bin/
        ip link set lo up
        exec chroot /mnt env -i PATH=/usr/local/bin:/usr/bin sh -ec {shlex.quote(script)} </dev/null"""
    return call("unshare", "-m", "-n", "-p", "--kill-child", "sh", "-ec", setup)


def test_the_demo_runs_where_no_python_is_installed(bare_system: Path) -> None:
    assert run(bare_system, "find /usr -iname '*python*' -type f -perm /111 -o -name 'libpython*'") == ""
    assert agent.__version__ in run(bare_system, "device-agent --version")
    assert "VAProfileH264High" in run(bare_system, "device-agent demo")


def test_it_has_none_of_the_builders_compiler_libraries(bare_system: Path) -> None:
    """They would need the builder's glibc, where its Python may be built for an older one."""
    viewer = REPOSITORY / ".venv-tools/bin/pyi-archive_viewer"
    files = call(viewer, "--list", "--brief", REPOSITORY / "dist/device-agent").split()
    assert any(name.startswith("msgspec/") for name in files)
    assert [name for name in files if name.startswith(("libstdc++", "libgcc_s"))] == []


def test_a_probe_does_not_inherit_the_binarys_libraries(bare_system: Path) -> None:
    probe = '{command: [sh, -c, "echo ${LD_LIBRARY_PATH:-clean}"]}'
    device = f"{{name: zero, groups: [{{paths: [{{path: /dev/zero}}]}}], probes: [{probe}]}}"
    assert "devic.es/zero-clean" in run(bare_system, f"device-agent discover --json --device '{device}'")
