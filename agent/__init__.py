"""Finds a Kubernetes node's Linux devices, learns what each can do, and hands them to pods."""

__version__ = "0.1.0"
