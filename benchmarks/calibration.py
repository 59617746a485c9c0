"""Measure how often the standard study's p-value falls under 0.05, with no edge and with one.

    python benchmarks/calibration.py [--runs 200] [--first-seed 0] [--scenario null|steady|pool] [--jobs N]

Size is the share on planted `null` markets, which drift upward and hold no edge; power is the share on
`steady` ones. Each run is a whole study on 5,000 bars of nine markets, with a seed of its own. `pool` is the
size for the standard portfolio, on eight correlated futures that drift upward and have carry, but no edge.
"""

import argparse
import math
import sys

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from scipy.signal import lfilter

from ensemble import Study
from ensemble.planted import simulate

BARS, LEVEL = 5000, 0.05
TARGETS = {"null": ("size", 0.0, 0.08), "steady": ("power", 0.9, 1.0), "pool": ("size", 0.0, 0.05)}


def correlated_futures(seed: int) -> dict[str, dict[str, object]]:
    """Four asset classes with fat tails and a shared, wandering volatility. They start at different dates."""
    random, count = np.random.default_rng(seed), 8
    dates = pd.bdate_range("2000-01-03", periods=BARS, name="date")
    factors, own = random.standard_t(5, (5, BARS)), random.standard_t(5, (count, BARS))
    waves = lfilter([0.05], [1, -0.99], random.standard_normal((count + 1, BARS)))
    markets = {}
    for n in range(count):
        moves = np.exp(waves[-1]) * (0.02 + 0.3 * factors[4] + 0.6 * factors[n % 4] + 0.6 * own[n])
        frame = pd.DataFrame({"close": 1000 + moves.cumsum(), "carry": 20 * waves[n]}, dates).iloc[150 * n :]
        terms = {
            "prices": "points",
            "cost_volatility": 0.0,
            "rolls": 0,
            "asset_class": ("bond", "equity", "energy", "metal")[n % 4],
        }
        markets[f"m{n}"] = {"frame": frame, **terms}
    return markets


def p_value(scenario: str, seed: int) -> float:
    if scenario == "pool":
        markets = correlated_futures(seed)
        study = Study(markets, list(markets), execution={"capital": 1e7})
    else:
        # Planted markets all close together, and open where they closed.
        markets = {
            name: {"frame": bars, "delay": 0} for name, bars in simulate(scenario, seed, BARS).markets.items()
        }
        study = Study(markets, "target", execution={"fill": "same_close"})
    return float(study.run(jobs=1).outcome.luck.p_value)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--runs", type=int, default=200)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--scenario", choices=TARGETS, help="by default all")
    parser.add_argument("--jobs", type=int, default=-1, help="by default all cores")
    args = parser.parse_args()
    seeds, met = range(args.first_seed, args.first_seed + args.runs), True
    for scenario in [args.scenario] if args.scenario else TARGETS:
        runs = Parallel(args.jobs, return_as="generator")(delayed(p_value)(scenario, seed) for seed in seeds)
        under = 0
        for seed, p in zip(seeds, runs, strict=True):
            print(f"{scenario}, seed {seed}: p = {p:.4f}", file=sys.stderr)
            under += p < LEVEL
        name, least, most = TARGETS[scenario]
        share = under / args.runs
        error = math.sqrt(share * (1 - share) / args.runs)
        print(
            f"{name}: {under} of {args.runs} runs on {scenario} under {LEVEL}, or {share:.1%} with a "
            f"standard error of {error:.1%} (target: {least:.0%} to {most:.0%})",
            flush=True,
        )
        met &= least <= share <= most
    return int(not met)


if __name__ == "__main__":
    sys.exit(main())
