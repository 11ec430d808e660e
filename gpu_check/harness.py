"""Runs the check's programs, and keeps its results."""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any


@dataclass
class Run:
    status: int
    out: str
    err: str
    summary: Any  # None if the process wrote none.

    @property
    def kernels(self) -> int:
        return sum(device["kernels"] for device in self.summary["devices"]) if self.summary else 0


@dataclass
class Harness:
    programs: Path
    output: Path
    simulated: bool
    results: list[dict[str, str]] = field(default_factory=list)

    def run(self, *command: object, **variables: object) -> Run:
        """The first word is one of the check's own programs, or "python"."""
        program = sys.executable if command[0] == "python" else self.programs / str(command[0])
        with tempfile.TemporaryDirectory(dir=self.output) as folder:
            summary = Path(folder, "summary.json")
            environment = {name: str(value) for name, value in variables.items()}
            done = subprocess.run(
                [program, *map(str, command[1:])],
                env={**os.environ, "IDLESCOPE_JSON": str(summary), **environment},
                cwd=folder,
                capture_output=True,
                text=True,
                timeout=60,
            )
            figures = json.loads(summary.read_text()) if summary.exists() else None
        return Run(done.returncode, done.stdout, done.stderr, figures)

    def output_of(self, *command: object, **variables: object) -> Sequence[Any]:
        """The lines of JSON that a program prints. It must succeed."""
        run = self.run(*command, **variables)
        if run.status != 0:
            raise RuntimeError(f"{command[0]} ended with status {run.status}: {run.err}")
        return [json.loads(line) for line in run.out.splitlines()]

    def record(self, outcome: str, name: str, figures: str) -> None:
        print(f"{outcome:5}{name:32}{figures}", flush=True)
        self.results.append({"outcome": outcome, "name": name, "figures": figures})

    def expect(self, holds: bool, name: str, figures: str) -> None:
        self.record("ok" if holds else "FAIL", name, figures)
