"""How often `scan` finds a planted lead, how often it names a false one, and how long it takes.

python benchmarks/scan.py --first-seed 7000 --markets 100
"""

import argparse
import time

import pandas as pd

from ensemble import Study, scan
from ensemble.planted import NAMES, simulate

# Planted markets close together and open where they closed, so the close is the only price to trade at.
AT_THE_CLOSE = {"execution": {"fill": "same_close"}}


def planted_study(scenario: str, seed: int, bars: int, candidates: int = 8) -> tuple[Study, set[str]]:
    """A study of one planted market, padded with other seeds' markets; and the true drivers."""
    planted = simulate(scenario, seed, bars)
    related = {name: planted.markets[name] for name in NAMES[1:]}
    while len(related) < candidates:
        others = simulate("null", 1_000_000 + 1000 * seed + len(related), bars).markets
        related |= {f"other_{len(related)}_{name}": others[name] for name in NAMES[1:]}
    markets = {name: {"frame": frame, "delay": 0} for name, frame in list(related.items())[:candidates]}
    study = Study({"target": planted.markets["target"], **markets}, "target", **AT_THE_CLOSE)
    return study, set(planted.truth["driver"]) & set(related)


def calibration(scenario: str, seeds: range, bars: int, candidates: int) -> str:
    """One line: the markets in which a driver came first, was named, and in which any other was named."""
    first = named = false = 0
    for seed in seeds:
        study, drivers = planted_study(scenario, seed, bars, candidates)
        found = scan(study)
        first += found.table["market"].iloc[0] in drivers
        named += bool(drivers & set(found.leads))
        false += bool(set(found.leads) - drivers)
    return f"{scenario:11} of {len(seeds)}: driver first {first:3}, named {named:3}; a false lead {false:3}"


def speed(candidates: int, bars: int) -> str:
    """One line: processor time beside that of a rolling correlation of each candidate with the target."""
    study, _ = planted_study("steady", 0, bars, candidates)
    changes = pd.DataFrame({name: market.close for name, market in study.markets().by_name.items()}).diff()
    started = time.process_time()
    scan(study)
    scanned = time.process_time()
    changes.rolling(60).corr(changes["target"])
    plain = time.process_time() - scanned
    seconds = scanned - started
    return (
        f"{candidates} candidates: {seconds:.1f} s, {seconds / plain:.0f} times a rolling correlation of each"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scenarios", nargs="*", default=["steady", "null", "reversal", "trend"])
    parser.add_argument("--first-seed", type=int, default=7000)
    parser.add_argument("--markets", type=int, default=20, help="planted markets for each scenario")
    parser.add_argument("--candidates", type=int, default=8)
    parser.add_argument("--bars", type=int, default=6000)
    parser.add_argument("--speed", action="store_true", help="time 30 and 200 candidates instead")
    given = parser.parse_args()
    seeds = range(given.first_seed, given.first_seed + given.markets)
    if given.speed:
        scan(planted_study("steady", 0, 1200)[0])  # so that loading compiled code is not timed
        print(speed(30, given.bars), speed(200, given.bars), sep="\n")
    else:
        for scenario in given.scenarios:
            print(calibration(scenario, seeds, given.bars, given.candidates), flush=True)
