"""Timing a whole process, with its start-up."""

import os
import shutil
import subprocess
import sys
import time
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

# A child's peak memory starts from its parent's, so a small process launches each command.
LAUNCHER = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print(used.ru_utime + used.ru_stime, used.ru_maxrss / 1e6)
"""
ONE_THREAD = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}


class Cost(NamedTuple):
    seconds: float
    """Of the processor."""
    gigabytes: float
    wall: float


def launch(label: str, command: Sequence[str | Path], folder: Path) -> Cost:
    """Run the command in this folder, and print what it cost."""
    began = time.perf_counter()
    launched = [sys.executable, "-c", LAUNCHER, *command]
    done = subprocess.run(launched, cwd=folder, capture_output=True, text=True, env=os.environ | ONE_THREAD)
    if done.returncode:
        sys.exit(done.stderr)
    cost = Cost(*map(float, done.stdout.split()), time.perf_counter() - began)
    print(f"{label:42}{cost.seconds:6.1f} s{cost.gigabytes:6.2f} GB{cost.wall:7.1f} s wall", flush=True)
    return cost


def ensemble(label: str, line: str, folder: Path) -> Cost:
    """The same for one of our commands."""
    return launch(label, [sys.executable, "-m", "ensemble", *line.split()], folder)


def fresh_run(label: str, folder: Path, flags: str = "--jobs 1") -> Cost:
    """`ensemble run` of the folder's study.yaml, with an empty cache."""
    shutil.rmtree(folder / "out", ignore_errors=True)
    return ensemble(label, f"run study.yaml --out out {flags}", folder)


def print_size(folder: Path) -> None:
    size = sum(path.stat().st_size for path in folder.rglob("*"))
    print(f"  the folder has {size / 1e6:.0f} MB")
