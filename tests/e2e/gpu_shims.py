"""Builds the libraries that stand in for a GPU's driver."""

import platform
import shutil

from tests.e2e.lab import SCRATCH, call
from tests.support.needs import need
from tests.support.va import SOURCES


def compile_library(target, *arguments, **options):
    need(shutil.which("gcc"), "gcc")
    target.parent.mkdir(parents=True, exist_ok=True)
    call("gcc", "-shared", "-fPIC", "-o", target, *arguments, **options)


def pretend_intel_gpu(cluster):
    """Makes SCRATCH/intel/vainfo, which runs the image's own on the GPU that the shim's variables describe."""
    need(platform.machine() == "x86_64", "amd64, where alone the image has Intel's driver", in_ci=False)
    compile_library(cluster.path(f"{SCRATCH}/intel/shim.so"), SOURCES / "i915_shim.c")
    cluster.write("intel/vainfo", '#!/bin/sh\nLD_PRELOAD=${0%/*}/shim.so exec /usr/bin/vainfo "$@"\n', 0o755)
