"""Requests to the driver behind a device file."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager

# It takes the request and its argument, and returns the argument as the driver has filled it in. It raises OSError.
Ioctl = Callable[[int, bytes], bytes]


@contextmanager
def opened(path: str) -> Iterator[Ioctl]:
    # Not at the top: the cluster commands read the probes' declarations, also on Windows.
    import fcntl

    descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK | os.O_NOCTTY)
    try:
        yield lambda request, argument: fcntl.ioctl(descriptor, request, argument)
    finally:
        os.close(descriptor)
