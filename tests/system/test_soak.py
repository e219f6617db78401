"""Faults in bulk. `make soak` runs the full numbers; `make slow` a short form with the same seed."""

import os
import random
import shutil
import signal
import socket
import subprocess
import sys
from collections import Counter
from contextlib import ExitStack, nullcontext, suppress
from pathlib import Path

import pytest

from tests.support.kubelet import PLUGIN, grpc
from tests.support.needs import need, need_root
from tests.support.node import matching, paths
from tests.support.waiting import until

pytestmark = pytest.mark.slow
FULL = os.environ.get("SOAK") == "full"
ROUNDS, EVENTS, RESTARTS = (20, 500, 10) if FULL else (4, 100, 2)
NAMES = "devic.es/dri", "devic.es/dri-VAProfileH264High", "devic.es/dri-VAProfileHEVCMain"
# Prints its numbers of tasks and live objects on SIGUSR1.
COUNTING = """
import asyncio, gc, runpy, signal, sys
def count(*_):
    gc.collect()
    print("counts", len(asyncio.all_tasks()), len(gc.get_objects()), flush=True)
signal.signal(signal.SIGUSR1, count)
words = [word for word in sys.argv[2:] if word != "-P"]
sys.argv = words[words[0] == "-m":]
(runpy.run_module if words[0] == "-m" else runpy.run_path)(sys.argv[0], run_name="__main__")
"""
FLOOD = """
import socket, struct, sys
path = sys.argv[2]
event = f"change@{path}\\0ACTION=change\\0DEVPATH={path}\\0SUBSYSTEM=x\\0DEVNAME=x\\0".encode()
with socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, 15) as kernel:
    for _ in range(int(sys.argv[1])):
        kernel.sendto(struct.pack("IHHII", 16 + len(event), 16, 1, 0, 0) + event, (0, 0))
"""


def resources(node):
    misbehave = node.program("bad", "case $1 in *0) sleep 600;; *1) sleep 600 & echo forked;; *) yes;; esac")
    return [
        paths("dri", "/dev/dri/*", count=2, probes=["vaapi"], expose=["VAProfileH264High", "VAProfileHEVCMain"]),
        paths("storm", "/dev/storm/*/n*", count=200),
        paths("odd", "/dev/odd*", probes=[{"command": [misbehave, "{path}"]}], expose=[]),
        matching("stick", subsystem="tty"),
    ]


def parent(stat_file):
    with suppress(OSError):
        return stat_file.read_text().rpartition(")")[2].split()[1]


def usage(node):
    pid, seen = node.agent.pid, node.log().count("counts")
    node.agent.send_signal(signal.SIGUSR1)
    until(lambda: node.log().count("counts") > seen)
    tasks, objects = node.log().rpartition("counts")[2].split()[:2]
    status = dict(line.split(":") for line in Path(f"/proc/{pid}/status").read_text().splitlines())
    children = [path for path in Path("/proc").glob("[0-9]*/stat") if parent(path) == str(pid)]
    figures = {"KiB": int(status["RssAnon"].split()[0]), "files": len(os.listdir(f"/proc/{pid}/fd"))}
    return figures | {"tasks": int(tasks), "objects": int(objects), "children": len(children)}


def toggle(host, path):
    host.at(path).unlink() if host.at(path).exists() else host.mknod(path)


def overflow_inotify(node):
    node.agent.send_signal(signal.SIGSTOP)
    for _ in range(int(Path("/proc/sys/fs/inotify/max_queued_events").read_text()) // 2 + 1):
        os.symlink("x", node.root / "dev/noise")
        os.unlink(node.root / "dev/noise")
    toggle(node, "/dev/storm/lost/n0")
    node.agent.send_signal(signal.SIGCONT)


def test_storms_restarts_and_stalled_peers(node, capsys):
    rng, kubelet, config = random.Random(1), node.kubelet, resources(node)
    node.gpu(128, "H264High:VLD", "HEVCMain:VLD")
    node.start(*config, "--log-level=error", launcher=[sys.executable, "-c", COUNTING])
    agent, address, admitted, history = node.agent, node.address, 0, []

    def churn_pods():
        nonlocal admitted
        for _ in range(3):
            name = rng.choice(NAMES)
            # As from a stale list: any ID that no pod has, Healthy or not.
            taken = {h["id"] for h in kubelet.held if h["pod"] not in kubelet.finished}
            with suppress(grpc.RpcError, KeyError, IndexError, ValueError):
                kubelet.admit(
                    f"p{admitted}", name, rng.choice(sorted(set(kubelet.lists[name]) - taken)), rng.random() < 0.3
                )
                admitted += 1
            running = [h["pod"] for h in kubelet.held if h["pod"] not in kubelet.finished]
            assert len(running) <= 2
            if running and rng.random() < 0.4:
                kubelet.finished.add(rng.choice(running))

    for number in range(ROUNDS):
        node.offers(odd=0)
        with ExitStack() as stack:
            for _ in range(60):
                stack.enter_context(socket.create_connection(address.split(":"))).send(b"GET /d")
            for path in kubelet.plugins.glob("da-*"):
                channel = stack.enter_context(grpc.insecure_channel(f"unix:{path}"))
                stack.callback(channel.unary_stream(PLUGIN + "ListAndWatch")(b"").cancel)
            second = node.start(*config, "--listen=", "--log-level=error") if number % 4 == 1 else None
            node.agent, node.address = agent, address
            for odd in range(3):
                node.mknod(f"/dev/odd{odd}")
            for event in range(EVENTS):
                toggle(node, f"/dev/storm/{rng.randrange(4)}/n{rng.randrange(5)}")
                if event % 50 == 0:
                    port = f"1-{rng.randrange(3)}"
                    plugged = node.at(f"/sys/bus/usb/devices/{port}").exists()
                    node.unplug(port) if plugged else node.plug(
                        port, "10c4:ea60", int(port[2]) + 2, int(port[2]), serial="1"
                    )
                    churn_pods()
            if number % 4 == 2:
                overflow_inotify(node)
            node.offers(odd=3)
        for _ in range(RESTARTS):
            kubelet.restart(wipe=rng.random() < 0.5)
            until(lambda: set(NAMES) <= kubelet.lists.keys())
            churn_pods()
        if second:
            second.terminate()
            second.wait()
        if number % 4 == 3:
            kubelet.stop()
            until(lambda: shutil.rmtree(kubelet.plugins, ignore_errors=True) or not kubelet.plugins.exists())
            kubelet.plugins.mkdir()
            kubelet.start()
        for odd in range(3):
            node.at(f"/dev/odd{odd}").unlink()
        kubelet.finished.update(h["pod"] for h in kubelet.held)
        until(lambda: not node.claims())
        fresh = {
            each["name"].removeprefix("devic.es/"): each["capacity"] for each in node.discover(*config)["resources"]
        }
        node.offers(**fresh)
        assert Counter(health for each in list(kubelet.lists.values()) for health in each.values()).keys() == {
            "Healthy"
        }
        history.append(usage(node))
    with capsys.disabled() if FULL else nullcontext():
        print(f"\n{ROUNDS * EVENTS} events, {ROUNDS * RESTARTS} kubelet restarts, {admitted} pods", *history, sep="\n")
    assert admitted >= ROUNDS
    # Caches fill in the first half.
    first, last = history[ROUNDS // 2 - 1], history[-1]
    slack = {"KiB": 2048 if FULL else 8192, "files": 4, "tasks": 4, "objects": 3000, "children": 0}
    assert {key: value for key, value in last.items() if value > first[key] + slack[key]} == {}


def in_namespaces(node, *command):
    subprocess.run(["nsenter", "-t", str(node.agent.pid), "-m", "-n", *command], check=True)


def need_namespaces():
    need_root()
    need(subprocess.run(["unshare", "-mn", "true"], check=False).returncode == 0, "mount and network namespaces")


def test_overflowing_netlink_queue(node):
    """The events are sent inside the agent's own network namespace, and reach nobody else."""
    need_namespaces()
    node.plug("1-1", "0bda:2838", 4)
    node.start(
        {"name": "radio", "groups": [{"usb": [{"vendor": "0bda", "product": "2832"}]}]},
        "--listen=",
        launcher=["unshare", "-mn"],
    )
    node.offers(radio=0)

    def sockets():
        rows = [line.split() for line in Path(f"/proc/{node.agent.pid}/net/netlink").read_text().splitlines()]
        return [int(row[8]) for row in rows if row[1] == "15" and int(row[3], 16) & 1]

    until(sockets)
    node.agent.send_signal(signal.SIGSTOP)
    until(lambda: in_namespaces(node, sys.executable, "-c", FLOOD, "20000", "/devices/x") or sum(sockets()), 300)
    node.agent.send_signal(signal.SIGCONT)
    folder = node.at("/sys/bus/usb/devices/1-1").resolve()
    # No inotify event tells of these changes, and the timer is longer than the wait.
    for product, count in (("2832", 1), ("2838", 0), ("2832", 1)):
        (folder / "idProduct").write_text(product)
        in_namespaces(node, sys.executable, "-c", FLOOD, "1", str(folder).removeprefix(str(node.at("/sys"))))
        node.offers(radio=count)


def test_full_and_read_only_state_folder(node):
    need_namespaces()
    node.state.mkdir()
    mount = f'mount -t tmpfs -o nr_inodes=1 full {node.state} && exec "$@"'
    node.start(matching("stick", subsystem="tty"), "--listen=", launcher=["unshare", "-mn", "sh", "-c", mount, "sh"])
    for number, (options, linked) in enumerate(
        [("nr_inodes=1", False), ("nr_inodes=99", True), ("ro", False), ("rw", True)]
    ):
        node.offers(stick=0)
        in_namespaces(node, "mount", "-o", f"remount,{options}", node.state)
        node.plug(f"1-{number}", "10c4:ea60", number + 2, number, serial=number)
        node.offers(stick=1)
        (given,) = node.kubelet.admit(f"p{number}", "devic.es/stick")["devices"]
        assert given["host_path"].startswith(str(node.state) if linked else f"/dev/ttyUSB{number}")
    node.logs("No space left")
    node.logs("Read-only")


def test_names_stay_within_a_hard_limit_of_open_files(node):
    node.mknod("/dev/thing")
    many = paths("thing", "/dev/thing", probes=[{"command": ["seq", "100"]}])
    node.start(many, launcher=["sh", "-c", 'ulimit -n 200 && exec "$@"', "sh"])
    until(lambda: "share of 36 names" in node.skipped())
    until(lambda: len(node.kubelet.lists) == 36)
