import subprocess
import sys

import pandas as pd

from ensemble import Study, __version__, ablate, explain, permute
from ensemble.cli import terminal
from ensemble.cli.studies import show_result
from ensemble.planted import simulate


def python(*arguments):
    return subprocess.run([sys.executable, *arguments], capture_output=True, encoding="utf-8", check=True)


def test_help_is_whole_and_needs_no_numerical_library():
    done = python("-X", "importtime", "-m", "ensemble", "-h")
    assert "permute" in done.stdout
    assert "..." not in done.stdout.partition("Commands:")[2]
    assert "numpy" not in done.stderr


def test_it_tells_its_version():
    assert python("-m", "ensemble", "--version").stdout == f"expert-ensemble {__version__}\n"


def test_a_name_that_the_code_page_lacks_is_spelled_out(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONIOENCODING", "cp1252")  # As when Windows redirects the output.
    assert "\\u65e5\\u7d4c" in python("-m", "ensemble", "init", tmp_path / "日経").stdout


def test_a_log_gets_a_line_of_progress_now_and_then(monkeypatch, capsys):
    monkeypatch.setenv("TTY_COMPATIBLE", "0")
    monkeypatch.setattr(terminal, "monotonic", iter(range(0, 100, 4)).__next__)
    with terminal.progress_bar("Walking", quiet=False) as progress:
        for done in range(1, 9):
            progress(done, 8)
    assert capsys.readouterr() == ("", "Walking: 38% after 12 s\nWalking: 75% after 24 s\n")
    with terminal.progress_bar("Walking", quiet=True) as progress:
        assert progress is None


def test_a_large_portfolio_starts_with_only_the_orders_to_place(tmp_path, capsys):
    markets = {f"m{seed}": simulate("null", seed, bars=300).markets["target"] for seed in range(24)}
    result = Study(
        markets,
        list(markets),
        components={"trend": {"type": "Trend", "length": 3}},
        meta_goal={"components": "trend"},
        execution={"fill": "same_close", "capital": 1e7},
    ).run(jobs=1)
    show_result(result, tmp_path, with_ablation=False)
    lines = capsys.readouterr().out.splitlines()
    to_place = sorted((order for order in result.orders if order.quantity), key=lambda order: -order.value)
    assert len(to_place) > 10
    assert f"{len(to_place)} orders to place" in lines[0]
    assert all(line.endswith(str(order)) for line, order in zip(lines[1:11], to_place, strict=False))
    assert len(lines) < 35


def rule_on(market, **execution):
    trend = {"trend": {"type": "Trend", "length": 3}}
    return Study({"it": market}, components=trend, meta_goal={"components": "trend"}, execution=execution)


def test_a_futures_drawdown_is_the_money_that_it_lost(tmp_path, capsys):
    bars = simulate("null", 0, bars=300).markets["target"]
    result = rule_on({"frame": bars, "prices": "points", "point_value": 10}).run(jobs=1)
    money = pd.Series(result.outcome.book.marks.profit).cumsum()
    loss = f"{(money.cummax().clip(lower=0) - money).max() / 100_000:.1%}"
    show_result(result, tmp_path, with_ablation=False)
    for shown in (capsys.readouterr().out, repr(result)):
        assert shown.partition("Worst drawdown")[2].split()[0] == loss


def test_a_tilt_is_not_explained_by_a_volatility_target(tmp_path):
    result = rule_on(simulate("null", 0, bars=300).markets["target"], base="equal").run(tmp_path, jobs=1)
    assert "base weight" in str(explain(tmp_path, result.signals["date"].iloc[-1]))


def test_the_prompt_shows_what_a_test_found():
    study = rule_on(simulate("null", 0, bars=300).markets["target"])
    test, ablation = permute(study, 2, jobs=1), ablate(study, jobs=1)
    assert f"p = {test.p_value:.3f}" in repr(test)
    assert len(repr(ablation).splitlines()) == 2 + len(ablation.rivals)


def test_a_name_is_never_read_as_markup(capsys):
    name = "[bold]:smile:[/oops]"
    terminal.say(name, "red")
    terminal.show_table([name, "x"], [[name, name]])
    assert capsys.readouterr().out.count(name) == 4


def test_the_ablation_of_a_future_keeps_each_rival_on_one_line_of_80_columns(monkeypatch, capsys):
    monkeypatch.setenv("TTY_COMPATIBLE", "1")
    monkeypatch.setenv("COLUMNS", "80")
    headings = ["Ablation", "Sharpe", "return", "drawdown", "loss of capital", "study's lead"]
    row = ["without the collaboration supervisor", "-0.60", "-11.8%", "17.8%", "147.7%", "+0.00 ± 0.01"]
    terminal.show_table(headings, [row])
    last = capsys.readouterr().out.splitlines()[-1]
    assert (last.split(), len(last) <= 80) == (" ".join(row).split(), True)


def test_the_help_of_update_names_all_that_can_be_accepted():
    assert "--accept plug-ins" in " ".join(python("-m", "ensemble", "update", "-h").stdout.split())


def test_the_prompt_shows_markets_and_an_outcome_in_a_line():
    study = rule_on(simulate("null", 0, bars=300).markets["target"])
    outcome = study.run(jobs=1).outcome
    assert repr(study.markets()) == "<Markets it, on the 300 bars of it>"
    assert repr(outcome) == f"<Outcome: {outcome.verdict}>"
