"""Finds a Kubernetes node's Linux devices, learns what each can do, and hands them to pods.

    cli.py      the commands
    service.py  wires the parts of the running agent together

docs/architecture.md has the folders, and the `__init__.py` of each has its files.
"""

__version__ = "0.3.0"
