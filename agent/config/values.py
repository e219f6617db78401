"""Finds the config inside a values file of the Helm chart, for the commands that print and exit.

Helm checks the values' types and ranges, and the chart's templates check the rest. `check` repeats only the two
refusals for which Helm gives no remedy: an unknown key, and an id without quotes.
"""

import json
import re
from collections.abc import Iterator
from functools import cache
from itertools import islice
from pathlib import Path
from typing import Any

from . import flags, presets
from .decode import BOOLEANS, fields, lowered, problem, suggestion
from .entries import preset_names
from .settings import Settings
from .tree import ConfigError, Item, Keys, quote

# A value whose key starts so adds to `config`. Helm would replace a list, and a key that a file has twice.
PART = "config-"
_PATH_OF_AN_ID = re.compile(r"(?i)config.*\.(usb|match|exclude)(\[\d+\])?\.(vendor|product|serial|port|interface)")
# By the rules of Go's YAML, for which 0e80 and 0b10 are numbers too.
_NUMBER = re.compile(
    r"(?i)[-+]?(0x[0-9a-f]{1,16}|0o[0-7]+|0b[01]+|(\.[0-9]+|[0-9][0-9_]*\.?[0-9]*)(e[-+]?[0-9]{1,2})?)"
)


@cache
def _chart() -> Any:
    """Returns the `keys` that the chart knows in each mapping, and its default `presets` and `restricted`."""
    return json.loads(Path(__file__).with_name("chart.json").read_bytes())


def is_values(keys: Keys) -> bool:
    """One key that only the chart has is enough, and so are keys such as `heal` with no others."""
    if not keys or keys.keys() & {"devices", "device", "presets"}:
        return False
    known = {key.lower() for key in _chart()["keys"][""]}
    of_the_chart = {key for key in keys if key in known or key.startswith(PART)}
    return bool(of_the_chart - fields(Settings).keys()) or of_the_chart == keys.keys()


def is_disabled(values: Keys) -> bool:
    return "enabled" in values and BOOLEANS.get(str(values["enabled"].value).lower()) is False


def refuse_slips(values: Keys) -> None:
    """Raises ConfigError, with a line for each unknown key and each id without quotes."""
    as_written = Item({item.key or key: item for key, item in values.items()}, "")
    if slips := list(islice(_slips(as_written, ""), 20)):
        raise ConfigError("\n".join(slips))


def _slips(item: Item, path: str) -> Iterator[str]:
    if isinstance(item.value, list):
        for number, inner in enumerate(item.value):
            yield from _slips(inner, f"{path}[{number}]")
    elif isinstance(item.value, dict):
        known = _chart()["keys"].get(re.sub(f"^{PART}[^.]*", PART, path))
        for key, inner in item.value.items():
            is_part = not path and key.startswith(PART)
            if known and key not in known and not is_part:
                where = f"{inner.key_place}: {path}".removesuffix(": ")
                yield f"{where}: the chart has no value {quote(key)}; {suggestion(key, known)}"
            yield from _slips(inner, f"{path}.{key}".lstrip("."))
    elif item.value and item.plain and _PATH_OF_AN_ID.fullmatch(path) and not is_text_to_helm(item.value):
        yield str(problem(item, path, "Helm does not read that as text; put it in quotes"))


def is_text_to_helm(word: str) -> bool:
    """Tells whether Helm takes this word for text when it has no quotes."""
    is_boolean = word.lower() in BOOLEANS and word in (word.lower(), word.title(), word.upper())
    return not is_boolean and not _NUMBER.fullmatch(word)


def config_of(values: Keys) -> Keys:
    """Returns the keys that the chart's agents would get."""
    keys = {"presets": Item(",".join(_chart()["presets"]), "the chart's default config.presets")}
    if config := values.get("config"):
        # For Helm, a key with no value removes the default.
        keys = {} if config.value is None else keys | lowered(config, "config")
    _add_parts(keys, values)
    if "api" in values:
        keys["api"] = values["api"]
    # The agents read $DOMAIN before their file.
    for variable in _items_of(values, "extraenv"):
        parts = variable.value if isinstance(variable.value, dict) else {}
        name, value = parts.get("name"), parts.get("value")
        if name and name.value == "DOMAIN" and value and value.value:
            keys["domain"] = value
    if words := [str(word.value) for word in _items_of(values, "extraargs")]:
        try:
            keys |= flags.settings_in(flags.parse_extra_args(words), values["extraargs"].place)
        except ValueError as error:
            raise problem(values["extraargs"], "extraArgs", f"{error}; see `device-agent run --help`") from None
    return keys


def restricted_of(values: Keys) -> list[Item]:
    """Where `restricted` is absent or has no value, the chart's default counts."""
    listed = values.get("restricted")
    if not listed or listed.value is None:
        return [Item(name, "the default") for name in _chart()["restricted"]]
    if not isinstance(listed.value, list):
        raise problem(listed, "restricted", "expected a list, such as [video, sound]")
    return listed.value


def _add_parts(config: Keys, values: Keys) -> None:
    """Adds the entries and presets that `config` lacks, as the chart's template device-agent.config does."""
    added: Keys = {}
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


def _content(item: Item) -> object:
    """Returns the value without the places where it was written."""
    if isinstance(item.value, dict):
        return {key: _content(inner) for key, inner in item.value.items()}
    return list(map(_content, item.value)) if isinstance(item.value, list) else item.value


def _items_of(values: Keys, key: str) -> list[Item]:
    found = values[key].value if key in values else None
    return found if isinstance(found, list) else []
