"""Runs a program and takes its figures."""

import json
import os
import subprocess
import sys
import time
from collections.abc import Mapping

Figures = dict[str, float]


def measure(*command: object, variables: Mapping[str, object] | None = None) -> Figures:
    """The JSON objects that it prints, one to a line, and its own time and memory."""
    settings = {"IDLESCOPE_TEXT": os.devnull, **(variables or {})}
    environment = {**os.environ, **{name: str(value) for name, value in settings.items()}}
    # GNU time is small, so the peak that a child inherits from its parent does not hide its own.
    timed = ["/usr/bin/time", "-f", '{"user_s": %U, "system_s": %S, "peak_kib": %M}']
    start = time.perf_counter()
    done = subprocess.run(
        [*timed, *map(str, command)], env=environment, capture_output=True, text=True
    )
    figures = {"seconds": time.perf_counter() - start}
    if done.returncode != 0:
        sys.exit(f"{command} failed:\n{done.stderr}")
    for line in [done.stderr.splitlines()[-1], *done.stdout.splitlines()]:
        figures.update(json.loads(line) if line.startswith('{"') else {})
    return {"peak_mib": figures["peak_kib"] / 1024, **figures}


def median_run(
    *command: object, by: str = "seconds", variables: Mapping[str, object] | None = None
) -> Figures:
    runs = [measure(*command, variables=variables) for _ in range(3)]
    return sorted(runs, key=lambda figures: figures[by])[1]


def table(*titles: str) -> None:
    print()
    row(*titles)
    print("|---" * len(titles) + "|")


def row(*cells: str) -> None:
    print("| " + " | ".join(cells) + " |", flush=True)
