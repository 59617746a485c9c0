"""Plant a lead between two asset classes, and see how much of it the standard portfolio catches.

    class_leads.py [--runs N] [--first-seed N] [--length BARS] [--years N]

There are six classes of three futures, with no other edge. Each seed draws the leader, the follower and the
sign, so a lead may contradict the textbook. The leader's move over `length` bars adds a drift to the
follower, worth a Sharpe ratio of 1 on its basket. The share caught is the Sharpe ratio that the study's
holdings could expect from that drift after costs, from year 10 on and in year 11 alone.
"""

import argparse

import numpy as np
import pandas as pd

from ensemble import Study

CLASSES = ("equity", "bond", "currency", "energy", "metal", "agriculture")
MEMBERS = 3
CORRELATION = 0.5
COST = 0.01
"""Of trading a contract, in daily moves."""
YEAR = 260
YEARS_TO_LEARN = 10


def planted(seed: int, length: int, years: int) -> tuple[pd.DataFrame, pd.DataFrame, str]:
    """Each market's daily moves, the drift that is in them, and the lead in words."""
    random = np.random.default_rng(seed)
    dates = pd.bdate_range("1995-01-02", periods=years * YEAR, name="date")
    names = [f"{kind}_{number}" for kind in CLASSES for number in range(MEMBERS)]
    common = random.standard_t(6, (len(dates), len(CLASSES))).repeat(MEMBERS, axis=1)
    own = random.standard_t(6, common.shape)
    noise = (np.sqrt(CORRELATION) * common + np.sqrt(1 - CORRELATION) * own) / np.sqrt(1.5)
    moves = pd.DataFrame(noise, dates, names)

    leader, follower = random.choice(CLASSES, 2, replace=False)
    sign = random.choice([-1, 1])
    # An order at one close fills at the next, and earns the bar after that.
    trend = moves.filter(like=leader).mean(axis=1).rolling(length).sum().shift(2).fillna(0.0)
    drift = moves * 0.0
    for name in moves.filter(like=follower):
        drift[name] = sign * trend / np.sqrt(length * YEAR)
    return moves + drift, drift, f"{leader} -> {follower}, {sign:+d}"


def caught(moves: pd.DataFrame, drift: pd.DataFrame, **sections: object) -> tuple[float, float]:
    """The Sharpe ratio that the holdings could expect from year 10 on, and in year 11 alone."""
    terms = {"prices": "points", "point_value": 1, "cost_volatility": COST, "rolls": 0}
    markets = {
        name: {"frame": (1000 + own.cumsum()).to_frame("close"), "asset_class": name.split("_")[0], **terms}
        for name, own in moves.items()
    }
    # The risk is low so that no account is ruined, which would end its record.
    execution = {"capital": 1e7, "target_volatility": 0.02, "compounding": "none"}
    signals = Study(markets, list(markets), execution=execution, **sections).run(jobs=1).signals
    held = signals.pivot(index="date", columns="market", values="holding").reindex(moves.index).shift(2)
    expected = (held * drift - COST * held.diff().abs()).sum(axis=1)
    realised = (held * moves).sum(axis=1)
    first = YEARS_TO_LEARN * YEAR
    later, year_11 = (
        expected[rows].mean() / (realised[rows].std() or 1.0) * np.sqrt(YEAR)
        for rows in (slice(first, None), slice(first, first + YEAR))
    )
    return later, year_11


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--runs", type=int, default=12)
    parser.add_argument("--first-seed", type=int, default=1000)
    parser.add_argument("--length", type=int, default=20)
    parser.add_argument("--years", type=int, default=20)
    args = parser.parse_args()
    shares = []
    for seed in range(args.first_seed, args.first_seed + args.runs):
        moves, drift, words = planted(seed, args.length, args.years)
        shares.append(caught(moves, drift))
        print(f"{seed}  {words:32} {shares[-1][0]:5.2f} {shares[-1][1]:5.2f}", flush=True)
    print("mean from year 10 on {:.2f}, in year 11 {:.2f}".format(*np.mean(shares, axis=0)))
