"""Where the program starts. It imports only the part that is to run, since memory counts on a small node."""

import io
import os
import signal
import sys

from .runtime import lean

_OF_A_CLUSTER = ("status", "names", "adopt", "top", "why", "suggest", "cordon", "uncordon", "drain", "uninstall")


def main() -> int:
    if sys.argv[1:2] == ["_nvml"]:
        from .nvidia import child

        return child.main(*sys.argv[2:])
    if sys.argv[1:] and sys.argv[1] in _OF_A_CLUSTER:
        from .commands import remote

        return remote.main()
    # Until the loop takes over. As a container's first process, we would otherwise not get SIGTERM at all.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    if sys.platform != "win32":
        signal.signal(signal.SIGHUP, lambda *_: None)
    # A device's name must not end a command in a terminal that lacks its letters.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    lean.keep_out_openssl_hashes()
    try:
        from .commands import local

        return local.main()
    except KeyboardInterrupt:
        return 0
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
