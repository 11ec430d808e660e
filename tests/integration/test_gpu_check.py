"""The GPU check, on the simulated GPU: real CPU work, reads, workers and affinity."""

import json
import subprocess
import sys

import pytest
from support import BUILD, DEPENDENCIES, ROOT, needs, run, simulated

SECTIONS = {"accuracy": 6, "verdicts": 17, "endings": 9, "cupti": 7, "unmodified": 1, "cost": 6}


@pytest.mark.parametrize("section", SECTIONS)
def test_section(section):
    output = BUILD / "gpu_check"
    check = [sys.executable, ROOT / "gpu_check/check.py", "--simulated", BUILD / "stand_in"]
    run(*check, "--only", section, "--output", output, **simulated())
    report = json.loads((output / "results.json").read_text())
    assert "simulated" in report["machine"]
    assert len(report["results"]) == SECTIONS[section]


def test_it_fails_where_there_is_no_gpu(tmp_path):
    check = [sys.executable, ROOT / "gpu_check/check.py", "--output", tmp_path]
    assert "cannot run the check" in run(*check, status=2, PATH="").stderr
    on_stub = run(
        *check,
        "--simulated",
        BUILD / "stand_in",
        "--only",
        "accuracy",
        status=1,
        **simulated("stub"),
    )
    assert "FAIL" in on_stub.stdout


def test_nvcc_compiles_its_programs(tmp_path):
    """As far as the device's code; the host's is compiled for the simulated GPU."""
    flags = ["-std=c++17", "-Werror=all-warnings", f"-I{ROOT}/include"]
    compilers = [
        subprocess.Popen([needs("nvcc"), *flags, "-ptx", source], cwd=tmp_path)
        for source in ROOT.glob("gpu_check/*.cu")
    ]
    assert [compiler.wait() for compiler in compilers] == [0] * 5
    assert "globaltimer" in (tmp_path / "accuracy.ptx").read_text()


def test_its_libtorch_program_compiles():
    needs(DEPENDENCIES / "torch/bin/python")
    folders = [DEPENDENCIES / "torch/include", *DEPENDENCIES.glob("cuda-13.0/nvidia/*/include")]
    flags = [f"-I{ROOT}/include", *(f"-isystem{folder}" for folder in folders)]
    run("g++", "-std=c++17", "-fsyntax-only", *flags, ROOT / "gpu_check/libtorch_accuracy.cpp")
