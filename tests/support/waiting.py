import time


def until(condition, seconds=20):
    """Returns the condition's first true value. The limit is for a loaded machine; it measures nothing."""
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"the condition did not hold within {seconds} s"
        time.sleep(0.005)
    return result
