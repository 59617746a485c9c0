"""Score the standard study on ten funds, beside 60/40 and equal risk.

    funds.py FOLDER

FOLDER holds dividend-adjusted daily files named after the funds below. They are not part of this project.
The allocations are worked out here, rebalanced monthly and free of cost. The study's figures are its
account's, after its default costs. Sharpe ratios are with no interest on cash, on the study's dates.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd

from ensemble import Study, read_prices

FUNDS = {
    **dict.fromkeys(("SPY", "QQQ", "IWM", "EFA", "EEM", "VNQ"), "equity"),
    **dict.fromkeys(("TLT", "HYG"), "bond"),
    **dict.fromkeys(("GLD", "DBC"), "commodity"),
}
YEAR = 252


def monthly(returns: pd.DataFrame, weights: pd.DataFrame) -> pd.Series:
    """The returns of holding each month the weights known at the end of the month before."""
    month = returns.index.to_period("M")
    opening = weights.shift().groupby(month).transform("first")
    value = (opening * (1 + returns.fillna(0.0)).groupby(month).cumprod()).sum(axis=1) / opening.sum(axis=1)
    return value / value.groupby(month).shift().fillna(1.0) - 1


def study_returns(folder: Path, classes: bool, **execution: object) -> pd.Series:
    markets = {
        n: {"path": folder / f"{n}.csv", "asset_class": kind if classes else None}
        for n, kind in FUNDS.items()
    }
    result = Study(markets, list(markets), execution={"capital": 1_000_000, **execution}).run(jobs=1)
    return result.returns.set_index("date")["net"]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    returns = pd.DataFrame(
        {name: read_prices(folder / f"{name}.csv")["close"] for name in FUNDS}
    ).pct_change()
    sixty_forty = returns * 0 + pd.Series({"SPY": 0.6, "TLT": 0.4}).reindex(returns.columns, fill_value=0.0)
    table = (
        pd.DataFrame(
            {
                "60/40": monthly(returns, sixty_forty),
                "equal risk": monthly(returns, 1 / returns.rolling(YEAR).std()),
                "study": study_returns(folder, classes=True),
                "study, no asset classes": study_returns(folder, classes=False),
                "study, long only": study_returns(folder, classes=True, long_only=True),
            }
        )
        .loc[returns["TLT"].first_valid_index() + pd.DateOffset(years=1) :]
        .dropna()
    )
    equity = (1 + table).cumprod()
    figures = {
        "Sharpe ratio": table.mean() / table.std() * np.sqrt(YEAR),
        "volatility": table.std() * np.sqrt(YEAR),
        "worst drawdown": (1 - equity / equity.cummax()).max(),
        "correlation with 60/40": table.corrwith(table["60/40"]),
    }
    print(f"{table.index[0]:%Y-%m-%d} to {table.index[-1]:%Y-%m-%d}")
    print(pd.DataFrame(figures).round(2).to_string())
