"""What the engine cannot find out for itself about a Python process."""

import contextlib
import ctypes
import os
import sys
from pathlib import Path

# Where NVIDIA's wheels put CUPTI, by CUDA's major version.
_WHEELS = {
    13: "nvidia/cu13/lib/libcupti.so.13",
    12: "nvidia/cuda_cupti/lib/libcupti.so.12",
    11: "nvidia/cuda_cupti/lib/libcupti.so.11.8",
}


def prepare() -> None:
    _load_cupti_from_wheels()
    # A spawned worker must not take its parent's files, and stays silent unless it trains.
    if any(word.startswith("from multiprocessing.") for word in sys.orig_argv):
        os.environ.setdefault("IDLESCOPE_ROOT_PID", str(os.getppid()))


def _load_cupti_from_wheels() -> None:
    """The engine uses a copy that is loaded, so this gives it the one a framework will load."""
    if os.environ.get("IDLESCOPE_CUPTI") or os.environ.get("IDLESCOPE") == "0":
        return
    with contextlib.suppress(OSError):
        if b"/libcupti" in Path("/proc/self/maps").read_bytes():
            return
        version = ctypes.c_int()
        if ctypes.CDLL("libcuda.so.1").cuDriverGetVersion(ctypes.byref(version)) != 0:
            return
        for major, wheel in _WHEELS.items():
            for folder in sys.path:
                if major <= version.value // 1000 and Path(folder, wheel).is_file():
                    ctypes.CDLL(str(Path(folder, wheel)))
                    return
