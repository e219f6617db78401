"""Parses the command line.

Every flag is taken before or after any command, so that one list of flags serves them all. Only the help differs.
"""

import argparse
import difflib
import re
from collections.abc import Collection
from typing import Any, Literal, get_args, get_origin

from .. import __version__
from .decode import fields, unwrap
from .presets import AUTO, AUTO_SUMMARY, summaries
from .settings import VARIABLES, Settings
from .tree import Item, Keys

_ABOUT = (
    "Finds this node's devices, learns what each can do, and hands them to pods. Each command has a --help of its own."
)
COMMANDS = {
    "run": "serve until SIGTERM or SIGINT (the default)",
    "discover": "scan and probe once, with no kubelet, and print what would be offered",
    "check": "validate a config or the chart's values; exit 1 on an error or a warning",
    "manifests": "print the cluster objects that the config implies",
    "demo": "run against an embedded stand-in kubelet; needs no root, cluster or GPU",
    "status": "through kubectl, show every node's devices, their holders and their trouble",
    "names": "through kubectl, list the names that a pod can ask for",
    "adopt": "through kubectl, give a workload a device limit in place of its hostPath",
    "top": "through kubectl, show each GPU's load and memory, and each pod's part in them",
    "why": "through kubectl, say why a pod is Pending, failed or stuck, and what to do",
    "suggest": "through kubectl, print the entries for the hardware that nothing offers",
    "cordon": "through kubectl, give a device to no new pod; its holders keep it",
    "uncordon": "through kubectl, put a cordoned device back in service",
    "drain": "through kubectl, cordon a device and evict its holders",
    "uninstall": "through kubectl, clear what agents that are gone have left in the cluster",
}
# What a command takes besides flags.
_FILES = {"discover": " [FILE]", "check": " [FILE...]", "manifests": " [FILE]"}
_SETTINGS = {key: field for key, field in fields(Settings).items() if key not in ("devices", "presets")}
_RESOURCES = ("config", "device", "preset", "domain")
_HOST = ("host-root", "plugin-directory", "state-dir", "nvidia-library")
# The flags that make a difference to each command. The commands that go through kubectl have a parser of their own.
_FLAGS_OF = {
    "run": (*_RESOURCES, *_SETTINGS),
    "discover": (*_RESOURCES, *_HOST, "json", "suggest", "node-name", "label", "kubeconfig", "api"),
    "check": (*_RESOURCES, "api", "kubernetes-version", "restricted"),
    "manifests": (*_RESOURCES, "api", "kubernetes-version", "restricted"),
    "demo": ("serve", "listen", "log-level"),
}


def parse(arguments: list[str]) -> tuple[argparse.Namespace, list[str]]:
    """Also returns the words that are not a flag, a command or its file. Exits for --help, --version and a bad flag."""
    parser = _parser()
    options, words = parser.parse_known_args(arguments)
    named = words.pop(0) if words and words[0] in COMMANDS else None
    if named and named not in _FLAGS_OF:
        parser.error(f"{named} has flags of its own, which go after it; see `device-agent {named} --help`")
    if options.help:
        print(_help(named), end="")
        parser.exit()
    if unknown := _unknown(words):
        parser.error(f"unknown flag {unknown}; see --help")
    options.command = named or ("discover" if options.suggest else "run")
    if options.command == "run":
        _refuse_slips(parser, options, words)
    options.files = [options.config] if options.config else []
    if options.command in _FILES:
        words = ["/dev/stdin" if word == "-" else word for word in words if word != "--"]
        while words and (options.command == "check" or not options.files):
            options.files.append(words.pop(0))
        options.config = next(iter(options.files), None)
    return options, words


def parse_extra_args(arguments: list[str]) -> argparse.Namespace:
    """Raises ValueError for the flags that `parse` would exit for."""
    parser = _parser()
    parser.exit_on_error = False
    try:
        options, words = parser.parse_known_args(arguments)
    except argparse.ArgumentError as error:
        raise ValueError(str(error)) from None
    if unknown := _unknown(words):
        raise ValueError(f"unknown flag {unknown}")
    return options


def settings_in(options: argparse.Namespace, place: str | None = None) -> Keys:
    """Returns the settings that these flags give. Without a `place`, a message names the flag."""
    keys = {}
    for key, field in _SETTINGS.items():
        if (text := getattr(options, field.name)) is not None:
            keys[key] = Item(text, place or f"--{key}")
    if xids := keys.get("nvidia-ignore-xids"):
        xids.value = [Item(xid, xids.place) for xid in str(xids.value).split(",") if xid]
    return keys


def _unknown(words: list[str]) -> str | None:
    return next((word for word in words if word.startswith("-") and word not in ("-", "--")), None)


def _refuse_slips(parser: argparse.ArgumentParser, options: argparse.Namespace, words: list[str]) -> None:
    """generic-device-plugin ignores unknown words, but whoever meant `discover` must not start serving."""
    if options.suggest:
        parser.error("--suggest is a flag of discover, not of run")
    if options.restricted is not None:
        parser.error("--restricted is a flag of manifests, not of run; apply the policy that manifests prints")
    if words and (close := difflib.get_close_matches(words[0], COMMANDS, n=1, cutoff=0.7)):
        parser.error(f"unknown command {words[0]}; did you mean {close[0]}?")


def _help(command: str | None) -> str:
    if command:
        parser = _parser(f"{command}{_FILES.get(command, '')}", _FLAGS_OF[command])
        parser.description = f"{COMMANDS[command][0].upper()}{COMMANDS[command][1:]}."
    else:
        parser = _parser()
    text = parser.format_help()
    if not command:
        text += _list_of("commands", COMMANDS)
    if not command or "preset" in _FLAGS_OF[command]:
        text += _list_of("presets", {AUTO: AUTO_SUMMARY} | summaries())
    return text


def _list_of(title: str, rows: dict[str, str]) -> str:
    return f"\n{title}:\n" + "".join(f"  {name:<13}{summary}\n" for name, summary in rows.items())


def _parser(command: str = "[COMMAND]", only: Collection[str] | None = None) -> argparse.ArgumentParser:
    usage = f"device-agent {command} [FLAGS]"
    parser = argparse.ArgumentParser("device-agent", usage, _ABOUT, add_help=False, allow_abbrev=False)
    parser.add_argument("-h", "--help", action="store_true", help="Print this help.")

    def add(key: str, text: str, **how: Any) -> None:
        if only is None or key in only:
            parser.add_argument(f"--{key}", help=text, **how)

    add("version", "Print the version.", action="version", version=__version__)
    add("config", "A YAML, JSON or TOML file. Default: config.yaml in the usual folders.", metavar="FILE")
    add("device", "One resource. Repeatable; replaces the file's devices.", metavar="YAML", action="append")
    add("preset", "Built-in resources, from the list below. Repeatable.", metavar="NAME,...", action="append")
    for key, field in _SETTINGS.items():
        kind, (text, *_) = unwrap(field.type)
        if default := field.default:
            text += f" Default: {','.join(map(str, default)) if isinstance(default, tuple) else default}"
        if key in VARIABLES:
            text += f" (${VARIABLES[key]})"
        if kind is bool:
            add(key, text, action="store_const", const="true")
        else:
            add(key, text, metavar="|".join(get_args(kind)) if get_origin(kind) is Literal else "VALUE")
    add("json", "discover: print the /devices document.", action="store_true")
    add("suggest", "discover: print a config for what is plugged in.", action="store_true")
    text = "discover: a label of the node, for `nodes`. Repeatable. Default: ask the API server."
    add("label", text, metavar="KEY=VALUE", action="append", type=_label)
    text = "manifests, check: the cluster's version. Default: the newest."
    add("kubernetes-version", text, metavar="1.34", type=_kubernetes_version)
    text = "manifests, check: the resources that only labelled namespaces get. Default: bluetooth,uinput."
    add("restricted", text, metavar="NAME,...", action="extend", type=lambda names: map(str.strip, names.split(",")))
    add("serve", "demo: stay up, with the status page.", action="store_true")
    return parser


def _kubernetes_version(text: str) -> tuple[int, int]:
    if not (version := re.fullmatch(r"v?(1)\.([0-9]{1,3})([.+-].*)?", text)):
        raise argparse.ArgumentTypeError(f"expected a version such as 1.34, got {text!r}")
    return int(version[1]), int(version[2])


def _label(text: str) -> tuple[str, str]:
    key, equals, value = text.partition("=")
    if not key or not equals or "," in text:
        raise argparse.ArgumentTypeError(f"expected one label, such as kubernetes.io/arch=arm64, got {text!r}")
    return key, value
