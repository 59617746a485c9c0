"""The rows that an outcome adds to the tables whose rows stand once they are published."""

from collections.abc import Callable, Iterator, Mapping
from itertools import chain, islice, pairwise
from typing import Any, cast

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import DTypeLike

from ensemble.core.arrays import Ints
from ensemble.core.window import show_date
from ensemble.data.bar_size import naive_times
from ensemble.engine.finished import Rows
from ensemble.engine.sheets import RANK_STEPS
from ensemble.engine.track import UNIVERSE
from ensemble.engine.walk import Walk
from ensemble.evidence.outcome import Outcome
from ensemble.report.explanation import hierarchy_of, stop_rows
from ensemble.store.packing import Piece, packed
from ensemble.store.parts import as_arrow
from ensemble.store.published import Published
from ensemble.store.shown import last_of_each
from ensemble.store.tables import as_json
from ensemble.study.rounding import FORECAST_STEPS, MOST_UNROUNDED, with_figures_rounded, with_outputs_rounded
from ensemble.trading.ledger import Ledger
from ensemble.trading.signals import SIGNALS

SIGNALS_AT_ONCE, WINDOWS_AT_ONCE = 2**17, 2**9
WINDOW_COLUMNS = ["market", "window", "date", "start", "hierarchy"]


def signal_rows(outcome: Outcome, after: Mapping[str, pd.Timestamp] | None = None) -> Iterator[pd.DataFrame]:
    """The table behind signals.csv, with the columns that it does not show, a stretch of dates at a time.

    A market that has a date in `after` gives only its later rows.
    """
    book, after = outcome.book, after or {}
    has_contracts = any(ledger.forecast.rolls for ledger in book.ordered)
    firsts = book.dates.searchsorted(pd.DatetimeIndex(list(after.values()), dtype=book.dates.dtype), "right")
    first_of = dict(zip(after, firsts.tolist(), strict=True))
    markets = []
    for market, walk in outcome.walks.items():
        markets.append(_own_signals(walk, book.ledgers[market], first_of.get(market, 0), has_contracts))

    rows_by_date = np.zeros(len(book.dates), int)
    for own in markets:
        rows_by_date[own["date"]] += 1
    stretches = np.cumsum(rows_by_date) // SIGNALS_AT_ONCE
    bounds = [0, *(np.flatnonzero(np.diff(stretches)) + 1), len(book.dates)]
    cuts = np.array([own["date"].searchsorted(bounds) for own in markets]).T
    for starts, stops in pairwise(cuts):
        counts, spans = stops - starts, list(map(slice, starts.tolist(), stops.tolist()))
        rows = {"market": np.arange(len(markets)).repeat(counts)}
        for name in markets[0]:
            rows[name] = np.concatenate([own[name][span] for own, span in zip(markets, spans, strict=True)])
        order = np.argsort(rows["date"], kind="stable")
        yield _in_words({name: values[order] for name, values in rows.items()}, outcome)


def _in_words(rows: dict[str, np.ndarray], outcome: Outcome) -> pd.DataFrame:
    """The signals, with what the codes of `_own_signals` and each market's number stand for."""
    dates = outcome.book.dates
    stop_of_row, stops = pd.factorize(rows["stopped_on"])
    words = {
        "date": dates[rows["date"]],
        "market": pd.Index(list(outcome.walks))[rows["market"]],
        "signal": pd.Index(SIGNALS)[rows["signal"] + 2],
        "window": rows["window"].astype(int),
        "stopped_on": pd.Index([show_date(dates[stop]) if stop >= 0 else "" for stop in stops])[stop_of_row],
    }
    if "contract" in rows:
        words["contract"] = pd.Index(rows["contract"], dtype="str")
    return pd.DataFrame(dict.fromkeys(["date", "market"]) | rows | words, copy=False)


def output_rows(market: str, walk: Walk, dtype: DTypeLike, after: pd.Timestamp | None = None) -> Piece:
    """One market's outputs. In a universe they are kept only while it is a member."""
    dates, names = cast(pd.DatetimeIndex, walk.score.index), walk.parts
    first = 0 if after is None else int(naive_times(dates).searchsorted(after.to_datetime64(), "right"))
    rows: Rows = slice(first, None)
    if walk.plan.is_universe and not (is_member := walk.is_member)[rows].all():
        is_member[:first] = False
        rows = is_member
    dates = dates[rows]
    values = walk.outputs_of(names, dtype, rows) if len(dates) else np.empty((0, len(names)), dtype)
    return Piece(market, dates, names, values)


def _contracts(ledger: Ledger, places: Ints) -> np.ndarray:
    """The month that one market holds on these of the account's dates. Blank if that is not known."""
    forecast = ledger.forecast
    if forecast.rolls is None:
        return np.full(len(places), "", object)
    rows = ledger.places.searchsorted(places, "right") - 1
    return np.asarray(forecast.rolls.contracts[forecast.rows][rows])


def _own_signals(walk: Walk, ledger: Ledger, first: int, has_contracts: bool) -> dict[str, np.ndarray]:
    """One market's columns, from the account's date number `first` on.

    `date` and `stopped_on` are places among those dates, and `signal` is a code.
    """
    places, stops = ledger.places, stop_rows(ledger)
    columns = {
        "date": places,
        "score": walk.score.to_numpy(),
        "signal": walk.signal.astype(np.int8),
        "position": ledger.positions,
        "window": walk.window_numbers.astype(np.int32),
        "holding": ledger.holdings,
        "stopped_on": np.where(stops >= 0, places[stops], -1).astype(np.int32),
    }
    if walk.plan.is_universe:
        columns["is_member"] = walk.is_member

    if len(dates := ledger.closeout_places):  # A market whose prices ended gets a row that holds nothing.
        rows = places.searchsorted(dates)
        closed: dict[str, Any] = {"date": dates, "window": columns["window"][rows - 1], "stopped_on": -1}
        columns = {name: np.insert(values, rows, closed.get(name, 0)) for name, values in columns.items()}

    if walk.plan.is_universe:
        is_held = (columns["position"] != 0) | (columns["holding"] != 0)
        columns["is_shown"] = columns["is_member"] | is_held | np.append(False, is_held[:-1])
    start = columns["date"].searchsorted(first)
    if start:
        columns = {name: values[start:].copy() for name, values in columns.items()}
    if has_contracts:
        columns["contract"] = _contracts(ledger, columns["date"])
    return columns


class _NewWindows:
    """The windows of one judged walk that have rows beyond those published.

    `last` has the `date` and `window` of its last published row, and that window's `start` and `hierarchy`.
    The `start` is None if the study has been changed since, and a market that joined then has only a `date`.
    """

    def __init__(self, name: str, walk: Walk, last: Mapping[str, Any]) -> None:
        self.name = name
        self.walk = walk
        self.last = last
        self.places = {window.number: place for place, window in enumerate(walk.windows)}
        self.starts = walk.markets.index[[window.start for window in walk.windows]]
        self.dates = walk.score.index
        """Of the new rows."""
        self.numbers = walk.window_numbers
        """The window of each of those, as the walk counts them."""
        self.renumbering = 0
        """What to add to those. Published windows keep their numbers, even if they had another schedule."""
        if last:
            first = self.dates.searchsorted(last["date"], "right")
            own = int(self.numbers[max(first - 1, 0)])
            self.dates, self.numbers = self.dates[first:], self.numbers[first:]
            is_another = "start" in last and last["start"] != self.starts[self.places[own]]
            if last.get("start", "") is None and len(self.numbers):
                own = int(self.numbers[0])
            self.renumbering = int(last["window"] + is_another - own) if "window" in last else 0

    def decisions(self) -> Any:
        if not len(self.numbers):
            return ()
        first = self.numbers[0] if self.last else 0
        if "window" in self.last:
            first = self.last["window"] - self.renumbering + 1
        if (latest := self.numbers[-1]) < first:
            return ()
        log = self.walk.log([window for window in self.walk.windows if first <= window.number <= latest])
        log["window"] += self.renumbering
        decisions = as_arrow(log).drop_columns(["owner", "part", "code"])
        return decisions.add_column(0, "market", pa.repeat(pa.scalar(self.name, pa.large_string()), len(log)))

    def windows(self) -> Iterator[tuple[Any, ...]]:
        """Rows of `WINDOW_COLUMNS`. One that was refitted to something else, as on revised prices, is new."""
        numbers, first_rows = np.unique(self.numbers, return_index=True)
        for own, first_row in zip(numbers.tolist(), first_rows.tolist(), strict=True):
            place, number = self.places[own], own + self.renumbering
            text = as_json({"window": number} | hierarchy_of(self.walk, place)).decode()
            if text != self.last.get("hierarchy"):
                yield self.name, number, self.dates[first_row], self.starts[place], text


class NewRows:
    """What an outcome has beyond what was `published`. Each method gives one table's new rows, in pieces.

    `markets` is how many the study trades, whether their prices have begun or not.
    """

    def __init__(self, outcome: Outcome, published: Published, markets: int) -> None:
        self.outcome = outcome
        self.published = published
        self.is_rounded = markets > MOST_UNROUNDED and not outcome.is_universe
        self.last_dates = published.last_dates if published.record.parts else {}
        last = _last_windows(published)
        self.judged = {
            name: _NewWindows(name, walk, last.get(name, {})) for name, walk in outcome.judged.items()
        }

    def signals(self) -> Iterator[Any]:
        """By date."""
        pieces = self._signals()
        if self.published.record.dropped and (new := list(pieces)):
            flat = _flat_rows(self.published, new[-1]["date"].iloc[-1])
            return iter([as_arrow(pd.concat([*new, flat], ignore_index=True))])
        return map(as_arrow, pieces)

    def _signals(self) -> Iterator[pd.DataFrame]:
        for rows in filter(len, signal_rows(self.outcome, self.last_dates)):
            places, markets = rows["market"].factorize()
            judges = [UNIVERSE] * len(markets) if self.outcome.is_universe else markets
            rows["window"] += np.array([self.judged[name].renumbering for name in judges])[places]
            yield rows

    def outputs(self) -> Iterator[Any]:
        """Market by market. They are most of a wide study's folder, so there they are rounded."""
        walks = self.outcome.walks
        steps = FORECAST_STEPS if self.is_rounded else None
        if self.outcome.is_universe:
            steps = RANK_STEPS
        dtype = np.float32 if steps else np.float64
        slots = max(len(walk.parts) for walk in walks.values())
        return packed(self._outputs(dtype), slots, dtype, steps)

    def _outputs(self, dtype: DTypeLike) -> Iterator[Piece]:
        for market, walk in self.outcome.walks.items():
            piece = output_rows(market, walk, dtype, self.last_dates.get(market))
            if len(piece.dates):
                yield with_outputs_rounded(piece, walk) if self.is_rounded else piece

    def decisions(self) -> Iterator[Any]:
        """A piece for each market, or one for a universe."""
        pieces = filter(len, map(_NewWindows.decisions, self.judged.values()))
        return map(with_figures_rounded, pieces) if self.is_rounded else pieces

    def windows(self) -> Iterator[Any]:
        """Market by market, or for a universe."""
        rows = chain.from_iterable(map(_NewWindows.windows, self.judged.values()))
        while some := list(islice(rows, WINDOWS_AT_ONCE)):
            yield as_arrow(pd.DataFrame(some, columns=WINDOW_COLUMNS))


TABLES: dict[str, Callable[[NewRows], Iterator[Any]]] = {
    "outputs": NewRows.outputs,
    "decisions": NewRows.decisions,
    "windows": NewRows.windows,
}
"""Those that rest on the walks alone. `store.published.EXPORTS` names the files that show them."""


def _flat_rows(published: Published, date: pd.Timestamp) -> pd.DataFrame:
    """A last row that holds nothing, for each dropped market that has none yet."""
    table = published.table("signals")
    assert table is not None
    rows = pd.concat([table.frame(market=name) for name in published.record.dropped])
    last = rows.sort_values("date").drop_duplicates("market", keep="last")
    last = last[((last["holding"] != 0) | (last["position"] != 0)) & (last["date"] < date)]
    return last.assign(date=date, score=0.0, signal=SIGNALS[2], position=0.0, holding=0.0, stopped_on="")


def _last_windows(published: Published) -> dict[str, dict[str, Any]]:
    """For each market, or for the universe, what `_NewWindows` needs to know of its last row."""
    if not published.record.parts:
        return {}
    last: dict[str, dict[str, Any]] = {}
    for market, date, window in published.last_rows.itertuples():
        if market not in published.record.dropped:
            name, own = published.judge_of(market), {"date": date, "window": window}
            last[name] = max(last.get(name, own), own, key=lambda row: (row["date"], row["window"]))
    if (windows := published.table("windows")) is not None:
        latest = last_of_each(windows.read(["market", "start", "hierarchy"]), "market").to_pandas()
        for name, start, hierarchy in latest.itertuples(index=False):
            if name in last:
                last[name] |= {"start": start, "hierarchy": hierarchy}
    if handover := published.record.handover:  # A changed study begins a window of its own.
        changed = pd.Timestamp(handover.after, tz=published.last_date.tz)
        for market, date in published.last_dates.items():
            own = last.setdefault(published.judge_of(market), {"date": date})
            own["date"] = max(own["date"], date)
        for own in last.values():
            if own["date"] <= changed:
                own |= {"start": None, "hierarchy": None}
    return last
