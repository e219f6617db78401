"""What a pod is given, where that hardware is now, and the files that lead to it.

grant.py                   what one container was given of one device, as it is stored; start here
reply.py, describe.py      the reply to an allocation, and its grants
variables.py, kubevirt.py  the variables in that reply
locate.py, inventory.py    where a grant's hardware is now, among all that a survey found
returns.py                 a granted USB device that comes back with other ids
plan.py, planner.py        the files that should be on the host; no I/O
gate.py                    the mount that keeps a container from starting without its device
sound.py                   the folder that gives a sound card under its number of the moment
shared_folders.py          folders such as /dev/bus/usb, where one container has several resources
task.py, writer.py         plan again after each change, and make the disk equal the plan
migrate.py                 what earlier releases stored, as grants
whole_bus.py               the files of those that have a whole USB bus
without_mknod.py           what a node can still give where no device file can be made
can/                       moves a CAN interface into the pod that holds it
fence/                     keeps a pod from the devices that it was not granted
live/, portable/           the two features that add to a grant, and to the plan
"""
