"""Orders against the real account: what it holds, and which orders the user has yet to be given."""

import csv
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ensemble.core.errors import EnsembleError, suggest
from ensemble.core.text import listed
from ensemble.live.arrivals import RECENT_BARS, Suspect
from ensemble.live.revisions import in_lots
from ensemble.store.folder import Publication
from ensemble.store.published import ORDER_COLUMNS
from ensemble.study.config import StudyConfig
from ensemble.trading.account import Book
from ensemble.trading.orders import Order, next_orders

Holdings = str | Path | Mapping[str, float]
LARGEST_ORDER = 3.0
"""As a multiple of the largest recent holding, or of the cap. Turning such a holding around takes 2."""
LARGEST_DEPOSIT = 20.0
"""A larger multiple of the capital so far is more likely a slip of the finger."""
MOST_BYTES = 1_000_000
GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}(,\d{3})+(\.\d*)?")
TYPESET = str.maketrans({"\u2212": "-", "\u00a0": None, "\u202f": None})
"""A true minus sign, and the no-break spaces that part thousands, as many countries' spreadsheets write."""


class OrderDesk:
    """A folder's latest orders, as an update replaces them in its `record`.

    An order is *undelivered* from the moment when it is saved until a command has handed it over, and
    *sent* after that. One that is replaced while undelivered is *overtaken*, and never counts as traded.
    """

    def __init__(self, record: Publication, undelivered: set[str]) -> None:
        self.record, self.undelivered = record, undelivered
        self.issued: list[Order] = []
        """The orders that this update made."""
        self.notes: list[str] = []

    @property
    def latest(self) -> list[Order]:
        """One order for each market. Those that are undelivered are `new`."""
        orders = [Order(**order) for order in self.record.orders]  # Format 1 kept no ids.
        return [replace(order, new=order.id in self.undelivered) for order in orders]

    def issue(
        self,
        book: Book,
        last_dates: Mapping[str, pd.Timestamp],
        holdings: Mapping[str, float] | None,
        capital: float | None,
        splits: Mapping[str, float],
    ) -> None:
        """Replace the orders that the book's rows after `last_dates`, `holdings` or a new `capital` overtake.

        `splits` has what each market's shares were multiplied by since the last orders.
        """
        record, earlier = self.record, {order.market: order for order in self.latest}
        before, sent = record.capital or book.execution.capital, set(record.sent) - self.undelivered
        capital, assumed, kept = capital or before, {}, {}
        for name, order in earlier.items():
            ledger, multiple = book.ledgers[name], splits.get(name, 1.0)
            # Nobody traded an undelivered order, nor the rows between two updates.
            held = order.start if order.new else order.holding
            assumed[name] = in_lots(held * multiple, ledger.forecast.lot)
            if multiple != 1 and held and holdings is None:
                self.notes.append(
                    f"Old prices of '{name}' were rescaled by {1 / multiple:.4g}, as by a split: "
                    f"the order counts your {abs(held):,.12g} shares as {abs(assumed[name]):,.12g}."
                )
            since = ledger.fraction[ledger.position.index >= last_dates[name]]
            if capital == before and not ledger.forecast.in_points and len(np.unique(since)) == 1:
                kept[name] = in_lots(order.holding * multiple, ledger.forecast.lot)

        orders = []
        for order in next_orders(book, holdings or assumed, capital, kept):
            last = earlier[order.market]
            is_same_account = holdings is None and capital == before and order.market not in splits
            if is_same_account and order.date == last.date:
                order = last
            elif order.id not in sent:
                if order.id not in self.undelivered:
                    self.issued.append(order)
                order = replace(order, new=True)
                if last.quantity and last.id in sent and order.start == last.start:
                    self.notes.append(
                        f"The holding of '{order.market}' does not show the order {last.id}. If that is "
                        "still open, cancel it: the new order takes its place."
                    )
            orders.append(order)

        ids = {order.id for order in orders}
        unsent = [order.id for order in earlier.values() if order.new and order.quantity]
        oldest = min(ids).partition("-")[0]  # An id starts with its day.
        self.undelivered = {order.id for order in orders if order.new}
        record.orders = [order.plain() for order in orders]
        record.capital = None if capital == book.execution.capital else capital
        record.sent = sorted({one for one in sent if one >= oldest} | self.undelivered)
        record.overtaken = sorted({*record.overtaken, *unsent} - ids)

    def table(self, dates: Any) -> pd.DataFrame:
        """The issued orders as rows of orders.csv, with dates of this type."""
        rows = [order.plain() | {"source": "live"} for order in self.issued if order.quantity]
        table = pd.DataFrame(rows, columns=ORDER_COLUMNS)
        stamps = pd.to_datetime(table["date"], format="ISO8601", utc=isinstance(dates, pd.DatetimeTZDtype))
        numbers = dict.fromkeys(("quantity", "reference_price", "holding"), float)
        return table.assign(date=stamps).astype({"date": dates, **numbers})


def outsized_orders(
    book: Book, orders: Sequence[Order], last_dates: Mapping[str, pd.Timestamp], capital_before: float
) -> Iterator[Suspect]:
    """Orders far beyond the account's cap, or beyond all that it held in the rows up to `last_dates`."""
    largest = 0.0
    for name, ledger in book.ledgers.items():
        exposure = (ledger.holding * ledger.unit_exposure).abs()
        largest = np.fmax(largest, exposure.loc[: last_dates[name]].tail(RECENT_BARS).max())
    cap = book.execution.max_exposure
    for order in orders:
        if not order.value or order.quantity <= book.ledgers[order.market].forecast.lot:
            continue
        capital = min(order.capital or capital_before, LARGEST_DEPOSIT * capital_before)
        usual, words = (largest, "largest recent holding") if 0 < largest < cap else (cap, "cap on exposure")
        if (multiple := order.value / (usual * capital)) > LARGEST_ORDER:
            sentence = (
                f"'{order.market}': the order to {order.action} {order.quantity:,} is worth "
                f"{order.value:,.0f}, {multiple:,.1f} times the account's {words}. Check the prices, the "
                "holdings and the capital."
            )
            yield Suspect("order", order.market, order.date, sentence)


def read_holdings(given: Holdings, config: StudyConfig) -> dict[str, float]:
    """The shares or contracts held of every traded market, from a mapping or a CSV file.

    A market goes by its name or its ticker. None may be left out: in a file that was cut short, that would
    buy its whole position again.
    """
    if isinstance(given, str | Path):
        origin, rows = str(given), _rows(Path(given))
    else:
        origin, rows = "holdings", iter(dict(given).items())
    names = {plan.execution.terms.ticker or name: name for name, plan in config.plans.items()}
    names |= {name: name for name in config.plans}
    held: dict[str, float] = {}
    for key, amount in rows:
        # Our own CSV files put a quote before a name that looks like a formula.
        if (name := names.get(str(key)) or names.get(str(key).removeprefix("'"))) is None:
            raise EnsembleError(f"{origin}: the study does not trade '{key}'. {suggest(key, names)}")
        if name in held:
            raise EnsembleError(f"{origin}: '{name}' is listed twice. Give its net holding once.")
        held[name] = _whole_lots(amount, config.plans[name].execution.lot or 1, f"{origin}: '{name}'")
    if missing := [name for name in config.plans if name not in held]:
        raise EnsembleError(
            f"{origin}: there is no holding for {listed(missing)}. Write 0 where none is held."
        )
    return held


def _whole_lots(amount: Any, lot: float, origin: str) -> float:
    try:
        units = math.nan if isinstance(amount, bool) else float(amount)
    except (TypeError, ValueError):
        units = math.nan
    if not abs(units) < 1e15:
        raise EnsembleError(
            f"{origin} holds '{amount}', which is no number. Write it as 120, or -120 if short."
        )
    if abs(units / lot - round(units / lot)) > 1e-6:
        raise EnsembleError(
            f"{origin} holds {amount}, but is traded in lots of {lot:g}. Leave out the odd part."
        )
    return units


def _rows(path: Path) -> Iterator[tuple[str, Any]]:
    """Each market and its holding as text, however a broker or a spreadsheet has saved the file."""
    try:
        with path.open("rb") as file:
            content = file.read(MOST_BYTES + 1)
        if len(content) > MOST_BYTES:
            raise EnsembleError(
                f"{path}: it is past the limit of {MOST_BYTES:,} bytes for a file of holdings."
            )
        text = content.decode("utf-16" if content[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig")
        lines = text.strip().splitlines() or [""]
        separator = max(",;\t", key=lines[0].count)
        headings, *rows = ([cell.strip() for cell in row] for row in csv.reader(lines, delimiter=separator))
    except OSError as error:
        raise EnsembleError(f"{path}: cannot be read ({error.strerror}).") from error
    except (UnicodeError, csv.Error) as error:
        raise EnsembleError(f"{path}: it is not CSV text in UTF-8. Save it as that.") from error
    headings = [heading.lower() for heading in headings]
    if not {"market", "holding"} <= set(headings):
        raise EnsembleError(f"{path}: its first line must name the columns `market` and `holding`.")
    for row in filter(any, rows):
        if len(row) != len(headings):
            raise EnsembleError(
                f"{path}: the row of '{row[0]}' does not have {len(headings)} cells, as the first has."
            )
        amount = row[headings.index("holding")].translate(TYPESET)
        if separator == ";" and re.search(r"[.,]\d{3}$", amount) and not re.match(r"-?0", amount):
            raise EnsembleError(
                f"{path}: {amount} could be thousands or a fraction. Write it with no separator."
            )
        if separator == ";":
            amount = amount.replace(",", ".")
        yield row[headings.index("market")], amount.replace(",", "") if GROUPED.fullmatch(amount) else amount
