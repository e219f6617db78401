"""One module per kind of group. Each `find` turns facts into devices, and into reasons where it makes none.

paths.py, usb.py           generic-device-plugin's two kinds
match.py, index.py         `match` groups, and which nodes fit one
properties.py              udev's properties, as a match goes by them
interfaces.py, vfio.py     a match on hardware with no node, and on a function under VFIO
nvidia.py, kfd.py          the GPUs that NVML reports, and those that ROCm can use
exclusion.py               matches against devices that are already found
reasons.py, criteria.py    why a group found no more, and the nodes that nearly fit
likeness.py                which of those are plainly other hardware
"""
