"""The commands. Each imports only what it uses, since start-up time and memory count on a small node."""

import gc
import os
import signal
import sys


def main() -> int:
    if sys.argv[1:2] == ["_nvml"]:
        from .probes.nvml import reader

        return reader.main(sys.argv[2])
    # Until the loop takes over. As a container's first process, we would otherwise not get SIGTERM at all.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    signal.signal(signal.SIGHUP, lambda *_: None)
    # Imports make little garbage, and looking for it slows the start. The service turns this on again.
    gc.disable()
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
    from . import __version__, logs
    from .config import flags, load

    options, words = flags.parse(sys.argv[1:])
    if os.environ.get("VERSION") in ("1", "t", "T", "true", "True", "TRUE"):
        print(__version__)
        return 0
    if options.command == "demo":
        from .demo import story

        return story.main(options)
    path = load.find_file(options)
    data = load.read_file(path)
    config = load.load(options, os.environ, path, data)
    config.warnings.extend(f"the argument {word!r} is neither a flag nor a command, and is ignored" for word in words)
    settings = config.settings
    if options.command == "run":
        import asyncio

        from .reload import Reloader
        from .service import Service, until_signalled

        load.require_node_name(settings)
        logs.set_up(settings.log_level, settings.log_format, sys.stdout)
        # While a scan computes in its thread, the loop waits this long for its turn after every system call.
        sys.setswitchinterval(0.001)
        asyncio.run(until_signalled(Service(config, Reloader(options, path, data, settings)).run()))
        return 0
    logs.set_up("error", "text", sys.stderr)
    for warning in config.warnings:
        print(f"warning: {warning}", file=sys.stderr)
    if options.command == "discover":
        from .commands import discover

        return discover.main(config, options)
    if options.command == "manifests":
        from .commands import manifests

        return manifests.main(settings, options.kubernetes_version)
    if not config.warnings:
        print(f"ok: {', '.join(resource.name for resource in settings.devices)}")
    return 1 if config.warnings else 0
