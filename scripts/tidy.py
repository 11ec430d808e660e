"""Runs clang-tidy once on every C++ and CUDA file: tidy.py BUILD DEPENDENCIES"""

import json
import os
import subprocess
import sys
import sysconfig
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path


def commands(build: Path, dependencies: Path) -> dict[str, list[str]]:
    """Compiler flags by file. Those that g++ does not build here get theirs by hand."""
    flags = {}
    for entry in json.loads((build / "compile_commands.json").read_text()):
        if "nvcc" not in entry["command"]:
            words = subprocess.check_output(["sh", "-c", f"printf '%s\\n' {entry['command']}"])
            flags[entry["file"]] = words.decode().splitlines()[1:-4]
    common = ["-std=c++17", "-Iinclude"]
    cuda = [f"-isystem{folder}" for folder in dependencies.glob("cuda-13.0/nvidia/*/include")]
    flags["python/native.cpp"] = [*common, f"-isystem{sysconfig.get_path('include')}"]
    if (torch := dependencies / "torch/include").exists():
        flags["gpu_check/libtorch_accuracy.cpp"] = [*common, *cuda, f"-isystem{torch}"]
    if (toolkit := Path("/usr/local/cuda/include")).exists():
        host_only = ["-xcuda", "--cuda-host-only", "-nocudainc", "-nocudalib"]
        prelude = ["-include", "scripts/cuda_for_tidy.h", f"-isystem{toolkit}"]
        flags["examples/cuda_training.cu"] = [*common, *host_only, *prelude]
    return flags


def tidy(file: str, flags: list[str]) -> bool:
    done = subprocess.run(["clang-tidy", "--quiet", file, "--", *flags], capture_output=True)
    sys.stdout.write(done.stdout.decode())
    return done.returncode == 0


if __name__ == "__main__":
    files = commands(Path(sys.argv[1]), Path(sys.argv[2]))
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        passed = list(pool.map(tidy, files, files.values()))
    print(f"clang-tidy passed {sum(passed)} of {len(passed)} files")
    sys.exit(not all(passed))
