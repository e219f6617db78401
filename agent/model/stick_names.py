"""The names that the probe `serial` gives a stick. Unlike other names, there is no end to them."""

from collections.abc import Mapping

from . import names


def is_for_a_stick(name: str, resource: str) -> bool:
    return name.startswith((f"{names.sub_prefix(resource)}sn-", f"{names.sub_prefix(resource)}usb-"))


def could_be_for(name: str, resource: str, attributes: Mapping[str, str]) -> bool:
    """Whether the stick with these attributes could have the name, in some socket or for one of its ports."""
    serial, vendor, product = (attributes.get(key, "").strip() for key in ("serial", "vendor", "product"))
    stems = (names.sub_name(resource, label) for label in (f"sn-{serial}", f"usb-{vendor}-{product}"))
    return any(name == stem or name.startswith((f"{stem}-if", f"{stem}-at-")) for stem in stems)
