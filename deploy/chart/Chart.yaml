apiVersion: v2
name: device-agent
description: Finds each node's Linux devices, learns what they can do, and hands them to pods
type: application
# `make chart` copies these from agent/__init__.py.
version: 0.3.0
appVersion: 0.3.0
