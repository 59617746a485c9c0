"""Score the standard study of a universe, each of its blocks alone, and momentum.

    universe.py FOLDER --start 2015 --cost-bps 10 [--half 0]

FOLDER holds prices.parquet, with a row for each date and symbol, and members.csv. They are not part of this
project. The study's row is that of its account's positions. Every other row holds the best sixth or so by its
score, and keeps a stock until it is two and a half times as far from the top. All fill at the next open that
trades, and are measured after costs against equal weights in the members.
"""

import argparse
import resource
import time
from pathlib import Path

import numpy as np
import pandas as pd

from ensemble import Study

HORIZON = 10
LEEWAY = 2.5
WILDEST_DAY = 0.3
"""Returns are capped here, as the files have a few missed splits."""


class Judge:
    """The prices as they are in the files, as tables of dates x stocks."""

    def __init__(self, prices: pd.DataFrame, members: pd.DataFrame, start: str, cost_bps: float) -> None:
        bars = prices.set_index(["date", "symbol"]).astype(float).unstack()
        self.close = bars["close"]
        self.start = start
        self.cost = cost_bps / 10_000
        listed = pd.DataFrame(False, self.close.index, self.close.columns)
        for market, first, last in members[members["market"].isin(listed)].itertuples(index=False):
            listed.loc[first : last or None, market] = True
        self.member = listed & self.close.notna()

        fills = bars["open"].shift(-1)
        self.later = (fills.shift(-HORIZON) / fills).where(self.member).rank(axis=1)
        self.earned = fills.ffill().pct_change().shift(-1).clip(-WILDEST_DAY, WILDEST_DAY)
        has_traded = (bars["volume"] > 0) & (bars["high"] > bars["low"])
        has_ended = self.close.bfill().isna()
        self.can_fill = (has_traded | has_ended).shift(-1, fill_value=True)

    def selection(self, scores: pd.DataFrame, top: int) -> pd.DataFrame:
        """Equal weights in the best, among which a holding stays first while it is near enough."""
        places = scores.where(self.member).rank(axis=1, ascending=False, method="first").to_numpy()
        weights = np.zeros(places.shape)
        for day in range(1, len(places)):
            stays = (weights[day - 1] > 0) & (places[day] <= LEEWAY * top)
            queue = np.lexsort((places[day], ~stays))[:top]
            weights[day, queue] = ~np.isnan(places[day, queue]) / top
        return pd.DataFrame(weights, self.close.index, self.close.columns)

    def figures(self, scores: pd.DataFrame, weights: pd.DataFrame) -> dict[str, float]:
        held = weights.ffill().where(self.can_fill).ffill().fillna(0.0)
        over_members = self.earned.sub(self.earned.where(self.member).mean(axis=1), axis=0)
        turnover = held.diff().abs().sum(axis=1)[self.start :]
        excess = (held * over_members).sum(axis=1)[self.start :] - self.cost * turnover
        year = 365.25 * len(excess) / (excess.index[-1] - excess.index[0]).days
        ics = scores.where(self.member).rank(axis=1).corrwith(self.later, axis=1)
        middle = len(excess) // 2
        spans = {"ratio": excess, "first half": excess[:middle], "second half": excess[middle:]}
        ratios = {name: own.mean() / own.std() * np.sqrt(year) for name, own in spans.items()}
        return {"IC": ics[self.start :].fillna(0.0).mean(), **ratios, "turnover": turnover.mean() * year}


def main(folder: Path, start: str, cost_bps: float, half: int | None) -> None:
    prices = pd.read_parquet(folder / "prices.parquet")
    members = pd.read_csv(folder / "members.csv", keep_default_na=False)
    top = 50
    if half is not None:
        symbols = sorted(prices["symbol"].unique())[half::2]
        prices = prices[prices["symbol"].isin(symbols)].astype({"symbol": str})
        members = members[members["market"].isin(symbols)]
        top //= 2

    began = time.process_time()
    execution = {"capital": 1e8, "cost_bps": cost_bps, "select": {"top": top}}
    result = Study(universe={"frame": prices, "members": members}, execution=execution).run(jobs=1)
    signals = result.signals.set_index(["date", "market"])
    memory = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    print(f"The study took {time.process_time() - began:.0f} processor seconds and {memory:.1f} GB.")

    judge = Judge(prices, members, start, cost_bps)
    own = (signals[column].unstack().reindex_like(judge.close) for column in ("score", "position"))
    rows = {"study": judge.figures(*own)}
    walk = result.outcome.first_walk
    rivals = {name: walk.panel.frame(walk.tables.trained.table(name)) for name in walk.plan.blocks}
    rivals["momentum"] = judge.close.shift(20) / judge.close.shift(250)
    for name, rival in rivals.items():
        scores = rival.reindex_like(judge.close)
        rows[name] = judge.figures(scores, judge.selection(scores, top))
    print(pd.DataFrame(rows).T.round(3).to_string())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--start", required=True, help="the first date that is scored")
    parser.add_argument("--cost-bps", type=float, default=10)
    parser.add_argument("--half", type=int, choices=(0, 1), help="use only every second stock")
    main(**vars(parser.parse_args()))
