"""--usage in a running agent: its series, `top`, the page, and the chart's dashboard on a real Prometheus."""

import json
import os
import re
import shutil
import subprocess
import sys
import urllib.parse
import urllib.request
from pathlib import Path

import pytest

from tests.support import nvml
from tests.support.browser import chromium
from tests.support.gpu_use import GPU, OTHER, UID, UsedNvml, gpu, i915, process, series, write
from tests.support.host import REAL_NODES
from tests.support.laptop import Cluster, view
from tests.support.needs import need, need_root
from tests.support.node import AGENT, free_address, paths
from tests.support.page import Page
from tests.support.waiting import until

DASHBOARD = json.loads((Path(__file__).parents[2] / "deploy/chart/dashboard.json").read_text())
MIB = 2**20


def scraped(node, name, *by):
    return series(node.get("/metrics")[1], name, *by)


@pytest.fixture
def busy(node):
    """A Radeon. default/jellyfin holds and uses it, and home/frigate only uses it."""
    need(REAL_NODES, "the right to make device nodes")
    chip = {"hwmon__hwmon3__temp1_input": 54000, "hwmon__hwmon3__power1_input": 31_000_000}
    gpu(node, "amdgpu", gpu_busy_percent=37, mem_info_vram_used=512 * MIB, mem_info_vram_total=8192 * MIB, **chip)
    node.at(f"/proc/1/root/var/log/pods/home_frigate_{OTHER}").mkdir()
    process(node, 700, i915(0))
    process(node, 701, i915(0, client=8), pod=OTHER)
    node.mknod("/dev/stick")
    node.start(GPU, paths("stick", "/dev/stick"), "--usage")
    node.offers(gpu=4, stick=1)
    node.kubelet.uids["jellyfin"] = UID
    node.kubelet.admit("jellyfin", "devic.es/gpu")
    until(lambda: [(claim["pod"], claim["podUid"]) for claim in node.claims()] == [("jellyfin", UID)])
    return node


def test_while_it_is_off_nothing_of_it_is_loaded(node):
    gpu(node, "i915")
    node.start(GPU, env={"PYTHONPROFILEIMPORTTIME": "1"})
    assert "device_agent_gpu" not in node.get("/metrics")[1]
    assert node.get("/usage")[0] == 404
    assert "agent.status" in node.log()
    assert "agent.usage" not in node.log()


def test_top_and_the_totals_of_status(busy):
    cluster = Cluster(busy)
    cluster.has({"attic": f"http://{busy.address}/usage", "odd": view(), "old": {"code": 503}}, bare=["nas"])
    rows = [re.split("  +", line) for line in cluster.run("top").splitlines()[1:]]
    where = ["attic", "amdgpu 8086:46d1 (/dev/dri/renderD128, port 0000:00:02.0)"]
    assert rows[:3] == [
        [*where, "(all)", "37%", "512Mi/8.0Gi", "54C", "31W", "render=37%", "-"],
        [*where, "default/jellyfin", "0%", "64Mi", "-", "-", "-", "-"],
        [*where, "home/frigate", "0%", "64Mi", "-", "-", "-", "uses it without holding it"],
    ]
    assert [(row[0], row[-1].split()[1]) for row in rows[3:]] == [("odd", "gave"), ("old", "does")]
    (node,) = json.loads(cluster.run("top", "--json", "--node=attic", "--resource=stick"))["nodes"]
    assert node["usage"]["gpus"] == []

    cluster.has({"attic": f"http://{busy.address}/devices", "pi": view(), "old": {"code": 503}})
    assert [line.split() for line in cluster.run("status").split("\n\n")[1].splitlines()[1:]] == [
        ["devic.es/gpu", "1", "1", "1", "4", "1", "3"],
        ["devic.es/stick", "2", "2", "2", "2", "0", "2"],
        ["Not", "counted:", "old"],
    ]


def test_a_read_that_hangs_costs_a_scrape_only_the_gauges(busy):
    process(busy, 700, i915(2))
    assert scraped(busy, "busy_seconds_total", "pod")["jellyfin"] == 2
    os.mkfifo(stuck := busy.at("/proc/702/mountinfo"))
    process(busy, 702, pod="")
    text = busy.get("/metrics")[1]
    assert (series(text, "busy_seconds_total", "pod")["jellyfin"], series(text, "memory_bytes")) == (2, {})
    assert "device_agent_slots_free" in text
    assert "a driver does not answer" in busy.status()["warnings"][0]
    with stuck.open("w"):
        stuck.unlink()
    until(lambda: scraped(busy, "memory_bytes") and not busy.status()["warnings"])


@pytest.mark.slow
def test_the_page_follows_the_load(busy):
    with chromium() as browser:
        page = Page(browser)
        page.open(busy)
        page.shows("The whole GPU", "37%", "0.5 of 8 GiB", "54 °C · 31 W", "2 idle pods", selector="#load")
        page.filter("frigate")
        page.shows("home/frigate", "holds no slot", "64 MiB", selector="#load")
        write(busy, "/sys/bus/pci/devices/0000:00:02.0/gpu_busy_percent", 80)
        until(lambda: page.tiles()["GPU load"], equals="80%")


def test_nvidia(node):
    need(shutil.which("gcc"), "gcc")
    units = nvml.gpu(0, "Tesla T4", 16), nvml.gpu(1, "NVIDIA A30", 24, mig_mode=1), nvml.mig(1, 0, "1g.6gb", 6)
    library = UsedNvml(node.dir, *units)
    for name in ("nvidia0", "nvidia1", "nvidiactl", "nvidia-caps/nvidia-cap1", "nvidia-caps/nvidia-cap2"):
        node.mknod(f"/dev/{name}")
    write(node, "/proc/driver/nvidia-caps/mig-minors", "gpu1/gi0/access 1\ngpu1/gi0/ci0/access 2")
    process(node, 700, fds=())
    process(node, 701, pod=OTHER, fds=())
    library.runs(("GPU-0", 700, 300, 40, 10, 0), ("MIG-1-0", 701, 50, 0, 0, 0))
    node.start("--preset=nvidia", f"--nvidia-library={library.library}", "--usage")
    node.offers(nvidia=2)
    until(lambda: scraped(node, "busy_seconds_total", "pod", "engine").get(f"{UID}/video", 0) > 0.05, every=0.2)
    text = node.get("/metrics")[1]
    seconds = series(text, "busy_seconds_total", "pod", "engine")
    assert seconds == {
        f"{UID}/compute": pytest.approx(4 * seconds[f"{UID}/video"]),
        f"{UID}/video": pytest.approx(seconds[f"{UID}/compute"] / 4),
    }
    assert series(text, "memory_bytes", "pod") == {UID: 300 * MIB, OTHER: 50 * MIB}
    assert series(text, "device_load_ratio", "gpu", "engine") == {"GPU-0/compute": 0.4, "GPU-0/video": 0.1}
    assert series(text, "device_memory_used_bytes", "gpu") == {"GPU-0": 300 * MIB, "MIG-1-0": 50 * MIB}
    assert series(text, "device_power_watts", "gpu")["GPU-0"] == 42.5
    library.runs()
    until(lambda: not scraped(node, "memory_bytes"), every=0.2)
    assert scraped(node, "busy_seconds_total", "engine")["compute"] >= seconds[f"{UID}/compute"]


@pytest.mark.slow
def test_each_query_of_the_dashboard_has_an_answer(busy):
    need(shutil.which("prometheus"), "prometheus")
    busy.kubelet.admit("radio", "devic.es/stick")
    until(lambda: "radio" in [claim["pod"] for claim in busy.claims()])
    busy.at("/dev/stick").unlink()
    # A PodMonitor gives each series the agent's own namespace and pod.
    labels = {"plain": {"node": "plain"}, "operator": {"node": "operator", "namespace": "agents", "pod": "agent-x"}}
    jobs = [
        {"job_name": name, "static_configs": [{"targets": [busy.address], "labels": labels[name]}]} for name in labels
    ]
    (busy.dir / "p.yaml").write_text(json.dumps({"global": {"scrape_interval": "1s"}, "scrape_configs": jobs}))
    address, direct = free_address(), urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def ask(expression, node):
        query = expression.replace("$node", node).replace("$__rate_interval", "1m")
        with direct.open(f"http://{address}/api/v1/query?{urllib.parse.urlencode({'query': query})}") as response:
            return [(each["metric"], float(each["value"][1])) for each in json.load(response)["data"]["result"]]

    def check(node):
        panels = {each["title"]: [ask(x["expr"], node) for x in each["targets"]] for each in DASHBOARD["panels"]}
        assert [title for title, answers in panels.items() if not all(answers)] == []
        first = {title: answers[0] for title, answers in panels.items()}
        assert {(x["namespace"], x["pod"]) for x, _ in first["Holders"]} == {
            ("default", "jellyfin"),
            ("default", "radio"),
        }
        assert [(x["trouble"], x["path"]) for x, _ in first["Trouble"]] == [("missing", "/dev/stick")]
        assert {x["pod"]: size for x, size in first["GPU memory by pod"]} == {"jellyfin": 64 * MIB, "frigate": 64 * MIB}
        assert {x["pod"]: load > 0 for x, load in first["GPU load by pod"]} == {"jellyfin": True, "frigate": False}
        assert [first[title][0][1] for title in ("Devices", "Slots held", "Unhealthy devices")] == [1, 2, 1]
        return True

    flags = [f"--config.file={busy.dir}/p.yaml", f"--storage.tsdb.path={busy.dir}/tsdb"]
    with subprocess.Popen(["prometheus", *flags, f"--web.listen-address={address}", "--log.level=warn"]) as server:
        try:
            until(lambda: len(ask("device_agent_gpu_memory_bytes", "")) == 4, 60, every=0.3, not_yet=(OSError,))
            process(busy, 700, i915(1))
            for node in labels:
                until(lambda node=node: check(node), 40, every=0.5, not_yet=(AssertionError,))
        finally:
            server.kill()


def test_with_host_pid_a_command_in_the_container_still_finds_the_agents_flags(node):
    need_root()
    node.mknod("/dev/stick")
    program = Path(sys.executable).with_name("device-agent")
    command = [program, *node.command("--listen=", paths("stick", "/dev/stick"))[len(AGENT) :]]
    with subprocess.Popen(["unshare", "--mount", *command], stdout=subprocess.DEVNULL) as agent:
        try:
            node.offers(stick=1)
            inside = ["nsenter", "--mount", f"--target={agent.pid}", program, "discover", "--json"]
            found = json.loads(subprocess.run(inside, capture_output=True, check=True).stdout)
        finally:
            agent.terminate()
    assert [each["resource"] for each in found["devices"]] == ["devic.es/stick"]
