"""The fence: the kernel lets a pod open its own devices, and no others of their kind.

A runtime fixes a container's device rules at its start. Those of a live container must therefore allow every number
that its device could take, and any container keeps a number after its device has left it. But the kernel opens a device
only if each BPF program from the container's cgroup up to the root agrees. So the agent attaches one more to the pod's
cgroup, which the runtime leaves alone. That program outlasts the agent, and ends with the cgroup.

    plan.py     which numbers are closed to each pod; no I/O; start here
    program.py  that, as BPF instructions
    bpf.py      the system call
    cgroups.py  finds each pod's cgroup, and keeps its program up to date
    task.py     when to do that, and whether a pod may start
"""
