"""Flags over variables over the file over defaults, as in generic-device-plugin."""

import os
from argparse import Namespace
from collections.abc import Mapping

from msgspec import Struct
from msgspec.structs import asdict, replace

from . import presets
from .decode import Decoder, fields, lowered, problem, suggestion
from .entries import Doubts, read_entries
from .settings import VARIABLES, Settings
from .toml import from_toml
from .tree import MAX_BYTES, ConfigError, Item, decode_text, from_yaml

_FOLDERS = ("/etc/generic-device-plugin", ".")
_ENDINGS = ("json", "toml", "yaml", "yml", "properties", "props", "prop", "hcl", "tfvars", "dotenv", "env", "ini")

_SERVICE_ACCOUNT = "/var/run/secrets/kubernetes.io/serviceaccount"
_PATHS = ("plugin_directory", "kubelet_root", "host_root", "live_dir")


class ClusterSettings(Settings, frozen=True):
    """What `check` and `manifests` get. The API server enforces `restricted`, so the agent has no such setting."""

    # Full names.
    restricted: tuple[str, ...] = ()


class Config(Struct, frozen=True):
    """`settings.devices` has the entries of all nodes, presets expanded and names in full. Folders are absolute."""

    settings: Settings
    warnings: list[str]
    # For `check` of a values file: all of it, as Helm has read it.
    values: dict[str, Item] | None = None


def find_file(options: Namespace) -> str | None:
    names = [*(f"config.{ending}" for ending in _ENDINGS), "config"]
    usual = (os.path.abspath(f"{folder}/{name}") for folder in _FOLDERS for name in names)
    return options.config or next(filter(os.path.isfile, usual), None)


def may_call_api(settings: Settings, *, reloads: bool) -> bool:
    """Now or after a reload, which can bring labels but no credentials."""
    if settings.api_flags or any(entry.nodes and entry.nodes.labels for entry in settings.devices):
        return True
    return reloads and (bool(settings.kubeconfig) or os.path.isdir(_SERVICE_ACCOUNT))


def unreadable(path: str, error: OSError) -> ConfigError:
    return ConfigError(f"{path}: cannot read the config: {error.strerror}; check --config and the volume behind it")


def read_file(path: str | None) -> bytes:
    if not path:
        return b""
    try:
        with open(path, "rb") as file:
            return file.read(MAX_BYTES + 1)
    except OSError as error:
        raise unreadable(path, error) from None


def load(
    options: Namespace, environ: Mapping[str, str], path: str | None, data: bytes, doubts: Doubts | None = None
) -> Config:
    """`data` is what the file at `path` holds. `doubts` knows what the probes can report."""
    decoder = Decoder([])
    keys = _file_keys(path, data, decoder, toml=bool(options.config)) if path else {}
    chart_values = None
    restricted: list[Item] = []
    if options.command != "run":
        from . import values

        is_values = not (options.device or options.preset) and values.is_values(keys)
        if is_values and options.command == "check":
            keys = chart_values = values.as_helm_reads(keys)
        restricted = values.restricted_of(keys if is_values else {})
        if options.restricted is not None:
            restricted = [Item(name, "--restricted") for name in options.restricted if name]
        keys = values.config_of(keys) if is_values else keys
    keys.pop("version", None)
    for key, (attribute, _, _) in fields(Settings).items():
        if (text := getattr(options, attribute, None)) is not None:
            keys[key] = Item(text, f"--{key}")
        elif key in VARIABLES and (text := environ.get(VARIABLES[key])):
            keys[key] = Item(text, f"${VARIABLES[key]}")
    if (xids := options.nvidia_ignore_xids) is not None:
        place = "--nvidia-ignore-xids"
        keys["nvidia-ignore-xids"] = Item([Item(xid, place) for xid in xids.split(",") if xid], place)
    if options.preset:
        keys["presets"] = Item([Item(name, "--preset") for name in options.preset], "--preset")
    if options.device:
        flags = enumerate(options.device, 1)
        trees = [from_yaml(text, f"--device #{n}", decoder.warnings, repeats=True) for n, text in flags]
        keys["devices"] = Item(trees, "--device")
    entries, enabled = keys.pop("devices", None), keys.pop("presets", None)
    settings = decoder.spec(Settings, Item(keys, path or "flags"), "")
    state = settings.state_dir or os.path.join(settings.plugin_directory, "device-agent")
    settings = replace(
        settings,
        devices=read_entries(entries, enabled, settings.domain, decoder, doubts, portable=settings.portable),
        state_dir=os.path.abspath(state),
        proc_dir=os.path.abspath(settings.proc_dir or os.path.join(settings.host_root, "proc")),
        **{key: os.path.abspath(getattr(settings, key)) for key in _PATHS},
    )
    is_off = chart_values and "enabled" in chart_values and chart_values["enabled"].value == "false"
    if not settings.devices and not is_off and not (options.suggest and options.command == "discover"):
        raise ConfigError(
            "\n".join([*decoder.warnings, f"{path + ': ' if path else ''}no resources are configured"])
            + "; add `devices` or `presets` to a config file, or pass --device or --preset. "
            "`device-agent discover --suggest` writes a config for this machine"
        )
    if options.command in ("check", "manifests") and not is_off:
        settings = ClusterSettings(**asdict(settings), restricted=_restricted_names(restricted, settings))
    return Config(settings, decoder.warnings, chart_values)


def _restricted_names(listed: list[Item], settings: Settings) -> tuple[str, ...]:
    """A mistyped name is refused, since it would leave the device open to all."""
    own = f"{settings.domain}/"
    known = [entry.name for entry in settings.devices] + [own + preset for preset in presets.summaries()]
    found = []
    for item in listed:
        written = str(item.value)
        found.append(written if "/" in written else own + written)
        if found[-1] not in known:
            remedy = suggestion(written, [name.removeprefix(own) for name in dict.fromkeys(known)])
            raise problem(item, "restricted", f"that is neither a resource of the config nor a preset; {remedy}")
    return tuple(found)


def _file_keys(path: str, data: bytes, decoder: Decoder, toml: bool) -> dict[str, Item]:
    text = decode_text(data, path)
    # generic-device-plugin reads a file that it found by itself as YAML, whatever its name.
    is_toml = toml and path.lower().endswith(".toml")
    tree = from_toml(text, path) if is_toml else from_yaml(text, path, decoder.warnings)
    if tree.value is None:
        return {}
    if isinstance(tree.value, list):
        raise problem(tree, "", "the config is a list; put it under a `devices:` key")
    keys = lowered(tree, "")
    if "apiversion" in keys and "kind" in keys:
        kind = keys["kind"].value
        raise ConfigError(
            f"{tree.place}: this is a whole Kubernetes {kind if isinstance(kind, str) else 'object'}, not a config; "
            "keep only the text of the file inside it (in a ConfigMap, under `data:`)"
        )
    if singular := keys.pop("device", None):
        if "devices" in keys:
            decoder.warn(singular, "", "`device` is ignored beside `devices`; merge the two lists")
        keys.setdefault("devices", singular)
    return keys


def require_node_name(settings: Settings) -> None:
    users = settings.api_flags + [f"`nodes` in {entry.name}" for entry in settings.devices if entry.nodes]
    if users and not settings.node_name:
        raise ConfigError(f"{users[0]} needs this Node's name; pass --node-name, or set NODE_NAME from spec.nodeName")
