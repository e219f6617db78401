"""Dynamic Resource Allocation: the same ledger, offered as ResourceSlices and handed out through CDI.

driver.py                             registers with the kubelet, and runs the rest
naming.py, attributes.py, classes.py  what claims select by
pools.py, slices.py                   what is offered, and keeping it published
claims.py, allocation.py, cdi.py      preparing a claim: its slots, and its container's spec
portable.py                           what `portable` adds to both
record.py, files.py, holders.py       what is kept of it, where, and how it returns to the ledger
"""
