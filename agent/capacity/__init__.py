"""--publish-capacity: writes the amounts to the Node without waiting for the kubelet.

task.py      writes each change
sweeping.py  takes the names of sticks that have long left off the Node
leaving.py   takes the amounts off the Node at the exit
"""
