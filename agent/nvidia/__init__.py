"""NVIDIA's GPUs, which sysfs does not describe.

driver.py                          finds the driver's files on the host
reader.py, monitor.py, reading.py  ask NVML in a child process, and what it answers
devices.py                         makes devices of its GPUs
mps.py                             shares that NVIDIA's MPS daemon enforces
"""
