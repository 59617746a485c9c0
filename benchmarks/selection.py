"""Measure how often a universe's verdict says skill, with no edge and with a planted one.

    python benchmarks/selection.py [--universes 40] [--first-seed 0] [--edge 0] [--jobs N]

A planted universe has 70 members among 100 shares for six years, in a market with a Sharpe ratio of 0.8.
Each rule is traded on it free of costs: long in the top fifth, and then also short in the bottom one.
With `--edge`, only the rule `tip` is traded, which then has that correlation with the next bar's own move.
"""

import argparse
import sys

import pandas as pd
from joblib import Parallel, delayed

from ensemble import Study
from ensemble.evidence.outcome import Outcome
from ensemble.evidence.rivals import with_score
from ensemble.planted import simulate_universe

LEVEL = 0.05
RULES = {
    "tip": lambda panel: panel["tip"],
    "momentum": lambda panel: panel.close / panel.close.shift(120),
    "reversal": lambda panel: -panel.close / panel.close.shift(5),
    "wild": lambda panel: panel.close.pct_change().rolling(120).std(),
    "calm": lambda panel: -panel.close.pct_change().rolling(120).std(),
    "standing": lambda panel: panel.close * 0 + list(range(len(panel.names))),
}


def judged(seed: int, edge: float) -> list[dict[str, object]]:
    """A record for each rule and side. The rules' scores take the place of one study's, to save reading."""
    universe = simulate_universe(seed, edge)
    parts = {"components": {"own": {"type": "Trend", "length": 120}}, "meta_goal": {"components": ["own"]}}
    records = []
    for side, bottom in (("long", 0), ("long and short", 14)):
        execution = {"capital": 1e8, "cost_bps": 0, "select": {"top": 14, "bottom": bottom, "keep": 20}}
        study = Study(universe=universe, execution=execution, **parts).run(jobs=1).outcome
        panel = study.first_walk.panel
        for rule in ["tip"] if edge else RULES:
            scores = RULES[rule](panel).rank(axis=1, pct=True).fillna(0.5) - 0.501
            walks = {}
            for name, walk in study.walks.items():
                walks[name] = with_score(walk, scores[name].loc[walk.score.index].to_numpy())
            outcome = Outcome(walks, study.qualities)
            ratio = outcome.picks.figures()["information_ratio"]
            records.append({"rule": rule, "side": side, "skill": outcome.skill, "information ratio": ratio})
    return records


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--universes", type=int, default=40)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--edge", type=float, default=0.0)
    parser.add_argument("--jobs", type=int, default=-1, help="by default all cores")
    args = parser.parse_args()
    seeds = range(args.first_seed, args.first_seed + args.universes)
    runs = Parallel(args.jobs)(delayed(judged)(seed, args.edge) for seed in seeds)
    records = pd.concat(map(pd.DataFrame, runs))
    print(records.groupby(["rule", "side"]).mean().round(3))
    print(f"In all, {records['skill'].sum()} of {len(records)} are called skill.")
    return int(not args.edge and records["skill"].mean() > LEVEL)


if __name__ == "__main__":
    sys.exit(main())
