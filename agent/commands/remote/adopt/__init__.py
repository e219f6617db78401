"""`adopt`: from a hostPath of a device, and `privileged: true`, to a limit.

The rule: the program must find the same hardware at the same path. Where that is not certain, the workload stays as it
is, and a Refusal says what to choose or add.

    command.py      from the options to what is printed, and the one change to the cluster; start here
    workload.py     an object that has a pod's template, and who manages it
    hardware.py     what each node has at a path, and what each of its devices gives a container
    scope.py        the nodes on which a workload may run, and what they offer
    choice.py       which names give a container the hardware that it mounts
    refusal.py      why not, with the entry for the values that would mend it
    privileges.py   what else a container needs `privileged` for
    room.py         where its pods are, whether their successors would fit, and the rollout
    convert.py      the workload with those names, as a new document
    patch.py        two documents as a JSON patch, in either direction
    manifests.py    a file of manifests, with only the changed lines written anew
    yaml_text.py    one YAML document, with the place of each value in its text
"""
