import html
import json
import re

import pandas as pd
import pytest
from typer.testing import CliRunner
from universes import FREE, TIP, Tip, planted, tipped

from ensemble import Study, explain
from ensemble.cli import app
from ensemble.report.remarks import on_the_order
from ensemble.report.universe import UniverseView

ODD = "<b>$&"


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    """A trained study with sectors and a missed split, run to the last bar but one, and then updated."""
    folder = tmp_path_factory.mktemp("universe")
    rows, members = (table.replace("s0000", ODD) for table in planted().values())
    rows.loc[(rows["symbol"] == ODD) & (rows["date"] > "2001-06-01"), ["open", "close"]] /= 10
    rows["sector"] = rows["symbol"].str[-1].isin(list("012")).map({True: "banks", False: "mines"})
    members.to_csv(folder / "members.csv", index=False)
    rows[rows["date"] < rows["date"].max()].to_parquet(folder / "prices.parquet")
    study = Study(
        universe={"path": folder / "prices.parquet", "members": folder / "members.csv"},
        components={"own": Tip(), "trend": {"type": "Crossover", "length": [2, 4, 8, 16, 32]}},
        knowledge={"linear": {"type": "RidgeRegression"}},
        supervisors={"component": False, "knowledge": False},
        walk_forward={"train": 250, "test": 130},
        execution=FREE,
    )
    result = study.run(folder / "out", jobs=1)
    page = (folder / "out" / "report.html").read_text()
    rows.to_parquet(folder / "prices.parquet")
    return result, page, study.update(folder / "out", jobs=1), folder / "out"


def test_the_page_is_of_the_whole(saved):
    result, page, *_ = saved
    assert "data-market=" not in page.partition("</main>")[0] and ODD not in page
    headings = (
        "Selection",
        "Rank IC by year",
        "Returns by fifth of the score",
        "Against random picks",
        "Suspect bars",
    )
    for heading in (*headings, "By asset class", "Who was trusted when"):
        assert f">{heading}</h" in page
    assert f"<th>{html.escape(ODD)}</th><td>a jump with no trade behind it</td><td>2001-06-04" in page
    assert {"excess", "fifths", "ic", "members", "timeline"} <= set(result.figures)
    assert result.figures["excess"].data[0].y[-1] == pytest.approx(result.outcome.picks.excess.sum())


def test_its_tables_agree_with_the_files(saved):
    result = saved[0]
    view = UniverseView(result.outcome)
    today = result.signals[result.signals["date"] == result.signals["date"].max()].set_index("market")
    holdings = view.holdings_table()["Holding"].str.replace(",", "").astype(float)
    assert holdings[holdings != 0].to_dict() == today["holding"][today["holding"] != 0].to_dict()
    by_class = view.classes_table()["Net a year"].str.rstrip("%").astype(float) / 100
    net = result.returns["net"].mean() * result.summary["bars_per_year"]
    assert by_class.sum() == pytest.approx(net, abs=1e-4)


def test_the_prompt_and_an_update_are_short(saved):
    result, _, update, _ = saved
    assert "Rank IC: " in repr(result) and "Equal weights" in repr(result)
    assert "stay flat" not in repr(result) + repr(update)
    assert len(update.added) >= 21 and update.status in ("trade", "idle")


def test_explain_gives_the_ranks_and_one_markets_tree(saved):
    *_, update, folder = saved
    date = update.added["date"].max()
    spells = pd.read_csv(folder.parent / "members.csv")
    members = spells["market"][spells["end"].isna()]
    scores = update.added.set_index("market")["score"][members].sort_values(ascending=False)

    whole = CliRunner().invoke(app, ["explain", str(folder), str(date.date())]).output
    assert "21 members had a bar" in whole and f"Best: {scores.index[0]} {scores.iloc[0]:+.3f}" in whole
    assert "linear (RidgeRegression), weight 1.00" in whole and len(whole.splitlines()) < 25

    tree = explain(folder, date.date(), scores.index[2])
    assert tree.value == scores.iloc[2] and "number 3 of the 21 members" in tree.notes[0]
    [block] = tree.parts[0].parts[0].parts
    added = [float(part.heading.rpartition(" ")[2]) for part in block.parts]
    assert len(added) == 5 and sum(added) == pytest.approx(block.value, abs=0.1)
    outsider = min(set(spells["market"]) - set(members))
    assert explain(folder, date.date(), outsider).notes == ["It is no member, so it is not ranked."]


@pytest.fixture(scope="module")
def ragged():
    """One share's prices end as it is to be sold, and a third of the others lack the last bar."""
    rows, members = planted().values()
    holdings = tipped().signals.pivot(index="date", columns="market", values="holding")
    sold_on, dead = ((holdings == 0) & (holdings.shift() > 0)).stack().idxmax()
    is_cut = (rows["symbol"] == dead) & (rows["date"] > sold_on)
    is_cut |= (rows["date"] == rows["date"].max()) & rows["symbol"].str[-1].isin(list("147"))
    universe = {"frame": rows[~is_cut], "members": members}
    return Study(universe=universe, execution=FREE | {"select": {"top": 4}}, **TIP).run(jobs=1), dead


def test_a_sale_that_never_filled_before_the_prices_ended_is_no_order_today(ragged):
    result, dead = ragged
    assert result.signals.query("market == @dead")["holding"].tail(2).gt(0).tolist() == [True, False]
    assert [order.quantity for order in result.orders if order.market == dead] == [0]


def test_members_that_lack_the_last_bar_are_named_and_ranked_as_their_orders_say(ragged):
    result, _ = ragged
    [warning] = on_the_order(result.outcome)
    assert re.search(r"'s\d+', 's\d+', 's\d+' and \d more end on [\d-]+, \d days? behind\.$", warning)
    told = {one.market: re.search(r"number (\d+)", one.sentence) for one in result.orders}
    ranks = UniverseView(result.outcome).holdings_table()["Rank"]
    numbers = {market: found[1] for market, found in told.items() if found}
    assert numbers and ranks[list(numbers)].to_dict() == numbers


def test_three_markets_have_no_fifths():
    rows = planted()["frame"].query("symbol in ['s0001', 's0002', 's0003']")
    universe = {"frame": rows, "members": "all"}
    result = Study(universe=universe, execution={"select": {"top": 1}}, **TIP).run(jobs=1)
    assert result.summary["selection"]["fifths"] == [None] * 5
    assert "Rank IC" in repr(result) and "fifth" not in repr(result)


def test_after_an_update_the_page_gives_todays_equity_though_its_first_market_has_ended(tmp_path):
    rows, members = planted().values()
    first, dates = "s0001", sorted(rows["date"].unique())
    rows = rows[(rows["symbol"] != first) | (rows["date"] < dates[-60])].copy()
    rows.loc[rows["symbol"] == first, "tip"] = -9.0  # It is not held when it ends, so its last order stands.

    def until(date):
        universe = {"frame": rows[rows["date"] <= date], "members": members}
        return Study(universe=universe, execution=FREE | {"compounding": "full"}, **TIP)

    until(dates[-4]).run(tmp_path, jobs=1)
    until(dates[-1]).update(tmp_path, jobs=1)
    summary = json.loads((tmp_path / "summary.json").read_text())
    equity = summary["account"]["equity"]
    assert summary["orders"][0]["capital"] != pytest.approx(equity)
    assert f"on equity of\n<b>{equity:,.0f} " in (tmp_path / "report.html").read_text()
