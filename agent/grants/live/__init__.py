"""Live devices: a running container sees its device files come and go.

    layout.py   the mechanism, and its files on the host; start here
    devices.py  the found devices, with how each is given
    host.py     this boot's major numbers, and whether the live folder can be used
    plan.py     what each folder should hold now

`config/live.py` checks the config.
"""
