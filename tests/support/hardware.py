"""Made-up hardware that has no node below it, for a `Host`."""


def can_interface(host, parent, name, index, type=280):
    folder = host.sysfs(f"{parent}/net/{name}", "class/net", type=type)
    host.at(f"{folder}/uevent").write_text(f"INTERFACE={name}\nIFINDEX={index}\n")


def iommu_group(host, number, *functions):
    for function in functions:
        host.link(f"/sys/kernel/iommu_groups/{number}/devices/{function.rpartition('/')[2]}", function)
    host.child("/sys/devices/virtual", "vfio", f"vfio/{number}")


def mediated_device(host, card, uuid, group, kind="nvidia-222", name="GRID T4-1B"):
    host.at(f"{card}/mdev_supported_types/{kind}/name").write_text(f"{name}\n")
    folder = host.sysfs(f"{card}/{uuid}", "bus/mdev", driver="nvidia-vgpu-vfio")
    host.link(f"{folder}/mdev_type", f"{card}/mdev_supported_types/{kind}")
    iommu_group(host, group, folder)
    return folder
