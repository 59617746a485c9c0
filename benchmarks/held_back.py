"""How often `update` would have held a row back, on the real history in a folder of price files.

    python benchmarks/held_back.py FOLDER [--points] [--orders OUTPUT_FOLDER]

It counts suspect bars in each CSV file. With `--orders`, it also counts the backtest's orders in that
output folder that were more than the allowed multiple of the largest recent holding.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd

from ensemble import Study
from ensemble.data.readers import load
from ensemble.data.source import Source
from ensemble.live.arrivals import RECENT_BARS, suspect_bars
from ensemble.live.guards import LARGEST_ORDER

WARM_UP = 250


def count_bars(folder: Path, points: bool) -> None:
    suspects, dates, bars = [], set(), 0
    for path in sorted(folder.glob("*.csv")):
        if path.stem == "markets":
            continue
        in_points = points or path.stem.startswith(("fut_", "yield_"))
        reading = load(path.stem, Source(path=path, prices="points" if in_points else "percent"))
        index = reading.bars.index
        found = suspect_bars(reading, index[WARM_UP])
        print(
            f"{path.stem:16} {len(found):4} of {len(index) - WARM_UP:7,}  {[one.date for one in found[-3:]]}"
        )
        suspects, bars = suspects + found, bars + len(index) - WARM_UP
        dates.update(index[WARM_UP:])
    held = {one.date for one in suspects}
    print(f"{len(suspects):,} of {bars:,} bars; all together, {len(held):,} of {len(dates):,} dates")


def count_orders(folder: Path) -> None:
    """As the guard does, but with a share's order valued by the change in its position."""
    markets = Study.from_yaml(folder / "study.yaml").config.sections.markets
    rows = pd.read_csv(folder / "signals.csv", index_col=["date", "market"]).sort_index()
    positions, holdings = rows["position"].unstack(), rows["holding"].unstack()
    futures = [name for name in positions if markets[name].prices == "points"]
    largest_weight = largest_before(positions.drop(columns=futures).abs().max(axis=1))
    orders = outsized = 0
    for name in positions:
        position, holding = positions[name].dropna(), holdings[name].dropna()
        quantity = holding.diff().abs()[WARM_UP:]
        if name in futures:
            size, usual = quantity, np.ceil(largest_before(np.fmax(position.abs(), holding.abs())))
        else:
            size, usual = position.diff().abs(), largest_weight
        multiple = (size / usual[usual > 0]).reindex(quantity.index)
        orders += int((quantity > 0).sum())
        outsized += int(((multiple > LARGEST_ORDER) & (quantity > 1)).sum())
    print(f"{outsized:,} of {orders:,} orders are outsized")


def largest_before(sizes: pd.Series) -> pd.Series:
    return sizes.rolling(RECENT_BARS, 1).max().shift()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--points", action="store_true", help="all files are back-adjusted futures")
    parser.add_argument("--orders", type=Path, metavar="OUTPUT_FOLDER")
    arguments = parser.parse_args()
    count_bars(arguments.folder, arguments.points)
    if arguments.orders:
        count_orders(arguments.orders)
