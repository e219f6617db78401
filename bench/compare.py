"""Both programs in turns, against the stand-in kubelet: as the README installs the agent, and as a drop-in."""

import time
from contextlib import ExitStack
from functools import partial

from bench import drop_in, install
from bench.measure import Results, cpu_ms, resident_mib

HOTPLUG = "A stick is plugged in, until it is listed, ms"
IDLE = "Idle CPU in a minute, ms"
ALLOCATE = "Allocate, ms"
START = "Start, until all is listed, ms"
MEMORY = "Resident memory at the end, MiB"
FIRST_MEMORY = "Resident memory just after a start, MiB"
RUNS = 7
# The peer looks for devices this often.
PEERS_TIMER = 5
# The agent has come to rest this long after a start or a hotplug.
REST = 1.5


def hotplugs(name, plug_ms):
    """The first one is not counted. It ends on a tick of the peer's timer, over which the others are spread evenly."""
    plug_ms(0)
    for number in range(1, RUNS + 1):
        time.sleep((number - 0.5) / RUNS * PEERS_TIMER if name == "peer" else REST)
        yield plug_ms(number)


def scraped_mib(node, pid):
    for route in ("/health", "/metrics"):
        assert node.get(route)[0] == 200
    return resident_mib(pid)


def as_installed(programs, results):
    with ExitStack() as stack:
        installs = {name: stack.enter_context(install.running(name, program)) for name, program in programs.items()}
        # In turns, so that a slow minute on the machine falls on both.
        for _ in range(RUNS):
            for name, running in installs.items():
                results[START][name].append(running.restart_ms())
                time.sleep(REST)
                results[FIRST_MEMORY][name].append(scraped_mib(running.node, running.process.pid))
        for number in range(RUNS):
            for name, running in installs.items():
                results[ALLOCATE][name].append(running.allocate_ms(f"new-{number}"))
        for name, running in installs.items():
            results[HOTPLUG][name] += hotplugs(name, lambda number, running=running: running.plug_ms())


def as_drop_in(programs, results):
    def plug_ms(node, number):
        return node.kubelet.time(partial(node.mknod, f"/dev/ttyUSB{number + 1}"), 1)

    for _ in range(RUNS):
        for name, program in programs.items():
            with drop_in.running(program) as (node, pid, took):
                results[START][name].append(took)
                results[FIRST_MEMORY][name].append(scraped_mib(node, pid))
                results[ALLOCATE][name].append(drop_in.allocate_ms(node.kubelet))
    for name, program in programs.items():
        with drop_in.running(program) as (node, _, _):
            time.sleep(REST)
            results[HOTPLUG][name] += hotplugs(name, partial(plug_ms, node))
            for _ in range(3):
                node.kubelet.stop()
                took = node.kubelet.time(node.kubelet.start, len(drop_in.RESOURCES))
                results["The kubelet restarts, until all is listed, ms"][name].append(took)
                time.sleep(0.5)


def run(programs):
    rows = HOTPLUG, IDLE, ALLOCATE, START, MEMORY, FIRST_MEMORY
    installed, dropped_in = Results(rows), Results(rows)
    with ExitStack() as stack:
        # These are left alone for the whole run, so that their rare timers count too.
        idle = []
        for name, program in programs.items():
            running = stack.enter_context(install.running(name, program))
            node, pid, _ = stack.enter_context(drop_in.running(program))
            idle += (installed, name, running.node, running.process.pid), (dropped_in, name, node, pid)
        time.sleep(2 * REST)
        began, before = time.monotonic(), {pid: cpu_ms(pid) for *_, pid in idle}
        as_installed(programs, installed)
        as_drop_in(programs, dropped_in)
        minutes = (time.monotonic() - began) / 60
        for results, name, node, pid in idle:
            results[IDLE][name].append((cpu_ms(pid) - before[pid]) / minutes)
            results[MEMORY][name].append(scraped_mib(node, pid))
    installed.show("The README's install")
    dropped_in.show("As a drop-in")
    print(f"\nIdle CPU is the mean of {minutes:.1f} minutes.")
