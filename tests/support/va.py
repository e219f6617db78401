"""Lets the real vainfo run without a GPU. The sources in va/ describe the FAKE_* variables that steer it."""

import subprocess
from pathlib import Path

SOURCES = Path(__file__).with_suffix("")


def build(folder: Path) -> dict[str, str]:
    """Compiles into `folder` and returns the environment under which vainfo takes any file for a render node.

    Needs gcc and libva's headers. Leave out LD_PRELOAD where the node is a real DRM device.
    """
    folder = Path(folder).absolute()
    folder.mkdir(parents=True, exist_ok=True)
    for name in ("fake_drv_video", "drm_shim"):
        subprocess.run(["gcc", "-shared", "-fPIC", "-o", folder / f"{name}.so", SOURCES / f"{name}.c"], check=True)
    return {"LIBVA_DRIVERS_PATH": str(folder), "LIBVA_DRIVER_NAME": "fake", "LD_PRELOAD": str(folder / "drm_shim.so")}
