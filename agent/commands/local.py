"""Starts the commands that need no kubectl. Each is imported once it is chosen, since some run without Linux too."""

import os
import sys
from argparse import Namespace

from .. import __version__
from ..config import flags, load
from ..config.tree import ConfigError
from ..runtime import lean, logs
from . import in_pod


def main() -> int:
    options, words = flags.parse(sys.argv[1:])
    if os.environ.get("VERSION") in ("1", "t", "T", "true", "True", "TRUE"):
        print(__version__)
        return 0
    ignored = [f"the argument {word!r} is neither a flag nor a command, and is ignored" for word in words]
    try:
        if options.command == "demo":
            from ..demo import story

            return story.main(options)
        return _serve(options, ignored) if options.command == "run" else _print_and_exit(options, ignored)
    except ConfigError as error:
        print(f"device-agent: {error}", file=sys.stderr)
        return 1


def _serve(options: Namespace, warnings: list[str]) -> int:
    path = load.find_file(options)
    data = load.read_file(path)
    config = load.load(options, os.environ, path, data, ask_probes=False)
    settings = config.settings
    load.require_node_name(settings)
    if not load.may_call_api(settings, reloads=bool(path)):
        lean.keep_out_tls()
    # Only now may asyncio be imported. The probes, which know the capabilities, import it too.
    from ..config.reload import Reloader
    from ..runtime.signals import run_process
    from ..service import Service

    if any(entry.require or entry.expose for entry in settings.devices):
        config = load.load(options, os.environ, path, data)
    config.warnings.extend(warnings)
    logs.set_up(settings.log_level, settings.log_format, sys.stdout)
    # While a scan computes in its thread, the loop waits this long for its turn after every system call.
    sys.setswitchinterval(0.001)
    run_process(Service(config, Reloader(options, path, data, settings)).run())
    return 0


def _print_and_exit(options: Namespace, warnings: list[str]) -> int:
    in_pod.adopt_flags(options)
    if options.command == "check":
        from . import check

        return check.main(options)
    logs.set_up("error", "text", sys.stderr)
    path = load.find_file(options)
    config = load.load(options, os.environ, path, load.read_file(path))
    config.warnings.extend(warnings)
    for warning in config.warnings:
        print(f"warning: {warning}", file=sys.stderr)
    if options.command == "discover":
        from . import discover

        return discover.main(config, options)
    from . import manifests

    return manifests.main(config, options.kubernetes_version)
