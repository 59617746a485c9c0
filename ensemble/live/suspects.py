"""What a person must look at before an order goes out: a suspect bar, or an order out of all proportion."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from ensemble.core.window import show_date
from ensemble.data.bad_bars import bad_bars, future_bars, large_moves
from ensemble.data.bar_size import naive_times
from ensemble.data.problems import Problem, on_bars
from ensemble.data.readers import Reading
from ensemble.trading.account import Book
from ensemble.trading.orders import Order

LONGEST_CLOSURE = np.timedelta64(14, "D")
"""No holiday shuts an exchange for as long. A mistyped month or year leaps further."""
RECENT_BARS, JUDGED_BY = 1000, 500
LARGEST_ORDER = 3.0
"""As a multiple of the largest recent holding, or of the cap. Turning such a holding around takes 2."""
LARGEST_DEPOSIT = 20.0
"""A larger multiple of the capital so far is more likely a slip of the finger."""


@dataclass(frozen=True)
class Suspect:
    """A reason to hold rows back until a file is mended, or `date` is accepted."""

    kind: str
    """`order`, `date`, or a kind of bad bar, such as `jump` or `split`."""
    market: str
    date: str
    sentence: str

    def __str__(self) -> str:
        return self.sentence


def suspect_bars(
    reading: Reading,
    after: pd.Timestamp,
    accepted: Collection[str] = (),
    corrected: Iterable[pd.Timestamp] = (),
) -> list[Suspect]:
    """Among the bars later than `after`, and among the old ones that the vendor has just `corrected`."""
    name, origin, index = reading.name, reading.source.origin, reading.bars.index
    is_new = naive_times(index) > after.tz_localize(None).to_datetime64()
    new, changed = (set(map(show_date, dates)) for dates in (index[is_new], corrected))
    if not new and not changed:
        return []
    if not changed and not future_bars(index[-1:]).any():  # New bars are judged by the last few before them.
        reading = replace(reading, bars=reading.bars.iloc[-len(new) - JUDGED_BY :])
        index = reading.bars.index
    found: dict[str, Suspect] = {}
    for problem in (*bad_bars(reading), *large_moves(reading), *on_bars("date", name, index, _leaps(index))):
        watched = new | changed if problem.stops else new
        for date in sorted(watched.intersection(problem.dates)):
            if problem.kind == "date":
                words = f"Its dates leap to {date}, as they would if one were mistyped."
            else:
                words = Problem(problem.kind, name, (date,)).sentence
            if not date.startswith((*accepted, *reading.source.accept)):
                found.setdefault(date, Suspect(problem.kind, name, date, f"'{name}' ({origin}): {words}"))
    return list(found.values())


def suspect_last_bars(readings: Iterable[Reading], accepted: Collection[str] = ()) -> list[Suspect]:
    """Among each market's very last bar, on which `run` publishes a row without holding it back."""
    longer = (reading for reading in readings if len(reading.bars) > 1)
    return [one for reading in longer for one in suspect_bars(reading, reading.bars.index[-2], accepted)]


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


def _leaps(index: pd.Index) -> np.ndarray:
    """Bars that come after a far longer pause than the market's own."""
    steps = np.diff(naive_times(index))
    if not len(steps):
        return np.zeros(len(index), bool)
    return np.append(False, steps > max(LONGEST_CLOSURE, 2.5 * np.median(steps[-RECENT_BARS:])))
