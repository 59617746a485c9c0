"""Score the standard study beside what a user would otherwise build.

    scoreboard.py planted [--seeds 0 1 ...] [--scenarios steady lead ...] [--product-only]
    scoreboard.py real --markets FOLDER [--panel development] [--product-only]

FOLDER holds the price files that the panels below name. They are not part of this project.

Runs `ensemble run` (found on PATH) on a short-form study for each case and scores the
`position` column of its signals.csv with the arithmetic below, not the product's own:
annual Sharpe ratio from bar 1,500 on, filled at the next open (the next close where a file
has no opens), on detrended returns, after --cost-bps (1) per unit traded.

Baselines see the same markets: an equal vote of divergences, and one ridge, RBF SVR or
boosted-tree model on all inputs, refitted every 63 bars on the last 1,000. The "gated" ridges
also get each divergence times the trend's sign; "gated_all" trains on all history.
"""

import argparse
import json
import subprocess
import tempfile
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.linear_model import Ridge
from sklearn.svm import SVR

from ensemble.planted import SCENARIOS, simulate

FIRST_SCORED, TRAIN, TEST = 1500, 1000, 63
BLOCKS = ["belief", "evidence", "kernel", "network", "rules"]
RELATIONS = {1: "positive", -1: "negative", 0: "unknown"}
BOOSTED = HistGradientBoostingRegressor(
    max_iter=40, learning_rate=0.03, max_depth=3, min_samples_leaf=50, max_bins=32
)
# name -> learner, whether it sees trend interactions, training bars
LEARNERS = {
    "ridge": (Ridge(alpha=1000), False, TRAIN),
    "svr": (SVR(C=0.1, epsilon=0.5), False, TRAIN),
    "boosted": (BOOSTED, False, TRAIN),
    "gated": (Ridge(alpha=3000), True, TRAIN),
    "gated_all": (Ridge(alpha=3000), True, 10**9),
}
# traded market -> related markets, each with the textbook sign of the relationship
HELD_OUT = {
    "ratio/fut_SP500": {"ratio/fut_US20": 1, "ratio/fut_US10": 1},
    "ratio/fut_US20": {"fut_SILVER": -1, "ratio/fut_GOLD": -1, "ratio/fut_HEATOIL": -1},
    "ratio/fut_GOLD": {"fut_CHF": 1, "ratio/fut_US20": 1, "ratio/fut_PLAT": 1},
    "ratio/fut_AUD": {"ratio/fut_GOLD": 1, "ratio/fut_SP500": 1},
    "ratio/fut_JPY": {"ratio/fut_US20": 1, "ratio/fut_GOLD": 1},
    "ratio/fut_COPPER": {"ratio/fut_AUD": 1, "ratio/fut_SP500": 1},
    "SPY": {"VUSTX": 1},
    "TLT": {"XLU": 1, "XLE": -1, "XLB": -1},
    "XLU": {"VUSTX": 1},
    "VNQ": {"TLT": 1, "HYG": 1},
}
# The defaults were chosen on these, so their figures flatter the product.
DEVELOPMENT = {
    "ratio/fut_NASDAQ": {"ratio/fut_US10": 1, "ratio/fut_COPPER": 1},
    "ratio/fut_DAX": {"ratio/fut_US10": 1, "ratio/fut_EUR": -1},
    "ratio/fut_US10": {"ratio/fut_COPPER": -1, "ratio/fut_CRUDE_W": -1},
    "ratio/fut_US5": {"ratio/fut_SP500": -1, "ratio/fut_HEATOIL": -1},
    "ratio/fut_PLAT": {"ratio/fut_GOLD": 1, "ratio/fut_COPPER": 1},
    "ratio/fut_EUR": {"ratio/fut_GOLD": 1, "ratio/fut_US10": 1},
    "ratio/fut_GBP": {"ratio/fut_GOLD": 1, "ratio/fut_US10": 1, "ratio/fut_CRUDE_W": 1},
    "ratio/fut_CRUDE_W": {"fut_CAD": 1, "ratio/fut_COPPER": 1},
    "ratio/fut_HEATOIL": {"fut_CAD": 1, "ratio/fut_SP500": 1},
    "ratio/fut_CORN": {"ratio/fut_SOYBEAN": 1, "ratio/fut_CRUDE_W": 1},
    "ratio/fut_WHEAT": {"ratio/fut_CORN": 1},
    "ratio/fut_SOYBEAN": {"ratio/fut_CORN": 1, "fut_CAD": 1},
    "QQQ": {"VUSTX": 1},
    "IWM": {"VUSTX": 1, "HYG": 1},
    "XLE": {"ratio/fut_CRUDE_W": 1},
    "XLF": {"VUSTX": 1},
    "XLP": {"VUSTX": 1},
    "XLB": {"ratio/fut_COPPER": 1},
    "GLD": {"UUP": -1, "TLT": 1},
    "SLV": {"GLD": 1, "UUP": -1},
    "EEM": {"UUP": -1, "DBC": 1},
    "EFA": {"UUP": -1, "TLT": 1},
    "HYG": {"SPY": 1, "TLT": 1},
    "XLY": {"VUSTX": 1, "ratio/fut_CRUDE_W": -1},
    "USO": {"XLE": 1, "UUP": -1},
    "VUSTX": {"XLU": 1, "ratio/fut_COPPER": -1},
    "DBC": {"UUP": -1, "EEM": 1},
    "XLV": {"VUSTX": 1},
}
PANELS = {"held-out": HELD_OUT, "development": DEVELOPMENT}


@dataclass(frozen=True)
class Case:
    """One traded market, its related markets with their signs, and the truth if known."""

    group: str
    traded: Path
    related: dict[Path, int]
    truth: Path | None = None
    cost_bps: float = 1.0


def read(path: Path) -> pd.DataFrame:
    return pd.read_csv(path, index_col=0, parse_dates=True)


def earned(bars: pd.DataFrame) -> pd.Series:
    """The return that a position decided at each bar's close goes on to earn."""
    return bars.get("open", bars["close"]).pct_change().shift(-2)


def sharpe(position: pd.Series, returns: pd.Series, cost_bps: float) -> float:
    returns = returns.iloc[FIRST_SCORED:].dropna()
    held = position.reindex(returns.index).fillna(0.0)
    profit = held * (returns - returns.mean()) - cost_bps / 1e4 * held.diff().abs().fillna(0.0)
    return float(profit.mean() / profit.std() * np.sqrt(252)) if profit.std() else 0.0


def divergence(own: pd.Series, other: pd.Series, length: int) -> pd.Series:
    own_side = np.sign(own - own.rolling(length).mean())
    other_side = np.sign(other - other.rolling(length).mean())
    return other_side.where(other_side == -own_side).ffill()


def baseline_positions(case: Case, bars: pd.DataFrame) -> dict[str, pd.Series]:
    close = bars["close"]
    change = close.pct_change()
    vol = change.ewm(span=60).std()
    votes, context = [], []
    for path, sign in case.related.items():
        other = read(path)["close"].reindex(close.index, method="ffill") * (sign or 1)
        votes += [divergence(close, other, length) for length in (10, 20, 40)]
        context.append(change.rolling(60).corr(other.diff()).clip(-1, 1))
    for length in (50, 200):
        context.append(np.tanh((close / close.rolling(length).mean() - 1) / vol / np.sqrt(length / 3)))
    gates = [vote * np.sign(trend) for vote in votes for trend in context[-2:]]
    label = (earned(bars) / vol).clip(-4, 4).fillna(0.0).to_numpy()

    positions = {"vote": pd.concat(votes, axis=1).mean(axis=1)}
    for name, (learner, gated, bars_back) in LEARNERS.items():
        inputs = pd.concat(votes + context + (gates if gated else []), axis=1).fillna(0.0).to_numpy()
        position = np.zeros(len(close))
        for start in range(FIRST_SCORED, len(close), TEST):
            train, test = slice(max(start - bars_back, 200), start - 2), slice(start, start + TEST)
            learner.fit(inputs[train], label[train])
            scale = learner.predict(inputs[train][::4]).std() + 1e-12
            position[test] = np.clip(learner.predict(inputs[test]) / (2 * scale), -1, 1)
        positions[name] = pd.Series(position, close.index)
    return positions


def run_product(case: Case, folder: Path) -> Path:
    """Run the standard study on the case, and return its output folder."""
    # Planted markets all close together, and open where they closed.
    timing, fill = ({"delay": 0}, {"fill": "same_close"}) if case.truth else ({}, {})
    markets = {"traded": {"path": str(case.traded)}}
    for path, sign in case.related.items():
        markets[path.stem] = {"path": str(path), "relation": RELATIONS[sign], **timing}
    study, out = folder / "study.yaml", folder / "out"
    execution = {"cost_bps": case.cost_bps, **fill}
    study.write_text(json.dumps({"markets": markets, "trade": "traded", "execution": execution}))
    subprocess.run(["ensemble", "run", study, "--out", out, "--quiet"], check=True)
    return out


def score(case: Case, baselines: bool, blocks: bool) -> dict[str, float]:
    bars = read(case.traded)
    positions = baseline_positions(case, bars) if baselines else {}
    with tempfile.TemporaryDirectory() as folder:
        out = run_product(case, Path(folder))
        positions["ensemble"] = read(out / "signals.csv")["position"]
        if blocks:
            positions |= dict(read(out / "outputs.csv")[BLOCKS].items())
    if case.truth:
        positions["oracle"] = read(case.truth)["position"]
    return {name: sharpe(position, earned(bars), case.cost_bps) for name, position in positions.items()}


def planted_case(scenario: str, seed: int, scratch: Path) -> Case:
    planted, folder = simulate(scenario, seed), scratch / f"{scenario}{seed}"
    planted.save(folder)
    related = {folder / f"{name}.csv": 0 for name in planted.markets if name != "target"}
    return Case(scenario, folder / "target.csv", related, folder / "truth.csv")


def real_cases(panel: dict[str, dict[str, int]], folder: Path) -> list[Case]:
    return [
        Case(name, folder / f"{name}.csv", {folder / f"{m}.csv": sign for m, sign in related.items()})
        for name, related in panel.items()
    ]


def table(cases: list[Case], baselines: bool, blocks: bool) -> pd.DataFrame:
    rows = pd.DataFrame([score(case, baselines, blocks) for case in cases], [case.group for case in cases])
    means = rows.groupby(level=0, sort=False).mean()
    means.loc["mean"] = means.mean()
    if baselines:
        lead = rows.rsub(rows["ensemble"], axis=0)
        means.loc["our lead"], means.loc["its standard error"] = lead.mean(), lead.sem()
    return means


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("suite", choices=("planted", "real"))
    parser.add_argument("--seeds", type=int, nargs="+", default=list(range(8)))
    parser.add_argument(
        "--scenarios", nargs="+", choices=SCENARIOS, default=["steady", "switch", "flip", "gated"]
    )
    parser.add_argument("--markets", type=Path, default=Path())
    parser.add_argument("--panel", choices=PANELS, default="held-out")
    parser.add_argument("--product-only", action="store_true")
    parser.add_argument("--blocks", action="store_true", help="also score each block's output as a position")
    parser.add_argument("--cost-bps", type=float, default=1.0)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        if args.suite == "real":
            cases = real_cases(PANELS[args.panel], args.markets.absolute())
        else:
            cases = [
                planted_case(name, seed, Path(scratch)) for name in args.scenarios for seed in args.seeds
            ]
        cases = [replace(case, cost_bps=args.cost_bps) for case in cases]
        print(table(cases, not args.product_only, args.blocks).round(2).to_string())
