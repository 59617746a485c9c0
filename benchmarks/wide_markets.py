"""Generated futures and shares in any number, written as the files that a user would have."""

import json
from pathlib import Path

import numpy as np
import pandas as pd

CLASSES = ("equity", "bond", "currency", "energy", "metal", "agriculture")
FUTURES_ACCOUNT = {"capital": 50_000_000, "target_volatility": 0.2, "max_exposure": 10}
BARS_A_YEAR = 261


def futures(count: int, years: int, seed: int = 0) -> tuple[dict[str, pd.DataFrame], dict[str, dict]]:
    """Bars and terms. Each future partly earns a wandering carry, and half start in the last 18 years."""
    random = np.random.default_rng(seed)
    dates = pd.bdate_range(end="2023-08-31", periods=years * BARS_A_YEAR, name="date")
    factors = random.normal(size=(len(CLASSES), len(dates)))
    late = len(dates) - 18 * BARS_A_YEAR
    frames, terms = {}, {}
    for number in range(count):
        group = number // 2 % len(CLASSES)
        wander = pd.Series(random.normal(size=len(dates)), dates).ewm(span=500, adjust=False).mean()
        carry = 150 * wander.clip(-0.1, 0.1)
        moves = 0.6 * factors[group] + 0.8 * random.normal(size=len(dates))
        moves += carry.shift(fill_value=0) / BARS_A_YEAR
        first = random.integers(late, len(dates) - 3 * BARS_A_YEAR) if number % 2 else 0
        is_open = random.random(len(dates)) > 0.02  # Each has holidays of its own.
        is_open[-10:] = True
        bars = pd.DataFrame({"close": 1000 + moves.cumsum(), "carry": carry}).round(4)
        frames[f"m{number}"] = bars[is_open].loc[dates[first] :]
        terms[f"m{number}"] = {"asset_class": CLASSES[group], "point_value": 500, "cost_points": 0.01}
    return frames, terms


def write_futures(
    folder: Path, frames: dict[str, pd.DataFrame], terms: dict[str, dict], **sections: object
) -> None:
    """A file for each market, and study.yaml."""
    for name, frame in frames.items():
        frame.to_csv(folder / f"{name}.csv")
    markets = {name: {"path": f"{name}.csv", "prices": "points", **terms[name]} for name in frames}
    study = {"markets": markets, "trade": list(markets), "execution": FUTURES_ACCOUNT, **sections}
    (folder / "study.yaml").write_text(json.dumps(study), encoding="utf-8")


def shares(count: int, years: int, seed: int = 0) -> tuple[pd.DataFrame, pd.DataFrame]:
    """A long table of bars, and the members. A fifth list late and a fifth leave; own moves partly revert."""
    random = np.random.default_rng(seed)
    dates = pd.bdate_range(end="2023-08-31", periods=years * BARS_A_YEAR)
    market, *sectors = random.normal(0, 0.008, (11, len(dates)))
    tables, members = [], []
    for number in range(count):
        own = random.normal(0, random.uniform(0.01, 0.025), len(dates))
        own -= 0.02 * pd.Series(own).rolling(5, min_periods=1).sum().shift(fill_value=0).to_numpy()
        night = random.normal(0, 0.006, len(dates))
        close = 100 * np.exp(np.cumsum(0.0002 + market + sectors[number % 10] + night + own))
        opens = np.r_[100, close[:-1]] * np.exp(night)
        above, below = 1 + np.abs(random.normal(0, 0.005, (2, len(dates))))
        bars = {"open": opens, "high": np.maximum(opens, close) * above}
        bars |= {"low": np.minimum(opens, close) / below, "close": close}
        bars["volume"] = np.round(random.lognormal(14, 0.4, len(dates)))
        turn = int(random.integers(BARS_A_YEAR, len(dates) - BARS_A_YEAR))
        first = turn if number % 5 == 3 else 0
        last = turn if number % 5 == 4 else len(dates)
        name = f"S{number:04}"
        tables.append(pd.DataFrame({"date": dates, "symbol": name, **bars})[first:last])
        members.append((name, dates[first], dates[last - 1] if last < len(dates) else pd.NaT))
    return pd.concat(tables, ignore_index=True), pd.DataFrame(members, columns=["market", "start", "end"])


def write_shares(folder: Path, bars: pd.DataFrame, members: pd.DataFrame, **sections: object) -> None:
    """One long file of prices, the list of members, and study.yaml."""
    bars.to_parquet(folder / "prices.parquet", index=False)
    members.to_csv(folder / "members.csv", index=False)
    study = {
        "universe": {"path": "prices.parquet", "members": "members.csv"},
        "execution": {"capital": 1e8, "cost_bps": 10, "select": {"top": 50}},
        **sections,
    }
    (folder / "study.yaml").write_text(json.dumps(study), encoding="utf-8")
