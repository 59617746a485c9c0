"""Time the first run after an install, which compiles, against a later one.

    python benchmarks/first_run.py [--study STUDY] [--against CHECKOUT] [--repeats N]

The study is the one that `ensemble init` writes, unless another is given. Each run is a whole process with
one job, and a first run starts from an empty numba cache. Times are the median processor time. With
`--against`, another checkout of this project is timed in turn with this one.
"""

import argparse
import os
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

HERE = Path(__file__).resolve().parents[1]


def seconds(checkout: Path, folder: str, *arguments: str | Path) -> float:
    """The processor time of one command, with numba's cache in this folder."""
    environment = os.environ | {"PYTHONPATH": str(checkout), "NUMBA_CACHE_DIR": f"{folder}/numba"}
    command = [sys.executable, "-m", "ensemble", *arguments]
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    subprocess.run(command, cwd=folder, env=environment, stdout=subprocess.DEVNULL, check=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def first_and_later(checkout: Path, study: Path | None) -> tuple[float, float]:
    """The seconds of two runs, each into a new output folder."""
    with tempfile.TemporaryDirectory() as folder:
        if study is None:
            seconds(checkout, folder, "init", "demo")
        run = ("run", study.resolve() if study else "demo/study.yaml", "--jobs", "1", "--quiet", "--out")
        return seconds(checkout, folder, *run, "first"), seconds(checkout, folder, *run, "later")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--study", type=Path)
    parser.add_argument("--against", type=Path, metavar="CHECKOUT")
    parser.add_argument("--repeats", type=int, default=3)
    args = parser.parse_args()
    checkouts = [HERE, args.against.resolve()] if args.against else [HERE]
    times = [[first_and_later(checkout, args.study) for checkout in checkouts] for _ in range(args.repeats)]
    compiling = []
    for checkout, (first, later) in zip(checkouts, np.median(times, axis=0), strict=True):
        compiling.append(first - later)
        print(
            f"{checkout.name}: the first run takes {first:.1f} s and a later one {later:.1f} s, "
            f"which is {first / later:.2f} times as long, or {first - later:.1f} s more"
        )
    if args.against:
        print(f"Compiling costs {compiling[0] / compiling[1]:.2f} of what it does in {checkouts[1].name}.")
