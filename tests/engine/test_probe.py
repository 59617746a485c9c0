from collections.abc import Callable

import numpy as np
import pandas as pd
import pytest
from numpy.lib.stride_tricks import sliding_window_view

from ensemble import Component, EnsembleError, Market, Markets
from ensemble.core.catalog import certify
from ensemble.core.errors import LookAheadError
from ensemble.engine.probe import CUTS_PER_CLASS, probe


def random_markets(seed=0, bars=2000):
    random = np.random.default_rng(seed)
    dates = pd.bdate_range("2001-01-01", periods=bars)
    closes = 100 * np.exp(np.cumsum(random.normal(0, 0.01, (2, bars)), axis=1))
    closes[1, : bars // 7] = closes[1, bars // 2] = np.nan
    frames = [pd.DataFrame({"close": close}, dates) for close in closes]
    return Markets({n: Market(n, frame) for n, frame in zip(("spy", "bonds"), frames, strict=True)}, "spy")


class Formula(Component):
    rule: Callable
    market: str | None = None

    def compute(self, markets):
        return self.rule(markets[self.market].close)


def zigzag(close, swing=0.12):
    """The direction of the leg in progress, redrawn back to the turn once that is confirmed."""
    prices, legs, side, turn = close.to_numpy(), np.ones(len(close)), 1, 0
    for bar, price in enumerate(prices):
        if side * (price - prices[turn]) > 0:
            turn = bar
        elif side * (price / prices[turn] - 1) < -swing:
            side = -side
            legs[turn + 1 :], turn = side, bar
    return legs


def peaks(close, reach):
    return close == close.rolling(2 * reach + 1, center=True).max()


def peeking(close, when):
    return close.diff().mask(when, close.diff().shift(-1))


def fft_average(close):
    size = len(close) + 20
    return np.fft.irfft(np.fft.rfft(close, size) * np.fft.rfft(np.ones(20) / 20, size), size)[: len(close)]


def matrix_average(close, kind=float):
    windows = sliding_window_view(close.to_numpy(kind), 37).copy()
    return np.concatenate([np.full(36, np.nan), windows @ np.linspace(0, 1, 37, dtype=kind)])


def refuses_short_data(close):
    if len(close) < 100:
        raise ValueError("too short")
    return close.diff()


LEAKS = {
    "tomorrow": lambda c: c.shift(-1) - c,
    "tomorrow, filled": lambda c: (c.shift(-1) > c).astype(float),
    "centred": lambda c: c.rolling(11, center=True, min_periods=1).mean(),
    "back-filled warm-up": lambda c: c.rolling(30).mean().bfill(),
    "one back-filled bar": lambda c: c.diff().bfill(),
    "z-score": lambda c: (c - c.mean()) / c.std(),
    "tiny": lambda c: 1e-15 * (c - c.mean()),
    "small beside the level": lambda c: c + 1e-4 * c.mean(),
    "behind a sign": lambda c: np.sign(c - c.median()),
    "clipped to quantiles": lambda c: c.diff().clip(upper=c.diff().quantile(0.995)),
    "rank": lambda c: c.rank(pct=True),
    "month's last price": lambda c: c.groupby(c.index.to_period("M")).transform("last"),
    "month end": lambda c: peeking(c, c.index.is_month_end),
    "year end": lambda c: peeking(c, c.index == c.index + pd.offsets.BYearEnd(0)),
    **{f"weekday {d}": lambda c, d=d: peeking(c, c.index.day_of_week == d) for d in range(5)},
    "zigzag": zigzag,
    "rare pivots": lambda c: peaks(c, 100).astype(float),
    "pivots held": lambda c: c.where(peaks(c, 40)).ffill(),
    "pivots in a busy output": lambda c: c.diff() - 0.01 * peaks(c, 60),
    "eve of a crash": lambda c: c.diff().mask(c.pct_change().shift(-1) < -0.028, 0.1),
    "a later bar by number": lambda c: c / c.iloc[1500],
}
HONEST = {
    "expanding": lambda c: (c - c.expanding().mean()) / c.expanding().std(),
    "expanding rank": lambda c: c.expanding().rank(pct=True),
    "exponential": lambda c: c.ewm(span=30).mean() - c.ewm(span=90).std(),
    "rolling": lambda c: c.rolling(50).corr(c.shift(3)) + c.rolling(20).std(),
    "confirmed pivots": lambda c: peaks(c, 10).shift(10).astype(float),
    "fft": lambda c: c - fft_average(c),
    "matrix": matrix_average,
    "single precision": lambda c: matrix_average(c, np.float32),
    "refuses short data": refuses_short_data,
    "long window": lambda c: np.r_[np.zeros(1199), sliding_window_view(c, 1200)[:, 0]],
    "no opinion": lambda c: c * np.nan,
    "flat": lambda c: c * 0,
}


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("name", LEAKS)
def test_leaks_are_caught(name, seed):
    with pytest.raises(LookAheadError, match=r"(?s)^mine: .*\d{4}-\d\d-\d\d"):
        probe({"mine": Formula(rule=LEAKS[name])}, random_markets(seed), range(1000, 2000, 63))


@pytest.mark.parametrize("name", HONEST)
def test_honest_statistics_pass(name):
    probe({"mine": Formula(rule=HONEST[name])}, random_markets(), range(1000, 2000, 63))


@pytest.mark.parametrize(
    "rule", [lambda c: c.shift(-1), lambda c: c.ffill().bfill(), lambda c: c.interpolate()]
)
def test_leaks_through_a_related_market_are_caught(rule):
    with pytest.raises(LookAheadError):
        probe({"mine": Formula(rule=rule, market="bonds")}, random_markets())


def test_the_message_names_the_component_and_the_first_date_that_changed():
    components = {"honest": Formula(rule=lambda c: c.diff()), "seer": Formula(rule=LEAKS["z-score"])}
    with pytest.raises(LookAheadError, match=r"^seer: .* value for 2001-01-01 .* expanding window"):
        probe(components, random_markets())


def test_strict_finds_a_leak_on_a_single_bar():
    markets = random_markets(bars=400)
    day = markets.index[333]
    with pytest.raises(LookAheadError, match=f"value for {day:%Y-%m-%d}"):
        probe({"mine": Formula(rule=lambda c: peeking(c, c.index == day))}, markets, strict=True)


def test_bars_before_the_first_that_matters_are_not_compared():
    probe({"mine": Formula(rule=LEAKS["back-filled warm-up"])}, random_markets(), first=30)
    with pytest.raises(LookAheadError):
        probe({"mine": Formula(rule=LEAKS["z-score"])}, random_markets(), first=1937, share=0.01)


def test_randomness_is_reported_as_randomness():
    with pytest.raises(EnsembleError, match="dice: it is random") as caught:
        probe({"dice": Formula(rule=lambda c: np.random.default_rng().random(len(c)))}, random_markets())
    assert not isinstance(caught.value, LookAheadError)


def test_a_bug_names_the_component_and_the_line():
    components = {"fine": Formula(rule=lambda c: c), "buggy": Formula(rule=lambda c: c.dif())}
    with pytest.raises(EnsembleError, match=r"(?s)^buggy: AttributeError.*test_probe.py:\d+"):
        probe(components, random_markets())


def test_variants_share_their_class_budget_and_still_cover_the_weekdays():
    calls = []
    counted = {f"v{k}": Formula(rule=lambda c: calls.append(len(c)) or c) for k in range(40)}
    probe(counted, random_markets())
    assert CUTS_PER_CLASS / 2 < len(calls) <= CUTS_PER_CLASS + 3 * 40  # early, whole and again
    with pytest.raises(LookAheadError):
        probe({f"v{k}": Formula(rule=LEAKS["month end"]) for k in range(40)}, random_markets())


def test_only_certified_parts_on_certified_inputs_get_the_small_budget():
    calls = []

    class Ours(Component):
        source: Component | None = None

        def compute(self, markets):
            calls.append(len(markets))
            return markets.traded.close

    certify(Ours)

    class Theirs(Ours):
        pass

    def computations(component):
        calls.clear()
        probe({"it": component}, random_markets())
        return len(calls)

    assert computations(Ours(source=Ours())) <= 5
    assert computations(Theirs()) > 100
    assert computations(Ours(source=Theirs())) > 100


@pytest.mark.parametrize(
    ("rule", "message"),
    [(LEAKS["tomorrow"], "future"), (lambda c: c * np.random.default_rng().random(), "random")],
)
def test_the_small_budget_still_tells_leaks_from_randomness(rule, message):
    class Ours(Component):
        def compute(self, markets):
            return rule(markets.traded.close)

    certify(Ours)
    with pytest.raises(EnsembleError, match=message):
        probe({"it": Ours()}, random_markets())
