"""Devices, resources, matching and the slot ledger: plain values, no I/O, no import from the rest of the agent."""
