"""Time every command on a portfolio of futures and on one market.

    python benchmarks/commands.py FOLDER [portfolio] [single] [library]

FOLDER holds the futures that portfolio.py reads. Each command is a whole process, with its start-up. That
script's four plain baselines are timed first, to show how quick the machine is.
"""

import argparse
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import pandas as pd
import processes
from portfolio import Futures, baselines
from threadpoolctl import threadpool_limits
from wide_markets import FUTURES_ACCOUNT, write_futures


class Bench:
    def __init__(self, futures: Futures, folder: Path) -> None:
        self.futures = futures
        self.folder = folder

    def real(self, last: int, names: list[str] | None = None, **sections: object) -> str:
        """Write the futures up to this row of their dates, and give its date."""
        futures, date = self.futures, self.futures.close.index[last]
        paths = {name: futures.folder / f"{name}.csv" for name in names or futures.terms.index}
        frames = {n: pd.read_csv(path, index_col=0, parse_dates=True).loc[:date] for n, path in paths.items()}
        write_futures(self.folder, frames, futures.terms.to_dict("index"), **sections)
        return f"{date:%Y-%m-%d}"

    def time(self, label: str, line: str) -> float:
        """Print a command's cost, and give its processor seconds."""
        return processes.ensemble(label, line, self.folder).seconds

    def run(self, label: str, flags: str = "--jobs 1") -> float:
        return processes.fresh_run(label, self.folder, flags).seconds

    def daily(self, names: list[str] | None, **sections: object) -> None:
        """A run, and what follows it day by day."""
        self.real(-5, names, **sections)
        self.time("check", "check study.yaml")
        run = self.run("run")
        processes.print_size(self.folder / "out")
        date = self.real(-4, names, **sections)
        self.time("update --dry-run", "update study.yaml --out out --jobs 1 --dry-run")
        self.time("update, one bar", "update study.yaml --out out --jobs 1")
        self.time("explain", f"explain out {date}")
        self.time("export", "export out outputs outputs.csv")
        first = self.time("permute, 1 run", "permute study.yaml --out out --jobs 1 --runs 1")
        more = self.time("permute, 4 more", "permute study.yaml --out out --jobs 1 --runs 5")
        print(f"  each permutation costs {(more - first) / 3 / run:.2f} of a run")
        self.time("update --undo", "update study.yaml --out out --undo")
        self.run("run --ablate", "--jobs 1 --ablate")


def portfolio(bench: Bench) -> None:
    bench.daily(None)
    rule = {"components": {"trend": {"type": "Crossover"}}, "meta_goal": {"components": ["trend"]}}
    bench.real(-5, **rule)
    bench.run("a plain rule")
    bench.real(-5, execution=FUTURES_ACCOUNT | {"capital": 100_000})
    bench.run("whole contracts on 100,000")
    bench.real(-5, execution={"capital": 50_000_000, "base": "equal_risk", "tilt": 0.02})
    bench.run("a tilted allocation")
    bench.real(-5, walk_forward={"holdout": "2015-01-01"})
    bench.run("a revealed holdout", "--jobs 1 --reveal")
    bench.real(-5, trade=bench.futures.terms.index[0])
    bench.time("scan", "scan study.yaml --out scanned")


def library(bench: Bench) -> None:
    """The same features from Python, with the libraries loaded: on four markets of ten years, and on all."""
    import ensemble

    def timed(label: str, call: Callable[..., object], *arguments: object, **options: object) -> None:
        began = time.process_time()
        call(*arguments, **options)
        seconds = time.process_time() - began
        print(f"{label:42}{seconds:6.2f} s", flush=True)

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


def single(bench: Bench) -> None:
    names = list(bench.futures.terms.index[:2])
    bench.daily(names, trade=names[0])


if __name__ == "__main__":
    measures = {measure.__name__: measure for measure in (portfolio, single, library)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*", default=list(measures))
    args = parser.parse_args()
    with threadpool_limits(1):
        began = time.process_time()
        futures = Futures.read(args.folder.absolute())
        baselines(futures)
        print(f"The baselines took {time.process_time() - began:.2f} s.")
    for name in args.names:
        with tempfile.TemporaryDirectory() as scratch:
            print(f"-- {name}")
            measures[name](Bench(futures, Path(scratch)))
