"""Makes an agent's file calls block as the kernel would. Python loads it from PYTHONPATH.

A call blocks for as long as its path starts with a line of the file $STALL. Each USB string that is read is noted in
$STALL.reads.
"""

import os
import time
from pathlib import Path

STALL = Path(os.environ["STALL"])


def stalling(call):
    def wrapper(path=".", *arguments, **options):
        if isinstance(path, str):
            if call.__name__ == "open" and path.endswith("/serial"):
                with open(f"{STALL}.reads", "a") as file:
                    print(path, file=file)
            while path.startswith(tuple(STALL.read_text().splitlines())):
                time.sleep(0.1)
        return call(path, *arguments, **options)

    return wrapper


for name in ("open", "lstat", "readlink", "listdir"):
    setattr(os, name, stalling(getattr(os, name)))
