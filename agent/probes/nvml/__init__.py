"""NVML, in a child process: a call that hangs in the driver can then be killed, and its memory is its own."""
