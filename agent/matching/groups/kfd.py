"""`kfd: true` beside a `match`: of the GPUs that fit, those that KFD, the driver under ROCm, lists.

An MI300 has device files for seven further partitions, in use or not, and sysfs does not say whose they are.
"""

from collections.abc import Iterator

from msgspec.structs import replace

from ...model.device import Device, Skip, attributes_of
from ...model.facts import Entry, Facts

AMD = "1002"


def listed(entries: list[Entry], facts: Facts) -> list[Entry]:
    """Without the whole list, an AMD card with a render node is taken on trust, unless its driver has no KFD."""
    names = {gpu.render_name for gpu in facts.kfd.gpus} if facts.kfd else set()
    if not facts.kfd or facts.kfd.problem:
        names |= {
            entry.name
            for entry in entries
            if entry.name.startswith("renderD") and _is_amd(entry) and entry.description.get("driver") != "radeon"
        }
    gpus = {gpu_of(entry) for entry in entries if entry.name in names}
    return [entry for entry in entries if gpu_of(entry) in gpus]


def passed_over(number: int, fitting: list[Entry], facts: Facts) -> Iterator[Skip]:
    """`fitting` is what the match selects. Other makers' cards and idle partitions need no word."""
    kept = set(map(_card_of, listed(fitting, facts)))
    left = {_card_of(entry): entry for entry in fitting if _card_of(entry) not in kept}
    for entry in filter(_is_amd, left.values()):
        seen = entry.description
        reason = f"KFD does not list {seen['port']} (driver {seen.get('driver', 'unknown')}), so ROCm cannot use it"
        yield Skip(number, reason, "ROCm needs the amdgpu driver, and a GPU that it supports; see the kernel's log")
    if facts.kfd and facts.kfd.problem and any("/amdgpu_xcp" in gpu for gpu in left):
        reason = f"cannot tell which partitions are in use: {facts.kfd.problem}"
        yield Skip(number, reason, "run the agent privileged, since KFD describes only GPUs that the reader may open")


def with_gpu(result: Device | Skip, facts: Facts) -> Device | Skip:
    """Gives a partition the sysfs folders of its GPU, so that it has that vendor, address and NUMA node."""
    if isinstance(result, Skip) or not facts.kfd or result.nodes[0].entry.hardware:
        return result
    own = {node.entry.name for node in result.nodes}
    whole_gpus = {entry.name: entry for entry in facts.nodes if entry.hardware}
    parent = None
    for gpu in facts.kfd.gpus:
        if gpu.render_name in own:
            break
        parent = whole_gpus.get(gpu.render_name, parent)
    if not parent or not parent.hardware:
        return result
    folders = parent.chain[parent.chain.index(parent.hardware) :]
    nodes = tuple(replace(node, entry=replace(node.entry, chain=node.entry.chain + folders)) for node in result.nodes)
    return replace(result, nodes=nodes, attributes=attributes_of(nodes))


def with_kind(result: Device | Skip, facts: Facts) -> Device | Skip:
    if isinstance(result, Skip) or not facts.kfd:
        return result
    own = {node.entry.name for node in result.nodes}
    return replace(result, integrated=any(gpu.integrated for gpu in facts.kfd.gpus if gpu.render_name in own))


def uuids_of(entry: Entry, facts: Facts) -> list[str]:
    """Returns that of the entry's GPU, and for a partition its own too."""
    if not facts.kfd or not entry.chain:
        return []
    places = {gpu_of(entry), _card_of(entry)}
    names = {entry.name, *(file.name for file in facts.nodes if gpu_of(file) in places)}
    return [gpu.uuid for gpu in facts.kfd.gpus if gpu.uuid and gpu.render_name in names]


def gpu_of(entry: Entry) -> str:
    """Returns the sysfs folder that a GPU's or a partition's card and render node share."""
    return entry.chain[0].path.partition("/drm/")[0]


def _card_of(entry: Entry) -> str:
    return entry.hardware.path if entry.hardware else gpu_of(entry)


def _is_amd(entry: Entry) -> bool:
    return entry.description.get("vendor") == AMD
