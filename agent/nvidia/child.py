"""A child process that loads NVML, and prints each reading of its job as a line of JSON.

Health and usage have a process each, so that a question about usage that hangs makes no GPU Unhealthy.
"""

import ctypes
import os
import sys

import msgspec
import pynvml

from ..model.facts import printable
from . import health_reader, usage_reader
from .reading import REPORTED, Reading


def main(job: str, library: str) -> int:
    readings = health_reader.readings() if job == "health" else usage_reader.readings()
    try:
        # The binding has no other way to be told where the library is.
        pynvml.nvmlLib = ctypes.CDLL(library)
        pynvml.nvmlInit()
        for reading in readings:
            _print(reading)
        return 0
    except BrokenPipeError:
        return 0
    except OSError as error:
        problem = f"no NVIDIA driver: {error.__cause__ or error}; install it, and mount it or set --nvidia-library"
    except pynvml.NVMLError as error:
        problem = f"NVML failed: {error}"
        if error.value == pynvml.NVML_ERROR_LIB_RM_VERSION_MISMATCH:
            problem += "; reboot, to load the driver that is installed"
    if job == "health":
        _print(Reading(problems=(printable(problem),), is_blind=True))
    return REPORTED


def _print(reading: object) -> None:
    os.write(sys.stdout.fileno(), msgspec.json.encode(reading) + b"\n")
