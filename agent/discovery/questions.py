"""What a config asks of the host. It is worked out once for each config, and not for each scan."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from msgspec import Struct

from ..matching.candidates import Candidates, excluding_attributes
from ..model.spec import Resource
from ..nvidia import devices as nvidia
from ..nvidia import mps

_DRIVERS_FILES = (nvidia.LIBRARIES, nvidia.PROGRAMS, nvidia.SHARED_FILES, nvidia.NAMED_LIBRARIES)


class Glob(Struct, frozen=True):
    pattern: str
    # The resources that name it, and the sysfs attributes that they go by.
    users: list[str]
    attributes: set[str]
    # Whether the device files in the folders that it finds are needed.
    is_opened: bool
    # Until NVML has answered its users have no GPU, and on most nodes NVML is never asked.
    waits_for_nvml: bool
    # A driver's files take long to find, and no change in /dev concerns them.
    is_drivers: bool
    # Whether events tell of each change. A user's own glob may lead into a mount, which comes with no event.
    is_followed: bool


class Questions:
    def __init__(self, resources: Sequence[Resource]) -> None:
        self.resources, self.candidates = resources, Candidates(resources)
        self._excluding = {resource.name: excluding_attributes(resource) for resource in resources}
        self.excludes_by_property = any(match.properties for resource in resources for match in resource.exclude)
        # These are names of resources.
        self.portable = {resource.name for resource in resources if resource.portable}
        self.going_by_properties = {
            resource.name for resource in resources for match in resource.all_matches if match.properties
        }
        groups = [(resource.name, group) for resource in resources for group in resource.groups]
        self.usb_users = {name for name, group in groups if group.usb or group.match}
        self.node_users = {name for name, group in groups if group.match}
        self.nvml_users = {resource.name for resource in resources if resource.uses_nvml}
        self.kfd_users = {resource.name for resource in resources if resource.uses_kfd}

        self.matches = [match for _, group in groups for match in group.match]
        self.needs_properties = self.excludes_by_property or any(match.properties for match in self.matches)
        self.subsystems = self._subsystems()
        self.globs = list(self._globs())

    def attributes_for(self, users: set[str]) -> set[str]:
        """Returns the sysfs attributes that are read of every device that one of these resources finds."""
        return set[str]().union(*(self._excluding[name] for name in users))

    def _subsystems(self) -> frozenset[str]:
        subsystems = {match.subsystem or "" for match in self.matches}
        if any(resource.has_probe("v4l2") for resource in self.resources):
            subsystems |= {"video4linux", "media", "dma_heap"}
        if "vfio" in subsystems:
            # For /dev/vfio/vfio.
            subsystems.add("misc")
        return frozenset(subsystems)

    def _globs(self) -> Iterator[Glob]:
        naming: dict[str, list[Resource]] = defaultdict(list)
        opened = set()
        for resource in self.resources:
            for pattern in nvidia.NODES if any(group.nvidia for group in resource.groups) else ():
                naming[pattern].append(resource)
            for pattern in mps.patterns(resource.mps) if resource.mps else ():
                naming[pattern].append(resource)
            own = (spec for group in resource.groups for spec in group.paths)
            for spec in (*own, *resource.extra_devices, *resource.mounts):
                naming[spec.path].append(resource)
                if spec.type == "Device" and (spec.expand or resource.probes or resource.exclude):
                    opened.add(spec.path)
        for pattern, resources in naming.items():
            users = [resource.name for resource in resources]
            is_of_presets = all(resource.auto and resource.preset for resource in resources)
            yield Glob(
                pattern=pattern,
                users=users,
                attributes=self.attributes_for(set(users)),
                is_opened=pattern in opened,
                waits_for_nvml=all(map(_needs_nvml, resources)),
                is_drivers=pattern.startswith(_DRIVERS_FILES),
                is_followed=is_of_presets and pattern.startswith("/dev/") and not self.excludes_by_property,
            )


def _needs_nvml(resource: Resource) -> bool:
    return resource.auto and all(group.nvidia for group in resource.groups)
