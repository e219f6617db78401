"""--publish-capacity: writes the amounts to the Node without waiting for the kubelet.

task.py     writes each change
leaving.py  takes the amounts off the Node at the exit
"""
