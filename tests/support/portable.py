"""A stick with udev's records, and the files that a portable reply gives a container."""

from pathlib import Path

from tests.support.waiting import until

BY_ID = "/dev/serial/by-id/usb-Acme_A1-if00-port0"


def plug(node, tty, serial="A1", port="1-1"):
    """With udev's records, which come first here so that nothing waits for them."""
    link, address = BY_ID.replace("A1", serial).removeprefix("/dev/"), tty + 4
    node.at(f"/run/udev/data/c188:{tty}").write_text(f"S:{link}\nI:7\nE:ID_SERIAL_SHORT={serial}\nG:systemd\nV:1\n")
    node.at(f"/run/udev/data/c189:{address - 1}").write_text("E:ID_VENDOR_ID=10c4\n")
    node.plug(port, "10c4:ea60", address, tty, serial=serial)


def files(reply):
    """The host's file for each path in the container, but for the rules of a live range."""
    found = {each["container_path"]: Path(each["host_path"]) for each in reply["devices"]}
    for mount in reply["mounts"]:
        host = Path(mount["host_path"])
        found |= {str(mount["container_path"] / path.relative_to(host)): path for path in (host, *host.rglob("*"))}
    return {path: file for path, file in found.items() if not path.startswith(("/dev/.live", "/dev/.gate"))}


def admit(node, name, pod="a", size=1):
    until(lambda: len(node.kubelet.free(f"devic.es/{name}")) >= size)
    return node.kubelet.admit(pod, f"devic.es/{name}", size=size)
