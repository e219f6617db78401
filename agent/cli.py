"""The commands. Each imports only what it uses, since start-up time and memory count on a small node."""

import io
import os
import signal
import sys
from argparse import Namespace

from .runtime import lean


def main() -> int:
    if sys.argv[1:2] == ["_nvml"]:
        from .nvidia import child

        return child.main(*sys.argv[2:])
    if sys.argv[1:2] in (["status"], ["top"], ["why"], ["suggest"], ["cordon"], ["uncordon"], ["drain"], ["uninstall"]):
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
    from .config.tree import ConfigError

    try:
        return _dispatch()
    except ConfigError as error:
        print(f"device-agent: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 0
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1


def _dispatch() -> int:
    from . import __version__
    from .config import flags

    options, words = flags.parse(sys.argv[1:])
    if os.environ.get("VERSION") in ("1", "t", "T", "true", "True", "TRUE"):
        print(__version__)
        return 0
    if options.command == "demo":
        from .demo import story

        return story.main(options)
    ignored = [f"the argument {word!r} is neither a flag nor a command, and is ignored" for word in words]
    return _serve(options, ignored) if options.command == "run" else _print_and_exit(options, ignored)


def _serve(options: Namespace, warnings: list[str]) -> int:
    from .config import load
    from .config.typos import doubts

    path = load.find_file(options)
    data = load.read_file(path)
    config = load.load(options, os.environ, path, data)
    settings = config.settings
    load.require_node_name(settings)
    if not load.may_call_api(settings, reloads=bool(path)):
        lean.keep_out_tls()
    # Only now, since the probes that know the capabilities import asyncio.
    if any(entry.require or entry.expose for entry in settings.devices):
        config = load.load(options, os.environ, path, data, doubts)
    config.warnings.extend(warnings)

    from .config.reload import Reloader
    from .runtime import logs
    from .runtime.signals import run_process
    from .service import Service

    logs.set_up(settings.log_level, settings.log_format, sys.stdout)
    # While a scan computes in its thread, the loop waits this long for its turn after every system call.
    sys.setswitchinterval(0.001)
    run_process(Service(config, Reloader(options, path, data, settings)).run())
    return 0


def _print_and_exit(options: Namespace, warnings: list[str]) -> int:
    from .commands import in_pod
    from .config import load
    from .config.typos import doubts
    from .runtime import logs

    in_pod.adopt_flags(options)
    if options.command == "check":
        from .commands import check

        return check.main(options)
    logs.set_up("error", "text", sys.stderr)
    path = load.find_file(options)
    config = load.load(options, os.environ, path, load.read_file(path), doubts)
    config.warnings.extend(warnings)
    for warning in config.warnings:
        print(f"warning: {warning}", file=sys.stderr)
    if options.command == "discover":
        from .commands import discover

        return discover.main(config, options)
    from .commands import manifests

    return manifests.main(config.settings, options.kubernetes_version)
