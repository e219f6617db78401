"""Fetches what the guest is made of, on Debian 12. `python -m tests.guest.rig.install` does it ahead of a run.

The guest borrows this machine's /usr. Its kernel, udev, kmod and busybox are only unpacked into a cache, because
installing them would change how this machine boots.
"""

import fcntl
import os
import platform
import re
import shutil
import subprocess
from pathlib import Path

INSTALLED = ["qemu-system-x86", "vainfo", "libva-dev", "gcc", "libc6-dev", "libudev1", "libssl3", "libcap2"]
UNPACKED = ["udev", "kmod", "libkmod2", "busybox-static"]


class MissingPrerequisite(Exception):
    """This machine cannot run the guest; the message says what it lacks."""


def install() -> Path:
    """Returns a folder with `vmlinuz` and a `usr/` to lay over this machine's."""
    release = platform.freedesktop_os_release() if platform.system() == "Linux" else {}
    if (release.get("VERSION_CODENAME"), platform.machine()) != ("bookworm", "x86_64"):
        found = release.get("PRETTY_NAME", platform.system())
        raise MissingPrerequisite(f"the guest needs Debian 12 on x86_64; this is {found} on {platform.machine()}")
    cache = Path(os.environ.get("TMPDIR") or "/var/tmp") / f"device-agent-guest-{os.getuid()}"
    cache.mkdir(mode=0o700, parents=True, exist_ok=True)
    if cache.stat().st_uid != os.getuid():
        raise MissingPrerequisite(f"{cache} belongs to another user; remove it or set TMPDIR")
    with open(cache / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        _install_packages()
        if not (cache / "root").exists():
            shutil.rmtree(cache / "draft", ignore_errors=True)
            _unpack(cache / "draft").rename(cache / "root")
            shutil.rmtree(cache / "draft")
    return cache / "root"


def _install_packages():
    listing = _run("dpkg-query", "--show", "--showformat", "${Package} ${db:Status-Status}\n").splitlines()
    missing = [package for package in INSTALLED if f"{package} installed" not in listing]
    if not missing:
        return
    if os.geteuid() != 0:
        raise MissingPrerequisite(f"as root, run: apt-get install --no-install-recommends {' '.join(missing)}")
    apt = ["env", "DEBIAN_FRONTEND=noninteractive", "apt-get", "-o", "DPkg::Lock::Timeout=300"]
    _run(*apt, "update")
    _run(*apt, "install", "--yes", "--no-install-recommends", *missing)


def _unpack(draft):
    # Lists of our own need no root, and are fresh: Debian withdraws a kernel soon after the next one is out.
    (draft / "lists/partial").mkdir(parents=True)
    options = ["-o", f"Dir::State::Lists={draft}/lists", "-o", f"Dir::Cache={draft}"]
    _run("apt-get", *options, "--error-on=any", "update")
    version = re.search(r"linux-image-(\d\S+)", _run("apt-cache", *options, "depends", "linux-image-amd64"))[1]
    _run("apt-get", *options, "download", f"linux-image-{version}", *UNPACKED, cwd=draft)

    files, root = draft / "files", draft / "root"
    for package in draft.glob("*.deb"):
        _run("dpkg", "--extract", package, files)
    # kmod picks its job by the name it is called by, and its own links are absolute.
    _run("depmod", "--basedir", files, version, executable=files / "bin/kmod")

    (root / "usr").mkdir(parents=True)
    (files / f"boot/vmlinuz-{version}").rename(root / "vmlinuz")
    # The packages still ship /bin, /sbin and /lib, which on a running system are links into /usr.
    _run("cp", "--archive", "--link", *(files / name for name in ("bin", "sbin", "lib", "usr/lib")), root / "usr")
    return root


def _run(*command, **options):
    result = subprocess.run(command, capture_output=True, text=True, check=False, **options)
    if result.returncode:
        raise MissingPrerequisite(f"`{' '.join(map(str, command))}` failed:\n{result.stdout}{result.stderr}")
    return result.stdout


if __name__ == "__main__":
    print(install())
