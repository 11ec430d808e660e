"""Prints the nanoseconds of one PyTorch training step, under one profiler or none."""

import argparse
import contextlib
import statistics
import time

import torch

# Width, depth and batch size.
MODELS = {"gpu_bound": (4096, 8, 4096), "launch_bound": (16, 50, 4)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", choices=MODELS)
    parser.add_argument("profilers", nargs="*", help="idlescope, torch, or both")
    options = parser.parse_args()

    width, depth, batch = MODELS[options.model]
    mark_step: contextlib.AbstractContextManager[object] = contextlib.nullcontext()
    if "idlescope" in options.profilers:
        import idlescope

        idlescope.start()
        mark_step = idlescope.step()
    model = torch.nn.Sequential(*(torch.nn.Linear(width, width) for _ in range(depth))).cuda()
    optimiser = torch.optim.SGD(model.parameters(), lr=1e-6)
    inputs = torch.randn(batch, width, device="cuda")

    def time_steps(steps: int = 5) -> float:
        start = time.perf_counter_ns()
        for _ in range(steps):
            with mark_step:
                optimiser.zero_grad()
                model(inputs).sum().backward()
                optimiser.step()
        torch.cuda.synchronize()
        return (time.perf_counter_ns() - start) / steps

    time_steps()
    with torch.profiler.profile() if "torch" in options.profilers else contextlib.nullcontext():
        print(statistics.median(time_steps() for _ in range(9)))


if __name__ == "__main__":
    main()
