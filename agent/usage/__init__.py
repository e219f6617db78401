"""--usage: how hard each GPU and NPU works, and for which pod. The agent loads it only with that flag.

meter.py                      takes a reading when somebody asks; start here
survey.py, reading.py         one look at the host, and what it found
processes.py, fdinfo.py       who has a GPU open, and what its driver says of them
sensors.py                    what sysfs says of the GPU itself
accounts.py                   from readings to counters and loads; no I/O
view.py, metrics.py, load.js  /usage, its series in /metrics, and its part of the page

nvidia/monitor.py has the same from NVML, and commands/remote/top.py prints it for a whole cluster.
"""
