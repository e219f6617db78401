"""Who holds what. A claim joins a slot, its holder and its grant.

ledger.py, book.py          the one writer of claims, and each resource's share of them; start here
claim.py, devices.py        what a book holds
tokens.py                   the list of `.slots`
placement.py, admission.py  which IDs a container should get, and whether it may
turns.py                    which devices of two resources are one
live_all.py                 which devices of `live: all` a holder stands in the way of
start_check.py              whether a container may start with its pod's first reply
deleted_pods.py             what an old kubelet's checkpoint is wrong about
files.py                    hands the grants to grants/task.py
describe.py, feed.py        the view that all readers get
held_files.py               stores what was last seen of held devices
"""
