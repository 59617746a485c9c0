"""What the real account holds, from a mapping, a file of the user's own or a broker's export."""

import datetime as dt
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from ensemble.core.errors import EnsembleError, suggest
from ensemble.core.text import listed
from ensemble.data.readers.headings import key
from ensemble.data.readers.lists import read_list, refusing
from ensemble.data.readers.table import Unreadable
from ensemble.live.corporate_actions import whole_lots_of
from ensemble.live.symbols import CONTRACT_HEADINGS, SYMBOL_HEADINGS, Symbols, refuse_unread_side, sign_of
from ensemble.study.config import StudyConfig
from ensemble.trading.orders import Order

GivenHoldings = str | Path | Mapping[str, float | Mapping[str, float]]
NEEDED = {
    "market": SYMBOL_HEADINGS,
    "holding": (
        "holding",
        "quantity",
        "qty",
        "qtyquantity",
        "position",
        "netposition",
        "pos",
        "shares",
        "units",
    ),
}
OPTIONAL = {
    "side": ("side", "longshort", "ls", "direction", "marketposition", "buysell", "bs"),
    "contract": CONTRACT_HEADINGS,
}
LARGEST_HOLDING = 1e15


class _Row(NamedTuple):
    symbol: str
    amount: Any
    contract: str = ""


@dataclass
class Holdings:
    """The shares or contracts held of every traded market, in whole lots, and negative when short."""

    units: dict[str, float] = field(default_factory=dict)
    months: dict[str, dict[str | None, float]] = field(default_factory=dict)
    """What makes up each market's `units`, by delivery month. None stands for a month that is not stated."""
    unlisted: list[str] = field(default_factory=list)
    """Traded markets that a broker's export leaves out, as it does where none is held. They count as 0."""
    others: list[str] = field(default_factory=list)
    """Positions that the study does not trade."""
    notes: list[str] = field(default_factory=list)

    def lookalike(self, ticker: str) -> str | None:
        """Another position whose name begins as this one's does, as ESH4 and ES, or VOD and VOD.L."""
        for other in self.others:
            shorter, longer = sorted((key(other), key(ticker)), key=len)
            if shorter and longer.startswith(shorter):
                return other
        return None


def read_holdings(given: GivenHoldings, config: StudyConfig, last_orders: Sequence[Order] = ()) -> Holdings:
    """The holdings that were given. A market goes by its name or its ticker.

    A future may have a row for each delivery month, or in a mapping `{"2024-03": 2}` for its holding.
    A list of the user's own may leave no traded market out: cut short, it would buy a whole position again.
    A market that has one of the `last_orders` but has been dropped is known too, until it is closed.
    """
    with_months = [order.market for order in last_orders if order.contract]
    names = Symbols(config, {order.market: order.ticker for order in last_orders}, with_months)
    if isinstance(given, str | Path):
        origin = str(given)
        rows, is_export = _file_rows(Path(given), names)
    else:
        origin = "holdings"
        rows = []
        for symbol, amounts in dict(given).items():
            by_month = amounts or {"": 0} if isinstance(amounts, Mapping) else {"": amounts}
            rows += [_Row(str(symbol), amount, str(month)) for month, amount in by_month.items()]
        is_export = False

    held = Holdings()
    year = int(max((order.date for order in last_orders), default=str(dt.date.today()))[:4])
    for symbol, amount, contract in rows:
        name = names.market_of(symbol)
        if name is None:
            held.others.append(symbol)
            continue
        with refusing(origin):
            month = names.month_of(symbol, contract, year)
        months = held.months.setdefault(name, {})
        if month in months:
            remedy = (
                "Give each month once, under `contract`."
                if name in names.with_months
                else "Give its net holding once."
            )
            raise EnsembleError(f"{origin}: '{name}' is listed twice. {remedy}")
        months[month] = units = _as_number(amount, f"{origin}: '{name}'")
        if name in config.plans:
            lot = config.plans[name].execution.lot or 1
            months[month] = whole_lots_of(units, lot)
            if abs(units - months[month]) > 1e-6 * lot:
                held.notes.append(
                    f"'{name}' is traded in lots of {lot:g}, so its {units:,.12g} count as "
                    f"{months[month]:,.12g}, and the rest is left alone."
                )
        held.units[name] = sum(months.values())

    held.unlisted = [name for name in config.plans if name not in held.units]
    if held.unlisted and not is_export:
        hint = ""
        if held.others:
            hint = f" The study does not trade '{held.others[0]}'. {suggest(held.others[0], names.exact)}"
        raise EnsembleError(
            f"{origin}: there is no holding for {listed(held.unlisted)}. Write 0 where none is held.{hint}"
        )
    if is_export:
        held.units = dict.fromkeys(names.exact.values(), 0.0) | held.units
    for order in last_orders:  # What a renamed market holds is counted under its new name, and only there.
        if order.market not in config.plans and names.market_of(order.ticker or order.market) != order.market:
            held.units.setdefault(order.market, 0.0)
    if held.unlisted:
        held.notes.append(f"{origin} does not list {listed(held.unlisted)}, so none is taken to be held.")
    if held.others:
        held.notes.append(f"The study does not trade {listed(held.others)}, which it leaves alone.")
    return held


def _file_rows(path: Path, names: Symbols) -> tuple[list[_Row], bool]:
    """Each position's symbol and amount, without cash, totals and footers; and whether a broker wrote it."""
    with refusing(str(path)):
        table = read_list(path, NEEDED, OPTIONAL)
        traded, rows = [], list[_Row]()
        for entry in table.entries:
            symbol = entry.cells["market"]
            if names.market_of(symbol) is not None:
                traded.append(entry)
            elif symbol and any(map(str.isdigit, entry.cells["holding"])):
                rows.append(_Row(symbol, entry.cells["holding"]))
        holdings = table.numbers("holding", traded)
        refuse_unread_side(traded, holdings)
        for entry, units in zip(traded, holdings, strict=True):
            symbol = entry.cells["market"]
            if not entry.is_even:
                raise Unreadable(f"the row of '{symbol}' has more or fewer cells than headings.", entry.line)
            side = entry.cells["side"]
            if side and units and sign_of(side) is None:
                raise Unreadable(f"the side of '{symbol}' is '{side}'. Write long or short.", entry.line)
            if sign_of(side) == -1:
                units = -abs(units)
            amount = entry.cells["holding"] if math.isnan(units) else units
            rows.append(_Row(symbol, amount, entry.cells["contract"]))
    return rows, table.headings["market"] != "market"


def _as_number(amount: Any, origin: str) -> float:
    try:
        units = math.nan if isinstance(amount, bool) else float(amount)
    except (TypeError, ValueError):
        units = math.nan
    if not abs(units) < LARGEST_HOLDING:
        raise EnsembleError(
            f"{origin} holds '{amount}', which is no number. Write it as 120, or -120 if short."
        )
    return units
