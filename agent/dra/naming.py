"""What things are called under DRA. Claims and selectors store these names, so none of the formulas may change.

The Helm chart has a copy of those for DeviceClasses, which a test compares with these.
"""

import os
import re

from ..model.names import digest

# An attribute's domain has at most 63 characters, and the longest is "profile." with the driver's name.
MAX_DRIVER = 55
_MAX_SOCKET_PATH = 107


def check_driver(driver: str) -> None:
    if len(driver) > MAX_DRIVER:
        raise ValueError(
            f"domain: {driver} has {len(driver)} characters, and with --api dra it may have {MAX_DRIVER}; "
            "choose a shorter one"
        )


def socket_prefix(driver: str, folder: str) -> str:
    """How the names of the driver's sockets start: with its name or, where the path has no room for that, its hash."""
    fits = len(os.fsencode(f"{folder}/{driver}_000000.sock")) <= _MAX_SOCKET_PATH
    return f"{driver if fits else digest(driver)}_"


def class_name(driver: str, name: str) -> str:
    return f"{_label(driver, name, 190)}.{driver}"


def pool_name(driver: str, node: str, resource: str) -> str:
    """One pool per resource, so that a change to one leaves the slices of the others alone."""
    return f"{node}/{_label(driver, resource, 22)}-{digest(resource)}"


def device_name(driver: str, resource: str, id: str) -> str:
    return f"{_label(driver, resource, 22)}-{id}"


def id_of(device: str) -> str:
    return device.rpartition("-")[2]


def cdi_kind(driver: str) -> str:
    # A CDI vendor must start with a letter, which a domain need not.
    return f"dra.{driver}/claim"


def cdi_device(uid: str, request: str) -> str:
    # Starts with a letter, since a digit would need CDI 0.5.0.
    return f"claim-{uid}-{request}"


def _label(driver: str, name: str, length: int) -> str:
    return re.sub(r"[^a-z0-9]+", "-", name.removeprefix(f"{driver}/").lower())[:length].strip("-")
