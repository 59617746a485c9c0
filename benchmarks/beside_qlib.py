"""Time a universe's standard study beside Qlib's standard workflow, on the same stocks in one run.

    python benchmarks/beside_qlib.py FOLDER --peer-python PYTHON [--start 2015]

FOLDER is as for universe.py. PYTHON is an interpreter of its own that has `pyqlib`, `pyarrow` and `pandas<3`.

Qlib computes Alpha158, fits LightGBM at the settings of its published example, and backtests its strategy of
holding the best 50 and dropping 5 a day. It is refitted every two years from the start, as we are, and stops
early on the last year before each. Turning the prices into its format is not timed. Ours is `ensemble run`,
which also checks the data, starts trading earlier, tests against luck and writes a report. Each side has one
thread. Both sides' scores are then judged by universe.py's arithmetic.
"""

import argparse
import os
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from processes import fresh_run, launch
from wide_markets import write_shares

TOP, COST_BPS, YEARS_BETWEEN_FITS = 50, 10, 2
LIGHTGBM = {
    "colsample_bytree": 0.8879,
    "learning_rate": 0.2,
    "subsample": 0.8789,
    "lambda_l1": 205.6999,
    "lambda_l2": 580.9768,
    "max_depth": 8,
    "num_leaves": 210,
    "num_threads": 1,
}


def write_for_qlib(folder: Path, prices: pd.DataFrame, members: pd.DataFrame) -> None:
    """A file for each stock and field: the place of its first date, and then its values."""
    dates = pd.DatetimeIndex(prices["date"].unique()).sort_values()
    for name in ("calendars", "instruments"):
        (folder / name).mkdir(parents=True)
    (folder / "calendars" / "day.txt").write_text("\n".join(dates.strftime("%Y-%m-%d")), encoding="utf-8")
    spells = members[members["market"].isin(prices["symbol"])].fillna({"end": f"{dates[-1]:%Y-%m-%d}"})
    spells.to_csv(folder / "instruments" / "all.txt", sep="\t", header=False, index=False)
    for symbol, rows in prices.groupby("symbol"):
        bars = rows.drop(columns="symbol").set_index("date")
        first, last = dates.searchsorted(bars.index[[0, -1]])
        bars = bars.reindex(dates[first : last + 1])
        bars["vwap"] = bars[["high", "low", "close"]].mean(axis=1)
        bars["change"] = bars["close"].ffill().pct_change()
        home = folder / "features" / symbol.lower()
        home.mkdir(parents=True)
        for field, values in bars.items():
            np.append(first, values).astype("<f4").tofile(home / f"{field}.day.bin")


def qlib_side(folder: Path, start: int) -> None:
    """Runs in the peer's interpreter, and leaves its scores in qlib.parquet."""
    os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"
    import qlib
    from qlib.contrib.data.handler import Alpha158
    from qlib.contrib.evaluate import backtest_daily
    from qlib.contrib.model.gbdt import LGBModel
    from qlib.contrib.strategy import TopkDropoutStrategy
    from qlib.data import D
    from qlib.data.dataset import DatasetH

    qlib.init(provider_uri=folder / "qlib", region="cn", kernels=1)
    qlib.workflow.R.set_uri(f"sqlite:///{folder / 'experiments.sqlite'}")
    dates = D.calendar()
    marks = {"start-up": time.process_time()}
    handler = Alpha158("all", dates[0], dates[-1])
    marks["features"] = time.process_time()

    scores = []
    for year in range(start, dates[-1].year + 1, YEARS_BETWEEN_FITS):
        segments = {
            "train": (dates[0], f"{year - 2}-12-31"),
            "valid": (f"{year - 1}-01-01", f"{year - 1}-12-20"),  # Its last labels end before the test.
            "test": (f"{year}-01-01", f"{year + YEARS_BETWEEN_FITS - 1}-12-31"),
        }
        dataset = DatasetH(handler, segments)
        model = LGBModel(**LIGHTGBM)
        model.fit(dataset)
        scores.append(model.predict(dataset))
    score = pd.concat(scores)
    marks["fits"] = time.process_time()

    costs = {"open_cost": COST_BPS / 1e4, "close_cost": COST_BPS / 1e4, "limit_threshold": 0.095}
    strategy = TopkDropoutStrategy(signal=score, topk=TOP, n_drop=5)
    flat = pd.Series(0.0, dates)
    backtest_daily(f"{start}-01-01", dates[-2], strategy, account=1e8, benchmark=flat, exchange_kwargs=costs)
    marks["backtest"] = time.process_time()
    score.unstack().to_parquet(folder / "qlib.parquet")
    stages = zip(marks, np.diff([0, *marks.values()]), strict=True)
    (folder / "stages.txt").write_text(", ".join(f"{name} {seconds:.0f} s" for name, seconds in stages))


def main(source: Path, peer_python: str, start: int) -> None:
    from universe import Judge

    prices = pd.read_parquet(source / "prices.parquet")
    members = pd.read_csv(source / "members.csv", dtype=str)
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        write_shares(folder, prices, members)
        write_for_qlib(folder / "qlib", prices, members)
        command = [peer_python, Path(__file__).absolute(), folder, f"--start={start}", "--qlib-side"]
        theirs = launch("Qlib", command, folder)
        print(" ", (folder / "stages.txt").read_text())
        ours = fresh_run("ensemble run", folder)
        print(f"  Qlib takes {theirs.seconds / ours.seconds:.1f} times as long")
        signals = pd.read_csv(folder / "out" / "signals.csv", parse_dates=["date"], dtype={"market": str})
        scores = {
            "ensemble": signals.pivot(index="date", columns="market", values="score"),
            "Qlib": pd.read_parquet(folder / "qlib.parquet"),
        }
    judge = Judge(prices, members.fillna(""), str(start), COST_BPS)
    rows = {}
    for name, score in scores.items():
        score = score.reindex_like(judge.close)
        rows[name] = judge.figures(score, judge.selection(score, TOP))
    print(pd.DataFrame(rows).T.round(3).to_string())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--peer-python")
    parser.add_argument("--start", type=int, default=2015, help="the first year that is scored")
    parser.add_argument("--qlib-side", action="store_true", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.qlib_side:
        qlib_side(args.folder, args.start)
    elif args.peer_python:
        main(args.folder, args.peer_python, args.start)
    else:
        parser.error("give --peer-python")
