"""Portable pods: a container finds its device at the usual path, open to any user, and known to udev.

    names.py    the further names of a node, and the default sound card
    reply.py    what that adds to a reply, and the annotation that remembers it as a `Kit`
    plan.py     what must be on disk for each kit, as an addition to the plan of the live folders
    udev.py     what a pod is told of a device: its records, and its events

`host/udev.py` reads the host's records, and `grants/portable/events.py` sends the events. `grants/task.py` writes.
pods.py, events.py  ask udev, and send its events
"""
