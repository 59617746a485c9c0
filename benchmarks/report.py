"""What the summary and the report cost beside the walk, and how large the page is.

python benchmarks/report.py [MARKETS ...]
"""

import sys
import time

import numpy as np
import pandas as pd

from ensemble import Study
from ensemble.report.page import render

BARS, WARM_UP = 11_000, 250


def futures(seed: int) -> dict[str, object]:
    """A market with a slowly changing drift, which its carry hints at."""
    random = np.random.default_rng(seed)
    drift = 0.6 * pd.Series(random.normal(size=WARM_UP + BARS)).ewm(span=250).mean().to_numpy()[WARM_UP:]
    columns = {
        "close": 1000 + 3 * np.cumsum(drift + random.normal(size=BARS)),
        "carry": 200 * drift + random.normal(0, 5, BARS),
    }
    frame = pd.DataFrame(columns, pd.bdate_range("1982-01-01", periods=BARS))
    terms = {"point_value": 10, "cost_volatility": 0.005, "rolls": 4, "asset_class": f"class {seed % 7}"}
    return {"frame": frame, "prices": "points", **terms}


def measure(count: int) -> None:
    """Print a line for a standard study of so many markets."""
    markets = {f"m{seed}": futures(seed) for seed in range(count)}
    start = time.process_time()
    result = Study(markets=markets, trade=list(markets), execution={"capital": 5e7}).run(jobs=1)
    _ = result.outcome.verdict, result.trades
    walked = time.process_time()
    page = render(result.outcome, "", "")
    spent = time.process_time() - walked
    size = len(page) / 1e6
    print(f"{count} markets: {size:.1f} MB, {spent:.2f} s, {spent / (walked - start):.0%} of the run")


if __name__ == "__main__":
    for markets in sys.argv[1:] or ["1", "30", "100"]:
        measure(int(markets))
