"""Score the standard study on a portfolio of futures, beside what a user would otherwise trade.

    portfolio.py FOLDER [--no-carry] [--parts] [--capital MONEY]

FOLDER holds markets.csv (name, asset_class, point_value, cost_volatility, rolls) and for each market a file
of date, close and carry. They are not part of this project.

The study's `holding` column is scored with the arithmetic below, not the product's own: whole contracts,
filled at each market's next close, after the costs and rolls in markets.csv. Returns are not detrended.
`--no-carry` leaves the study only the closes. `--parts` adds the study without its bets on classes, its
beliefs, its learners and its supervisors, with the whole study's lead over each.

Baselines take equal risk in each market and hold fractions:
    long         always long
    trend        three moving-average crossovers
    trend_carry  half that and half carry, as in pysystemtrade's textbook system
    boosted      one boosted-tree model of 20-bar returns on those signals, pooled over the markets
"""

import argparse
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.ensemble import HistGradientBoostingRegressor

from ensemble import Study
from ensemble.study.standard import standard_components, standard_knowledge

PERIODS = {"1990-": slice("1990", None), "1990s": slice("1990", "1999"), "2000s": slice("2000", "2009")}
PERIODS |= {f"{year}-": slice(str(year), None) for year in (2010, 2015, 2020)}
YEAR, WARM_UP, BUFFER, HORIZON = 260, 260, 0.1, 20


@dataclass(frozen=True)
class Futures:
    """Every frame has a column for each market, on the union of their dates."""

    folder: Path
    terms: pd.DataFrame
    is_open: pd.DataFrame
    close: pd.DataFrame
    carry: pd.DataFrame
    move: pd.DataFrame  # a day's usual move, in points

    @classmethod
    def read(cls, folder: Path) -> "Futures":
        terms = pd.read_csv(folder / "markets.csv", index_col=0)
        files = {
            name: pd.read_csv(folder / f"{name}.csv", index_col=0, parse_dates=True) for name in terms.index
        }
        close, carry = (
            pd.DataFrame({n: f[key] for n, f in files.items()}).sort_index() for key in ("close", "carry")
        )
        move = pd.DataFrame(
            {n: f["close"].diff().ewm(span=60, min_periods=20).std() for n, f in files.items()}
        )
        return cls(
            folder, terms, close.notna(), close.ffill(), carry.ffill(limit=120), move.sort_index().ffill()
        )

    @property
    def live(self) -> pd.DataFrame:
        return self.is_open.cumsum() > WARM_UP


def profit(futures: Futures, ordered: pd.DataFrame) -> pd.Series:
    """Money made each day, from the contracts ordered at each close."""
    ordered = ordered.reindex(index=futures.close.index, columns=futures.close.columns).ffill()
    held = ordered.shift().where(futures.is_open).ffill().fillna(0.0)
    traded = held.diff().abs() + held.abs() * 2 * futures.terms["rolls"] / YEAR
    points = held.shift() * futures.close.diff() - traded * futures.move * futures.terms["cost_volatility"]
    return (points * futures.terms["point_value"]).sum(axis=1)


def sharpe(money: pd.Series) -> float:
    return float(money.mean() / money.std() * np.sqrt(YEAR)) if money.std() else 0.0


def scaled(futures: Futures, signal: pd.DataFrame) -> pd.DataFrame:
    """To a usual size of 1, judged on the past of all markets, and at most 2."""
    usual = signal.where(futures.live).abs().mean(axis=1).expanding(20).mean()
    return signal.div(usual, axis=0).clip(-2, 2).fillna(0.0)


def contracts(futures: Futures, forecast: pd.DataFrame) -> pd.DataFrame:
    share = futures.live.div(futures.live.sum(axis=1).clip(lower=1) ** 0.75, axis=0)
    full = (share / futures.move / futures.terms["point_value"]).fillna(0.0).to_numpy()
    wanted, held = forecast.to_numpy() * full, np.zeros(full.shape)
    for day in range(1, len(held)):
        held[day] = np.clip(held[day - 1], wanted[day] - BUFFER * full[day], wanted[day] + BUFFER * full[day])
    return pd.DataFrame(held, forecast.index, forecast.columns)


def boosted(futures: Futures, signals: list[pd.DataFrame]) -> pd.DataFrame:
    inputs, live = np.stack(signals, axis=-1), futures.live.to_numpy()
    earned = (futures.close.diff().shift(-2) / futures.move).clip(-5, 5).fillna(0.0)
    label = earned[::-1].rolling(HORIZON).sum()[::-1].to_numpy()
    model = HistGradientBoostingRegressor(
        max_iter=60,
        learning_rate=0.05,
        max_leaf_nodes=8,
        min_samples_leaf=500,
        max_bins=32,
        early_stopping=False,
    )
    forecast = np.full(live.shape, np.nan)
    for start in range(8 * YEAR, len(live), YEAR):
        rows, test = slice(0, start - HORIZON - 2, 5), slice(start, start + YEAR)
        model.fit(inputs[rows][live[rows]], label[rows][live[rows]])
        forecast[test] = model.predict(inputs[test].reshape(-1, len(signals))).reshape(-1, live.shape[1])
    return scaled(
        futures, pd.DataFrame(forecast, futures.close.index, futures.close.columns).ewm(span=5).mean()
    )


def baselines(futures: Futures) -> dict[str, pd.DataFrame]:
    close, move = futures.close, futures.move
    trends = [
        scaled(futures, (close.ewm(span=n).mean() - close.ewm(span=4 * n).mean()) / move)
        for n in (4, 8, 16, 32, 64)
    ]
    carries = [scaled(futures, (futures.carry / move).ewm(span=n).mean()) for n in (10, 90)]
    trend = sum(trends[2:]) / 3
    forecasts = {
        "long": futures.live * 1.0,
        "trend": trend,
        "trend_carry": (0.65 * (trend + carries[1])).clip(-2, 2),
        "boosted": boosted(futures, trends + carries),
    }
    return {name: contracts(futures, forecast) for name, forecast in forecasts.items()}


def study_holdings(futures: Futures, capital: float, carry: bool, **sections: object) -> pd.DataFrame:
    markets = {}
    for name, terms in futures.terms.to_dict("index").items():
        frame = pd.read_csv(futures.folder / f"{name}.csv", index_col=0, parse_dates=True)
        markets[name] = {"frame": frame if carry else frame[["close"]], "prices": "points", **terms}
    # The baselines hold their risk fixed too.
    execution = {"capital": capital, "target_volatility": 0.2, "max_exposure": 10, "compounding": "none"}
    signals = Study(markets, list(markets), execution=execution, **sections).run(jobs=1).signals
    return signals.pivot(index="date", columns="market", values="holding")


def parts() -> dict[str, dict[str, object]]:
    """The sections of each simpler study."""
    styles = standard_components(has_related=True, is_portfolio=True)
    learners = standard_knowledge([], on_standard_components=True, is_portfolio=True)
    belief = learners.pop("belief") | {"components": list(styles)}
    bets = ["class_lead", "quick_lead", "turn_of_month", "month_end", "rebalancing"]
    weighted = {"belief": belief, "leads": {"type": "ClassWeighted", "components": bets}}
    return {
        "without bets on classes": {"components": styles},
        "without beliefs in leads or flows": {"leads": "unknown"},
        "without any belief": {
            "leads": "unknown",
            "knowledge": learners | weighted | {"belief": belief | {"belief": 0}},
            "supervisors": {"component": {"belief": 0}},
        },
        "without the learners": {"knowledge": weighted},
        "the learners alone": {"knowledge": learners},
        "without any supervisor": {"supervisors": False},
    }


def table(futures: Futures, ordered: dict[str, pd.DataFrame]) -> pd.DataFrame:
    """Sharpe ratios by period, then the study's lead from 1990 and its standard error, paired day by day."""
    money = pd.DataFrame({name: profit(futures, holdings) for name, holdings in ordered.items()})
    rows = pd.DataFrame({label: money.loc[dates].apply(sharpe) for label, dates in PERIODS.items()})
    in_risk = money.loc["1990":] / money.loc["1990":].std()
    leads = in_risk.rsub(in_risk["ensemble"], axis=0) * np.sqrt(YEAR)
    return rows.assign(lead=leads.mean(), error=leads.sem())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--no-carry", action="store_true")
    parser.add_argument("--parts", action="store_true")
    parser.add_argument("--capital", type=float, default=50_000_000)
    args = parser.parse_args()
    began = time.process_time()
    panel = Futures.read(args.folder)
    holdings = baselines(panel)
    middle = time.process_time()
    holdings["ensemble"] = study_holdings(panel, args.capital, not args.no_carry)
    print(
        f"The study took {(time.process_time() - middle) / (middle - began):.1f} times the baselines' time."
    )
    for label, sections in parts().items() if args.parts else ():
        holdings[label] = study_holdings(panel, args.capital, not args.no_carry, **sections)
    print(table(panel, holdings).round(2).to_string())
