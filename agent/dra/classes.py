"""One DeviceClass for each name. The Helm chart makes the same, which a test checks."""

from collections.abc import Callable, Mapping, Sequence

from ..cluster.api import Json
from ..model.spec import Resource
from . import attributes, naming


def device_classes(
    driver: str, resources: Sequence[Resource], sub_names: Callable[[Resource], Mapping[str, frozenset[str]]]
) -> list[Json]:
    """`sub_names` gives a resource's sub-resource names with what each needs. Raises ValueError."""
    naming.check_driver(driver)
    wanted = {resource.name: (resource, frozenset[str]()) for resource in resources}
    for resource in resources:
        for name, needs in sub_names(resource).items():
            wanted.setdefault(name, (resource, needs))
    classes = []
    titles: dict[str, str] = {}
    for name, (resource, needs) in sorted(wanted.items()):
        title = naming.class_name(driver, name)
        if (other := titles.setdefault(title, name)) != name:
            raise ValueError(f"{other} and {name} would both be the DeviceClass {title}; rename one, or narrow expose")
        spec: Json = {"selectors": [{"cel": {"expression": attributes.selector(driver, resource.name, needs)}}]}
        # An extended resource counts devices, so 4 would ask for four GPUs and not for 4 GiB of one.
        if not any(group.nvidia == "memory" for group in resource.groups):
            spec["extendedResourceName"] = name
        classes.append(
            {"apiVersion": "resource.k8s.io/v1", "kind": "DeviceClass", "metadata": {"name": title}, "spec": spec}
        )
    return classes
