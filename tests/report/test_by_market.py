import numpy as np
import pytest
from report_studies import prices, result_of, study
from typer.testing import CliRunner

from ensemble import Study
from ensemble.cli import app


def test_returns_are_indexed_by_date_and_keep_their_column():
    result = result_of("pool")
    returns = result.returns
    assert list(returns.loc["2021-03", "date"].dt.month) == [3] * 23
    assert (
        returns.set_index("date")["net"].resample("YE").sum().tolist()
        == returns["net"].resample("YE").sum().tolist()
    )
    assert len(returns.merge(result.signals, on="date").groupby("date")) == len(returns)


def test_profit_by_market_agrees_with_the_trades_and_adds_up_to_the_account():
    result = result_of("pool")
    table, year = result.profit_by_market, result.summary["bars_per_year"]
    assert table["money"].to_dict() == pytest.approx(result.trades.groupby("market")["net"].sum().to_dict())
    assert table["net"].sum() == pytest.approx(result.returns["net"].mean() * year)
    np.testing.assert_allclose(result.returns_by_market.sum(axis=1), result.returns["net"], atol=1e-15)
    assert table.groupby("asset_class")["risk_share"].sum().sum() == pytest.approx(1)


def test_risk_now_is_that_of_the_holdings_under_the_true_covariances():
    truth = np.array([[1, 0.6, 0], [0.6, 1, 0], [0, 0, 1]]) * np.outer([1, 2, 1], [1, 2, 1]) * 1e-4
    # Whitened in blocks, so that any recent stretch has these covariances.
    draws = np.linalg.qr(np.random.default_rng(0).normal(size=(100, 20, 3)))[0].reshape(-1, 3) * np.sqrt(20)
    moves = draws @ np.linalg.cholesky(truth).T
    markets = {
        name: prices(1, 2000).assign(close=100 * np.cumprod(1 + own))
        for name, own in zip("abc", moves.T, strict=True)
    }
    weights = {"a": 0.6, "b": -0.1, "c": 0.3}
    result = Study(
        markets,
        list(markets),
        components={"stated": lambda markets: markets.traded.close * 0 + weights[markets.trade]},
        meta_goal={"components": ["stated"]},
        execution={"sizing": "weights", "capital": 1e8, "buffer": 0},
    ).run(jobs=1)
    risk, held = result.risk_by_market, np.array(list(weights.values()))
    np.testing.assert_allclose(risk["exposure"], held, atol=0.01)
    assert risk["risk"].sum() == pytest.approx(np.sqrt(held @ truth @ held * 261), rel=0.08)
    np.testing.assert_allclose(risk["risk_share"], held * (truth @ held) / (held @ truth @ held), atol=0.06)


def test_check_is_short_for_many_markets_and_notices_one_listed_twice(tmp_path):
    frames = {f"m{seed}": prices(seed) for seed in range(20)}
    frames["micro"] = (frames["m3"] / 10).round(2).iloc[100:]
    for name, frame in frames.items():
        frame.drop(frame.index[200:210]).rename_axis("date").to_csv(tmp_path / f"{name}.csv")
    markets = ", ".join(f"{name}: {{path: {name}.csv}}" for name in frames)
    rule = "components: {trend: {type: Trend, length: 5}}\nmeta_goal: {components: [trend]}"
    (tmp_path / "many.yaml").write_text(f"markets: {{{markets}}}\ntrade: all\n{rule}")

    def check(*more):
        return CliRunner().invoke(app, ["check", str(tmp_path / "many.yaml"), *more]).stdout

    brief = check()
    assert len(brief.splitlines()) < 15
    assert brief.count("moves almost exactly") == brief.count("micro: It moves almost exactly as 'm3'") == 1
    assert "The like in 20 more" in brief
    assert check("--all").count("Bars are missing") == 21


def test_pages_of_different_studies_have_different_titles(tmp_path):
    def title(**execution):
        study(execution=execution).run(tmp_path, jobs=1)
        return (tmp_path / "report.html").read_text(encoding="utf-8").partition("</title>")[0]

    assert title() != title(long_only=True)


def test_a_block_with_no_input_has_not_failed():
    outcome = (
        study(supervisors={"component": {"type": "ComponentSupervisor", "hurdle": 5}}).run(jobs=1).outcome
    )
    assert [finding.kind for finding in outcome.assessments["corn"]["adding"].findings] == ["no_input"]


def test_two_spellings_of_a_class_are_one_row():
    classes = {"a": "Stocks", "b": "equity", "c": "bonds", "d": None}
    markets = {
        name: {"frame": prices(n), "asset_class": own} for n, (name, own) in enumerate(classes.items())
    }
    result = study(markets=markets, trade="all").run(jobs=1)
    assert list(result.risk_by_market["asset_class"]) == ["Stocks", "Stocks", "bonds", "no class"]
