"""Makes a config's entries of its `devices` and `presets`: presets expanded, names in full, each one checked.

Entries may share a name where `nodes` tells them apart. `config/nodes.py` chooses among them for one node.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress

from msgspec.structs import replace

from ..matching.inventory import configured_names
from ..model.names import MAX_NAMES
from ..model.spec import PathSpec, Resource
from . import presets
from .decode import Decoder, lowered, problem
from .live import with_live_groups
from .spelling import Mistake, Proofreader
from .tree import ConfigError, Item, Keys, items_in
from .typos import doubts


def read_entries(
    devices: Item | None,
    enabled: Item | None,
    domain: str,
    decoder: Decoder,
    ask_probes: bool,
    portable: bool = False,
) -> tuple[Resource, ...]:
    """`enabled` is the config's `presets`, and `portable` its setting of that name."""
    if devices and devices.value is not None and not isinstance(devices.value, list):
        raise problem(devices, "devices", "expected a list; start each resource with '- name:'")
    resources: list[Resource] = []
    users: dict[str, list[tuple[Resource, Item]]] = {}
    proofreader, corrected, mistakes = Proofreader(), [], {}
    for number, item in enumerate(items_in(devices)):
        entry, mistakes[f"devices[{number}]"] = proofreader.entry(item, f"devices[{number}]")
        corrected.append(entry)
    for path, own, of_auto, item in _with_presets(corrected, preset_names(enabled), domain):
        keys = presets.keys_of(own["preset"], path) | of_auto | own if "preset" in own else own
        if portable and not items_in(keys.get("portable")):
            keys = keys | {"portable": Item("true", item.place)}
        if its_mistakes := mistakes.get(path):
            resource = _as_likely_meant(Item(keys, item.place), own, path, domain, its_mistakes)
            decoder.warnings += (f"{resource.name} is not offered: {mistake.text}" for mistake in its_mistakes)
        else:
            resource = _decoded(Item(keys, item.place), own, path, domain, decoder, resources)
        if resource.count and not resource.preset:
            decoder.warn(keys["count"], path, "count beside name is ignored; move it into each group")
        if ask_probes:
            for key, capability, text in doubts(resource):
                # A preset's `expose` has names for all its probes, of which an entry may keep fewer.
                if key in own or key != "expose":
                    decoder.warn(_find(keys[key], capability) or item, f"{path}.{key}", text)
        for name in configured_names([resource]):
            for earlier, earlier_name in users.setdefault(name, []):
                if remedy := _clash(earlier, resource):
                    text = f"duplicate name: {name} is already defined at {earlier_name.place}; {remedy}"
                    raise problem(keys["name"], f"{path}.name", text)
            users[name].append((resource, keys["name"]))
        if len(users) > MAX_NAMES:
            raise problem(keys["name"], path, f"over the limit of {MAX_NAMES} resource names a node; remove some")
        resources.append(resource)
    # The presets of `auto` choose last and in their own order, wherever an entry amends one.
    turns = {preset: turn for turn, preset in enumerate(presets.of_auto(), 1)}
    turns_by_name = {entry.name: turns.get(entry.preset or "", 0) for entry in resources if entry.auto}
    return tuple(sorted(resources, key=lambda entry: turns_by_name.get(entry.name, 0)))


def withheld(resource: Resource, mistakes: Sequence[Mistake]) -> Resource:
    """It has no probes, since those would open hardware that may be meant for the host."""
    return replace(resource, mistake=resource.mistake or mistakes[0].text, probes=(), require=(), expose=None)


def _decoded(entry: Item, own: Keys, path: str, domain: str, decoder: Decoder, earlier: Sequence[Resource]) -> Resource:
    try:
        resource = _finished(decoder.spec(Resource, entry, path), domain)
    except ValueError as error:
        raise problem(entry, path, str(error)) from None
    return with_live_groups(resource, earlier, own, path, decoder) if resource.live or resource.is_live else resource


def _as_likely_meant(entry: Item, own: Keys, path: str, domain: str, mistakes: list[Mistake]) -> Resource:
    """Reads as much of a corrected entry as makes sense: all of it, its name and nodes, or only its name."""
    keys = lowered(entry, path)
    attempts = [{"name", "nodes"}, {"name"}]
    if not any(mistake.hides_hardware for mistake in mistakes):
        attempts.insert(0, set(keys))
    for wanted in attempts:
        part = Item({key: keys[key] for key in keys if key in wanted}, entry.place)
        with suppress(ConfigError):
            return withheld(_decoded(part, own, path, domain, Decoder([]), earlier=()), mistakes)
    no_name = problem(entry, path, "it has no valid name; give it one")
    raise ConfigError("\n".join([*(mistake.text for mistake in mistakes), str(no_name)]))


def preset_names(enabled: Item | None) -> Keys:
    found: Keys = {}
    for item in items_in(enabled):
        if isinstance(item.value, str) and item.value.strip(", "):
            names = filter(None, map(str.strip, item.value.split(",")))
            found |= {name: Item(name, item.place) for name in names}
        else:
            # It is refused where it is looked up.
            found[str(item.value)] = item
    return found


def _with_presets(devices: list[Item], listed: Keys, domain: str) -> Iterator[tuple[str, Keys, Keys, Item]]:
    """Yields each entry, and then each preset that they leave some nodes to: its path, keys, auto's keys and item."""
    enabled, auto = dict(listed), {}
    if item := enabled.pop(presets.AUTO, None):
        auto = {name: keys for name, keys in presets.of_auto().items() if name not in listed}
        enabled |= {name: Item(name, item.place) for name in auto}
    left = dict(enabled)
    for number, item in enumerate(devices):
        keys, of_auto = lowered(item, f"devices[{number}]"), {}
        has_nodes = "nodes" in keys and keys["nodes"].value is not None
        preset = keys.get("preset")
        named = keys.get("name") or preset
        name = str(named.value).strip().removeprefix(f"{domain}/") if named else ""
        # An entry that changes nothing for its nodes can only mean to leave the other nodes out.
        if not has_nodes or keys.keys() <= {"name", "preset", "nodes"}:
            left.pop(name, None)
        # With groups of its own, an entry replaces the enabled preset of its name. Without, it amends it.
        if name in enabled and "groups" not in keys and not preset:
            keys["preset"], of_auto = enabled[name], auto.get(name, {})
        yield f"devices[{number}]", keys, of_auto, item
    for name, item in left.items():
        yield "presets", {"preset": item}, auto.get(name, {}), item


def _clash(first: Resource, second: Resource) -> str | None:
    """Returns the remedy, if two entries that use one name cannot both stand."""
    # The mistake may be what has cost one of them its `nodes`.
    if first.name == second.name and (first.mistake or second.mistake):
        return None
    if first.name != second.name or not (first.nodes or second.nodes):
        return "rename one, or put the groups of both under one name"
    if not first.nodes:
        return "that entry has no `nodes` and fits every node, so put this one before it"
    if first.nodes == second.nodes:
        return "that entry is for the same nodes, so put the groups of both under it"
    return None


def _find(item: Item, text: str) -> Item | None:
    """Returns where this text stands, in or below `item`."""
    if item.value is None or isinstance(item.value, str):
        return item if item.value == text else None
    children = item.value.values() if isinstance(item.value, dict) else item.value
    return next(filter(None, (_find(child, text) for child in children)), None)


def _expanded(specs: tuple[PathSpec, ...]) -> tuple[PathSpec, ...]:
    return tuple(replace(spec, expand=True) for spec in specs)


def _finished(resource: Resource, domain: str) -> Resource:
    count = resource.count if resource.preset else None
    if resource.portable and not resource.real_paths:
        # A runtime that is given a folder copies the host's modes.
        groups = tuple(replace(group, paths=_expanded(group.paths)) for group in resource.groups)
        resource = replace(resource, groups=groups, extra_devices=_expanded(resource.extra_devices))
    return replace(
        resource,
        name=resource.name if "/" in resource.name else f"{domain}/{resource.name}",
        groups=tuple(replace(group, count=count or group.count) for group in resource.groups),
        mounts=tuple(replace(spec, type="Mount") for spec in resource.mounts),
    )
