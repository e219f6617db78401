import os
import time

# In seconds. PATIENCE=5 makes a run with many failures end sooner.
_PATIENCE = float(os.environ.get("PATIENCE", "60"))
_ANYTHING_TRUE = object()
# What `found["key"]`, `(one,) = found`, `next(found)` and reading a file raise while it is not there.
_NOT_THERE = (LookupError, ValueError, StopIteration, FileNotFoundError)


def until(condition, seconds=_PATIENCE, *, equals=_ANYTHING_TRUE, what="", every=None, not_yet=()):
    """Returns the condition's first true value, or the first that `equals` that one. Fails with the last that it saw.

    The limit is for a loaded machine; it measures nothing. An error of a kind in `not_yet` counts as a false value,
    and so does reaching for an item or a file that is not there.
    Unless `every` sets the pause, it grows with the wait, since asking costs the test and the agent CPU time.
    """
    __tracebackhide__ = True
    began = time.monotonic()
    while True:
        try:
            seen = condition()
            if seen if equals is _ANYTHING_TRUE else seen == equals:
                return seen
        except (*not_yet, *_NOT_THERE) as error:
            seen = error
        waited = time.monotonic() - began
        if waited > seconds:
            wanted = what or ("the condition" if equals is _ANYTHING_TRUE else repr(equals))
            shown = f"{type(seen).__name__}: {seen}" if isinstance(seen, Exception) else repr(seen)
            raise AssertionError(f"waited {seconds:g} s for {wanted}; last saw: {shown}")
        time.sleep(every or min(0.005 + waited / 10, 0.1))
