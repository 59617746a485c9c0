"""Real fills: read as brokers export them, kept once, and set beside the study's."""

import numpy as np
import pandas as pd
import pytest
from live_desk import bars, contents
from live_portfolio import by_market, describe, holdings_of
from live_portfolio import four as four

from ensemble import EnsembleError, Study
from ensemble.live.fill_files import read_fills
from ensemble.live.fill_matching import matched
from ensemble.live.holdings import read_holdings
from ensemble.live.symbols import Symbols
from ensemble.store.tables import read_table

CONFIG = Study({"spy": {"frame": bars(1), "ticker": "SPY"}, "tlt": bars(2)}, ["spy", "tlt"]).config
EXPORTS = {
    "own": "date,market,quantity,price,commission\n2024-03-15,spy,1200,510.25,1\n2024-03-15,tlt,-7,93.5,\n",
    "titles and cash": (
        '"Transactions for account ...123"\n'
        '"Date","Action","Symbol","Quantity","Price","Fees & Comm","Amount"\n'
        '"03/15/2024","Buy","SPY","1,200","$510.25","$1.00","-$612,301.00"\n'
        '"03/15/2024","Cash Dividend","SPY","","","","$12.00"\n"03/15/2024","Buy","QQQ","3","$400.00","",""\n'
        '"03/15/2024","Sell Short","TLT","7","$93.50","","$654.50"\nTransactions Total,"","","","","","-$1"\n'
    ),
    "negative commission": (
        "Symbol,TradeDate,Buy/Sell,Quantity,TradePrice,IBCommission\n"
        "SPY,20240315,BUY,1200,510.25,-1\nTLT,20240315,SELL,-7,93.5,\n"
    ),
    "orders with limits": (
        "symbol;side;qty;filled_qty;price;filled_avg_price;filled_at;fee\nSPY;buy;1500;1200;515;510,25;"
        "15.03.2024 09:30;1\nTLT;sell;9;0;90;;;\nTLT;sell;7;7;90;93,50;15.03.2024 09:31;\n"
    ),
}


def read(tmp_path, text):
    (tmp_path / "fills.csv").write_text(text, encoding="utf-8-sig")
    return read_fills(tmp_path / "fills.csv", Symbols(CONFIG, {}), in_utc=False)


@pytest.mark.parametrize("text", EXPORTS.values(), ids=EXPORTS)
def test_an_export_reads_as_a_clean_file_does(tmp_path, text):
    fills, notes = read(tmp_path, text)
    assert fills["date"].dt.normalize().tolist() == [pd.Timestamp("2024-03-15")] * 2
    rows = fills[["market", "quantity", "price", "commission"]].fillna(0).to_numpy().tolist()
    assert rows == [["spy", 1200, 510.25, 1], ["tlt", -7, 93.5, 0]]
    assert ("QQQ" in text) == any("'QQQ'" in note for note in notes)


@pytest.mark.parametrize(
    ("row", "words"),
    [
        ("03/04/2024,spy,1,510,", "could be .* Write dates as"),
        ("2124-03-15,spy,1,510,", "in the future"),
        ("2024-03-15,spy,1,,", "is no price"),
        ("2024-03-15,spy,ten,510,", "is no quantity"),
        ("2024-03-15,spy,-1,510,buy", "negative for a purchase"),
        ("2024-03-15,spy,1,200,510,buy", "more or fewer cells"),
    ],
)
def test_a_doubtful_fill_is_refused_with_its_line(tmp_path, row, words):
    with pytest.raises(EnsembleError, match=f"fills.csv:2: .*{words}"):
        read(tmp_path, f"date,market,quantity,price,side\n{row}\n")


def test_a_holding_of_an_unknown_side_is_not_taken_for_long(tmp_path):
    (tmp_path / "held.csv").write_text("Symbol,Side,Quantity\nSPY,Verkauf,5\n")
    with pytest.raises(EnsembleError, match="the side of 'SPY' is 'Verkauf'"):
        read_holdings(tmp_path / "held.csv", CONFIG)


def filled(desk, orders, bar, worse_bps=0):
    """Each order at that bar's open."""
    fills = []
    for order in orders:
        quantity = order.holding - order.start
        price = desk.prices[order.market]["open"].iloc[bar] * (1 + np.sign(quantity) * worse_bps / 1e4)
        fills.append({"date": desk.date(bar), "market": order.market, "quantity": quantity, "price": price})
    return fills


def test_fills_at_the_assumed_cost_make_the_studys_profit_through_a_dividend_and_a_change(four):
    orders, fills = four.first.orders, []
    for bar in range(300, 307):
        fills += filled(four, orders, bar, worse_bps=10)
        if bar == 303:
            describe(four, "abce")
        four.deliver(bar + 1)
        done = four.update(fills=fills, change=bar == 303)
        orders = done.orders
        if bar <= 302:
            assert done.real.profit == pytest.approx(done.real.study_profit, abs=1e-6)
        if bar == 303:  # The study sells at the close, and the real account at the next open.
            prices = four.prices["d"]
            assert not any("cannot be read" in note for note in done.notes)
            gap = by_market(done)["d"].start * (prices["open"].iloc[304] - prices["close"].iloc[303])
    real = done.real
    assert real.profit == pytest.approx(real.study_profit + gap, abs=0.5)
    assert (real.first, real.unfilled, real.unordered) == (four.date(299), [], [])
    for market in real.slippage[:3]:
        assert (market.slippage_bps, market.paid) == pytest.approx((10, market.assumed))

    saved = (four.out / "fills.csv").read_bytes()
    assert len(four.table("fills")) == sum(fill["quantity"] != 0 for fill in fills)
    four.prices["a"] *= 0.99
    four.deliver(307)
    assert four.update(fills=four.out / "fills.csv").real.profit == pytest.approx(real.profit)
    assert (four.out / "fills.csv").read_bytes() == saved


def test_strays_are_listed_and_the_profit_is_the_brokers(four):
    four.deliver(301)
    done = four.update(holdings=dict.fromkeys("abcd", 0), capital=50_000)
    a, _, c, d = filled(four, done.orders, 301)
    half = c | {"quantity": c["quantity"] // 2, "commission": 2.5}
    extra = d | {"quantity": -np.sign(d["quantity"]) * 3, "price": 101.0}
    fills = pd.DataFrame([a, half, d, extra, extra, a | {"date": "2019-05-01"}])
    four.deliver(302)
    done = four.update(
        fills=fills, holdings=fills[:5].groupby("market")["quantity"].sum().to_dict() | {"b": 0}
    )
    assert [(one.market, one.filled) for one in done.real.unfilled] == [("b", 0), ("c", half["quantity"])]
    assert [(one.market, one.filled) for one in done.real.unordered] == [("d", extra["quantity"])] * 2
    closes = fills["market"][:5].map({name: own["close"].iloc[301] for name, own in four.prices.items()})
    assert done.real.profit == pytest.approx((fills["quantity"] * (closes - fills["price"])).sum() - 2.5)
    assert done.real.study_profit == pytest.approx(four.table("returns")["net"].iloc[-1] * 50_000)
    assert "Left out 1 fill" in " ".join(done.notes)

    # The same again, with ids and a commission that came late; then one more, which undo withdraws.
    before = contents(four.out)["fills.csv"]
    again = fills.assign(id=list("uvwxyz"), commission=[1, 2.5, None, None, None, None])
    assert four.update(fills=again).real.profit == pytest.approx(done.real.profit - 1)
    assert four.update(fills=[extra] * 3).real.fills == 6
    four.update(undo=True)
    assert len(four.table("fills")) == 5 == len(before.splitlines()) - 1
    four.run()
    assert len(read_table(max((four.out / "replaced").glob("fills-*")))) == 5


def test_a_fill_before_its_bar_gets_its_slippage_when_the_bar_comes(four):
    four.update(fills=filled(four, four.first.orders, 300, worse_bps=25), holdings=holdings_of(four.first))
    assert four.table("fills")["slippage_bps"].isna().all()
    four.deliver(301)
    four.update()
    np.testing.assert_allclose(four.table("fills")["slippage_bps"], 25)


@pytest.mark.parametrize("was_filled", [False, True])
def test_fills_tell_a_rejected_order_from_a_list_that_was_cut_short(four, was_filled):
    four.deliver(301)
    first = four.update(holdings=dict.fromkeys("abcd", 0))
    if not was_filled:  # A second call on that evening counts the open orders as filled.
        four.update(holdings=holdings_of(first))
    four.deliver(302)
    rows = [f"{name},{units}" for name, units in holdings_of(first).items() if name != "a"]
    four.write("held.csv", "\n".join(["Symbol,Quantity", *rows]))
    fills = filled(four, first.orders[not was_filled :], 301)
    done = four.update(holdings=four.home / "held.csv", fills=fills)
    assert done.status == ("suspect" if was_filled else "trade")


def test_a_side_under_an_unknown_heading_makes_no_sale_a_purchase(tmp_path):
    text = "Time,Symbol,{},Qty,Price\n2024-03-15,SPY,Sell,4,510\n"
    assert read(tmp_path, text.format("B/S")).fills["quantity"].tolist() == [-4]
    with pytest.raises(EnsembleError, match="'Sell' under 'Type'"):
        read(tmp_path, text.format("Type"))
    with pytest.raises(EnsembleError, match="'Sell' under 'Type'"):
        read_holdings(tmp_path / "fills.csv", CONFIG)


def test_a_fill_in_another_unit_is_left_out_and_holds_no_order_back(four):
    first, *others = filled(four, four.first.orders, 300)
    four.deliver(301)
    done = four.update(fills=[first | {"price": first["price"] / 100}, *others])
    assert (done.status, done.real.fills) == ("trade", 3)
    assert any("Left out 1 fill of 'a'" in note for note in done.notes)


DAYS = dict(zip(("mon", "tue", "wed"), pd.date_range("2024-03-04", periods=3), strict=True))
# Each day's order as its start and quantity; the fills as their day, quantity and id; the orders they answer.
MATCHES = {
    "half filled": ([(0, 6), (3, 3)], [("tue", 3, "")], ["mon"]),
    "half filled twice": ([(0, 6), (3, 6), (6, 3)], [("tue", 3, ""), ("wed", 3, "")], ["mon", "tue"]),
    "the first of two pieces": ([(0, 6), (6, 3)], [("tue", 3, "")], ["mon"]),
    "rejected, then filled in the evening": ([(0, 6), (0, 3)], [("tue", 3, "")], ["tue"]),
    "rejected, then half filled": ([(0, 2), (0, 5), (2, 3)], [("wed", 2, "")], ["tue"]),
    "two orders at one open": ([(0, 3), (3, 9)], [("wed", 1, ""), ("wed", 9, "")], ["mon", "tue"]),
    "named": ([(0, 3), (3, 6)], [("wed", 3, "tue")], ["tue"]),
    "at once, but one a day late": ([(0, 3), (3, 6)], [("tue", 3, ""), ("tue", 6, "")], ["mon", "tue"]),
}


@pytest.mark.parametrize("case", MATCHES)
def test_a_fill_goes_to_the_order_that_the_holdings_show_it_filled(case):
    given, done, answered = MATCHES[case]
    orders = pd.DataFrame(given, columns=["start", "quantity"], dtype=float).assign(
        market="corn", contract=""
    )
    orders = orders.assign(id=list(DAYS)[: len(given)], date=list(DAYS.values())[: len(given)])
    fills = pd.DataFrame(done, columns=["date", "quantity", "id"]).assign(market="corn", contract="")
    fills["date"] = fills["date"].map(DAYS)
    none_saved = fills.assign(order="", unordered=0.0)[:0]
    found = matched(fills, none_saved, orders, fills_at_once=case.startswith("at once"))
    assert found["order"].tolist() == answered
    assert not found["unordered"].any()
