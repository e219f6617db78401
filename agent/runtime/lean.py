"""Keeps OpenSSL out of an agent that does not call the API server, which saves about 8 MiB.

The libraries that import it can do without, and a `None` in `sys.modules` is Python's way to make an import fail.
That has to come before those libraries are imported, and holds until the process ends.
"""

import sys
from importlib.util import find_spec


def keep_out_openssl_hashes() -> None:
    """Python's own hashes give the same digests, but a build may leave them out."""
    if find_spec("_sha1") and (find_spec("_sha2") or find_spec("_sha256")):
        sys.modules.setdefault("_hashlib", None)  # type: ignore[arg-type]


def keep_out_tls() -> None:
    """asyncio would load OpenSSL, and aiohttp every certificate authority."""
    sys.modules.setdefault("ssl", None)  # type: ignore[arg-type]


def has_tls() -> bool:
    return "ssl" not in sys.modules or sys.modules["ssl"] is not None
