"""An expert on the whole panel: what it is shown, how often it runs, and that it cannot look ahead."""

import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from portfolios import changed, futures, portfolio
from small_studies import Change

from components import Lagged, RelativeTrend
from ensemble import Component, EnsembleError, LookAheadError, PanelComponent
from ensemble.core.markets import Market, Markets
from ensemble.core.panel import Panel
from ensemble.testing import ConformanceError, check_component

CALLS = []


def ranks(close, member):
    return close.diff(20).where(member).rank(axis=1, pct=True) - 0.5


class Momentum(PanelComponent):
    def compute(self, panel):
        CALLS.append(len(panel))
        return ranks(panel.close, panel.member)


class Formula(PanelComponent):
    name: str

    def compute(self, panel):
        return FORMULAS[self.name](panel)


class Ranked(PanelComponent):
    component: Component

    def compute(self, panel):
        return panel.output(self.component).rank(axis=1, pct=True) - 0.5


FORMULAS = {
    "tomorrow": lambda panel: np.sign(panel.close.diff().shift(-1)),
    "survivors": lambda panel: ranks(panel.close.loc[:, panel.member.iloc[-1]], panel.member),
    "whole sample": lambda panel: (panel.close - panel.close.mean()) / 100,
    "leaves soon": lambda panel: panel.member.shift(-5, fill_value=True).astype(float),
    "others' moves": lambda panel: (panel.close.diff().rsub(panel.close.diff().sum(axis=1), axis=0)) / 100,
    "a series": lambda panel: panel.close.mean(axis=1),
    "no such column": lambda panel: panel["cary"],
    "writes": lambda panel: panel.close.__iadd__(1) * 0,
}


def rule(markets, component, **sections):
    goal = {"meta_goal": {"components": ["c"]}, "knowledge": None}
    return portfolio(markets, components={"c": component}, **goal, **sections)


def scores(study):
    return study.run(jobs=1).signals.pivot(index="date", columns="market", values="score")


def closes(markets):
    return pd.DataFrame({name: entry["frame"]["close"] for name, entry in markets.items()}).sort_index()


def test_a_rank_equals_the_one_worked_in_pandas():
    markets = futures(5, 700, ragged=True)
    close = closes(markets)
    expected = ranks(close.ffill(), close.ffill().notna()).where(close.notna()).dropna(how="all")
    pd.testing.assert_frame_equal(
        scores(rule(markets, Momentum())), expected, check_names=False, check_freq=False
    )


def test_it_runs_on_the_whole_panel_no_more_often_for_more_markets():
    counts = []
    for count in (2, 9):
        CALLS.clear()
        rule(futures(count, 200), Momentum()).run(jobs=1)
        counts.append(CALLS.count(200))
    assert counts == [2, 2]  # The second shows that it is not random.


@pytest.mark.parametrize("name", ["tomorrow", "survivors", "whole sample", "leaves soon"])
def test_a_look_ahead_stops_the_run_and_names_a_market(name):
    markets = futures(5, 400)
    markets["m3"]["frame"] = markets["m3"]["frame"].iloc[:300]
    with pytest.raises(LookAheadError, match=r"c: it looks into the future. Its value for 'm\d' on 20"):
        rule(markets, Formula(name=name)).run(jobs=1)
    with pytest.raises(ConformanceError) as failure:
        check_component(Formula(name=name), bars=400)
    assert failure.value.failed == ("causality",)


@pytest.mark.parametrize(
    ("fill", "terms"),
    [
        ("same_close", [{}, {}]),
        ("same_close", [{"session_close": "15:00"}, {"session_close": "16:00"}]),
        ("next_close", [{}, {"delay": 1}]),
    ],
)
def test_another_markets_close_is_unseen_by_an_order_that_may_fill_first(fill, terms):
    markets = {name: entry | own for (name, entry), own in zip(futures(2, 200).items(), terms, strict=True)}
    dates = markets["m1"]["frame"].index

    def jolted(name, frame):
        return frame.assign(close=frame["close"] + 2.0 * (name == "m1") * (frame.index >= dates[150]))

    before, after = (
        scores(rule(own, Formula(name="others' moves"), execution={"fill": fill}))["m0"]
        for own in (markets, changed(markets, jolted))
    )
    assert before[: dates[150]].equals(after[: dates[150]])
    assert after[dates[151]] - before[dates[151]] == pytest.approx(0.02)


def test_either_kind_of_component_can_be_an_input_to_the_other():
    markets = futures(4, 300)
    expected = ranks(closes(markets), closes(markets).notna())
    ranked = scores(rule(markets, Ranked(component=Change(length=20))))
    lagged = scores(rule(markets, Lagged(component=Momentum(), lag=2)))
    np.testing.assert_array_equal(ranked, expected.dropna())
    np.testing.assert_array_equal(lagged, expected.shift(2).dropna())


def test_blocks_learn_from_it_alike_in_one_process_and_in_two():
    study = portfolio(futures(4, 600, ragged=True), components={"rank": Momentum()}, supervisors=False)
    one, two = (study.run(jobs=jobs).outputs for jobs in (1, 2))
    assert one["kernel"].std() > 0 and one.equals(two)


@pytest.mark.parametrize(
    ("name", "words"),
    [("a series", "DataFrame of dates x markets"), ("no such column", "Did you mean 'carry'")],
)
def test_a_slip_is_named(name, words):
    with pytest.raises(EnsembleError, match=words):
        rule(futures(2, 100), Formula(name=name)).run(jobs=1)


def test_writing_to_a_frame_changes_nothing_for_the_next_reader():
    markets = futures(3, 100)
    study = rule(markets, Momentum())
    both = study.replace(components={"a": Formula(name="writes"), "c": Momentum()})
    assert scores(both).equals(scores(study))


def test_it_has_no_fit():
    with pytest.raises(EnsembleError, match="has no fit"):

        class Learns(PanelComponent):
            def fit(self, past):
                return self


@pytest.mark.parametrize("copies", [2, 3])
def test_identical_markets_have_no_relative_trend(copies):
    markets = dict.fromkeys("abc"[:copies], futures(1, 600)["m0"])
    sections = {"components": {"c": Change(), "relative": RelativeTrend(length=8)}}
    outputs = rule(markets, Change()).replace(**sections).run(jobs=1).outputs
    assert outputs["relative"].fillna(0).abs().max() < 1e-9


def test_threads_that_build_on_one_expert_compute_it_once():
    class Slow(Momentum):
        def compute(self, panel):
            time.sleep(0.05)
            return super().compute(panel)

    bars = pd.DataFrame({"close": np.arange(1.0, 41)}, pd.bdate_range("2024-01-01", periods=40))
    panel = Panel.of([Markets({"oil": Market("oil", bars)}, "oil")])
    CALLS.clear()
    with ThreadPoolExecutor(3) as threads:
        list(threads.map(panel.output, [Slow()] * 3))
    assert CALLS == [40]
