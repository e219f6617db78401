"""What a pod is given, where that hardware is now, and the files that lead to it.

reply.py, variables.py, kubevirt.py   what a container gets
writer.py, task.py                    the files on the host
live/, portable/                      the two features that add to a grant
"""
