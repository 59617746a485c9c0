"""Finding the bars that a typed date means, among an output folder's signals."""

import datetime as dt
from pathlib import Path

import pandas as pd

from ensemble.core.errors import EnsembleError, suggest
from ensemble.store.tables import read_table

CLOCK = len("2024-03-15 09:30:00")


def signals_at(path: Path, date: str | dt.date, market: str | None) -> pd.DataFrame:
    """Each market's signal at that time. A day alone means the day's last bar.

    `written` is the date as the file has it, `row` its place in its market, and `bars` how many matched.
    """
    signals = read_table(path)
    # Dates with a time zone are read as UTC, but a day is meant as the file writes it.
    signals["written"] = pd.read_csv(path, usecols=["date"], dtype=str, encoding="utf-8")["date"]
    signals["row"] = signals.groupby("market").cumcount()
    if market is not None:
        if market not in (traded := list(signals["market"].unique())):
            raise EnsembleError(f"{path.parent}: '{market}' was not traded. {suggest(market, traded)}")
        signals = signals[signals["market"] == market]
    times, wanted = _comparable(signals, _parsed(date))
    found = signals[times == wanted]
    if found.empty:
        nearest = signals["written"].iloc[int((times - wanted).abs().argmin())]
        raise EnsembleError(
            f"{path.parent}: there is no signal on {date}. The nearest is on {nearest}. "
            f"Signals run from {signals['written'].iloc[0]} to {signals['written'].iloc[-1]}."
        )
    found = found.assign(bars=found.groupby("market")["date"].transform("size"))
    return found.drop_duplicates("market", keep="last")


def _parsed(date: str | dt.date) -> dt.date:
    text = str(date).strip()
    try:
        is_day = len(text) <= len("2024-03-15")
        return dt.date.fromisoformat(text) if is_day else dt.datetime.fromisoformat(text)
    except ValueError:
        raise EnsembleError(
            f"'{text}' is not a date. Write it as 2024-03-15, or for one bar of a day as 2024-03-15T09:30."
        ) from None


def _comparable(signals: pd.DataFrame, wanted: dt.date) -> tuple[pd.Series, pd.Timestamp]:
    """The signals' times and the wanted one, on the same clock and to the same precision."""
    stamp = pd.Timestamp(wanted)
    if stamp.tz and signals["date"].dt.tz:
        return signals["date"], stamp
    local = pd.to_datetime(signals["written"].str[:CLOCK], format="ISO8601")
    if isinstance(wanted, dt.datetime) and not local.equals(local.dt.normalize()):
        return local, stamp.tz_localize(None)
    return local.dt.normalize(), stamp.tz_localize(None).normalize()
