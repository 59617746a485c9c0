"""Time every built-in component at 5,000 and 50,000 bars: `python benchmarks/experts.py`.

A fixed component is computed once on all the bars. A fitted one is fitted on a window's worth of bars, and
what it returns is computed on all of them. Times are CPU milliseconds, beside a plain pandas divergence.
"""

import time
from functools import partial
from typing import Literal, get_args, get_origin

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

import components
from components import IntermarketDivergence, Trend
from ensemble import Component, Market, Markets, Past

SIZES = (5_000, 50_000)
TRAINING, WARM_UP, HORIZON = 1_500, 500, 5
SWEEP_LENGTHS, SWEEP_CHUNK = range(2, 102), 500
REQUIRED = {
    "market": "bonds",
    "component": Trend(length=50),
    "components": (IntermarketDivergence(market="bonds"), Trend(length=50)),
    "gate": Trend(),
}


def random_markets(bars):
    random, index = np.random.default_rng(0), pd.date_range("1900-01-01", periods=bars)
    by_name = {}
    for name in ("stocks", "bonds", "peers"):
        close = 100 * np.exp(random.normal(0, 0.01, bars).cumsum())
        above, below, volume = 1 + random.exponential(0.005, (3, bars))
        columns = {
            "open": close,
            "high": close * above,
            "low": close / below,
            "close": close,
            "volume": volume,
            "carry": random.normal(0, 0.03, bars),
        }
        by_name[name] = Market(name, pd.DataFrame(columns, index))
    return Markets(by_name, "stocks")


def built_ins():
    """Each exported component with its defaults, once for each of its measures."""
    for name in components.__all__:
        kind = getattr(components, name)
        if not (isinstance(kind, type) and issubclass(kind, Component)):
            continue
        required = {key: REQUIRED[key] for key, field in kind.model_fields.items() if field.is_required()}
        measures = getattr(kind.model_fields.get("measure"), "annotation", None)
        if get_origin(measures) is Literal:
            yield from ((f"{name} {m}", kind(**required, measure=m)) for m in get_args(measures))
        else:
            yield name, kind(**required)


def milliseconds(job, *arguments):
    """The best of four runs, the first of which also imports and compiles."""
    times = []
    for _ in range(4):
        start = time.process_time()
        job(*arguments)
        times.append(time.process_time() - start)
    return 1000 * min(times)


def compute(component, markets):
    return markets.cut(0, len(markets)).output(component)  # a fresh cut remembers no outputs


def fit(component, markets):
    known = markets.cut(0, TRAINING)
    close = known.traded.close.where(np.arange(TRAINING) >= WARM_UP)
    labels, returns = (np.log(close).diff(n).shift(-n) / (0.01 * n**0.5) for n in (HORIZON, 1))
    return component.fitted(Past(known, labels, returns, HORIZON, window=0, seed=0))


def pandas_divergence(markets):
    stocks, bonds = markets.traded.close, markets["bonds"].close
    own, related = np.sign(stocks - stocks.rolling(12).mean()), np.sign(bonds - bonds.rolling(26).mean())
    return related.where(related == -own).ffill()


def sweep(variants, markets):
    for first in range(0, len(variants), SWEEP_CHUNK):
        IntermarketDivergence.compute_many(variants[first : first + SWEEP_CHUNK], markets)


def main():
    markets = [random_markets(bars) for bars in SIZES]
    baseline = [milliseconds(pandas_divergence, m) for m in markets]
    print(f"{'':36}{'5,000':>9}{'50,000':>9}{'x pandas':>10}{'one fit':>9}")
    print(f"{'divergence in plain pandas':36}{baseline[0]:9.2f}{baseline[1]:9.2f}")
    for name, component in built_ins():
        job = partial(compute, fit(component, markets[0]))
        small, large = (milliseconds(job, m) for m in markets)
        fitting = f"{milliseconds(fit, component, markets[0]):9.1f}" if component.needs_fitting() else ""
        print(f"{name:36}{small:9.2f}{large:9.2f}{large / baseline[1]:10.1f}{fitting}")
    variants = [
        IntermarketDivergence(market="bonds", length=length, market_length=market_length)
        for length in SWEEP_LENGTHS
        for market_length in SWEEP_LENGTHS
    ]
    spent = milliseconds(sweep, variants, markets[0])
    speed_up = len(variants) * baseline[0] / spent
    print(
        f"{len(variants):,} divergences on 5,000 bars: {spent:.0f} ms, {speed_up:.0f} times as fast as pandas"
    )


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
