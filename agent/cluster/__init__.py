"""The API server. Loaded only when used.

objects.py                 Kubernetes' objects, as plain values
placement.py, verdicts.py  may a pod run on a Node, and why was it turned away; laptops load these three too
api.py, watch.py           requests, and the loop that lists and watches
own_node.py                such a watch on this Node
kubeconfig.py              the server's address, and our credentials
labels.py                  --node-labels
consumers.py               starts those that are on of: labels.py, capacity/, events/, heal/
policy.py, restricted.py   the admission policies: for `.slots`, and for restricted resources
"""
