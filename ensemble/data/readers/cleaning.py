"""From parsed rows to one bar for each time, in order. Whatever is changed goes into the notes."""

import numpy as np
import pandas as pd

from ensemble.core.arrays import Flags, Floats, Ints
from ensemble.core.markets import COLUMNS
from ensemble.core.window import show_date
from ensemble.data.bar_size import FIRST_BARS, is_intraday
from ensemble.data.readers.dates import Stamps
from ensemble.data.readers.days import Times
from ensemble.data.readers.table import Unreadable, counted

Values = dict[str, Floats]
RANGE = ("open", "high", "low")


def clean(
    stamps: Stamps, values: Values, fields: Values, lines: Ints, zone: str | None, notes: list[str]
) -> pd.DataFrame:
    values = _adjusted(values, notes)
    priced = ~np.isnan(values["close"])
    _note(notes, "Dropped {} with no close", ~priced, stamps.local)
    offset = None if stamps.offset is None else stamps.offset[priced]
    times, utc = _on_one_clock(stamps.local[priced], offset, lines[priced], zone, notes)
    order = _in_order(times, notes)
    times, rows = times[order], np.flatnonzero(priced)[order]
    standard = {name: values[name] for name in COLUMNS if name in values}
    block = np.array([column[rows] for column in (standard | fields).values()])
    if (repeated := _repeats(times, block[: len(standard)], lines[rows])).any():
        _note(notes, "Merged {} that repeated another", repeated, times)
        times, block = times[~repeated], block[:, ~repeated]
    bars = dict(zip(standard | fields, block, strict=True))
    _blank_zeros(bars, times, notes)
    index = pd.DatetimeIndex(times, name="date")
    return pd.DataFrame(block.T, index.tz_localize("UTC") if utc else index, list(bars), copy=False)


def _note(notes: list[str], what: str, rows: Flags, times: Times) -> None:
    if rows.any():
        first = show_date(pd.Timestamp(times[rows].min()))
        notes.append(f"{what.format(counted(int(rows.sum()), 'row'))}, the first on {first}.")


def _adjusted(values: Values, notes: list[str]) -> Values:
    if "adj_close" not in values:
        return values
    adjusted = values["adj_close"]
    if "close" not in values:
        if any(name in values for name in RANGE):
            notes.append("Left out the open, high and low, which cannot be adjusted without the raw close.")
        return {name: values[name] for name in values if name not in RANGE} | {"close": adjusted}
    close = values["close"]
    if np.array_equal(close, adjusted, equal_nan=True):
        return values
    notes.append("Adjusted the prices for dividends and splits, by the adjusted close.")
    base = np.where(close == 0, np.nan, close)
    scaled = {
        name: np.where(adjusted == close, values[name], values[name] / base * adjusted)
        for name in RANGE
        if name in values
    }
    return values | scaled | {"close": adjusted}


def _on_one_clock(
    local: Times, offset: Times | None, lines: Ints, zone: str | None, notes: list[str]
) -> tuple[Times, bool]:
    """Intraday times in UTC where the zone is known, and whether it is. Longer bars keep local dates."""
    if offset is None and zone is None:
        return local, False
    times = local if offset is None else local - offset
    if is_intraday(np.unique(np.sort(times, kind="stable")[: 50 * FIRST_BARS])[:FIRST_BARS]):
        return (_to_utc(local, lines, str(zone)) if offset is None else times), True
    if offset is None or zone is None:
        return local, False
    notes.append(f"Dates are those in {zone}.")
    there = pd.DatetimeIndex(times, tz="UTC").tz_convert(zone).tz_localize(None).to_numpy()
    return np.where(local == local.astype("M8[D]"), local, there), False  # midnight only labels a date


def _to_utc(local: Times, lines: Ints, zone: str) -> Times:
    step = -1 if local[0] > local[-1] else 1
    index = pd.DatetimeIndex(local[::step])
    try:
        return index.tz_localize(zone, ambiguous="infer").tz_convert(None).to_numpy()[::step]
    except ValueError:
        row = int(index.tz_localize(zone, ambiguous="NaT", nonexistent="NaT").isna().argmax())
        problem = f"the clocks change in {zone} at {index[row]}, so that time came twice or not at all."
        remedy = "Check the timezone, or export the times in UTC."
        raise Unreadable(f"{problem} {remedy}", int(lines[::step][row])) from None


def _in_order(times: Times, notes: list[str]) -> Ints:
    if (times[1:] < times[:-1]).any():
        newest_first = (times[1:] <= times[:-1]).all()
        notes.append(
            "Turned round: the newest bar came first." if newest_first else "Sorted the rows by time."
        )
    return np.argsort(times, kind="stable")


def _repeats(times: Times, block: Floats, lines: Ints) -> Flags:
    repeated = np.zeros(len(times), bool)
    repeated[1:] = times[1:] == times[:-1]
    rows = np.flatnonzero(repeated)
    this, last = block[:, rows], block[:, rows - 1]
    for row in rows[((this != last) & ~(np.isnan(this) & np.isnan(last))).any(axis=0)][:1]:
        raise Unreadable(
            f"{show_date(pd.Timestamp(times[row]))} is a duplicate of line {lines[row - 1]}, with other "
            "values. Remove the wrong row. If the rows are different markets or times of day, name the "
            "symbol or time column in 'columns'; if the clocks went back, set 'timezone'.",
            int(lines[row]),
        )
    return repeated


def _blank_zeros(bars: Values, times: Times, notes: list[str]) -> None:
    """Vendors write 0 for a price they lack. It is real only once the market has been down to zero."""
    positive = np.logical_and.accumulate((bars["close"] > 0) & ~(bars.get("low", bars["close"]) < 0))
    for name in RANGE:
        if name in bars:
            zero = positive & (bars[name] == 0)
            bars[name][zero] = np.nan
            _note(notes, f"Took the {name} of 0 as missing in {{}}", zero, times)
