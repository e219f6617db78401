"""--cordons: takes a device out of service.

annotations.py  how a cordon is stored on the Node
task.py         follows those annotations
hardware.py     which hardware each device is, and so which devices a cordon covers
"""
