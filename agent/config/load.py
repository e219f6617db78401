"""Lays flags over variables over the file over defaults, as generic-device-plugin does."""

import os
from argparse import Namespace
from collections.abc import Mapping

from msgspec import Struct
from msgspec.structs import replace

from . import flags, presets, values
from .decode import Decoder, lowered, problem, suggestion
from .entries import read_entries, withheld
from .settings import VARIABLES, Settings
from .spelling import Proofreader
from .tree import MAX_BYTES, ConfigError, Item, Keys, decode_text, from_yaml, items_in

_FOLDERS = ("/etc/generic-device-plugin", ".")
_ENDINGS = ("json", "toml", "yaml", "yml", "properties", "props", "prop", "hcl", "tfvars", "dotenv", "env", "ini")
_SERVICE_ACCOUNT = "/var/run/secrets/kubernetes.io/serviceaccount"
_PATHS = ("plugin_directory", "kubelet_root", "host_root", "live_dir")


class Config(Struct, frozen=True):
    """`settings.devices` has the entries of all nodes, presets expanded and names in full. Folders are absolute."""

    settings: Settings
    warnings: list[str]
    # Full names, for `check` and `manifests`. The API server enforces them, so the agent has no such setting.
    restricted: tuple[str, ...] = ()
    # Whether the file is the chart's values.
    is_values: bool = False


def find_file(options: Namespace) -> str | None:
    names = [*(f"config.{ending}" for ending in _ENDINGS), "config"]
    usual = (os.path.abspath(f"{folder}/{name}") for folder in _FOLDERS for name in names)
    return options.config or next(filter(os.path.isfile, usual), None)


def may_call_api(settings: Settings, *, reloads: bool) -> bool:
    """Tells whether the agent does so now, or may after a reload, which can bring labels but no credentials."""
    if settings.api_flags or any(entry.nodes and entry.nodes.labels for entry in settings.devices):
        return True
    return reloads and (bool(settings.kubeconfig) or os.path.isdir(_SERVICE_ACCOUNT))


def read_file(path: str | None) -> bytes:
    if not path:
        return b""
    try:
        with open(path, "rb") as file:
            return file.read(MAX_BYTES + 1)
    except OSError as error:
        remedy = "check --config and the volume behind it"
        raise ConfigError(f"{path}: cannot read the config: {error.strerror}; {remedy}") from None


def load(
    options: Namespace, environ: Mapping[str, str], path: str | None, data: bytes, *, ask_probes: bool = True
) -> Config:
    """`data` is what the file at `path` holds. To ask the probes what they can report imports asyncio."""
    decoder = Decoder([])
    # generic-device-plugin reads a file that it found by itself as YAML, whatever its name.
    is_toml = bool(options.config and path and path.lower().endswith(".toml"))
    keys = _file_keys(path, data, decoder, is_toml) if path else {}
    chart_values: Keys = {}
    if options.command != "run" and not (options.device or options.preset) and values.is_values(keys):
        if options.command == "check":
            values.refuse_slips(keys)
        chart_values, keys = keys, values.config_of(keys)
    keys.pop("version", None)
    keys |= _flags_and_variables(options, environ, decoder)
    settings = _settings(keys, path, decoder, ask_probes)
    settings = replace(
        settings,
        state_dir=os.path.abspath(settings.state_dir or os.path.join(settings.plugin_directory, "device-agent")),
        proc_dir=os.path.abspath(settings.proc_dir or os.path.join(settings.host_root, "proc")),
        **{key: os.path.abspath(getattr(settings, key)) for key in _PATHS},
    )
    is_off = options.command == "check" and values.is_disabled(chart_values)
    if not settings.devices and not is_off and not (options.suggest and options.command == "discover"):
        raise ConfigError(
            "\n".join([*decoder.warnings, f"{path + ': ' if path else ''}no resources are configured"])
            + "; add `devices` or `presets` to a config file, or pass --device or --preset. "
            "`device-agent discover --suggest` writes a config for this machine"
        )
    restricted: list[Item] = []
    if options.command in ("check", "manifests") and not is_off:
        restricted = values.restricted_of(chart_values)
        if options.restricted is not None:
            restricted = [Item(name, "--restricted") for name in options.restricted if name]
    return Config(settings, decoder.warnings, _restricted_names(restricted, settings), bool(chart_values))


def _settings(keys: Keys, path: str | None, decoder: Decoder, ask_probes: bool) -> Settings:
    # Beside presets it is a mistake, since it may have what narrows them.
    if "device" in keys and not items_in(keys.get("presets")):
        decoder.warn(keys.pop("device"), "", "`device` is ignored beside `devices`; merge the two lists")
    keys, mistakes = Proofreader().top_level(keys)
    decoder.warnings += (f"no resource is offered: {mistake.text}" for mistake in mistakes)
    entries, enabled = keys.pop("devices", None), keys.pop("presets", None)
    settings = decoder.spec(Settings, Item(keys, path or "flags"), "")
    resources = []
    for resource in read_entries(entries, enabled, settings.domain, decoder, ask_probes, settings.portable):
        # A guess at `nodes` must not stop an agent that has no node name.
        entry = replace(resource, nodes=None) if resource.mistake and not settings.node_name else resource
        resources.append(withheld(entry, mistakes) if mistakes else entry)
    return replace(settings, devices=tuple(resources))


def _flags_and_variables(options: Namespace, environ: Mapping[str, str], decoder: Decoder) -> Keys:
    keys = {key: _variable(name, environ[name]) for key, name in VARIABLES.items() if environ.get(name)}
    keys |= flags.settings_in(options)
    if options.preset:
        keys["presets"] = Item([Item(name, "--preset") for name in options.preset], "--preset")
    if options.device:
        texts = enumerate(options.device, 1)
        trees = [from_yaml(text, f"--device #{number}", decoder.warnings, repeats=True) for number, text in texts]
        keys["devices"] = Item(trees, "--device")
    return keys


def _restricted_names(listed: list[Item], settings: Settings) -> tuple[str, ...]:
    """A mistyped name is refused, since it would leave the device open to all."""
    if not listed:
        return ()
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


def _file_keys(path: str, data: bytes, decoder: Decoder, is_toml: bool) -> Keys:
    text = decode_text(data, path)
    if is_toml:
        from .toml import from_toml

        tree = from_toml(text, path)
    else:
        tree = from_yaml(text, path, decoder.warnings)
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
    if "device" in keys and "devices" not in keys:
        keys["devices"] = keys.pop("device")
    return keys


def require_node_name(settings: Settings) -> None:
    users = settings.api_flags + [f"`nodes` in {entry.name}" for entry in settings.devices if entry.nodes]
    if users and not settings.node_name:
        raise ConfigError(f"{users[0]} needs this Node's name; pass --node-name, or set NODE_NAME from spec.nodeName")


def _variable(name: str, text: str) -> Item:
    """Those with our prefix are switches, which people also set to 1 and 0."""
    if name.startswith("DEVICE_AGENT_"):
        text = {"1": "true", "0": "false"}.get(text, text)
    return Item(text, f"${name}")
