"""The config inside a values file of the Helm chart, for the commands that print and exit."""

from . import flags, helm, presets
from .decode import fields, lowered, problem
from .entries import preset_names
from .settings import Settings
from .tree import Item

# Helm lays a values file over the chart's own, which has these.
DEFAULT_PRESETS = ("dri",)
# A value whose key starts so adds to `config`. Helm would replace a list, and a key that a file has twice.
PART = "config-"


def is_values(keys: dict[str, Item]) -> bool:
    """One key that only the chart has is enough, and so are keys such as `heal` with no others."""
    if not keys or keys.keys() & {"devices", "device", "presets"}:
        return False
    charts = keys.keys() & {key.lower() for key in helm.chart()["schema"]["properties"]}
    charts |= {key for key in keys if key.startswith(PART)}
    return bool(charts - fields(Settings).keys()) or charts == keys.keys()


def as_helm_reads(values: dict[str, Item]) -> dict[str, Item]:
    """Raises ConfigError for what the chart's schema refuses."""
    helm.validate(Item({item.key or key: item for key, item in values.items()}, ""))
    return {key: helm.rewritten(item) for key, item in values.items()}


def config_of(values: dict[str, Item]) -> dict[str, Item]:
    """The keys that the chart's agents would get."""
    place = "the chart's default config.presets"
    keys = {"presets": Item([Item(name, place) for name in DEFAULT_PRESETS], place)}
    if config := values.get("config"):
        # For Helm, a key with no value removes the default.
        keys = {} if config.value is None else keys | lowered(config, "config")
    keys = _with_parts(keys, values)
    if "api" in values:
        keys["api"] = values["api"]
    # The agents read it before their file.
    for variable in _items_of(values, "extraenv"):
        name, value = (
            variable.value.get(key) if isinstance(variable.value, dict) else None for key in ("name", "value")
        )
        if name and name.value == "DOMAIN" and value and value.value:
            keys["domain"] = value
    return keys | _of_extra_args(values)


def restricted_of(values: dict[str, Item]) -> list[Item]:
    """Where `restricted` is absent or has no value, the chart's default counts."""
    listed = values.get("restricted")
    if not listed or listed.value is None:
        return [Item(name, "the default") for name in helm.chart()["defaults"]["restricted"]]
    if not isinstance(listed.value, list):
        raise problem(listed, "restricted", "expected a list, such as [video, sound]")
    return listed.value


def _with_parts(config: dict[str, Item], values: dict[str, Item]) -> dict[str, Item]:
    """Adds the entries and presets that `config` lacks, as the chart's template device-agent.config does."""
    config = dict(config)
    added: dict[str, Item] = {}
    for key in sorted(values, key=lambda key: values[key].key or key):
        if not key.startswith(PART) or values[key].value is None:
            continue
        part = lowered(values[key], key)
        added |= preset_names(part.get("presets"))
        for entry in _items_of(part, "devices"):
            devices = _items_of(config, "devices")
            if _content(entry) not in map(_content, devices):
                config["devices"] = Item([*devices, entry], entry.place)
    if added:
        own = preset_names(config.get("presets"))
        # To name one of auto's would take from it what `auto` adds, such as its -sn- names.
        covered = presets.of_auto() if presets.AUTO in own | added else {}
        enabled = own | {name: item for name, item in added.items() if name not in covered}
        config["presets"] = Item(list(enabled.values()), "presets")
    return config


def _content(item: Item) -> object:
    """The value without the places where it was written."""
    if isinstance(item.value, dict):
        return {key: _content(inner) for key, inner in item.value.items()}
    return list(map(_content, item.value)) if isinstance(item.value, list) else item.value


def _of_extra_args(values: dict[str, Item]) -> dict[str, Item]:
    if not (words := [str(each.value) for each in _items_of(values, "extraargs")]):
        return {}
    try:
        return {key: Item(text, values["extraargs"].place) for key, text in flags.settings_in(words).items()}
    except ValueError as error:
        raise problem(values["extraargs"], "extraArgs", f"{error}; see `device-agent run --help`") from None


def _items_of(values: dict[str, Item], key: str) -> list[Item]:
    found = values[key].value if key in values else None
    return found if isinstance(found, list) else []
