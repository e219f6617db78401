"""The benchmark. Needs root.

make bench [PEER=path/to/generic-device-plugin] [ARGS="PART..."]
"""

import argparse
import os
import platform
import sys
from pathlib import Path

from bench import boot, cluster, compare, ends, footprint, healing, instructions, live, plugging, size, usage

PARTS = {
    "compare": compare.run,
    "ends": lambda programs: ends.run(),
    "instructions": lambda programs: instructions.run(),
    "size": lambda programs: size.run(),
    "plugging": lambda programs: plugging.run(),
    "footprint": lambda programs: footprint.run(),
    "live": lambda programs: live.run(),
    "usage": lambda programs: usage.run(),
    "cluster": cluster.run,
    "reboot": healing.reboots,
    "boot": lambda programs: boot.run(),
    "upgrade": healing.upgrades,
}

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--peer", type=os.path.abspath)
parser.add_argument("parts", nargs="*", default=list(PARTS), help=f"any of {', '.join(PARTS)}; by default all")
options = parser.parse_args()
if unknown := set(options.parts) - set(PARTS):
    parser.error(f"no part {unknown.pop()}; choose from {', '.join(PARTS)}")
if os.geteuid():
    parser.error("needs root, to make device nodes")
programs = {"agent": str(Path(sys.executable).with_name("device-agent"))} | (
    {"peer": options.peer} if options.peer else {}
)
print(
    f"{platform.machine()}, {os.cpu_count()} cores, Python {platform.python_version()}, load {os.getloadavg()[0]:.1f}"
)
for part in options.parts:
    PARTS[part](programs)
