"""Do measures of a futures curve's shape earn anything beyond trend and carry?

    python benchmarks/curve_shapes.py FOLDER

FOLDER has a folder of contracts for each market. Each measure is scaled by its own past, followed in
proportion at equal risk, filled at the next close, and charged 2% of a day's move for each unit traded.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd

from ensemble.data.contracts import load_contracts
from ensemble.data.contracts.files import contract_files, read_curve
from ensemble.data.contracts.months import from_numbers
from ensemble.data.source import Source

COST = 0.02
KNOWN = ["trend", "carry"]


def shapes(source: Source, bars: pd.DataFrame) -> pd.DataFrame:
    """On each bar, in points, from the month held and the next dozen that traded."""
    curve, _ = read_curve("it", source, contract_files(source.contracts), None, [])
    rows = pd.DataFrame({"date": curve.dates[curve.places], "month": curve.months, **curve.values})
    table = rows.pivot(index="date", columns="month").reindex(bars.index)
    months = table["close"].columns.to_numpy()
    moves = table["close"].diff().shift(-1).to_numpy()
    traded = table["close"].where(table["volume"] > 0).to_numpy()

    found = np.full((len(bars), 3), np.nan)
    for bar, held in enumerate(months.searchsorted(from_numbers(bars["held_month"].to_numpy()))):
        later = held + 1 + np.flatnonzero(~np.isnan(traded[bar, held + 1 : held + 13]))
        chain = np.append(held, later)
        slopes = -12 * np.diff(traded[bar, chain]) / np.diff(months[chain])
        if len(later):
            found[bar, 0] = moves[bar, held] - moves[bar, later[0]]
            found[bar, 1] = np.average(slopes, weights=np.diff(months[chain]))
        if len(later) > 1:
            found[bar, 2] = slopes[0] - slopes[1]
    shapes = pd.DataFrame(found, bars.index, ["spread_move", "whole_slope", "curvature"])
    return shapes.assign(spread_move=shapes["spread_move"].shift())


def returns_of(source: Source) -> pd.DataFrame:
    """What following each measure earns in one market, in usual moves."""
    bars = load_contracts("it", source).bars
    close, shape = bars["close"], shapes(source, bars)
    squares = close.diff() ** 2
    usual = np.sqrt(0.7 * squares.ewm(span=35).mean() + 0.3 * squares.ewm(span=1000).mean())

    def smoothed(points: pd.Series, span: int = 20) -> pd.Series:
        return (points.ffill(limit=120) / usual).ewm(span=span).mean()

    crossovers = [(close.ewm(span=n).mean() - close.ewm(span=4 * n).mean()) / n**0.5 for n in (16, 32, 64)]
    measures = pd.DataFrame(
        {
            "trend": sum(crossovers) / usual,
            "carry": smoothed(bars["carry"]),
            "basis momentum": shape["spread_move"].fillna(0).rolling(250, min_periods=60).sum() / usual,
            "curvature": smoothed(shape["curvature"]),
            "slope of the whole curve": smoothed(shape["whole_slope"]),
            "change in carry": smoothed(bars["carry"]) - smoothed(bars["carry"], 250),
        }
    )
    positions = (measures / np.sqrt((measures**2).expanding(250).mean())).clip(-2, 2)
    earned = (close.diff() / usual.shift(2)).clip(-6, 6)
    return positions.shift(2).mul(earned, axis=0) - COST * positions.diff().abs().shift()


if __name__ == "__main__":
    folders = sorted(path for path in Path(sys.argv[1]).iterdir() if path.is_dir())
    returns = pd.concat([returns_of(Source(contracts=folder)) for folder in folders]).groupby("date").mean()
    returns = returns.dropna()
    print(f"{len(folders)} markets, {returns.index[0]:%Y} to {returns.index[-1]:%Y}")
    for name, own in returns.drop(columns=KNOWN).items():
        inputs = np.column_stack([np.ones(len(own)), returns[KNOWN]])
        fit = np.linalg.lstsq(inputs, own)[0]
        t = fit[0] / (own - inputs @ fit).std() * len(own) ** 0.5
        print(f"{name:25} Sharpe {own.mean() / own.std() * 252**0.5:5.2f}, t of what it adds {t:5.2f}")
