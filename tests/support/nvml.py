"""Builds the test libnvidia-ml.so.1, and sets the scene that it reports.

nvml = Nvml(folder, gpu(0, "Tesla T4", 16), gpu(1, "NVIDIA L4", 24))
... start the agent with --nvidia-library nvml.library, and make /dev/nvidia0, /dev/nvidia1 and /dev/nvidiactl
nvml.xid(0, 79)
"""

import subprocess
from pathlib import Path

SOURCE = Path(__file__).with_suffix(".c")
_NUMBERS = ("minor", "mib", "cc_major", "cc_minor", "nvenc", "lost", "remap_pending", "mig_mode", "gi", "soc")
_NUMBERS += ("action", "marked", "draining")


def gpu(minor, name, gib, **fields):
    unit = dict.fromkeys(_NUMBERS, 0) | {"uuid": f"GPU-{minor}", "name": name, "minor": minor, "mib": gib * 1024}
    return unit | {"cc_major": 7, "cc_minor": 5, "gi": -1} | fields


def mig(minor, instance, profile, gib):
    """List these after all the GPUs."""
    return gpu(minor, f"NVIDIA A30 MIG {profile}", gib, uuid=f"MIG-{minor}-{instance}", gi=instance)


class Nvml:
    def __init__(self, folder, *units):
        self.library, self._scene = folder / "libnvidia-ml.so.1", folder / "nvml-scene"
        self._units = list(units)
        self._head = {"init_error": 0, "hang": 0, "serial": 0, "index": 0, "xid": 0, "instance": -1}
        self.set()
        command = ["gcc", "-shared", "-fPIC", f'-DSCENE="{self._scene}"', "-o", self.library, SOURCE]
        subprocess.run(command, check=True)

    def set(self, **head):
        """init_error=CODE fails nvmlInit; hang=1 makes every call hang."""
        self._head |= head
        lines = [" ".join(map(str, self._head.values()))]
        lines += [" ".join([u["uuid"], *(str(u[key]) for key in _NUMBERS), u["name"]]) for u in self._units]
        self._scene.with_suffix(".new").write_text("\n".join(lines) + "\n")
        self._scene.with_suffix(".new").replace(self._scene)

    def change(self, index, **fields):
        """lost=1, remap_pending=1, action=1"""
        self._units[index] |= fields
        self.set()

    def xid(self, index, code, instance=-1):
        self.set(serial=self._head["serial"] + 1, index=index, xid=code, instance=instance)
