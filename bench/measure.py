"""What the parts share."""

import ctypes
import threading
import time
from collections import defaultdict
from pathlib import Path
from statistics import median

from tests.support.kubelet import Kubelet
from tests.support.protobuf import text, unpack


class TimingKubelet(Kubelet):
    """Notes when each list arrives and does not decode it, so that its own work stays out of the figures."""

    def __init__(self, root):
        super().__init__(root)
        self.arrivals, self.raw, self._news = {}, {}, threading.Condition()
        # By name: how many of its IDs are healthy.
        self.counts = {}
        self.last_call_ms = None

    def take(self, resource, message, lists):
        now = time.perf_counter()
        with self._news:
            is_repeated = resource in lists and message == self.raw[resource]
            self.arrivals[resource], self.raw[resource] = now, message
            self.counts[resource], lists[resource] = message.count(b"Healthy"), {}
            self.updates[resource] += 1
            self._news.notify_all()
        # The agent sends a list again where it needs the checkpoint written.
        if is_repeated:
            self.write_checkpoint()

    def healthy(self, resource):
        devices = map(unpack, unpack(self.raw.get(resource, b""))[1])
        return {text(device, 1) for device in devices if text(device, 2) == "Healthy"}

    def call(self, resource, method, request=b""):
        began = time.perf_counter()
        reply = super().call(resource, method, request)
        self.last_call_ms = (time.perf_counter() - began) * 1000
        return reply

    def time(self, action, lists, patience=60):
        """Milliseconds from `action` until that many names have sent a list."""
        self.arrivals = {}
        return self.time_until(action, lambda counts: len(self.arrivals) >= lists, patience)

    def time_until(self, action, is_listed, patience=60):
        """Milliseconds from `action` until the list arrives that makes `is_listed` true of the `counts`."""
        began = time.perf_counter()
        action()
        with self._news:
            assert self._news.wait_for(lambda: is_listed(self.counts), patience), f"the lists have {self.counts}"
            return (max(self.arrivals.values()) - began) * 1000


def resident_mib(pid):
    return int(Path(f"/proc/{pid}/status").read_text().partition("VmRSS:")[2].split()[0]) / 1024


def cpu_ms(pid):
    """Of all its threads, also those that have ended."""
    clock = ctypes.c_int()
    assert ctypes.CDLL(None).clock_getcpuclockid(pid, ctypes.byref(clock)) == 0, f"process {pid} has ended"
    return time.clock_gettime(clock.value) * 1000


def spread(values):
    if len(values) == 1:
        return f"{values[0]:.4g}"
    return f"{median(values):.4g} ({min(values):.4g}-{max(values):.4g}, n={len(values)})"


def ratio(ours, peer):
    return f"1/{peer / ours:.0f}" if ours < peer / 10 else f"{ours / peer:.3g}"


class Results(defaultdict):
    """{measure: {program: [values]}}"""

    def __init__(self, first_rows=()):
        super().__init__(lambda: defaultdict(list), {measure: defaultdict(list) for measure in first_rows})

    def show(self, title="Measure"):
        print(f"\n| {title}: median (range, runs) | device-agent | Peer | Ratio |\n|---|---|---|---|")
        for measure, values in self.items():
            ours, peer = values["agent"], values["peer"]
            against = f"{spread(peer)} | {ratio(median(ours), median(peer))}" if peer else " | "
            print(f"| {measure} | {spread(ours)} | {against} |", flush=True)
