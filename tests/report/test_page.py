import html
import re
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from report_studies import HOSTILE, STUDIES, WALK, Change, on_rota, prices, render, result_of, study, unpack
from typer.testing import CliRunner

from ensemble import Decision, Study, Supervisor, ablate, compare
from ensemble.cli import app
from ensemble.planted import simulate_contracts
from ensemble.report import timeline
from ensemble.report.account_charts import _histogram
from ensemble.report.attribution import Attribution
from ensemble.report.look import extremes, steps


def timeline_of(name):
    return timeline.Timeline(Attribution(result_of(name).outcome).influences)


def told(data):
    """Each reason on the page, by level, name and column."""
    rows = [(level, member) for level, _, members in data["groups"] for member in members]
    cells = (divmod(cell, len(data["starts"])) for cell in np.cumsum(data["gaps"]))
    return {(*rows[r], c): data["reasons"][n] for (r, c), n in zip(cells, data["reasonOf"], strict=True)}


def test_the_page_reads_from_today_down_to_the_study():
    result = result_of("plain")
    page = render(result.outcome, "trade: corn", "Corn")
    landmarks = [
        *("equity of", str(result.orders[0]), "Which experts point which way", "ensemble explain"),
        result.outcome.verdict,
        f"<strong>{result.summary['sharpe']:.2f}</strong>",
        *("Equity and drawdown", "Returns by month", "Against its own positions", "Price and trades"),
        *("Blocks over time", "Who was trusted when", "The hierarchy now", "Prediction matrix"),
        *("Chosen hyperparameters", "RBM weights", "Add them up", "Component correlations", "Regimes: mood"),
        *("500 bars, daily", "trade: corn"),
    ]
    places = [page.index(landmark) for landmark in landmarks]
    assert places == sorted(places)
    assert page == render(result.outcome, "trade: corn", "Corn")


@pytest.mark.parametrize("name", STUDIES)
def test_every_figure_passes_plotlys_own_checks(name):
    figures = result_of(name).figures
    # A portfolio's markets have the same kinds of chart.
    one_of_each_kind = {key.rpartition("/")[2]: key for key in figures}
    assert all(figures[key].data for key in one_of_each_kind.values())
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


def test_profits_in_points_are_on_the_same_curve():
    result = result_of("points")
    equity = next(trace for trace in result.figures["equity"].data if trace.name == "Net")
    np.testing.assert_allclose(equity.y, (1 + result.returns["net"]).cumprod(), rtol=1e-12)


def test_a_portfolios_markets_add_up_to_the_whole():
    result = result_of("portfolio")
    assert result.figures["markets"].data[0].x.sum() == pytest.approx(result.returns["net"].sum())
    ends = {line.name: line.y[-1] for line in result.figures["classes"].data}
    assert ends == pytest.approx(
        dict(zip(*(result.figures["markets"].data[0][axis] for axis in "yx"), strict=True))
    )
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
    """Gives long reasons that never repeat, and so do not compress: 5 MB in 1,000 of them."""

    def judge(self, past, panel):
        random = np.random.default_rng(past.window)
        return [Decision(name, "used", random.bytes(5000).hex()) for name in panel.names]


def test_fifty_thousand_bars_stay_under_ten_megabytes():
    result = study(
        markets={"corn": prices(3, 50_000, "h")},
        walk_forward={"train": 200, "test": 1000},
        components={f"change_{n}": Change(length=n) for n in range(1, 21)},
        supervisors={"component": Wordy(), "knowledge": False, "collaboration": False},
    ).run(jobs=1)
    page = render(result.outcome, "", "")
    assert len(page.encode()) < 10_000_000
    assert "Thinned to the high and low" in page
    assert "decisions.csv has them all" in page


@pytest.mark.parametrize("most", [40, 5000])
@pytest.mark.parametrize("seed", range(5))
def test_steps_never_show_a_value_that_was_not_held(seed, most):
    random = np.random.default_rng(seed)
    held = pd.Series(random.integers(-50, 50, 3000), prices(1, 3000).index).where(random.random(3000) < 0.3)
    held = held.ffill().fillna(0.0)
    drawn = [pd.Series(trace["y"], pd.DatetimeIndex(trace["x"])) for trace in steps(held, "", "", most)]
    since = held[drawn[0].index[0] :]
    assert list(drawn[0].reindex(since.index, method="ffill")) == list(since)
    assert (len(since) == len(held)) == (len(drawn) == 1) == (most == 5000)
    points = pd.concat(drawn)
    assert list(points) == list(held[points.index])
    assert (points.min(), points.max()) == (held.min(), held.max())


def test_the_worst_drawdown_has_its_dates():
    result = result_of("plain")
    equity = (1 + result.returns.set_index("date")["net"]).cumprod()
    trough = (equity / equity.cummax().clip(lower=1)).idxmin()
    peak = equity[:trough][::-1].idxmax()
    assert f"{peak:%Y-%m-%d} to {trough:%Y-%m-%d}, " in render(result.outcome, "", "")


def test_a_rule_has_no_supervisors_and_a_flat_study_no_empty_charts():
    rule, flat = (render(result_of(name).outcome, "", "") for name in ("rule", "flat"))
    assert "nothing trained" in rule
    assert 'id="supervisors"' not in rule
    assert 'aria-label="Equity and drawdown"' in rule
    assert re.findall('role="img" aria-label="(.*?)"', flat) == ["Price and trades"]


def test_a_large_portfolio_is_not_assessed_until_asked():
    outcome = replace(result_of("pool").outcome)
    page = render(outcome, "", "")
    assert "assessments" not in vars(outcome)
    assert all(
        words in page for words in ("A portfolio of 6 markets", "What the pool learned", "Add them up")
    )
    assert outcome.assessments["7203"]["adding"].test


def test_live_results_are_drawn_within_the_backtests_range():
    result = result_of("plain")
    live = replace(result, outcome=replace(result.outcome, live_after=result.returns["date"].iloc[-31]))
    low, high, own = (trace.y for trace in live.figures["live"].data)
    np.testing.assert_allclose(own, (1 + result.returns["net"].tail(30)).cumprod() - 1)
    assert (low < high).all()
    assert live.outcome.live.sentence in html.unescape(render(live.outcome, "", ""))
    assert live.outcome.live.sentence in repr(live)


def test_a_tilt_and_a_holdout_are_shown():
    tilted = study(execution={"base": {"corn": 0.6}}, walk_forward=WALK | {"holdout": "2021-06-01"})
    sealed, revealed = tilted.run(jobs=1), tilted.run(jobs=1, reveal=True)
    assert "bars from 2021-06-01 are sealed" in repr(sealed)
    assert "bars from 2021-06-01 are sealed" in render(sealed.outcome, "", "")
    page, summary = render(revealed.outcome, "", ""), revealed.summary
    sharpes = (summary["holdout"][period]["sharpe"] for period in ("development", "holdout"))
    assert "<th>Sharpe ratio</th><td>{:z.2f}</td><td>{:z.2f}</td>".format(*sharpes) in page
    assert f"<th>From the tilt</th><td>{summary['attribution']['tilt']:z.2%}</td>" in page
    assert f"Filled one bar later: {summary['one_bar_later']['sharpe']:z.2f}" in page
    assert revealed.outcome.alone.sentence in html.unescape(page)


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
        "research_pages.sweep_page(pd.DataFrame([1.0]), title='', verdict='', terms='');"
        "sys.exit('plotly' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


def test_a_futures_drawdown_is_drawn_and_compared_as_a_share_of_capital(tmp_path):
    """A contract makes the capital twice over and then loses it once: a third of the peak."""
    path = np.interp(range(500), [0, 200, 300, 400, 499], [1000, 1000, 1200, 1100, 1110])
    bars = prices(1).assign(close=path + np.random.default_rng(0).normal(0, 1, 500))
    future = Study(
        {"corn": {"frame": bars, "prices": "points", "point_value": 1000}},
        components={"long": lambda markets: markets.traded.close * 0 + 1},
        meta_goal={"components": ["long"]},
        execution={"sizing": "unit", "capital": 100_000, "fill": "same_close", "compounding": "none"},
    )
    result = future.run(tmp_path, jobs=1)
    loss = result.summary["net"]["max_drawdown"]
    assert loss == pytest.approx(1, abs=0.06)
    _, drawdown = (trace for trace in result.figures["equity"].data if trace.name == "Net")
    assert -drawdown.y.min() == pytest.approx(loss)

    assert ablate(future, tmp_path, jobs=1).rivals[0].max_drawdown == loss
    report = (tmp_path / "report.html").read_text(encoding="utf-8")
    compared = compare(tmp_path).save(tmp_path).read_text(encoding="utf-8")
    for page in (report.partition("Against simpler versions")[2], compared):
        assert "<th>Worst drawdown</th>" in page
        assert f"<td>{loss:.1%}</td>" in page
    assert f" {loss:.1%} " in CliRunner().invoke(app, ["compare", str(tmp_path)]).stdout


def test_a_futures_trades_are_marked_on_its_line_and_told_at_their_real_prices(tmp_path):
    for month, bars in simulate_contracts("HMUZ", seed=3).items():
        bars.to_csv(tmp_path / f"{month}.csv")
    corn = {"contracts": tmp_path / "*.csv", "point_value": 50}
    rule = {"components": {"mood": Change(length=60)}, "meta_goal": {"components": ["mood"]}}
    result = Study({"corn": corn}, execution={"capital": 1e6}, **rule).run(jobs=1)
    traces = {trace.name: trace for trace in result.figures["price"].data}
    line, longs = pd.Series(traces["Close"].y, traces["Close"].x), traces["Long"]
    assert line.iloc[-1] == pytest.approx(result.orders[-1].reference_price)
    assert list(longs.y) == list(line[list(longs.x)])
    assert list(longs.customdata[:, 0]) == list(result.trades.query("side == 'long'")["entry_price"])


def test_random_runs_that_differ_only_by_rounding_can_be_drawn():
    drawn = _histogram("Luck", [0.3, 0.1 + 0.2] * 30, study=0.3, note="")
    assert sum(drawn.figure["data"][0]["y"]) == 60
