"""Facts from /dev and sysfs, change events, and the files that the agent keeps on the host.

root.py, sysfs.py                   the host's file tree, and its devices as the kernel describes them; start here
lasting.py                          a sysfs folder's path without this boot's numbers
udev.py                             udev's records, and whether it is done with a device file
hwdb.py                             the names that udev has found for a USB or PCI device
ioctl.py, wedges.py                 requests to a driver, such as whether it has given up on a GPU
network.py                          enters the network namespace of the host, or of a pod
events.py, uevents.py               when to look again, by inotify and by the kernel's events
state_folder.py, state_file.py      the state folder, and one JSON file in it
files.py                            the one way to make a file
"""
