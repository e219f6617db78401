"""Live devices: a running container sees its nodes come and go.

    layout.py    the mechanism, and its files on the host
    devices.py   the found devices, with how each is given
    reply.py     the live part of a reply, and the annotation that remembers it
    origins.py   what a holder sees after an edit of the config
    standing.py  which devices of `live: all` a holder stands in the way of
    plan.py      what each folder should hold now

`config/live.py` checks the config. `grants/task.py` carries the plan out, through `grants/writer.py`.
"""
