"""From the host to the inventory: when to look, and one look.

task.py, survey.py         when to look at the host, and one look
questions.py               what a config asks of the host
scan.py, details.py        read the answers
reads.py, memory.py        keep a scan from blocking, and from reading everything again
scope.py                   how much of the host the next scan looks at
identities.py              stores which USB device goes by which serial number
sockets.py, kfd.py         the two ports of a USB 3 socket, and ROCm's list of GPUs
wedges.py, blind_spots.py  GPUs that their driver has given up, and devices that the agent cannot see
hardware/                  all that a pod might want, offered or not
"""
