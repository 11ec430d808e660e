"""Builds the check's programs with nvcc and the compiler alone, all at once."""

import importlib.util
import os
import shutil
import subprocess
import sys
import sysconfig
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent


def build(folder: Path) -> None:
    nvcc, torch = shutil.which("nvcc"), importlib.util.find_spec("torch")
    if nvcc is None or torch is None or torch.origin is None:
        raise RuntimeError("the check needs nvcc on PATH, and a Python with PyTorch")
    import torch as loaded

    shutil.copytree(ROOT / "python/idlescope", folder / "idlescope", dirs_exist_ok=True)
    libtorch = Path(torch.origin).parent
    if not (libtorch / "include/ATen").exists():
        libtorch = Path(sys.prefix)  # Where conda puts it.
    flags = ["-std=c++17", "-O2", f"-I{ROOT}/include"]
    cuda = [nvcc, *flags, "-arch=native"]
    shared = [os.environ.get("CXX", "c++"), *flags, "-shared", "-fPIC", "-fvisibility=hidden"]
    recipes = {
        "libtorch_accuracy": [
            *cuda,
            f"{ROOT}/gpu_check/libtorch_accuracy.cpp",
            f"-D_GLIBCXX_USE_CXX11_ABI={int(loaded.compiled_with_cxx11_abi())}",
            f"-I{libtorch}/include",
            f"-L{libtorch}/lib",
            f"-Xlinker=-rpath={libtorch}/lib,--no-as-needed,--allow-shlib-undefined",
            *("-ltorch", "-ltorch_cpu", "-lc10"),
        ],
        "libidlescope-inject.so": [*shared, f"{ROOT}/tools/inject/inject.cpp"],
        "idlescope/_native.abi3.so": [
            *shared,
            f"{ROOT}/python/native.cpp",
            f"-I{sysconfig.get_path('include')}",
        ],
    }
    for source in [ROOT / "examples/bottlenecks.cu", *ROOT.glob("gpu_check/*.cu")]:
        recipes[source.stem] = [*cuda, str(source), "-lcublas", "-ldl"]

    def compile_one(name: str) -> None:
        """A program that does not build fails the sections that need it, and no others."""
        (folder / name).unlink(missing_ok=True)
        subprocess.run([*recipes[name], "-o", str(folder / name)], check=False)

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        list(pool.map(compile_one, recipes))
