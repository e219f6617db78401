import time

# Shorter than the period of the agent's timer, so that the timer alone cannot carry a test with several steps.
EVENT_SECONDS = 20
# A probe that runs out of time on a loaded machine is tried again.
PROBE_SECONDS = 90
ANYTHING_TRUE = object()


def until(observe, equals=ANYTHING_TRUE, seconds=EVENT_SECONDS, pause=0.2):
    """Returns the first observation that fits, or fails with the last one."""
    __tracebackhide__ = True
    deadline = time.monotonic() + seconds
    while True:
        seen = observe()
        if seen if equals is ANYTHING_TRUE else seen == equals:
            return seen
        if time.monotonic() > deadline:
            wanted = "" if equals is ANYTHING_TRUE else f", not {equals!r}"
            raise AssertionError(f"after {seconds} s it is {seen!r}{wanted}")
        # Each look takes time from the guest's only processor.
        time.sleep(pause)
