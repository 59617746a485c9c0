"""Time every command on a large portfolio and on one market, as multiples of plain baselines.

    python benchmarks/commands.py FOLDER [portfolio] [jobs] [hundred] [single] [library]

FOLDER holds the futures that portfolio.py reads, and the unit is the processor time of that script's four
baselines. Each command is a whole process, with its start-up. Two jobs are compared in wall time, so the
machine should be idle.
"""

import argparse
import json
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
from portfolio import Futures, baselines
from threadpoolctl import threadpool_limits

EXECUTION = {"capital": 50_000_000, "target_volatility": 0.2, "max_exposure": 10}
# A child's peak memory starts from its parent's, so a small process launches each command.
LAUNCHER = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print(used.ru_utime + used.ru_stime, used.ru_maxrss / 1e6)
"""


class Bench:
    def __init__(self, futures: Futures, unit: float, folder: Path) -> None:
        self.futures, self.unit, self.folder = futures, unit, folder

    def write(self, frames: dict[str, pd.DataFrame], terms: dict[str, dict], **sections: object) -> None:
        for name, frame in frames.items():
            frame.to_csv(self.folder / f"{name}.csv")
        markets = {name: {"path": f"{name}.csv", "prices": "points", **terms[name]} for name in frames}
        study = {"markets": markets, "trade": list(markets), "execution": EXECUTION, **sections}
        (self.folder / "study.yaml").write_text(json.dumps(study), encoding="utf-8")

    def real(self, last: int, names: list[str] | None = None, **sections: object) -> str:
        """Write the futures up to this row of their dates, and give its date."""
        futures, date = self.futures, self.futures.close.index[last]
        paths = {name: futures.folder / f"{name}.csv" for name in names or futures.terms.index}
        frames = {n: pd.read_csv(path, index_col=0, parse_dates=True).loc[:date] for n, path in paths.items()}
        self.write(frames, futures.terms.to_dict("index"), **sections)
        return f"{date:%Y-%m-%d}"

    def time(self, label: str, line: str) -> tuple[float, float]:
        """Print a command's cost, and give its processor and wall seconds."""
        command, began = [sys.executable, "-m", "ensemble", *line.split()], time.perf_counter()
        launched = [sys.executable, "-c", LAUNCHER, *command]
        done = subprocess.run(launched, cwd=self.folder, capture_output=True, text=True)
        if done.returncode:
            sys.exit(done.stderr)
        (seconds, memory), wall = map(float, done.stdout.split()), time.perf_counter() - began
        print(
            f"{label:42}{seconds:6.1f} s{seconds / self.unit:6.1f}x{memory:6.2f} GB{wall:6.1f} s wall",
            flush=True,
        )
        return seconds, wall

    def run(self, label: str, flags: str = "--jobs 1") -> tuple[float, float]:
        shutil.rmtree(self.folder / "out", ignore_errors=True)
        return self.time(label, f"run study.yaml --out out {flags}")

    def daily(self, names: list[str] | None, **sections: object) -> None:
        """A run, and what follows it day by day."""
        self.real(-5, names, **sections)
        self.time("check", "check study.yaml")
        run = self.run("run")[0]
        size = sum(path.stat().st_size for path in (self.folder / "out").rglob("*")) / 1e6
        print(f"  the folder has {size:.0f} MB")
        date = self.real(-4, names, **sections)
        self.time("update --dry-run", "update study.yaml --out out --jobs 1 --dry-run")
        self.time("update, one bar", "update study.yaml --out out --jobs 1")
        self.time("explain", f"explain out {date}")
        self.time("export", "export out outputs outputs.csv")
        first = self.time("permute, 1 run", "permute study.yaml --out out --jobs 1 --runs 1")[0]
        more = self.time("permute, 4 more", "permute study.yaml --out out --jobs 1 --runs 5")[0]
        print(f"  each permutation costs {(more - first) / 3 / run:.2f} of a run")
        self.time("update --undo", "update study.yaml --out out --undo")
        self.run("run --ablate", "--jobs 1 --ablate")


def portfolio(bench: Bench) -> None:
    bench.daily(None)
    rule = {"components": {"trend": {"type": "Crossover"}}, "meta_goal": {"components": ["trend"]}}
    bench.real(-5, **rule)
    bench.run("a plain rule")
    bench.real(-5, execution=EXECUTION | {"capital": 100_000})
    bench.run("whole contracts on 100,000")
    bench.real(-5, execution={"capital": 50_000_000, "base": "equal_risk", "tilt": 0.02})
    bench.run("a tilted allocation")
    bench.real(-5, walk_forward={"holdout": "2015-01-01"})
    bench.run("a revealed holdout", "--jobs 1 --reveal")
    bench.real(-5, trade=bench.futures.terms.index[0])
    bench.time("scan", "scan study.yaml --out scanned")


def jobs(bench: Bench) -> None:
    """Two jobs against one, each at its best of three, beside what two cores give two separate runs."""
    bench.real(-5)
    rounds = []
    for _ in range(3):
        one, two = bench.run("one job")[1], bench.run("two jobs", "--jobs 2")[1]
        lines = [f"run study.yaml --out {tempfile.mkdtemp(dir=bench.folder)} --jobs 1" for _ in range(2)]
        with ThreadPoolExecutor(2) as both:
            side_by_side = max(
                wall for _, wall in both.map(bench.time, ["one of two runs at once"] * 2, lines)
            )
        rounds.append((one, two, side_by_side))
    one, two, side_by_side = np.min(rounds, axis=0)
    print(
        f"  two jobs are {one / two:.2f} times as fast; two separate runs gain {2 * one / side_by_side:.2f}"
    )


def library(bench: Bench) -> None:
    """The same features from Python, with the libraries loaded: on four markets of ten years, and on all."""
    import ensemble

    def timed(label: str, call: Callable[..., object], *arguments: object, **options: object) -> None:
        began = time.process_time()
        call(*arguments, **options)
        seconds = time.process_time() - began
        print(f"{label:42}{seconds:6.2f} s{seconds / bench.unit:6.2f}x", flush=True)

    everything, file = list(bench.futures.terms.index), bench.folder / "study.yaml"
    for names, start in ((everything[::8], "2013-09-01"), (everything, None)):
        out, windows = bench.folder / str(len(names)), {"start": start}
        bench.real(-5, names, walk_forward=windows)
        study = ensemble.Study.from_yaml(file)
        study.run(bench.folder / "warm-up", jobs=1)
        print(f"  {len(names)} markets")
        timed("check", study.check)
        timed("run, with no folder", study.run, jobs=1)
        timed("run", study.run, out, jobs=1)
        date = bench.real(-4, names, walk_forward=windows)
        timed("update, one bar", study.update, out, jobs=1)
        timed("explain", ensemble.explain, out, date)
        timed("export", ensemble.export, out, "outputs", bench.folder / f"outputs {len(names)}.csv")
        timed("permute, 3 runs", ensemble.permute, study, 3, out, jobs=1)
        timed("update, undone", study.update, out, undo=True)
        timed("ablate", ensemble.ablate, study, jobs=1)
        timed("scan", ensemble.scan, study, trade=names[0])


def hundred(bench: Bench) -> None:
    """Ten classes of ten generated markets, each with a slowly wandering carry that it partly earns."""
    bench.real(-5)
    thirty = bench.run("the real futures")[0]
    random, bars = np.random.default_rng(0), 10_000
    dates, factors = pd.bdate_range("1985-01-01", periods=bars, name="date"), random.normal(size=(10, bars))
    frames, terms = {}, {}
    for number in range(100):
        carry = 150 * pd.Series(random.normal(size=bars), dates).ewm(span=500, adjust=False).mean().clip(
            -0.1, 0.1
        )
        moves = 0.6 * factors[number % 10] + 0.8 * random.normal(size=bars) + carry.shift(fill_value=0) / 260
        frames[f"m{number}"] = pd.DataFrame({"close": 1000 + moves.cumsum(), "carry": carry}).round(4)
        terms[f"m{number}"] = {"asset_class": f"class{number % 10}", "point_value": 500}
    bench.write(frames, terms)
    print(f"  {bench.run('100 markets of 10,000 bars')[0] / thirty:.1f} times the real futures")


def single(bench: Bench) -> None:
    names = list(bench.futures.terms.index[:2])
    bench.daily(names, trade=names[0])


if __name__ == "__main__":
    measures = {measure.__name__: measure for measure in (portfolio, jobs, hundred, single, library)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*", default=list(measures))
    args = parser.parse_args()
    with threadpool_limits(1):
        began = time.process_time()
        futures = Futures.read(args.folder.absolute())
        baselines(futures)
        unit = time.process_time() - began
    print(f"The baselines took {unit:.2f} s.")
    for name in args.names:
        with tempfile.TemporaryDirectory() as scratch:
            print(f"-- {name}")
            measures[name](Bench(futures, unit, Path(scratch)))
