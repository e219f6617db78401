"""The chart on the targets `minimal` and `intel`."""

import json

import yaml

from tests.e2e.gpu_shims import pretend_intel_gpu
from tests.e2e.image_chart import DEPLOY, NAMESPACE, install, ready_agent
from tests.e2e.lab import SCRATCH, pod
from tests.support.nvml import Nvml, gpu

# Prints the size of each of the image's files, by path. What the runtime and the chart mount is on other devices.
LIST_FILES = """
import json, os
sizes, image = {}, os.stat("/").st_dev
for folder, folders, names in os.walk("/"):
    folders[:] = (name for name in folders if os.lstat(os.path.join(folder, name)).st_dev == image)
    sizes |= {path: os.lstat(path).st_size for path in (os.path.join(folder, name) for name in names)}
print(json.dumps(sizes))
"""
IMPORT_ALL = """
import agent, importlib, pkgutil
for module in pkgutil.walk_packages(agent.__path__, "agent."):
    if module.name != "agent.__main__":
        importlib.import_module(module.name)
"""


def python_in_agent(node, program):
    return node.kubectl("-n", NAMESPACE, "exec", "daemonset/device-agent", "--", "python", "-c", program)


def test_minimal_serves_pods_with_no_shell_or_package_manager(node, tmp_path):
    """With all that loads a library of the system's: TLS to the API server, udev's events and NVML."""
    nvml = Nvml(tmp_path, gpu(0, "Tesla T4", 16))
    node.mknod("/dev/nvidia0", 195, 0)
    node.mknod("/dev/nvidiactl", 195, 255)
    driver = {"hostMounts": [str(tmp_path)], "extraArgs": [f"--nvidia-library={nvml.library}"]}
    unattended = yaml.safe_load((DEPLOY / "values/unattended.yaml").read_text())
    install(node, "minimal", config={"presets": ["fuse", "nvidia"]}, **driver, **unattended)
    address = ready_agent(node)["status"]["podIP"]
    node.apply(pod("user", {"devic.es/fuse": 1, "devic.es/nvidia": 1}, "exec 3<>/dev/fuse; test -c /dev/nvidia0"))
    node.wait_phase("user", "Succeeded")
    assert node.status(address)["warnings"] == []
    assert "no udev events" not in node.kubectl("-n", NAMESPACE, "logs", "daemonset/device-agent")

    python_in_agent(node, IMPORT_ALL)
    files = json.loads(python_in_agent(node, LIST_FILES))
    programs = {path.rpartition("/")[2] for path in files if path.startswith(("/usr/bin/", "/usr/sbin/"))}
    assert {name for name in programs if not name.startswith("python3")} == {"ldconfig"}
    assert not any("/pip/" in path for path in files)
    assert 40 << 20 < sum(files.values()) <= 75 << 20


def test_intel_offers_an_encoder_with_no_mesa_or_llvm(node):
    pretend_intel_gpu(node)
    node.mknod("/dev/dri/renderD128", 1, 3)
    dri = {"name": "dri", "preset": "dri", "groups": [{"paths": [{"path": "/dev/dri/renderD*"}]}]}
    env = {"PATH": f"{SCRATCH}/intel:/opt/device-agent/bin:/usr/bin", "GPU_ID": "0x46d1"}
    install(
        node,
        "intel",
        config={"presets": [], "devices": [dri]},
        publishCapacity=True,
        hostMounts=[f"{SCRATCH}/intel"],
        extraEnv=[{"name": name, "value": value} for name, value in env.items()],
    )
    ready_agent(node)
    node.apply(pod("user", {"devic.es/dri-VAProfileHEVCMain10-encode": 1}, "exec 3<>/dev/dri/renderD128"))
    node.wait_phase("user", "Succeeded")

    files = json.loads(python_in_agent(node, LIST_FILES))
    assert any(path.endswith("/iHD_drv_video.so") for path in files)
    assert not [path for path in files if "libLLVM" in path or "gallium" in path]
