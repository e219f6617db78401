"""The command line."""

import argparse
import re
from typing import Literal, get_args, get_origin

from .. import __version__
from .decode import fields, unwrap
from .settings import VARIABLES, Settings

COMMANDS = {
    "run": "serve until SIGTERM or SIGINT (the default)",
    "discover": "scan and probe once, with no kubelet, and print what would be offered",
    "check": "validate the config; exit 1 on an error or a warning",
    "manifests": "print the cluster objects that the config implies",
    "demo": "run against an embedded stand-in kubelet; needs no root, cluster or GPU",
}


class _Parser(argparse.ArgumentParser):
    def format_help(self) -> str:
        from .presets import summaries

        def table(rows: dict[str, str]) -> str:
            return "".join(f"  {name:<13}{text}\n" for name, text in rows.items())

        return f"{super().format_help()}\ncommands:\n{table(COMMANDS)}\npresets:\n{table(summaries())}"


def _kubernetes_version(text: str) -> tuple[int, int]:
    if not (version := re.fullmatch(r"v?(1)\.([0-9]{1,3})([.+-].*)?", text)):
        raise argparse.ArgumentTypeError(f"expected a version such as 1.34, got {text!r}")
    return int(version[1]), int(version[2])


def parse(arguments: list[str]) -> tuple[argparse.Namespace, list[str]]:
    """Also returns the words that are neither a flag nor a command. Exits for --help, --version and a bad flag."""
    parser = _Parser(
        prog="device-agent",
        usage="device-agent [COMMAND] [FLAGS]",
        description="Finds this node's devices, learns what each can do, and hands them to pods.",
        allow_abbrev=False,
    )
    add = parser.add_argument
    add("--version", action="version", version=__version__)
    add("--config", metavar="FILE", help="A YAML, JSON or TOML file. Default: config.yaml in the usual folders.")
    add("--device", metavar="YAML", action="append", help="One resource. Repeatable; replaces the file's devices.")
    add("--preset", metavar="NAME", action="append", help="A built-in resource, from the list below. Repeatable.")
    defaults = Settings()
    for key, (attribute, annotation, _) in fields(Settings).items():
        if key in ("devices", "presets"):
            continue
        kind, (text, *_) = unwrap(annotation)
        if default := getattr(defaults, attribute):
            text += f" Default: {','.join(map(str, default)) if isinstance(default, tuple) else default}"
        if key in VARIABLES:
            text += f" (${attribute.upper()})"
        if kind is bool:
            add(f"--{key}", action="store_const", const="true", help=text)
        else:
            add(f"--{key}", metavar="|".join(get_args(kind)) if get_origin(kind) is Literal else "VALUE", help=text)
    add("--json", action="store_true", help="discover: print the /devices document.")
    add("--suggest", action="store_true", help="discover: print a config for what is plugged in.")
    add("--kubernetes-version", metavar="1.34", type=_kubernetes_version, help="manifests: default is the newest.")
    add("--serve", action="store_true", help="demo: stay up, with the status page.")
    options, words = parser.parse_known_args(arguments)
    if unknown := [word for word in words if word.startswith("-") and word not in ("-", "--")]:
        parser.error(f"unknown flag {unknown[0]}; see --help")
    options.command = words.pop(0) if words and words[0] in COMMANDS else "run"
    if words and options.command == "run":
        import difflib

        # generic-device-plugin ignores such words, but a mistyped `discover` must not start serving.
        if close := difflib.get_close_matches(words[0], COMMANDS, n=1, cutoff=0.7):
            parser.error(f"unknown command {words[0]}; did you mean {close[0]}?")
    return options, words
