"""--events: tells the Node and the pods what happens to their devices.

task.py      follows the views, and remembers what was told
wording.py   what is worth an Event, and in which words; no I/O
outbox.py    sends them
"""
