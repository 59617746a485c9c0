import html
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from report_studies import COMPARED, Adding, Change, prices, render, result_of, study

from ensemble import Collaboration, Decision, FitFailure, Learner, Supervisor
from ensemble.cli.studies import show_result
from ensemble.report.attribution import Attribution
from ensemble.report.display import next_orders
from ensemble.report.remarks import on_starting, on_the_order, remarks
from ensemble.report.research_pages import runs_table
from ensemble.report.timeline import STATUSES, Timeline


class Bench(Supervisor):
    windows: tuple[int, ...]

    def judge(self, past, panel):
        status = "benched" if past.window in self.windows else "used"
        return [Decision(name, status, "its turn") for name in panel.names]


class Stuck(Learner):
    def fit(self, x, y):
        raise FitFailure("it did not converge")


def benched_in(*windows, **sections):
    supervisors = {"component": Bench(windows=windows), "knowledge": False, "collaboration": False}
    return study(supervisors=supervisors, **sections).run(jobs=1)


def test_a_study_with_everything_benched_names_the_remedies_everywhere(capsys):
    result = benched_in(*range(6))
    show_result(result, Path(), with_ablation=False)
    printed = capsys.readouterr().out
    assert "failed" not in printed
    for shown in (printed, repr(result), result._repr_html_(), render(result.outcome, "", "")):
        remark = shown[shown.index("No block had a vote") :][:400]
        assert all(
            words in remark
            for words in ("in every window", "The nearest now is", "meta_goal: {components: [")
        )
        assert "relation" not in remark


def test_a_flat_study_names_the_nearest_component_its_score_and_the_hurdle():
    supervisors = {"component": {"type": "ComponentSupervisor", "hurdle": 5}}
    result = study(supervisors=supervisors).run(jobs=1)
    last = result.decisions.query("supervisor == 'component' and window == 5").set_index("name")["score"]
    name = last.abs().idxmax()
    [remark] = remarks(result.outcome)
    assert f"'{name}' with a score of {last[name]:+.2f} against a hurdle of 5.00" in remark
    timeline = Timeline(Attribution(result.outcome).influences)
    assert {STATUSES[status] for status in timeline.statuses[:2].ravel()} == {"no input"}


class Mute(Collaboration):
    def weights(self, past, panel):
        return {"adding": 0.0}


@pytest.mark.parametrize(
    ("supervisor", "vote", "words"),
    [
        (Bench(windows=(5,)), {"type": "Vote"}, "'adding' (its turn)"),
        (Bench(windows=()), Mute(), "'adding', but the vote gave it no weight"),
    ],
)
def test_a_block_that_was_passed_over_is_named_with_its_own_remedy(supervisor, vote, words):
    supervisors = {"component": False, "knowledge": False, "collaboration": supervisor}
    [remark] = remarks(study(supervisors=supervisors, collaboration={"vote": vote}).run(jobs=1).outcome)
    assert f"The nearest now is {words}" in remark
    assert "collaboration: false" in remark


def test_an_edge_that_costs_too_much_is_called_that():
    moves = np.random.default_rng(0).normal(0, 0.01, 1501)
    bouncing = prices(1, 1500).assign(close=100 * np.exp(np.cumsum(moves[1:] + 0.15 * moves[:-1])))
    result = study(
        markets={"corn": bouncing},
        walk_forward={"train": 1200, "test": 100},
        components={"last": Change(length=1)},
        supervisors={},
        execution={"cost_bps": 200, "fill": "same_close"},
    ).run(jobs=1)
    assert "Nothing is worth its costs. Check `cost_bps: 200`" in " ".join(remarks(result.outcome))


def test_a_stale_market_is_named_beside_the_order():
    markets = {"corn": prices(1), "oats": {"frame": prices(2).iloc[:-50], "delay": 0}}
    result = study(markets=markets).run(jobs=1)
    page = html.unescape(render(result.outcome, "", ""))
    beside = page[page.index('id="today"') : page.index('id="verdict"')]
    for shown in (beside, repr(result)):
        assert "'oats' ends on 2021-09-24, 10 weeks behind" in shown
    assert on_the_order(result_of("plain").outcome) == []


def test_benched_windows_and_failed_fits_are_counted_apart():
    benched, failed = remarks(benched_in(0, 5, knowledge={"adding": Adding(), "stuck": Stuck()}).outcome)
    assert "in 2 of the 6 windows of 'corn', the latest included" in benched
    assert failed == "4 of 8 fits failed, most often in 'stuck': it did not converge."
    assert remarks(benched_in().outcome) == []


def test_a_study_that_is_flat_for_another_reason_does_not_blame_the_bench():
    [remark] = remarks(benched_in(components={"slow": Change(length=5000)}).outcome)
    assert remark.startswith("6 of 6 fits failed")


def test_a_contract_of_no_stated_size_is_pointed_out():
    [remark] = remarks(result_of("points").outcome)
    assert "No `point_value` is set for 'corn'" in remark
    sized = {"frame": prices(1), "prices": "points", "point_value": 50}
    assert remarks(study(markets={"corn": sized}).run(jobs=1).outcome) == []


def test_a_newcomer_is_told_that_the_order_starts_from_a_holding():
    outcome = benched_in(execution={"sizing": "unit"}).outcome
    assert outcome.book.ledgers["corn"].position.iloc[-2]
    (order, _), (advice, _) = next_orders(outcome)
    assert "If you start now" in advice
    assert order.startswith("Next order")
    assert on_starting(result_of("one bar").outcome) == ""


def test_a_notebook_is_told_the_fill_and_the_cost():
    result = result_of("plain")
    assert result.summary["execution"]["corn"] in repr(result)


def test_a_deflated_sharpe_ratio_that_falls_short_never_reads_as_enough():
    figures = dict.fromkeys(COMPARED, 0.0) | {"deflated_sharpe": 0.948}
    assert runs_table(pd.DataFrame(figures, ["close"])).loc["close", "Deflated Sharpe ratio"] == "0.94"


def test_a_volatility_target_that_sizes_nothing_says_so():
    def said(**execution):
        return " ".join(remarks(study(execution=execution).run(jobs=1).outcome))

    assert "set `sizing: volatility`" in said(target_volatility=0.2)
    assert "not sized to" not in said(target_volatility=0.2, sizing="volatility") + said()
