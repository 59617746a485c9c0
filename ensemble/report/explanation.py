"""Why a signal was what it was, from the output folder alone."""

import datetime as dt
import json
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ensemble.core.errors import EnsembleError, suggest
from ensemble.report.explained_bar import ExplainedBar
from ensemble.report.tree import Explanation
from ensemble.store.folder import Folder, reading
from ensemble.store.parts import unpacked
from ensemble.store.published import Published
from ensemble.store.tables import read_table


def explain(folder: str | Path, date: str | dt.date, market: str | None = None) -> Explanation:
    """The signal of that date as a tree, from the meta-goal down to the components' values.

    A day alone means the day's last bar. For a portfolio it covers the whole and every market, unless
    `market` names one.
    """
    with reading(Path(folder)) as opened:
        published = Published.of(opened)
        traded = published.record.markets
        if market is not None and market not in traded:
            raise EnsembleError(f"{folder}: '{market}' was not traded. {suggest(market, traded)}")
        signals = _signals_at(published, folder, date, market)
        trees = [bar.tree(alone=len(traded) == 1) for bar in _bars(published, folder, signals)]
        if market is not None or len(traded) == 1:
            return trees[0]
        notes = _about_the_whole(opened, signals, traded)
    return Explanation("portfolio", f"The portfolio on {signals[-1]['written']}", notes=notes, parts=trees)


def _signals_at(
    published: Published, folder: str | Path, date: str | dt.date, market: str | None
) -> list[Any]:
    """Each market's signal at that time, with its date as `written` in the files, and how many `bars` fit."""
    table, only = published.table("signals"), {} if market is None else {"market": market}
    assert table is not None
    dates = pd.DatetimeIndex(table.frame(["date"], **only)["date"].unique()).sort_values()
    is_daily = dates.tz is None and dates.is_normalized

    def written(stamp: pd.Timestamp) -> str:
        return f"{stamp:%Y-%m-%d}" if is_daily else str(stamp)

    times, wanted = _comparable(dates, _parsed(date), is_daily)
    if (matching := dates[times == wanted]).empty:
        nearest = dates[int(np.abs((times - wanted).to_numpy()).argmin())]
        raise EnsembleError(
            f"{folder}: there is no signal on {date}. The nearest is on {written(nearest)}. "
            f"Signals run from {written(dates[0])} to {written(dates[-1])}."
        )
    found = table.frame(date=(matching[0], matching[-1]), **only).sort_values("date", kind="stable")
    found["bars"] = found.groupby("market")["date"].transform("size")
    last = {row["market"]: row | {"written": written(row["date"])} for row in found.to_dict("records")}
    return [last[name] for name in published.record.markets if name in last]


def _parsed(date: str | dt.date) -> dt.date:
    text = str(date).strip()
    try:
        is_day = len(text) <= len("2024-03-15")
        return dt.date.fromisoformat(text) if is_day else dt.datetime.fromisoformat(text)
    except ValueError:
        raise EnsembleError(
            f"'{text}' is not a date. Write it as 2024-03-15, or for one bar of a day as 2024-03-15T09:30."
        ) from None


def _comparable(
    dates: pd.DatetimeIndex, wanted: dt.date, is_daily: bool
) -> tuple[pd.DatetimeIndex, pd.Timestamp]:
    """The signals' times and the wanted one, on the same clock and to the same precision."""
    stamp = pd.Timestamp(wanted)
    if stamp.tz and dates.tz:
        return dates, stamp
    if isinstance(wanted, dt.datetime) and not is_daily:
        return dates.tz_localize(None), stamp.tz_localize(None)
    return dates.tz_localize(None).normalize(), stamp.tz_localize(None).normalize()


def _bars(published: Published, folder: str | Path, signals: list[Any]) -> list[ExplainedBar]:
    windows, decisions, outputs = map(published.table, ("windows", "decisions", "outputs"))
    bars = []
    for signal in signals:
        own = {"market": signal["market"], "window": signal["window"]}
        fitted = [] if windows is None else windows.read(**own).to_pylist()
        fitted = [window for window in fitted if window["date"] <= signal["date"]]
        row = (
            None if outputs is None else unpacked(outputs.read(market=signal["market"], date=signal["date"]))
        )
        if not fitted or row is None:
            raise EnsembleError(f"{folder} has no record of how that signal came about. Run the study again.")
        decided = [] if decisions is None else decisions.read(**own).to_pylist()
        values = row.iloc[0].dropna().to_dict() if len(row) else {}
        bars.append(ExplainedBar(signal, json.loads(fitted[-1]["hierarchy"]), decided, values))
    return bars


def _about_the_whole(folder: Folder, signals: list[Any], traded: list[str]) -> list[str]:
    held = {signal["market"]: signal["position"] for signal in signals}
    positions = ", ".join(f"{market} {position:+z.2f}" for market, position in held.items())
    notes = [f"Positions, sized together: {positions}."]
    if shut := [market for market in traded if market not in held]:
        notes.append(f"No signal, and so no change, for: {', '.join(shut)}.")
    if folder.is_ours("returns.csv"):
        returns = read_table(folder.path / "returns.csv")
        for net in returns["net"][returns["date"] == max(signal["date"] for signal in signals)]:
            notes.append(f"The whole made {net:+z.2%} on this bar, after costs.")
    return notes
