"""One DeviceClass for each name. The Helm chart makes the same, which a test checks."""

from collections.abc import Mapping

from ..api import Json
from . import attributes, naming


def device_classes(driver: str, families: Mapping[str, Mapping[str, frozenset[str]]]) -> list[Json]:
    """`families` has each resource's sub-resource names with what they need. Raises ValueError."""
    naming.check_driver(driver)
    wanted = {resource: (resource, frozenset[str]()) for resource in families}
    for resource, names in families.items():
        for name, needs in names.items():
            wanted.setdefault(name, (resource, needs))
    classes: dict[str, Json] = {}
    for name, (resource, needs) in sorted(wanted.items()):
        if (title := naming.class_name(driver, name)) in classes:
            other = classes[title]["extendedResourceName"]
            raise ValueError(f"{other} and {name} would both be the DeviceClass {title}; rename one, or narrow expose")
        selectors = [{"cel": {"expression": attributes.selector(driver, resource, needs)}}]
        classes[title] = {"extendedResourceName": name, "selectors": selectors}
    return [
        {"apiVersion": "resource.k8s.io/v1", "kind": "DeviceClass", "metadata": {"name": title}, "spec": spec}
        for title, spec in classes.items()
    ]
