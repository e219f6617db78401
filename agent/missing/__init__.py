"""Devices that were lost while a pod held them, and are not back.

rules.py  when a device counts as missing
task.py   keeps that list in the view and in the state folder
"""
