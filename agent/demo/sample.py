"""A made-up node beside the real one. Only root may make device files, so it has plain files, given as mounts."""

import json
from pathlib import Path

REAL_PRESETS = ("dri", "serial", "video", "sound", "fuse", "tun", "kvm")
_GPUS = {
    "renderD128": ("VAProfileH264High",),
    "renderD129": ("VAProfileH264High", "VAProfileHEVCMain10", "VAProfileAV1Profile0-encode"),
}


class Sample:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def create(self) -> list[str]:
        """Returns the flags that configure its resources."""
        (self.folder / "dev").mkdir(parents=True)
        for name, capabilities in _GPUS.items():
            (self.folder / "dev" / name).write_text("\n".join(capabilities))
        gpus = self._resource("sample-dri", "renderD*", "/dev/dri/", count=2) | {
            "probes": [{"name": "sample", "command": ["cat", "{path}"]}],
        }
        stick = self._resource("sample-zigbee", "ttyUSB*", "/dev/zigbee", count=1)
        return ["--device", json.dumps(gpus), "--device", json.dumps(stick)]

    def plug_stick(self) -> None:
        (self.folder / "dev" / "ttyUSB0").touch()

    def _resource(self, name: str, pattern: str, mount_path: str, count: int) -> dict[str, object]:
        path = {"path": f"{self.folder}/dev/{pattern}", "type": "Mount", "mountPath": mount_path}
        return {"name": name, "groups": [{"count": count, "paths": [path]}]}
