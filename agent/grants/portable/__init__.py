"""Portable pods: a container finds its device at the usual path, open to any user, and known to udev.

names.py            the further names of a device file, and the default sound card
reply.py            what that adds to a reply and its grants; start here
plan.py             what must be on disk for those
udev.py             what a pod is told of a device: its records, and its events
pods.py, events.py  read the host's records, and send the events
"""
