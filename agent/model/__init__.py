"""Plain values and pure functions: no I/O, no clock, no thread, nothing awaited, and no import from the rest.

spec.py, checks.py, nodes.py        what a config says, and which of its entries count on this node
facts.py                            what a scan found
interfaces.py, properties.py        hardware that has no device file, and the properties that udev gives a device
gpu_memory.py, gpu_use.py           a GPU's memory as names to ask for, and what its driver says of its use
device.py, names.py, glob.py        what is offered, and what it is called
cordons.py                          how the Node stores which devices are out of service
mps.py                              NVIDIA's enforced shares: their folders, limits and health
find/, claims/, live/               from facts to devices; who holds them; what a live holder sees
portable/                           what a portable holder is given beside its nodes
describe.py, view.py, changes.py    from the claims to the picture that all readers get, and what changed in it
states.py, text.py                  each device's state and troubles in that picture, and text for people
missing.py                          which lost devices stay in that picture after their holders have gone
"""
