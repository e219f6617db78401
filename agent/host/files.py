"""The one way in which the agent writes a file."""

import os


def write_whole(path: str, data: bytes, *, draft: str, durable: bool) -> None:
    """A reader sees the old file or the new one. A `durable` one also outlasts a power cut. Raises OSError."""
    with open(draft, "wb") as file:
        file.write(data)
        if durable:
            file.flush()
            os.fsync(file.fileno())
    os.replace(draft, path)
