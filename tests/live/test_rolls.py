"""Updates through rolls: each is ordered, and what the account really holds is moved into the right month."""

import pandas as pd
import pytest
from contract_files import CONTRACTS, RULE, futures_study, write_contracts

from ensemble import EnsembleError, Study, explain
from ensemble.data.contracts import load_contracts
from ensemble.data.source import Source
from ensemble.live.holdings import read_holdings
from ensemble.report.rolls import rolls_table

EVE, ROLL, AFTER = "2019-04-18", "2019-04-19", "2019-04-22"
"""Corn leaves May for July at the close of `ROLL`."""


class Account:
    def __init__(self, folder, until, names=("corn",)):
        self.folder, self.names, self.out = folder, names, folder / "out"
        self.study = futures_study(folder, names, until, base=dict.fromkeys(names, 1.0), max_exposure=9)
        self.first = self.study.run(jobs=1, out=self.out)

    def update(self, date, **options):
        for name in self.names:
            write_contracts(self.folder / name, CONTRACTS[name], date, since=date)
        return self.study.update(self.out, jobs=1, **options)

    def table(self, name):
        return pd.read_csv(self.out / f"{name}.csv")


@pytest.fixture
def corn(tmp_path):
    account = Account(tmp_path, "2019-04-17")
    [account.last] = account.update(EVE).orders
    assert account.last.holding > 2
    return account


def trades(done):
    return [(order.contract, order.start, order.holding) for order in done.orders if order.new]


def test_daily_updates_through_rolls_equal_one_run(tmp_path):
    names, dates = ("corn", "crude"), pd.bdate_range("2019-04-09", "2019-04-22").astype(str)
    live = Account(tmp_path / "live", dates[0], names)
    for date in dates[1:]:
        live.update(date)
    whole = Account(tmp_path / "whole", dates[-1], names)
    for name in ("signals", "returns"):
        pd.testing.assert_frame_equal(live.table(name), whole.table(name), check_exact=True)
    orders = live.table("orders")
    pd.testing.assert_frame_equal(orders.drop(columns="source"), whole.table("orders").drop(columns="source"))
    assert set(orders[orders["source"] == "live"].groupby("market")["contract"].nunique()) == {2}


def test_a_roll_is_announced_and_then_ordered_once(corn):
    held = corn.last.holding
    assert (corn.last.next_contract, corn.last.next_roll) == ("2019-07", ROLL)
    assert f"roll into 2019-07 on {ROLL}" in corn.last.sentence
    done = corn.update(ROLL)
    assert done.status == "trade"
    assert trades(done) == [("2019-05", held, 0), ("2019-07", 0, done.added["holding"].item())]
    closes = [CONTRACTS["corn"][month]["close"][ROLL] for month in ("2019-05", "2019-07")]
    assert [order.reference_price for order in done.orders] == closes
    again = corn.update(ROLL)
    assert (again.status, again.orders) == ("idle", done.orders)


def test_explain_and_the_report_name_the_month_and_the_coming_roll(corn):
    corn.update(ROLL)
    tree = str(explain(corn.out, ROLL))
    assert "of 2019-07" in tree
    assert "rolls from 2019-05" in tree
    assert "roll into 2019-09 on 2019-06-19" in tree
    row = rolls_table(corn.first.outcome).loc["corn"]
    assert row[["Month held", "Next month", "Roll on"]].tolist() == ["2019-05", "2019-07", ROLL]


def test_a_skipped_evening_still_rolls(corn):
    done = corn.update(AFTER)
    assert trades(done) == [("2019-05", corn.last.holding, 0), ("2019-07", 0, done.added["holding"].iloc[-1])]


def test_a_half_filled_roll_and_a_forgotten_month_are_moved_forward(corn, tmp_path):
    corn.update(ROLL)
    file = tmp_path / "held.csv"
    file.write_text("Symbol,Quantity\ncornH19,1\nCORNK9,2\ncorn Jul19,3\ncornN9 C450,7\n")
    done = corn.update(AFTER, holdings=file, accept=[f"holdings:{AFTER}"])
    assert trades(done) == [
        ("2019-03", 1, 0),
        ("2019-05", 2, 0),
        ("2019-07", 3, done.added["holding"].item()),
    ]
    assert "may be in delivery" in done.orders[0].sentence


def test_holdings_must_say_whether_a_roll_filled(corn, tmp_path):
    held = corn.update(ROLL).orders[-1].holding
    [suspect] = corn.update(AFTER, holdings={"corn": held}).suspects
    assert "no month" in suspect.sentence
    file = tmp_path / "held.csv"
    file.write_text(f"market,contract,holding\ncorn,soon,{held}\n")
    with pytest.raises(EnsembleError, match="no delivery month"):
        corn.update(AFTER, holdings=file)
    done = corn.update(AFTER, holdings={"corn": {"2019-05": corn.last.holding}})
    assert [month for month, *_ in trades(done)] == ["2019-05", "2019-07"]


def test_without_the_next_file_it_warns_and_then_closes(corn):
    folder, may = corn.folder / "corn", {"2019-05": CONTRACTS["corn"]["2019-05"]}
    for file in folder.iterdir():
        if file.name > "Day_X_20190500.csv":
            file.unlink()
    holdings = []
    for date in (ROLL, AFTER, "2019-04-23"):
        write_contracts(folder, may, date)
        done = corn.study.update(corn.out, jobs=1)
        assert any("2019-07, has no price" in note for note in done.notes)
        holdings.append(done.orders[-1].holding)
    assert holdings[0] and holdings[1] and not holdings[2]

    # The late file has the missed days too, and the published rows stay in May.
    done = corn.update("2019-04-24")
    assert done.signals["contract"].tolist()[-3:] == ["2019-05", "2019-05", "2019-07"]
    assert trades(done) == [("2019-07", 0, done.added["holding"].item())]


def test_expired_files_may_be_put_away_between_rolls(corn):
    corn.update(ROLL)
    for file in (corn.folder / "corn").iterdir():
        if file.name < "Day_X_20190500.csv":
            file.unlink()
    done = corn.update(AFTER)
    assert (len(done.added), done.revisions) == (1, [])


@pytest.mark.parametrize("row", ["corn,20-Feb-19", "corn May14'19 @CBOT,", "corn 14MAY19,"])
def test_a_day_of_expiry_is_never_taken_for_the_month(tmp_path, row):
    config = futures_study(tmp_path, ["corn"], "2017-02-01").config
    file = tmp_path / "held.csv"
    file.write_text(f"Symbol,Expiry,Quantity\n{row},3\ncornN19,,2\n")
    with pytest.raises(EnsembleError, match="no delivery month"):
        read_holdings(file, config)
    file.write_text(f"Symbol,Expiry,Quantity,contract\n{row},3,2029-05\ncorn May14'19 450 CALL,,2,\n")
    assert read_holdings(file, config).months == {"corn": {"2029-05": 3}}


def test_a_roll_that_anything_holds_back_calls_a_person(corn):
    done = corn.update(AFTER, capital=1e9)
    assert [suspect.kind for suspect in done.suspects] == ["capital", "roll"]
    assert corn.update(AFTER).suspects == []


def test_a_back_adjusted_future_goes_over_to_its_contracts_under_a_new_name(tmp_path):
    def study(name, **files):
        execution = {"capital": 500_000, "base": {name: 1.0}, "max_exposure": 9}
        return Study(
            markets={name: {"point_value": 50, "ticker": "ZC", **files}}, execution=execution, **RULE
        )

    pattern = write_contracts(tmp_path / "corn", CONTRACTS["corn"], EVE)
    bars = load_contracts("corn", Source(contracts=pattern)).bars
    bars[["close"]][:-1].to_csv(tmp_path / "corn.csv")
    out = tmp_path / "out"
    [last] = study("corn", path=tmp_path / "corn.csv", prices="points").run(out, jobs=1).orders
    with pytest.raises(EnsembleError, match="new name"):
        study("corn", contracts=pattern).update(out, change=True, jobs=1)
    done = study("maize", contracts=pattern).update(
        out, change=True, holdings={"ZCK19": last.holding}, jobs=1
    )
    assert [(order.name, order.start) for order in done.orders if order.start] == [
        ("maize 2019-05", last.holding)
    ]
