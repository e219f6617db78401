"""Resource names and device IDs. The kubelet stores both, so none of these formulas may change."""

import hashlib
import re
from functools import lru_cache

MAX_NAME = 63
# In the refusal for a full device. The kubelet passes on only the words, so `why` knows it by these.
NO_SLOT = "slots free"
MAX_NAMES = 512
MAX_IDS = 50_000
ID_LENGTH = 40
_KEPT = 54
_LEGAL = re.compile(r"[A-Za-z0-9]([A-Za-z0-9._-]*[A-Za-z0-9])?")


def is_for_a_stick(name: str, resource: str) -> bool:
    """Whether the probe `serial` gives it. Unlike other names, there is no end to those."""
    return name.startswith((f"{sub_prefix(resource)}sn-", f"{sub_prefix(resource)}usb-"))


def digest(text: str, length: int = 8) -> str:
    return hashlib.sha256(text.encode(errors="surrogateescape")).hexdigest()[:length]


def local(name: str) -> str:
    """The part of a resource name after the slash."""
    return name.rpartition("/")[2]


def is_legal(text: str) -> bool:
    """Whether Kubernetes takes this after the slash of a resource name."""
    return len(text) <= MAX_NAME and _LEGAL.fullmatch(text) is not None


def _derived(parent: str, suffix: str) -> str:
    domain, _, text = parent.rpartition("/")
    text += suffix
    if not is_legal(text):
        # The hash keeps two capabilities apart that differ only in what is cut or replaced.
        text = f"{re.sub(r'[^A-Za-z0-9._-]', '_', text)[:_KEPT]}-{digest(text)}"
    return f"{domain}/{text}"


def sub_name(parent: str, capability: str) -> str:
    return _derived(parent, f"-{capability}")


def sub_prefix(parent: str) -> str:
    """What every sub-resource name of this parent starts with, shortened ones included."""
    domain, _, text = parent.rpartition("/")
    return f"{domain}/{(text + '-')[:_KEPT]}"


def slots_name(parent: str) -> str:
    return _derived(parent, ".slots")


@lru_cache(maxsize=MAX_NAMES)
def env_name(name: str) -> str:
    return "DEVICES_" + re.sub(r"[^A-Z0-9]", "_", local(name).upper())


def fact_name(name: str, word: str) -> str:
    """DEVICE_DRI_PATH, for devic.es/dri and PATH."""
    return f"DEVICE_{env_name(name).removeprefix('DEVICES_')}_{word}"


def slot_id(seed: str, slot: int) -> str:
    """generic-device-plugin's rule, so that its pods keep their devices when this agent takes over."""
    return hashlib.sha1(f"{slot}{seed}".encode(errors="surrogateescape"), usedforsecurity=False).hexdigest()


@lru_cache(maxsize=2 * MAX_NAMES)
def id_suffix(parent: str, name: str) -> str:
    """What a name adds to its parent's IDs.

    Siblings' IDs differ because older kubelets look up a pod by ID alone. The suffix also proves that an ID in the
    kubelet's records is ours, and not that of another plugin whose name starts like one of ours.
    """
    return "" if name == parent else "-" + digest(f"{parent} {name}")
