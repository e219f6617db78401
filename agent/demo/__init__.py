"""`demo`: the real agent against a stand-in kubelet, with no root, cluster or GPU."""
