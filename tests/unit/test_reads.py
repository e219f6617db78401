import threading
from collections import Counter
from functools import partial

from agent.discovery.reads import TimedReads
from tests.support.waiting import until


def test_part_that_hangs_in_the_shared_thread_leaves_the_later_ones_to_others():
    runs, released, answered = Counter(), threading.Event(), threading.Event()

    def work(name):
        runs[name] += 1
        if name == "stuck":
            released.wait()
        return name

    def scan():
        reads.begin(afresh=False)
        reads.start_together(parts)
        return [reads.ask(name, part) for name, part in parts.items()]

    parts = {name: partial(work, name) for name in ("before", "stuck", "after")}
    reads = TimedReads(answered.set, patience=0)
    try:
        until(lambda: scan() == ["before", None, "after"])
        assert reads.owed_for("stuck") is not None
    finally:
        released.set()
    assert answered.wait(30)
    until(lambda: scan() == list(parts))
    assert runs == Counter(parts.keys())
