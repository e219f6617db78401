"""Flags over variables over the file over defaults, as in generic-device-plugin."""

import os
from argparse import Namespace
from collections.abc import Mapping

from msgspec import Struct
from msgspec.structs import replace

from ..model.inventory import configured_names
from ..model.names import MAX_NAMES
from ..model.spec import Resource
from . import presets
from .decode import Decoder, fields, lowered, problem
from .settings import VARIABLES, Settings
from .tree import MAX_BYTES, ConfigError, Item, decode_text, from_toml, from_yaml

_FOLDERS = ("/etc/generic-device-plugin", ".")
_ENDINGS = ("json", "toml", "yaml", "yml", "properties", "props", "prop", "hcl", "tfvars", "dotenv", "env", "ini")

_PATHS = ("plugin_directory", "kubelet_root", "host_root", "live_dir")


class Config(Struct, frozen=True):
    """In `settings.devices` presets are expanded and names are full. Folders are absolute."""

    settings: Settings
    warnings: list[str]


def find_file(options: Namespace) -> str | None:
    names = [*(f"config.{ending}" for ending in _ENDINGS), "config"]
    usual = (os.path.abspath(f"{folder}/{name}") for folder in _FOLDERS for name in names)
    return options.config or next(filter(os.path.isfile, usual), None)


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


def load(options: Namespace, environ: Mapping[str, str], path: str | None, data: bytes) -> Config:
    """`data` is what the file at `path` holds."""
    decoder = Decoder([])
    keys = _file_keys(path, data, decoder, toml=bool(options.config)) if path else {}
    for key, (attribute, _, _) in fields(Settings).items():
        if (text := getattr(options, attribute, None)) is not None:
            keys[key] = Item(text, f"--{key}")
        elif key in VARIABLES and (text := environ.get(attribute.upper())):
            keys[key] = Item(text, f"${attribute.upper()}")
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
        devices=_resources(entries, enabled, settings.domain, decoder),
        state_dir=os.path.abspath(state),
        **{key: os.path.abspath(getattr(settings, key)) for key in _PATHS},
    )
    if not settings.devices and not options.suggest:
        raise ConfigError(
            "\n".join([*decoder.warnings, f"{path + ': ' if path else ''}no resources are configured"])
            + "; add `devices` or `presets` to a config file, or pass --device or --preset. "
            "`device-agent discover --suggest` writes a config for this machine"
        )
    return Config(settings, decoder.warnings)


def _file_keys(path: str, data: bytes, decoder: Decoder, toml: bool) -> dict[str, Item]:
    text = decode_text(data, path)
    # generic-device-plugin reads a file that it found by itself as YAML, whatever its name.
    tree = from_toml(text, path) if toml and path.lower().endswith(".toml") else from_yaml(text, path, decoder.warnings)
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
    keys.pop("version", None)
    if singular := keys.pop("device", None):
        if "devices" in keys:
            decoder.warn(singular, "", "`device` is ignored beside `devices`; merge the two lists")
        keys.setdefault("devices", singular)
    return keys


def _resources(entries: Item | None, enabled: Item | None, domain: str, decoder: Decoder) -> tuple[Resource, ...]:
    if entries and entries.value is not None and not isinstance(entries.value, list):
        raise problem(entries, "devices", "expected a list; start each resource with '- name:'")
    waiting = {str(item.value): item for item in _items(enabled)}
    items = []
    for number, item in enumerate(_items(entries)):
        keys = lowered(item, f"devices[{number}]")
        name = str(keys["name"].value).strip().removeprefix(f"{domain}/") if "name" in keys else ""
        # With groups of its own, an entry replaces the enabled preset of its name. Without, it amends it.
        if (preset := waiting.pop(name, None)) and "groups" not in keys:
            keys.setdefault("preset", preset)
        items.append((f"devices[{number}]", keys, item))
    items += [("presets", {"preset": item}, item) for item in waiting.values()]
    resources = []
    offered: dict[str, Item] = {}
    for path, own, item in items:
        keys = presets.keys_of(own["preset"], path) | own if "preset" in own else own
        try:
            resource = _finished(decoder.spec(Resource, Item(keys, item.place), path), domain)
        except ValueError as error:
            raise problem(item, path, str(error)) from None
        if resource.count and not resource.preset:
            decoder.warn(keys["count"], path, "count beside name is ignored; move it into each group")
        for number, group in enumerate(resource.groups):
            if (group.paths or group.usb) and (group.mount_path or group.permissions != "mrw"):
                text = "mountPath and permissions are ignored here; put them beside a path or a match"
                decoder.warn(_items(keys["groups"])[number], f"{path}.groups[{number}]", text)
        for name in configured_names([resource]):
            if name in offered:
                raise problem(
                    keys["name"],
                    f"{path}.name",
                    f"duplicate name: {name} is already defined at "
                    f"{offered[name].place}; rename one, or put the groups of both under one name",
                )
            offered[name] = keys["name"]
        if len(offered) > MAX_NAMES:
            raise problem(keys["name"], path, f"over the limit of {MAX_NAMES} resource names a node; remove some")
        resources.append(resource)
    return tuple(resources)


def _items(item: Item | None) -> list[Item]:
    if item is None or item.value is None:
        return []
    return item.value if isinstance(item.value, list) else [item]


def _finished(resource: Resource, domain: str) -> Resource:
    count = resource.count if resource.preset else None
    return replace(
        resource,
        name=resource.name if "/" in resource.name else f"{domain}/{resource.name}",
        groups=tuple(replace(group, count=count or group.count) for group in resource.groups),
        mounts=tuple(replace(spec, type="Mount") for spec in resource.mounts),
    )


def require_node_name(settings: Settings) -> None:
    if not settings.node_name and settings.api_flags:
        flag = settings.api_flags[0]
        raise ConfigError(f"{flag} needs this Node's name; pass --node-name, or set NODE_NAME from spec.nodeName")
