"""The rows that an outcome adds to the tables whose rows stand once they are published."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd

from ensemble.core.arrays import Flags, Ints, shift
from ensemble.engine.track import UNIVERSE
from ensemble.engine.walk import Walk
from ensemble.evidence.outcome import Outcome
from ensemble.report.explanation import hierarchy_of, stop_dates
from ensemble.store.parts import as_arrow, packed
from ensemble.store.published import Published
from ensemble.store.tables import as_json
from ensemble.trading.ledger import Ledger
from ensemble.trading.signals import SIGNALS

MOST_IN_FULL = 20
"""The most markets whose outputs are saved in double precision."""


def signal_rows(outcome: Outcome) -> pd.DataFrame:
    """The table behind signals.csv, market by market, with the columns that the file does not show."""
    columns = defaultdict(list)
    for market, walk in outcome.walks.items():
        for name, values in _own_signals(walk, outcome.book.ledgers[market]).items():
            columns[name].append(values)
    counts = list(map(len, columns["date"]))
    rows = {name: np.concatenate(pieces) for name, pieces in columns.items()}
    words = {
        "market": pd.Index(list(outcome.walks)).repeat(counts),
        "signal": pd.Index(SIGNALS)[rows["signal"] + 2],
    }
    if any(ledger.forecast.rolls for ledger in outcome.book.ordered):
        ledgers = (outcome.book.ledgers[market] for market in outcome.walks)
        contracts = np.concatenate(list(map(_contracts, ledgers, columns["date"])))
        words["contract"] = pd.Index(contracts, dtype="str")
    dates = outcome.book.dates[rows.pop("date")]
    return pd.DataFrame({"date": dates, "market": words["market"], **rows, **words}, copy=False)


def output_rows(walk: Walk, after: pd.Timestamp | None = None) -> pd.DataFrame:
    """One market's outputs. In a universe they are kept only while it is a member, in single precision."""
    dates = walk.score.index
    is_kept = np.ones(len(dates), bool) if after is None else np.asarray(dates > after)
    if walk.plan.is_universe:
        is_kept &= walk.is_member
    outputs = walk.outputs_of(walk.parts, np.float32 if walk.plan.is_universe else float, is_kept)
    return pd.DataFrame(outputs, dates[is_kept], walk.parts, copy=False)


def _contracts(ledger: Ledger, places: Ints) -> np.ndarray:
    """The month that one market holds on these of the account's dates. Blank if that is not known."""
    forecast = ledger.forecast
    if forecast.rolls is None:
        return np.full(len(places), "", object)
    rows = ledger.marks.quotes.places[ledger.market].searchsorted(places, "right") - 1
    return np.asarray(forecast.rolls.contracts[forecast.rows][rows])


def _own_signals(walk: Walk, ledger: Ledger) -> dict[str, np.ndarray]:
    """One market's columns. `date` is a place among the account's dates, and `signal` is a code."""
    quotes = ledger.marks.quotes
    columns = {
        "date": quotes.places[ledger.market],
        "score": walk.score.to_numpy(),
        "signal": walk.signal.astype(int),
        "position": ledger.positions,
        "window": walk.window_numbers,
        "holding": ledger.holding.to_numpy(),
        "stopped_on": stop_dates(ledger).to_numpy(),
    }
    if walk.plan.is_universe:
        columns["is_member"] = walk.is_member

    if len(ledger.closeouts):  # A market whose prices ended gets one more row, which holds nothing.
        dates = quotes.dates.searchsorted(ledger.closeouts)
        places = columns["date"].searchsorted(dates)
        closed: dict[str, Any] = {"date": dates, "window": columns["window"][places - 1], "stopped_on": ""}
        columns = {name: np.insert(values, places, closed.get(name, 0)) for name, values in columns.items()}

    if walk.plan.is_universe:
        is_held = (columns["position"] != 0) | (columns["holding"] != 0)
        was_held = shift(is_held.astype(float), 1, 0.0) > 0
        columns["is_shown"] = columns["is_member"] | is_held | was_held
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
        self.starts = {window.number: walk.markets.index[window.start] for window in walk.windows}
        self.numbers = pd.Series(walk.window_numbers, walk.score.index)
        """The window of each new row, as the walk counts them."""
        self.renumbering = 0
        """What to add to those. Published windows keep their numbers, even if they had another schedule."""
        if last:
            first = self.numbers.index.searchsorted(last["date"], "right")
            own = int(self.numbers.iloc[max(first - 1, 0)])
            self.numbers = self.numbers.iloc[first:]
            is_another = last.get("start", self.starts[own]) != self.starts[own]
            if last.get("start", "") is None and len(self.numbers):
                own = int(self.numbers.iloc[0])
            self.renumbering = int(last["window"] + is_another - own) if "window" in last else 0

    def decisions(self) -> Any:
        if self.numbers.empty:
            return ()
        first = self.numbers.iloc[0] if self.last else 0
        if "window" in self.last:
            first = self.last["window"] - self.renumbering + 1
        if (latest := self.numbers.iloc[-1]) < first:
            return ()
        decisions = self.walk.decisions
        new = decisions[decisions["window"].between(first, latest)]
        numbered = new.assign(window=new["window"] + self.renumbering, market=self.name)
        return as_arrow(numbered[["market", *decisions.columns]])

    def windows(self) -> Any:
        """A window that was refitted to something else, as on revised prices, is entered again."""
        places = list(self.starts)
        rows = []
        for date, own in self.numbers.drop_duplicates().items():
            number = own + self.renumbering
            text = as_json({"window": number} | hierarchy_of(self.walk, places.index(own))).decode()
            if text != self.last.get("hierarchy"):
                rows.append((self.name, number, date, self.starts[own], text))
        return as_arrow(pd.DataFrame(rows, columns=["market", "window", "date", "start", "hierarchy"]))


class NewRows:
    """What an outcome has beyond what was `published`. Each method gives one table's new rows, in pieces."""

    def __init__(self, outcome: Outcome, published: Published) -> None:
        self.outcome = outcome
        self.published = published
        self.last_dates = published.last_dates if published.record.parts else {}
        last = _last_windows(published)
        self.judged = {
            name: _NewWindows(name, walk, last.get(name, {})) for name, walk in outcome.judged.items()
        }

    def signals(self) -> Iterator[Any]:
        """All markets' in one piece."""
        rows = signal_rows(self.outcome)
        places, markets = rows["market"].factorize()
        judges = [UNIVERSE] * len(markets) if self.outcome.is_universe else markets
        rows["window"] += np.array([self.judged[name].renumbering for name in judges])[places]
        if self.last_dates:
            lasts = pd.Index([self.last_dates.get(name) for name in markets], dtype=rows["date"].dtype)
            is_published: Flags = np.asarray(rows["date"] <= lasts[places])
            rows = rows[~is_published]
        if len(rows) and self.published.record.dropped:
            rows = pd.concat([rows, _flat_rows(self.published, rows["date"].max())], ignore_index=True)
        yield as_arrow(rows)

    def outputs(self) -> Iterator[Any]:
        """A piece for each market. They are most of a wide study's folder, so there they are rounded."""
        is_wide = self.outcome.is_universe or len(self.outcome.walks) > MOST_IN_FULL
        for market, walk in self.outcome.walks.items():
            rows = output_rows(walk, self.last_dates.get(market))
            if len(rows):
                yield packed(market, rows, np.float32 if is_wide else np.float64)

    def decisions(self) -> Iterator[Any]:
        """A piece for each market, or one for a universe."""
        return map(_NewWindows.decisions, self.judged.values())

    def windows(self) -> Iterator[Any]:
        """The same."""
        return map(_NewWindows.windows, self.judged.values())


TABLES: dict[str, Callable[[NewRows], Iterator[Any]]] = {
    "signals": NewRows.signals,
    "outputs": NewRows.outputs,
    "decisions": NewRows.decisions,
    "windows": NewRows.windows,
}
"""`store.published.EXPORTS` names the files that show them."""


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
    for market, rows in published.rows.items():
        name = published.judge_of(market)
        own = {"date": rows.index[-1], "window": rows["window"].iloc[-1]}
        last[name] = max(last.get(name, own), own, key=lambda row: (row["date"], row["window"]))
    if (windows := published.table("windows")) is not None:
        latest = windows.frame(["market", "start", "hierarchy"]).drop_duplicates("market", keep="last")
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
