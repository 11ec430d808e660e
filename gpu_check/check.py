"""Holds idlescope to known answers on a real GPU, and measures what it costs there.

Needs a compiler, nvcc and a Python with PyTorch, and downloads nothing.
"""

import argparse
import importlib.util
import json
import signal
import subprocess
import sys
from pathlib import Path

from harness import Harness
from programs import ROOT, build

# Each scenario of examples/bottlenecks.cu: its verdict, and the detail of the verdict or of the
# lesser finding that its fix removes.
BOTTLENECKS = {
    "preprocessing": ("input_bound", "preprocessing"),
    "workers": ("input_bound", "preprocessing"),
    "storage": ("input_bound", "storage"),
    "starved": ("input_bound", "cpu_starved"),
    "launches": ("launch_bound", ""),
    "host": ("host_bound", ""),
    "checkpoint": ("host_bound", ""),
    "round_trip": ("host_bound", "cpu_round_trip"),
    "syncs": ("sync_bound", ""),
    "item": ("input_bound", "drained_queue"),
    "hidden_fetch": ("launch_bound", "hidden_fetch"),
    "transfer": ("transfer_bound", ""),
    "allocation": ("alloc_bound", ""),
    "communication": ("communication_bound", ""),
    "device_wait": ("device_wait", ""),
    "unused": ("gpu_unused", "nothing_copied"),
}

ENDINGS = {
    "return": 0,
    "exit": 3,
    "fork": 0,
    "reset": 0,
    "last_device": 0,
    "exception": -signal.SIGABRT,
    "interrupt": -signal.SIGINT,
    "terminate": -signal.SIGTERM,
}


def accuracy(check: Harness) -> None:
    programs = ["accuracy"] if check.simulated else ["accuracy", "libtorch_accuracy"]
    for case in (line for name in programs for line in check.output_of(name)):
        points = {
            figure: [100 * time / case["wall"] for time in case[figure]]
            for figure in ("busy", "stall", "launched")
        }
        check.expect(
            all(abs(measured - true) <= 1 for measured, true in points.values()),
            case["case"],
            ", ".join(f"{name} {a:.2f}% (true {b:.2f}%)" for name, (a, b) in points.items()),
        )


def verdicts(check: Harness) -> None:
    healthy = check.run("bottlenecks", "healthy").summary["verdict"]
    advice = [found["remedy"] for found in [healthy, *healthy["findings"]] if found["remedy"]]
    check.expect(healthy["cause"] == "gpu_bound" and not advice, "healthy", healthy["cause"])
    for name, (cause, detail) in BOTTLENECKS.items():
        planted = check.run("bottlenecks", name).summary
        if name == "storage" and not planted["host"]["storage_read_bytes"]:
            check.record("skip", name, "this file system has no uncached reads")
            continue
        verdict = planted["verdict"]
        found = next((f for f in [verdict, *verdict["findings"]] if f["detail"] == detail), None)
        holds = verdict["cause"] == cause and found is not None
        figures = f"{verdict['cause']} {(found or verdict)['detail']}".strip()
        if found and found["gain"]:
            fixed = check.run("bottlenecks", name, "fixed").summary
            real = planted["steps"]["mean_ns"] / fixed["steps"]["mean_ns"]
            best = found["gain"]["speedup"]
            # A wider affinity brings only as many cores as the machine has.
            holds = holds and real <= 1.25 * best and (real >= 0.75 * best or name == "starved")
            figures += f"; predicted {best:.2f}x, real {real:.2f}x"
        check.expect(holds, name, figures)


def endings(check: Harness) -> None:
    for name, status in ENDINGS.items():
        run = check.run("endings", name)
        summaries = run.err.count("\nTrust ")
        check.expect(
            (run.status, summaries, run.kernels) == (status, 1, 20),
            name,
            f"status {run.status}, {summaries} summary, {run.kernels} of 20 kernels",
        )
    # The last device, whatever its number was, must now be device 0.
    last = check.run("endings", "last_device").summary["devices"][-1]["id"]
    devices = check.run("endings", "return", CUDA_VISIBLE_DEVICES=last).summary["devices"]
    used = [device["id"] for device in devices if device["kernels"]]
    check.expect(used == [0], "CUDA_VISIBLE_DEVICES", f"device {last} is reported as {used}")


def cupti(check: Harness) -> None:
    (answers,) = check.output_of("probe", check.output / "capture.cupti")
    early, late = answers["earliest_start_ns"], answers["longest_delivery_ns"]
    nested = f"{answers['with_nested_record']} of {answers['launches']} launches"
    check.record("note", "version", str(answers["version"]))
    check.record("note", "nested driver records", nested)
    check.record("note", "delivery under a deep queue", f"at most {late / 1e6:.0f} ms late")
    check.expect(early < 5e6, "start before the launch", f"at most {early / 1e3:.1f} us")
    check.expect(
        not answers["without_call"], "kernels without a call", str(answers["without_call"])
    )
    check.expect(not answers["attaching_starts_driver"], "attaching leaves CUDA alone", "")
    check.expect(answers["probe_is_recorded"] == 1, "a takeover can be noticed", "")


def unmodified(check: Harness) -> None:
    folder = check.programs.parent if check.simulated else check.programs
    library = folder / "libidlescope-inject.so"
    # What `idlescope run` sets; the command itself needs libraries that may not be here.
    hooks = {"CUDA_INJECTION64_PATH": library, "NVTX_INJECTION64_PATH": library}
    ranges = {"IDLESCOPE_RUN_STEPS": "iteration", "IDLESCOPE_RUN_DATA": "load"}
    script = ROOT / "examples/pytorch_training.py"
    runs = {"plain CUDA": (check.run("plain", **hooks, **ranges), "input_bound")}
    if not check.simulated:
        marked = check.run("python", "-m", "idlescope", script, PYTHONPATH=check.programs)
        runs["python -m idlescope"] = (marked, "input_bound")
        runs["PyTorch, injected"] = (check.run("python", script, **hooks), "host_bound")
        if importlib.util.find_spec("jax"):
            runs["JAX, injected"] = (
                check.run("python", ROOT / "gpu_check/jax_loop.py", **hooks),
                "",
            )
        else:
            check.record("skip", "JAX, injected", "JAX is not installed")
    for name, (run, cause) in runs.items():
        found = run.summary["verdict"]["cause"] if run.summary else "no summary"
        holds = run.status == 0 and run.kernels >= 30 and cause in ("", found)
        check.expect(holds, name, f"{found}, {run.kernels} kernels")


def cost(check: Harness) -> None:
    for way in ("none", "kernels", "all_calls", "deny_list", "callbacks", "idlescope"):
        (time,) = check.output_of("launch_cost", way)
        check.record("note", f"C++ launch loop, {way}", f"{time} ns a launch")
    if check.simulated:
        return
    loop = ("python", ROOT / "gpu_check/torch_loop.py")
    for model, limit in (("gpu_bound", 1.01), ("launch_bound", 1.2)):
        bare, ours, peer = (
            check.output_of(*loop, model, *profilers, PYTHONPATH=check.programs)[0]
            for profilers in ([], ["idlescope"], ["torch"])
        )
        beats_peer = model == "gpu_bound" or ours - bare <= (peer - bare) / 2
        check.expect(
            ours / bare <= limit and beats_peer,
            f"PyTorch, {model}",
            f"{bare / 1e6:.2f} ms a step; idlescope {ours / bare:.3f}x, torch {peer / bare:.3f}x",
        )
    # Either both see every kernel, or the time that we could not see must not be called idle.
    both = check.run(*loop, "gpu_bound", "idlescope", "torch", PYTHONPATH=check.programs)
    verdict = both.summary["verdict"]["cause"] if both.summary else "no summary"
    holds = both.status == 0 and verdict in ("gpu_bound", "unmeasured")
    check.expect(holds, "beside torch.profiler", f"status {both.status}, {verdict}")


SECTIONS = {
    section.__name__: section for section in (accuracy, verdicts, endings, cupti, unmodified, cost)
}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=SECTIONS, default=SECTIONS)
    parser.add_argument("--output", type=Path, default=ROOT / "build/gpu_check")
    parser.add_argument(
        "--simulated", type=Path, help="a build's stand_in folder, to test the check"
    )
    options = parser.parse_args()
    output = options.output.resolve()
    output.mkdir(parents=True, exist_ok=True)
    check = Harness((options.simulated or output).resolve(), output, bool(options.simulated))
    try:
        machine = "A simulated GPU: none of these figures is a GPU's."
        if not check.simulated:
            query = ["nvidia-smi", "--query-gpu=name,driver_version", "--format=csv,noheader"]
            machine = subprocess.check_output(query, text=True).strip()
            build(output)
    except (OSError, RuntimeError, subprocess.CalledProcessError) as error:
        parser.exit(2, f"cannot run the check: {error}\n")
    print(machine)
    for name in options.only:
        print(f"\n{name}")
        try:
            SECTIONS[name](check)
        except (OSError, LookupError, RuntimeError, TypeError, subprocess.TimeoutExpired) as error:
            check.expect(False, name, f"stopped: {error!r}")  # The other sections may still tell.
    results = {"machine": machine, "results": check.results}
    (output / "results.json").write_text(json.dumps(results, indent=1))
    failures = sum(result["outcome"] == "FAIL" for result in check.results)
    print(f"\n{failures} failed. The results and a capture for tests/fixtures are in {output}.")
    return int(failures > 0)


if __name__ == "__main__":
    sys.exit(main())
