"""Rank a universe of stocks with the standard study, here on generated prices with a planted edge.

    python examples/stocks.py

It writes the prices, a list of members and a study into results/stocks, and runs that study. Put your own
files in their place. The edge is that a move on light volume is partly undone in the next days, while one on
heavy volume goes on. That is an interaction, of which the linear blocks can find only a part.
"""

from pathlib import Path

import numpy as np
import pandas as pd

from ensemble import Study

STUDY = """\
universe: {path: prices.parquet, members: members.csv}
execution: {capital: 5000000, cost_bps: 3}
"""
DAYS_OF_ECHO = 5


def generated_prices(stocks: int, days: int, echo: float, seed: int = 0) -> pd.DataFrame:
    """A row for each date and symbol. `echo` is the share of a move that is undone, or that goes on."""
    random = np.random.default_rng(seed)
    shape = (days, stocks)
    news = random.normal(0, 0.015, shape)
    interest = random.normal(0, 0.4, shape)
    echoes = pd.DataFrame(echo * news * np.sign(interest)).rolling(DAYS_OF_ECHO).mean().shift().fillna(0)
    market = random.normal(0.0003, 0.01, (days, 1)) * random.uniform(0.6, 1.4, stocks)
    day = market + news + echoes.to_numpy()
    night = random.normal(0, 0.004, shape)

    closes = 40 * np.exp(np.cumsum(night + day, axis=0))
    opens = closes * np.exp(-day)
    columns = {
        "open": opens,
        "high": np.maximum(opens, closes) * random.uniform(1, 1.01, shape),
        "low": np.minimum(opens, closes) / random.uniform(1, 1.01, shape),
        "close": closes,
        "volume": np.round(1e6 * np.exp(interest)),
    }
    dates = pd.bdate_range("2015-01-05", periods=days, name="date")
    symbols = pd.Index([f"S{number:03}" for number in range(stocks)], name="symbol")
    rows = pd.MultiIndex.from_product([dates, symbols])
    return pd.DataFrame({name: table.ravel() for name, table in columns.items()}, rows).reset_index()


def generated_members(prices: pd.DataFrame) -> pd.DataFrame:
    """A fifth of the stocks leave the list, one at a time, and another fifth take their places."""
    dates = prices["date"].unique()
    members = pd.DataFrame({"market": prices["symbol"].unique(), "start": dates[0], "end": pd.NaT})
    changes = len(members) // 5
    for number, day in enumerate(np.linspace(0, len(dates) - 1, changes + 2)[1:-1].astype(int)):
        members.loc[number, "end"] = dates[day - 1]
        members.loc[changes + number, "start"] = dates[day]
    return members


if __name__ == "__main__":
    home = Path(__file__).parent / "results" / "stocks"
    home.mkdir(parents=True, exist_ok=True)
    prices = generated_prices(stocks=125, days=2000, echo=0.2)
    prices.to_parquet(home / "prices.parquet")
    generated_members(prices).to_csv(home / "members.csv", index=False)
    (home / "study.yaml").write_text(STUDY)

    result = Study.from_yaml(home / "study.yaml").run(home / "out")
    print(result)
    print("The rank correlation of each block with the next bar's returns:")
    for name, by_horizon in result.summary["selection"]["parts"].items():
        print(f"  {name:12}{by_horizon[0]['mean']:7.3f}")
