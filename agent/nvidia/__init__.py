"""NVIDIA's GPUs, which sysfs does not describe.

driver.py                          finds the driver's files on the host
monitor.py, child.py               NVML is asked in child processes: the agent's side of them, and their own
health_reader.py, usage_reader.py  what each of the two asks
reading.py                         the health that follows from the answers
devices.py, capabilities.py        makes devices of the GPUs, and says what each can do
mps.py                             shares that NVIDIA's MPS daemon enforces
"""
