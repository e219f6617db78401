"""What a person calls a piece of hardware."""

from collections.abc import Mapping, Sequence
from itertools import islice

from .facts import Entry

# The attributes under which a USB or PCI device has what udev's hardware database says of it.
UDEV_MODEL, UDEV_VENDOR = "ID_MODEL_FROM_DATABASE", "ID_VENDOR_FROM_DATABASE"

# The presets' hardware that does not name itself, by its ids or its driver. udev knows at most its chip.
_OF_PRESETS = {
    "1a6e:089a": "Coral USB Accelerator",
    "18d1:9302": "Coral USB Accelerator",
    "1ac1:089a": "Coral PCIe Accelerator",
    "1e60:2864": "Hailo-8",
    "1e60:45c4": "Hailo-10H",
    "1e60:43a2": "Hailo-15L",
    "0658:0200": "Z-Wave stick",
    "0bda:2832": "RTL-SDR receiver",
    "0bda:2838": "RTL-SDR receiver",
    "intel_vpu": "Intel NPU",
    "amdxdna": "AMD NPU",
}


def model_name(attributes: Mapping[str, str], entries: Sequence[Entry] = ()) -> str:
    """Returns the name that the device gives itself, or else a preset's, or else udev's. It may be empty."""
    read = _read_from(attributes, entries)
    names = (
        read.get("mdev_type/name") or read.get("mdev_type"),
        attributes.get("productName", "").strip(),
        # A drive's ids are those of its controller.
        read.get("model", "").strip(),
        _OF_PRESETS.get(_ids(attributes)),
        _OF_PRESETS.get(attributes.get("driver", "")),
        read.get(UDEV_MODEL),
    )
    return next(filter(None, names), "")


def name_of(attributes: Mapping[str, str], entries: Sequence[Entry] = ()) -> str:
    """Returns the model's name, or else its ids after its maker, its driver or its bus. Without ids it is empty."""
    if (model := model_name(attributes, entries)) or not (ids := _ids(attributes)):
        return model
    maker = attributes.get("vendorName", "").strip() or _read_from(attributes, entries).get(UDEV_VENDOR)
    # Each USB device has the driver `usb`.
    driver = attributes.get("driver", "usb")
    kind = f"{attributes.get('bus', '').upper()} device".strip() if driver == "usb" else driver
    return f"{maker or kind} {ids}"


def _ids(attributes: Mapping[str, str]) -> str:
    return f"{attributes['vendor']}:{attributes['product']}" if {"vendor", "product"} <= attributes.keys() else ""


def _read_from(attributes: Mapping[str, str], entries: Sequence[Entry]) -> dict[str, str]:
    """Returns the sysfs attributes of the hardware that `attributes` describe. A device may have files of others."""
    own = (entry for entry in entries if entry.description.get("port") == attributes.get("port"))
    return {
        key: value for entry in islice(own, 1) for folder in entry.chain for key, value in folder.attributes.items()
    }
