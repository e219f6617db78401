"""Facts from /dev and sysfs, change events, and the state folder."""
