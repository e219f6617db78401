"""The guest's first file system: just enough to mount the folders that this machine shares with it."""

import shutil
import subprocess
from pathlib import Path

from tests.support import va

EARLY_MODULES = ["virtio_pci", "virtio_console", "9pnet_virtio", "9p", "overlay"]
# udev's rules name these, and skip a line whose group is unknown.
GROUPS = "root tty disk lp kmem dialout cdrom tape audio video input sgx kvm render".split()  # noqa: SIM905


def build(folder: Path, unpacked: Path, start: str) -> Path:
    """Returns the archive. `start` is the shell text that init.sh ends with."""
    tree = folder / "initramfs"
    for name in ("etc", "modules"):
        (tree / name).mkdir(parents=True)
    shutil.copy(unpacked / "usr/bin/busybox", tree)
    shutil.copy(Path(__file__).with_name("init.sh"), tree / "init")
    (tree / "init").chmod(0o755)
    (tree / "start").write_text(start)
    for order, module in enumerate(_early_modules(unpacked)):
        shutil.copy(module, tree / f"modules/{order:02}-{module.name}")

    # pyudev finds libudev through this cache.
    shutil.copy("/etc/ld.so.cache", tree / "etc")
    (tree / "etc/passwd").write_text("root:x:0:0::/:/bin/sh\n")
    (tree / "etc/group").write_text("".join(f"{name}:x:{gid}:\n" for gid, name in enumerate(GROUPS)))
    # libva picks a driver by the kernel's name for the node, so vgem has one and every other GPU has none.
    va.build(tree / "va")
    (tree / "va/fake_drv_video.so").rename(tree / "va/vgem_drv_video.so")

    names = "".join(f"{path.relative_to(tree)}\n" for path in sorted(tree.rglob("*")))
    with open(folder / "initramfs.cpio", "wb") as archive:
        cpio = [tree / "busybox", "cpio", "-o", "-H", "newc", "-R", "0:0"]
        subprocess.run(cpio, input=names.encode(), stdout=archive, cwd=tree, check=True)
    return Path(archive.name)


def _early_modules(unpacked):
    """Each after the ones it needs."""
    (folder,) = (unpacked / "usr/lib/modules").iterdir()
    lines = (line.replace(":", "").split() for line in (folder / "modules.dep").read_text().splitlines())
    needs = {Path(files[0]).stem: files for files in lines}
    return dict.fromkeys(folder / file for name in EARLY_MODULES for file in reversed(needs[name]))
