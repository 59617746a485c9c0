import hashlib
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from report_studies import HOSTILE, STUDIES, Change, on_rota, prices, result_of, study, unpack

from ensemble import Decision, Supervisor
from ensemble.report import timeline
from ensemble.report.families import families
from ensemble.report.page import render
from ensemble.report.thinning import extremes


def timeline_of(name):
    walk = result_of(name).outcome.first_walk
    return timeline.Timeline.of(walk, families(walk))


def told(data):
    """Each reason on the page, by level, name and column."""
    rows = [(level, member) for level, _, members in data["groups"] for member in members]
    cells = (divmod(cell, len(data["starts"])) for cell in np.cumsum(data["gaps"]))
    return {(*rows[r], c): data["reasons"][n] for (r, c), n in zip(cells, data["reasonOf"], strict=True)}


def test_the_page_reads_from_the_verdict_down_to_the_study():
    result = result_of("plain")
    page = render(result.outcome, "trade: corn", "Corn")
    landmarks = [
        result.outcome.verdict,
        str(result.orders[0]),
        f"<strong>{result.summary['sharpe']:.2f}</strong>",
        *("Equity and drawdown", "Returns by month", "Price and trades", "Who was trusted when"),
        *("The hierarchy now", "Against random entries", "Prediction matrix", "Confusion matrix"),
        *("Chosen hyperparameters", "RBM weights", "Add them up", "Component correlations", "Regimes: mood"),
        *("500 bars, daily", "trade: corn"),
    ]
    places = [page.index(landmark) for landmark in landmarks]
    assert places == sorted(places)
    assert page == render(result.outcome, "trade: corn", "Corn")


@pytest.mark.parametrize("name", STUDIES)
def test_every_figure_passes_plotlys_own_checks(name):
    figures = result_of(name).figures
    assert all(figure.data for figure in figures.values())
    assert len(figures) >= 6


def test_figures_show_the_results_own_numbers():
    result = result_of("plain")
    net = result.returns["net"].to_numpy()
    equity, drawdown = (trace for trace in result.figures["equity"].data if trace.name == "Net")
    np.testing.assert_allclose(equity.y, np.cumprod(1 + net))
    assert -drawdown.y.min() == pytest.approx(result.summary["net"]["max_drawdown"])
    assert list(equity.x) == list(result.returns["date"].dt.strftime("%Y-%m-%d"))
    marks, trades = {trace.name: trace for trace in result.figures["price"].data}, result.trades
    assert list(marks["Long"].y) == list(trades["entry_price"][trades["side"] == "long"])
    assert list(marks["Stopped"].y) == list(trades["exit_price"][trades["exit_reason"] == "stop"])


def test_profits_in_points_are_not_compounded():
    result = result_of("points")
    equity = next(trace for trace in result.figures["equity"].data if trace.name == "Net")
    np.testing.assert_allclose(equity.y, 1 + result.returns["net"].cumsum(), rtol=1e-12)


def test_a_portfolios_markets_add_up_to_the_whole():
    result = result_of("portfolio")
    assert result.figures["markets"].data[0].x.sum() == pytest.approx(result.summary["net"]["total_return"])
    assert {"corn/timeline", "oats/price", "oats/adding/weights"} <= set(result.figures)
    with pytest.raises(KeyError, match="Did you mean 'oats/price'"):
        result.figures["oats/prices"]


def test_regime_bands_follow_the_component():
    result = result_of("plain")
    mood = result.outputs.set_index("date")["mood"]
    cheer = next(trace for trace in result.figures["mood/regimes"].data if trace.name == "cheer")
    bands = pd.Series(cheer.y[:-1], pd.to_datetime(cheer.x[:-1])).reindex(mood.index, method="ffill")
    assert list(bands == 1) == list(mood == 1)


def test_the_timeline_holds_every_decision():
    data, note = timeline_of("many").packed()
    data, names = unpack(data), list(result_of("many").outcome.first_walk.plan.components)
    rows, reasons = [(level, m) for level, _, members in data["groups"] for m in members], told(data)
    assert not note
    assert sorted(name for level, name, _ in data["groups"] if level == "component") == ["fast", "slow"]
    for place, name in enumerate(names):
        for window, code in enumerate(data["statuses"][rows.index(("component", name))]):
            assert data["legend"][int(code)][0] == on_rota(place, window)
            assert reasons["component", name, window] == f"its turn {place} in {window}"


def test_a_crowded_timeline_keeps_the_last_window_and_says_what_it_left_out(monkeypatch):
    monkeypatch.setattr(timeline, "MOST_WINDOWS", 3)
    monkeypatch.setattr(timeline, "MOST_REASONS", 600)
    data, note = timeline_of("many").packed()
    assert "One window in 2" in note
    assert "600 reasons" in note
    reasons = told(unpack(data))
    assert [reasons["component", f"fast_{n + 1}", 2] for n in range(150)] == [
        f"its turn {n} in 5" for n in range(150)
    ]


@pytest.mark.parametrize("seed", range(20))
def test_thinning_keeps_the_extremes_and_the_ends(seed):
    random = np.random.default_rng(seed)
    values = random.normal(size=random.integers(300, 5000))
    values[random.random(len(values)) < 0.3] = np.nan
    kept = extremes(values, 100)
    assert len(kept) <= 102
    assert {0, len(values) - 1, np.nanargmin(values), np.nanargmax(values)} <= set(kept)


class Wordy(Supervisor):
    """Gives long reasons that never repeat, and so do not compress."""

    def judge(self, past, panel):
        reasons = (hashlib.sha512(f"{name}{past.window}".encode()).hexdigest() for name in panel.names)
        return [
            Decision(n, "used" if why < "1" else "benched", why)
            for n, why in zip(panel.names, reasons, strict=True)
        ]


def test_fifty_thousand_bars_stay_under_ten_megabytes():
    result = study(
        markets={"corn": prices(3, 50_000, "h")},
        walk_forward={"train": 200, "test": 250},
        components={f"change_{n}": Change(length=n) for n in range(1, 301)},
        supervisors={"component": Wordy(), "knowledge": False, "collaboration": False},
    ).run(jobs=1)
    page = render(result.outcome, "", "")
    assert len(page.encode()) < 10_000_000
    assert "Thinned to the high and low" in page
    assert "decisions.csv has them all" in page


def test_warnings_about_the_data_are_counted_at_the_top():
    outcome = result_of("plain").outcome
    survey = replace(outcome.qualities[0], warnings=("A split on 2020-05-04?",), notes=("Adjusted.",))
    page = render(replace(outcome, qualities=[survey]), "", "")
    assert (
        page.index("1 warning about the data")
        < page.index("A split on 2020-05-04?")
        < page.index("Adjusted.")
    )


def test_a_result_displays_its_summary():
    result = result_of("hostile")
    for shown in (repr(result), result._repr_html_()):
        assert result.outcome.verdict in shown
        assert f"{result.summary['sharpe']:.2f}" in shown
    assert HOSTILE in repr(result)
    assert "<img" not in result._repr_html_()


def test_drawing_the_page_does_not_import_plotly():
    code = (
        "import sys, pandas as pd; from ensemble.report import page, research_pages;"
        "research_pages.sweep_page(pd.DataFrame([1.0]), '', ''); sys.exit('plotly' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
