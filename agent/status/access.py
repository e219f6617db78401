"""Who may learn pods' names: a caller on loopback, and one that sends the agent's key as `?key=`.

The key is something that the API server shows to those with rights, and that the agent knows without asking it: the UID
of the agent's pod, or outside a pod the node's machine ID.
"""

import hmac
import os
import re
from contextlib import suppress
from ipaddress import IPv6Address, ip_address
from itertools import product
from pathlib import Path

from aiohttp import web
from msgspec import Struct

# The kubelet binds pods/UID/etc-hosts into each container. A static pod's UID has no dashes. The mount point must be
# matched too, since a mount of the host's folders shows other pods' files.
_HOSTS_MOUNT = re.compile(r"^\S+ \S+ \S+ \S*/([0-9a-f-]{32,36})/etc-hosts /etc/hosts ", re.MULTILINE)
_MACHINE_ID = re.compile("[0-9a-f]{32}")
# Where the kubelet looks for the Node's status.nodeInfo.machineID.
_MACHINE_ID_FILES = ("etc/machine-id", "var/lib/dbus/machine-id")


class Access(Struct, frozen=True):
    is_public: bool = False
    # Empty where it is not known. No key fits then.
    key: str = ""

    def shows_names(self, request: web.BaseRequest) -> bool:
        if self.is_public:
            return True
        # A service mesh's sidecar passes strangers on from a loopback address, but to the pod's own.
        if _is_loopback(request.get_extra_info("peername")) and _is_loopback(request.get_extra_info("sockname")):
            return True
        given = request.query.get("key", "").encode(errors="replace")
        return bool(self.key) and hmac.compare_digest(given, self.key.encode())


def find_key(*roots: str) -> str:
    """Returns "" where there is no key. The machine ID is looked for below each of `roots`."""
    if uid := pod_uid_in(_read(Path("/proc/self/mountinfo"))):
        return uid
    # In a pod the machine ID may be the image's, which anybody can look up.
    if "KUBERNETES_SERVICE_HOST" in os.environ:
        return ""
    for root, name in product(roots, _MACHINE_ID_FILES):
        if found := _MACHINE_ID.fullmatch(_read(Path(root, name)).strip()):
            return found[0]
    return ""


def pod_uid_in(mountinfo: str) -> str:
    """Returns "" outside a pod."""
    found = _HOSTS_MOUNT.search(mountinfo)
    return found[1] if found else ""


def _read(path: Path) -> str:
    with suppress(OSError):
        return path.read_text(errors="replace")
    return ""


def _is_loopback(socket_address: tuple[str, int] | None) -> bool:
    """The address is None once the caller has hung up."""
    if not socket_address:
        return False
    address = ip_address(socket_address[0])
    # A socket for both families shows an IPv4 caller as ::ffff:127.0.0.1.
    if isinstance(address, IPv6Address) and address.ipv4_mapped:
        return address.ipv4_mapped.is_loopback
    return address.is_loopback
