"""Flags, variables, files and presets into validated settings."""
