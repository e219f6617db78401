"""Plain values and pure functions: no I/O, no clock, no thread, nothing awaited, and no import from the rest.

spec.py, checks.py            what a config says
facts.py                      what a scan found
interfaces.py, properties.py  hardware that has no device file, and the properties that udev gives a device
gpu_memory.py, gpu_use.py     a GPU's memory as names to ask for, and what its driver says of its use
device.py, names.py, glob.py  what is offered, and what it is called
view.py, changes.py           the picture that all readers get, and what changed in it
titles.py                     what a person calls a piece of hardware
states.py, text.py            each device's state and troubles in that picture, and text for people
"""
