import numpy as np
import pandas as pd
import pytest
import talib
from numpy.testing import assert_allclose, assert_array_equal
from talib import abstract

from components import Indicator, volatility
from ensemble import EnsembleError

TOTALS = {"AD", "ASI", "CUMSUM", "OBV", "PVT", "WAD"}
REFUSED = TOTALS | {"MAVP", "MAXINDEX", "MININDEX", "MINMAXINDEX", "NVI", "PVI", "VWAP"}


def test_every_function_and_output_is_causal(markets_of, walk, with_ranges):
    markets = markets_of(with_ranges(walk(0, 400)), bonds=with_ranges(walk(1, 400)))
    indicators = [
        Indicator(name=name, output=output, market="bonds")
        for name in sorted(set(talib.get_functions()) - REFUSED)
        for output in abstract.Function(name).output_names
        if output != "pivotidx"
    ]
    whole = markets.outputs(indicators)
    assert len(indicators) > 200
    for cut in (1, 2, 15, 34, 64, 101, 233, 399):
        assert_array_equal(markets.cut(0, cut).outputs(indicators), whole[:, :cut])


@pytest.mark.parametrize("name", sorted(TOTALS))
def test_the_change_in_a_running_total_forgets_its_start(markets_of, walk, with_ranges, name):
    markets, indicator = markets_of(with_ranges(walk())), Indicator(name=name, change=20)
    whole = markets.output(indicator)
    assert_allclose(markets.cut(300, 600).output(indicator)[-200:], whole[-200:], atol=1e-6)
    assert_allclose(whole, pd.Series(abstract.Function(name)(markets.traded.bars)).diff(20))


def test_a_function_that_repaints_is_refused(monkeypatch):
    monkeypatch.setattr(talib, "SMA", lambda close, timeperiod: np.roll(close, -1))
    with pytest.raises(EnsembleError, match="changes its past values"):
        Indicator(name="SMA", parameters={"timeperiod": 77})


def test_the_classic_sets(markets_of, walk, with_ranges):
    markets = markets_of(bars := with_ranges(walk()))
    high, low, close = (bars[column].to_numpy() for column in ("high", "low", "close"))
    usual = volatility(markets.traded.close)
    cases = [
        (Indicator(name="adx", parameters={"timeperiod": 18}), talib.ADX(high, low, close, 18)),
        (Indicator(name="ATR", parameters={"timeperiod": 20.0}), talib.ATR(high, low, close, 20)),
        (
            Indicator(name="SMA", parameters={"timeperiod": 20}, minus_close=True),
            talib.SMA(close, 20) - close,
        ),
        (Indicator(name="STOCHF", parameters={"fastk_period": 9}), talib.STOCHF(high, low, close, 9)[0]),
        (Indicator(name="MACD", output="macdhist"), talib.MACD(close)[2]),
        (Indicator(name="MOM", parameters={"timeperiod": 5}, scaled=True), talib.MOM(close, 5) / usual),
    ]
    for indicator, expected in cases:
        assert_allclose(markets.output(indicator), expected)


def test_two_series_functions_pair_the_markets(markets_of, walk):
    output = markets_of(walk(0), bonds=walk(1)).output(Indicator(name="CORREL", market="bonds"))
    assert_allclose(output, talib.CORREL(walk(0), walk(1)))


def test_a_blank_is_skipped(markets_of, walk):
    output = markets_of(np.insert(walk(), 100, np.nan)).output(Indicator(name="RSI"))
    assert_array_equal(output, np.insert(talib.RSI(walk()), 100, np.nan))


def test_a_pattern_has_no_opinion_during_its_warm_up(markets_of, walk, with_ranges):
    output = markets_of(with_ranges(walk())).output(Indicator(name="CDLDOJI"))
    assert output.isna().tolist() == [True] * 10 + [False] * 590


def test_ratios_of_negative_prices_are_refused(markets_of, walk):
    with pytest.raises(EnsembleError, match="MOM"):
        markets_of(walk() - 100).output(Indicator(name="ROC"))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"name": "RSII"}, "Did you mean 'RSI'"),
        ({"parameters": {"timeperod": 3}}, "Did you mean 'timeperiod'"),
        ({"parameters": {"timeperiod": 1}}, "does not accept"),
        ({"parameters": {"timeperiod": 2.5}}, "whole number"),
        ({"parameters": {"timeperiod": 10**400}}, "timeperiod"),
        ({"parameters": {"timeperiod": True}}, "timeperiod"),
        ({"name": "BBANDS", "parameters": {"matype": 99}}, "does not accept"),
        ({"name": "BBANDS", "parameters": {"nbdevup": 1e300}}, "does not accept"),
        ({"name": "SAR", "parameters": {"acceleration": -1}}, "does not accept"),
        ({"name": "MACD", "output": "hist"}, "macdhist"),
        ({"name": "VWAP", "change": 5}, "VWMA"),
        ({"name": "NVI", "change": 5}, "never forgets"),
        ({"name": "ZIGZAG", "output": "pivotidx"}, "never forgets"),
        ({"name": "CORREL"}, "Set market"),
        *(({"name": name}, name) for name in sorted(REFUSED)),
    ],
)
def test_refusals(settings, message):
    with pytest.raises(EnsembleError, match=message):
        Indicator(**settings)
