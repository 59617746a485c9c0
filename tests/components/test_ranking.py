"""The cross-sectional measures, against the same worked in pandas."""

import numpy as np
import pandas as pd
import pytest
from universes import long, prices_of, share

import components as parts
from components.ranking import windows
from components.ranking.factors import SHARED
from ensemble.testing import panel_of

FRAMES = {f"s{seed}": share(seed) for seed in range(6)}
BARS = pd.concat(FRAMES, axis=1).swaplevel(axis=1)
OPEN, HIGH, LOW, CLOSE = (np.log(BARS[column]) for column in ("open", "high", "low", "close"))
VOLUME = BARS["volume"]
RETURNS = CLOSE.diff()
MARKET = RETURNS.mean(axis=1)
RANGE = HIGH - LOW
EXPECTED = [
    (parts.PastReturn(length=30, skip=5), CLOSE.diff(25).shift(5)),
    (parts.PriceDistance(length=21), CLOSE - CLOSE.rolling(21).max()),
    (parts.PriceDistance(length=21, level="low"), CLOSE - CLOSE.rolling(21).min()),
    (parts.Volatility(length=20), RETURNS.rolling(20).std(ddof=0)),
    (parts.ReturnSkew(length=20), RETURNS.rolling(20).skew() * 18 / np.sqrt(20 * 19)),
    (parts.LargestMove(side="fall"), -RETURNS.rolling(20).min()),
    (parts.Beta(length=40), RETURNS.rolling(40).cov(MARKET).div(MARKET.rolling(40).var(), axis=0)),
    (parts.UnusualVolume(usual=60), np.log(VOLUME.rolling(5).mean() / VOLUME.rolling(60).mean())),
    (parts.VolumeVariation(), np.log(VOLUME).rolling(20).std(ddof=0)),
    (parts.TradedValue(), (CLOSE + np.log(VOLUME)).rolling(20).mean()),
    (parts.Illiquidity(), np.log((RETURNS.abs() / BARS["close"] / VOLUME).rolling(20).mean())),
    (parts.PriceVolumeCorrelation(), CLOSE.rolling(20).corr(np.log(VOLUME))),
    (parts.SessionReturn(), (OPEN - CLOSE.shift()).rolling(20).mean()),
    (parts.Candle(part="upper"), HIGH - np.maximum(OPEN, CLOSE)),
    (parts.UnusualRange(), RANGE.rolling(5).mean() / RANGE.rolling(60).mean()),
    (
        parts.QuietReturn(length=20),
        RETURNS.sub(MARKET, axis=0).where(RANGE.le(RANGE.rolling(60).mean()), 0).rolling(20).mean(),
    ),
]


@pytest.fixture(scope="module")
def panel():
    return prices_of({"frame": long(FRAMES), "members": "all"}).panel


@pytest.mark.parametrize(("measure", "expected"), EXPECTED, ids=[type(one).__name__ for one, _ in EXPECTED])
def test_a_measure_and_its_rank(panel, measure, expected):
    raw = measure.model_copy(update={"scale": "raw"}).compute(panel)
    np.testing.assert_allclose(raw[100:], expected[100:], rtol=1e-5, atol=1e-9)
    np.testing.assert_allclose(measure.compute(panel)[100:], (2 * raw.rank(axis=1)[100:] - 7) / 6)


def test_windows_skip_blanks_and_need_half_their_dates():
    random = np.random.default_rng(0)
    table = np.where(random.random((200, 4)) < 0.45, np.nan, random.normal(size=(200, 4)))
    rolling = pd.DataFrame(table).rolling(10, min_periods=5)
    np.testing.assert_allclose(windows.mean(table, 10), rolling.mean())
    np.testing.assert_allclose(windows.highest(table, 10), rolling.max())
    np.testing.assert_allclose(windows.variance(table, 10), rolling.var(ddof=0))


def test_the_factors_find_industries_that_no_file_names():
    random = np.random.default_rng(0)
    industries = np.repeat(random.normal(0, 0.01, (400, 3)), 10, axis=1)
    closes = np.exp(np.cumsum(industries + random.normal(0, 0.01, (400, 30)), axis=0))
    shared = SHARED.compute(panel_of(**{f"s{n:02}": closes[:, n] for n in range(30)})).to_numpy()
    assert np.corrcoef(shared[130:].ravel(), industries[130:].ravel())[0, 1] > 0.9
