"""The kubelet's side: gRPC servers, registration, and who holds what. Generated code stays in here.

plugins.py, ownership.py     which names are served, and by this agent alone; start here
registration.py, plugin.py   one name: keeps it registered, and answers the kubelet's calls
holders.py, checkpoint.py    who holds what, by the kubelet's records
dra.py                       the calls on a DRA driver
rpc.py, wire.py              gRPC on Unix sockets, and messages that are encoded once
standin.py                   a kubelet for the demo
"""
