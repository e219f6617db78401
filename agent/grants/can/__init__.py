"""A CAN interface moves into the pod that holds it. The pod then needs no hostNetwork, and is its only user.

The agent moves it into the pod's network namespace before the first container starts. When that namespace ends, the
kernel moves it back, with or without the agent, which then only has to set it up as it was.

    plan.py     which interface belongs in which pod; no I/O; start here
    moved.py    what is stored of each moved interface, so that a scan still finds it
    pods.py     finds a pod's network namespace
    netlink.py  reads and changes one of the host's interfaces
    mover.py    moves an interface, and restores one that has come back
    task.py     when to do that, and whether a container may start
"""
