"""Time wide studies: many futures, many shares, their updates and permutations, and a second job.

    python benchmarks/wide.py [futures] [shares] [width] [jobs] [--stocks FOLDER] [--seed N]

The markets are generated. With `--stocks`, `shares` and `jobs` use the real ones in FOLDER, which is as for
universe.py. Each command is a whole process. `jobs` compares wall times, so the machine should be idle.
"""

import argparse
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import wide_markets
from processes import ensemble, fresh_run, print_size

FUTURES, FUTURES_YEARS = 127, 43
SHARES, SHARES_YEARS = 750, 13
WIDTHS, WIDTH_YEARS = (300, 3000), 20


def futures(folder: Path, args: argparse.Namespace) -> None:
    frames, terms = wide_markets.futures(FUTURES, FUTURES_YEARS, args.seed)
    wide_markets.write_futures(folder, {name: frame.iloc[:-1] for name, frame in frames.items()}, terms)
    run = fresh_run(f"{FUTURES} futures over {FUTURES_YEARS} years", folder)
    print_size(folder / "out")
    wide_markets.write_futures(folder, frames, terms)
    update(folder, run.seconds)


def shares(folder: Path, args: argparse.Namespace) -> None:
    bars, members = stocks(args)
    wide_markets.write_shares(folder, bars[bars["date"] < bars["date"].max()], members)
    run = fresh_run(f"{bars['symbol'].nunique()} shares", folder)
    print_size(folder / "out")
    wide_markets.write_shares(folder, bars, members)
    update(folder, run.seconds)
    first = ensemble("permute, 1 run", "permute study.yaml --out out --jobs 1 --runs 1", folder)
    more = ensemble("permute, 2 more", "permute study.yaml --out out --jobs 1 --runs 3", folder)
    print(f"  each permutation costs {(more.seconds - first.seconds) / run.seconds:.2f} of a run")


def width(folder: Path, args: argparse.Namespace) -> None:
    seconds = []
    for count in WIDTHS:
        wide_markets.write_shares(folder, *wide_markets.shares(count, WIDTH_YEARS, args.seed))
        seconds.append(fresh_run(f"{count:,} shares over {WIDTH_YEARS} years", folder).seconds)
        print_size(folder / "out")
    print(f"  {WIDTHS[1] // WIDTHS[0]} times the shares take {seconds[1] / seconds[0]:.1f} times as long")


def jobs(folder: Path, args: argparse.Namespace) -> None:
    wide_markets.write_shares(folder, *stocks(args))
    two_against_one("shares", folder)
    wide_markets.write_futures(folder, *wide_markets.futures(FUTURES, FUTURES_YEARS, args.seed))
    two_against_one("futures", folder)


def stocks(args: argparse.Namespace) -> tuple[pd.DataFrame, pd.DataFrame]:
    if not args.stocks:
        return wide_markets.shares(SHARES, SHARES_YEARS, args.seed)
    members = pd.read_csv(args.stocks / "members.csv", dtype=str, keep_default_na=False)
    return pd.read_parquet(args.stocks / "prices.parquet"), members


def update(folder: Path, run_seconds: float) -> None:
    cost = ensemble("update, one bar", "update study.yaml --out out --jobs 1", folder)
    print(f"  that is {cost.seconds / run_seconds:.0%} of the run")


def two_against_one(label: str, folder: Path) -> None:
    """Each at its best of two, beside what two separate runs gain, which is the most to hope for."""
    rounds = []
    for _ in range(2):
        one = fresh_run(f"{label}, one job", folder)
        two = fresh_run(f"{label}, two jobs", folder, "--jobs 2")
        rounds.append((one.wall, two.wall))
    lines = [f"run study.yaml --out {tempfile.mkdtemp(dir=folder)} --jobs 1" for _ in range(2)]
    with ThreadPoolExecutor(2) as both:
        at_once = list(both.map(lambda line: ensemble("one of two runs at once", line, folder).wall, lines))
    one, two = np.min(rounds, axis=0)
    print(
        f"  two jobs are {one / two:.2f} times as fast; two separate runs gain {2 * one / max(at_once):.2f}"
    )


if __name__ == "__main__":
    measures = {measure.__name__: measure for measure in (futures, shares, width, jobs)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("names", nargs="*", default=list(measures))
    parser.add_argument("--stocks", type=Path)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    for name in arguments.names:
        with tempfile.TemporaryDirectory() as scratch:
            print(f"-- {name}")
            measures[name](Path(scratch), arguments)
