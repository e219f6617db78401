"""The commands.

local.py                  reads the flags and the config, and starts the agent or one of the commands below
discover.py, suggest.py   what this node would offer, and a config for what is plugged in
scan.py, text.py          their one scan, and their tables
check.py, manifests.py    whether a config is sound, and the cluster objects that it implies
programs.py               the programs that its probes need
in_pod.py                 the running agent's flags, for a command in its container
remote/                   `status`, `why` and the others, for a whole cluster
"""
