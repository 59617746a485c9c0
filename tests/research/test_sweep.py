import numpy as np
import pandas as pd
import pytest
from evidence_studies import Echo, led_markets, small_study
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import model_validator
from trading.made_up import keep_book

from ensemble import Component, EnsembleError, LookAheadError, sweep
from ensemble.evidence.luck import detrended_returns
from ensemble.research import sweeping
from ensemble.research.sweeping import parse_values
from ensemble.study.prices import Prices
from ensemble.trading.forecast import Forecast
from ensemble.trading.metrics import sharpe_ratio

DIVERGENCE = {"pair": {"type": "IntermarketDivergence", "market": "leader", "length": [5, 10]}}


class Cross(Component):
    fast: int = 2
    slow: int = 9

    @model_validator(mode="after")
    def _in_order(self):
        if self.fast >= self.slow:
            raise ValueError("fast must be below slow")
        return self

    def compute(self, markets):
        close = markets.traded.close
        return np.sign(close.rolling(self.fast).mean() - close.rolling(self.slow).mean())


@pytest.mark.parametrize(
    ("prices", "execution"),
    [
        ("percent", {"fill": "same_close", "cost_bps": 20, "borrow_bps": 500}),
        ("percent", {"fill": "next_open", "long_only": True, "holding_bps": 300}),
        ("points", {"fill": "next_close", "cost_points": 0.2, "holding_points": 4, "point_value": 50}),
    ],
)
def test_a_cell_agrees_with_the_ledger(prices, execution):
    frames = led_markets(bars=1500)
    markets = {name: {"frame": bars, "prices": prices, "delay": 0} for name, bars in frames.items()}
    study = small_study(markets, components={"cross": Cross()}, execution=execution)
    cell = sweep(study, "cross", {"slow": [5, 9]}).table.iloc[1]
    aligned = Prices.read(study.config).aligned["target"].markets
    score, terms = aligned.output(Cross()).fillna(0), study.config.plans["target"].execution
    terms = terms.model_copy(update={"sizing": "unit", "buffer": 0, "lot": 1e-6})
    forecast = Forecast(aligned.traded, score, 2 * score.to_numpy(int), terms, aligned.bars_per_year)
    book = keep_book({"target": forecast})
    for name, returns in (("sharpe", book.returns["net"]), ("detrended_sharpe", detrended_returns(book))):
        assert cell[name] == pytest.approx(sharpe_ratio(returns, aligned.bars_per_year), abs=0.03)


def test_it_finds_the_planted_lag_and_a_silent_candidate_wins_nothing(tmp_path):
    found = sweep(small_study(), "echo", {"lag": [*range(30), 5000], "market": "target,leader"})
    assert found.best == {"lag": 0, "market": "leader"}
    assert found.surface.loc[5000].isna().all()
    assert found.deflated.tries == 60
    assert found.deflated.sharpe == pytest.approx(found.surface.loc[0, "leader"])
    assert found.verdict.startswith("Better than luck, in sample")
    assert "In-sample" in found.save(tmp_path).read_text(encoding="utf-8")
    assert len(pd.read_csv(tmp_path / "sweep.csv")) == 62
    assert sweep(small_study(), "echo", {"lag": [5000]}).best is None


def test_the_best_on_noise_is_luck():
    study = small_study(led_markets(lead=0), execution={"fill": "same_close", "cost_bps": 0})
    found = sweep(study, "echo", {"lag": range(100)})
    assert found.deflated.sharpe > 1
    assert found.verdict.startswith("Could be luck")


@pytest.mark.parametrize("bars_at_once", [1, 7 * 600, 20 * 600])
def test_the_size_of_a_batch_changes_nothing(monkeypatch, bars_at_once):
    study, vary = small_study(components=DIVERGENCE), {"length": "2:12", "market_length": "5:25:5"}
    whole = sweep(study, "pair", vary).table
    monkeypatch.setattr(sweeping, "VALUES_AT_ONCE", bars_at_once)
    pd.testing.assert_frame_equal(sweep(study, "pair", vary).table, whole, check_exact=True)
    assert whole.notna().all(axis=None)


def test_pairs_that_the_component_refuses_stay_blank():
    found = sweep(small_study(components={"cross": Cross()}), "cross", {"fast": [2, 6], "slow": [4, 8]})
    assert found.surface.isna().to_numpy().tolist() == [[False, False], [True, False]]


def test_a_leak_at_one_value_is_caught():
    with pytest.raises(LookAheadError, match="lag=-1"):
        sweep(small_study(), "echo", {"lag": [1, -1, *range(2, 30)], "market": ["target"]})


@pytest.mark.parametrize(
    ("component", "vary", "words"),
    [
        ("pear", {"length": "5,6"}, "Did you mean 'pair'"),
        ("pair", {"lenght": "5,6"}, "Did you mean 'length'"),
        ("pair", {"market_length": "5,6"}, "such as 'pair_5'"),
        ("pair", {"length": "0:5"}, "length: 0"),
        ("pair", {"length": "9:5"}, "not a rising range"),
        ("pair", {"length": "1:1e18"}, "limit"),
        ("pair", {"length": range(1, 1000), "market_length": range(1, 1000)}, "limit"),
        ("pair", {"length": 5}, "give the values"),
        ("pair", {}, "one or two"),
        ("strength", {"length": "5,6"}, "context"),
    ],
)
def test_mistakes_say_how_to_mend_them(component, vary, words):
    study = small_study(components=DIVERGENCE | {"strength": {"type": "TrendStrength"}, "echo": Echo()})
    with pytest.raises(EnsembleError, match=words):
        sweep(study, component, vary)


@settings(derandomize=True, max_examples=100, deadline=None, database=None)
@given(st.integers(-50, 50), st.integers(0, 100), st.integers(1, 20))
def test_a_range_includes_its_end(first, span, step):
    assert parse_values("n", f"{first}:{first + span}:{step}") == list(range(first, first + span + 1, step))


@settings(derandomize=True, max_examples=300, deadline=None, database=None)
@given(st.lists(st.sampled_from([*"0129:::,.-e ", "nan", "inf", "1e999"]), max_size=6).map("".join))
def test_any_text_gives_values_or_a_message(text):
    try:
        values = parse_values("n", text)
    except EnsembleError as error:
        assert "range" in str(error) or "limit" in str(error)
    else:
        assert values or ":" not in text
