"""One module per kind of group. Each `find` turns facts into devices, and into reasons where it makes none.

paths.py, usb.py           generic-device-plugin's two kinds
match.py, index.py         `match` groups, and which device files fit one
vfio.py                    a match on a PCI function under VFIO
gpus.py, kfd.py            the real GPUs, and those that ROCm can use
exclusion.py               matches against devices that are already found
reasons.py, criteria.py    why a group found no more, and the files that nearly fit
likeness.py                which of those are plainly other hardware
"""
