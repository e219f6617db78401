"""--heal: replaces a pod that is stuck for want of its device, where that is sure to help.

These five have no I/O, and take the time as an argument:

    rules.py      which pods are in trouble, and since when; start here
    starts.py     which device numbers each running container has
    successor.py  whether a pod's successor could run, and on hardware that will do
    stays.py      when each device has been on this node, which tells a new one from one that is back
    gains.py      how many units a node has gained, for one whose agent does not tell that

The others act:

    healer.py             takes each pod that is due through the checks, and deletes it
    prospects.py          gets the verdict on its successor, and says why a pod stays
    newness.py            which of a node's units were plugged in since a loss
    notices.py            tells the other nodes which devices have come to this one
    census.py, slices.py  what the other nodes have free, under each API
    picture.py, loads.py  what they offered when a trouble began, and what their pods take
    data.py, budgets.py   the data that a successor would lack, and PodDisruptionBudgets
    waking.py             under DRA, has the kubelet try a waiting pod again
"""
