"""Orders against the real account, and which of them the user has yet to be given."""

import csv
import math
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from ensemble.core.errors import EnsembleError, suggest
from ensemble.core.text import listed
from ensemble.live.continued import in_lots
from ensemble.store.folder import Publication
from ensemble.store.published import ORDER_COLUMNS, Published
from ensemble.study.config import StudyConfig
from ensemble.trading.account import Book
from ensemble.trading.orders import Order, next_orders


@dataclass(frozen=True, eq=False)
class OrderDesk:
    """A folder's latest orders, as an update replaces them."""

    record: Publication
    undelivered: set[str]
    """The ids of those that no command has handed over yet."""
    issued: list[Order] = field(default_factory=list)
    """Those that this update made."""
    is_changed: bool = False
    """Whether it made an order to send, or changed the capital."""
    notes: list[str] = field(default_factory=list)

    @cached_property
    def latest(self) -> list[Order]:
        """One for each market."""
        orders = [Order(**order) for order in self.record.orders]
        return [replace(order, new=order.id in self.undelivered) for order in orders]

    def issue(
        self,
        book: Book,
        published: Published,
        holdings: Mapping[str, float] | None,
        capital: float | None,
        splits: Mapping[str, float],
    ) -> Self:
        """Replace the orders that the book's new rows, the real `holdings` or a new `capital` overtake.

        `splits` has what each market's shares were multiplied by since the last orders.
        """
        before = self.record.capital or book.execution.capital
        capital, earlier = capital or before, {order.market: order for order in self.latest}
        assumed, kept, notes = {}, {}, []
        for name, order in earlier.items():
            ledger, multiple = book.ledgers[name], splits.get(name, 1.0)
            lot = ledger.forecast.execution.lot
            # Nobody traded an undelivered order, nor the rows between two updates.
            held = order.start if order.new else order.holding
            assumed[name] = in_lots(held * multiple, lot)
            if multiple != 1 and held and holdings is None:
                notes.append(
                    f"Old prices of '{name}' were rescaled by {1 / multiple:.4g}, as by a split: "
                    f"the order counts your {abs(held):,.12g} shares as {abs(assumed[name]):,.12g}."
                )
            since = ledger.fraction[ledger.position.index >= published.last_dates[name]]
            if capital == before and not ledger.forecast.in_points and len(np.unique(since)) == 1:
                kept[name] = in_lots(order.holding * multiple, lot)

        orders, issued = [], []
        for order in next_orders(book, holdings or assumed, capital, kept):
            last = earlier[order.market]
            is_same_account = holdings is None and capital == before and order.market not in splits
            if is_same_account and order.date == last.date:
                order = last
            elif order.id not in self.sent:
                if order.id not in self.undelivered:
                    issued.append(order)
                order = replace(order, new=True)
                if last.quantity and last.id in self.sent and order.start == last.start:
                    notes.append(
                        f"The holding of '{order.market}' does not show the order {last.id}. If that is "
                        "still open, cancel it: the new order takes its place."
                    )
            orders.append(order)

        ids, unsent = {order.id for order in orders}, [o.id for o in self.latest if o.new and o.quantity]
        oldest = min(ids).partition("-")[0]  # An id starts with its day.
        record = self.record.model_copy(
            update={
                "orders": [order.plain() for order in orders],
                "capital": None if capital == book.execution.capital else capital,
                "sent": sorted({one for one in self.sent if one >= oldest} | {o.id for o in orders if o.new}),
                "overtaken": sorted({*self.record.overtaken, *unsent} - ids),
            }
        )
        is_changed = capital != before or any(order.quantity for order in issued)
        return type(self)(record, {order.id for order in orders if order.new}, issued, is_changed, notes)

    @cached_property
    def sent(self) -> set[str]:
        """The ids of recent orders that were delivered."""
        return set(self.record.sent) - self.undelivered

    def table(self, dates: Any) -> pd.DataFrame:
        """The issued orders as rows of orders.csv, with dates of this type."""
        rows = [order.plain() | {"source": "live"} for order in self.issued if order.quantity]
        table = pd.DataFrame(rows, columns=ORDER_COLUMNS)
        stamps = pd.to_datetime(table["date"], format="ISO8601", utc=isinstance(dates, pd.DatetimeTZDtype))
        numbers = dict.fromkeys(("quantity", "reference_price", "holding"), float)
        return table.assign(date=stamps).astype({"date": dates, **numbers})


Holdings = str | Path | Mapping[str, float]
MOST_BYTES = 1_000_000
GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}(,\d{3})+(\.\d*)?")


def read_holdings(given: Holdings, config: StudyConfig) -> dict[str, float]:
    """The shares or contracts held of every traded market, from a mapping or a CSV file.

    A market goes by its name or its ticker. None may be left out: in a file that was cut short, that would
    buy its whole position again.
    """
    is_file = isinstance(given, str | Path)
    origin = str(given) if is_file else "holdings"
    markets = config.sections.markets
    names = {markets[name].ticker or name: name for name in config.plans} | {
        name: name for name in config.plans
    }
    held: dict[str, float] = {}
    for key, amount in _rows(Path(given)) if isinstance(given, str | Path) else dict(given).items():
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


def _rows(path: Path) -> Iterator[tuple[str, str]]:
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
        amount = row[headings.index("holding")]
        if separator == ";" and re.search(r"[.,]\d{3}$", amount) and not re.match(r"-?0", amount):
            raise EnsembleError(
                f"{path}: {amount} could be thousands or a fraction. Write it with no separator."
            )
        if separator == ";":
            amount = amount.replace(",", ".")
        yield row[headings.index("market")], amount.replace(",", "") if GROUPED.fullmatch(amount) else amount
