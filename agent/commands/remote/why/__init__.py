"""`why`: what keeps a pod from its device, and what to do about it.

fetch.py gathers a Case, and the rest turns it into Findings. The cause is "not-ours" only where ours are ruled out.

    fetch.py         the pod or the controller, and all that its diagnosis needs
    case.py          that as plain values, and the causes
    diagnosis.py     the findings of one pod, and their text; start here
    controllers.py   the same for a Deployment or the like

    unplaced.py      a pod without a node
    spelling.py      whether a name exists, and which was meant
    supply.py        whether it is free
    rollouts.py      a holder that is the pod's own predecessor

    placed.py        a pod with a node
    away.py          where its lost device is now
    permission.py    whether it may open its device
    twice.py         whether another pod has that too
    mounted.py       what it and its neighbours mount by hostPath
    stopped.py       what the runtime means when it stops at a gate or a link

    config_lag.py    agents that do not run on the newest values
    ruling_out.py    what is said where no cause is found

cluster/placement.py says whether a pod may go to a node, and cluster/verdicts.py what Kubernetes has said of the pod.
"""
