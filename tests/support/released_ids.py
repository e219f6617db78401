"""The device IDs and links that the first release made."""

import hashlib

NAME = "devic.es/it"


def as_released(node, seed, links):
    """The ID, and each host path of the reply with its node."""
    prefix = hashlib.sha256(f"{NAME} {seed}".encode()).hexdigest()[:16]
    paths = {f"{node.state}/links/{prefix}-{end}": f"/dev/{name}" for end, name in links.items()}
    return hashlib.sha1(f"0{seed}".encode()).hexdigest(), paths
