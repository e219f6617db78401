"""Facts from /dev and sysfs, change events, and the files that the agent keeps on the host.

scan.py                   one look at the host; start here
root.py, sysfs.py         its file tree, and its devices as the kernel and udev describe them
lasting.py, sockets.py    a folder's path without this boot's numbers, and a USB socket's other port
udev.py                   whether udev is done with a node, and its records
pod_events.py             sends udev's events to portable pods
details.py, reads.py    the reads that may block, and the threads that a scan can leave behind
memory.py                 what the next scan need not read again
kfd.py, nvidia.py         AMD's list of GPUs, and where NVIDIA's driver is
wedges.py                 GPUs that their kernel driver has given up on
blind_spots.py            whether a missing device may only be out of sight
dev_links.py              the links in /dev, by which a device can be cordoned
events.py                 when to look again
state.py, held.py         the state folder, and its record of held devices
live_files.py, files.py   the live folders, and the one way to make a file
state_file.py  one JSON file of the state folder
"""
