"""From a file's rows to one market's bars: one for each time, in order. Every change goes into the notes.

Nothing is mended that could move a price in time. Rows out of order, conflicting duplicates and dates whose
day and month a spreadsheet has swapped are refused, since each can put a later price on an earlier date.
"""

import datetime as dt
import re
import reprlib
from contextlib import suppress
from functools import lru_cache

import numpy as np
import pandas as pd
import pyarrow as pa

from ensemble.core.arrays import Flags, Floats, Ints, Times
from ensemble.core.markets import COLUMNS
from ensemble.core.text import counted
from ensemble.core.window import show_date
from ensemble.data.bar_size import FIRST_BARS, is_intraday, weekday
from ensemble.data.readers.actions import UNADJUSTED, adjust, states_price_paid, with_actions
from ensemble.data.readers.dates import Stamps, read_stamps
from ensemble.data.readers.days import days_of, one_bar_a_day
from ensemble.data.readers.layout import Layout, close_of
from ensemble.data.readers.numbers import RANGE, Values
from ensemble.data.readers.rolls import (
    DAILY_PRINT,
    has_multiple_prices,
    is_adjusted_prices,
    with_roll_fields,
    with_yearly_carry,
    without_roll_gaps,
)
from ensemble.data.readers.symbols import rows_of
from ensemble.data.readers.table import SAMPLE, Column, Unreadable, looks_like_date, matches
from ensemble.data.source import Source

WEEK = np.timedelta64(7, "D")
SHORTEST_PAGE = 5
"""Days in the shortest stretch that is taken for a download of its own, joined to others out of turn."""


def dated_rows(
    layout: Layout, source: Source, before: dt.date | None, of_all: bool = False
) -> tuple[Stamps, list[str]]:
    """The lines and times of this market's rows, or with `of_all` of every market's, and notes on the others.

    A row whose date cannot be read is refused, unless it follows rows that have run up to `before`. Then
    it lies in the part that is not to be read, and the rows above it are all that count.
    """
    notes: list[str] = []
    try:
        own = _bar_rows(layout, notes)
        if "symbol" in layout and not of_all:
            own &= rows_of(layout["symbol"], own, source.symbol)
        time = layout["time"].only(own) if "time" in layout else None
        return read_stamps(layout["date"].only(own), time, source.date_format, notes), notes
    except Unreadable as error:
        if before and error.line:
            above = {role: column.only(column.lines < error.line) for role, column in layout.items()}
            with suppress(Unreadable):
                stamps, notes = dated_rows(above, source, before)
                is_later = stamps.from_date(before, source.zone)
                if not is_later.all() and is_later[-1]:
                    return stamps, notes
        raise


def _bar_rows(layout: Layout, notes: list[str]) -> Flags:
    """Which rows are bars, and not blanks, repeated headers or footers."""
    date, close = layout["date"], close_of(layout)
    keep = date.has_digit()
    _drop_footer(date, close, keep)
    if keep.all():
        return keep
    undated_price = ~keep & close.has_digit()
    among_bars = np.logical_or.accumulate(keep[::-1])[::-1]
    date.refuse(
        undated_price & among_bars, "is not a date, but its row has a price. Correct or remove the row."
    )
    skipped = undated_price | (~keep & matches(date.cells.cast(pa.string()), r"\S"))
    for row in np.flatnonzero(skipped)[:1]:
        first = f"line {date.lines[row]}, {reprlib.repr(date.cells[row].as_py() or '')}"
        notes.append(f"Skipped {counted(int(skipped.sum()), 'line')} with no date, the first being {first}.")
    return keep


def _drop_footer(date: Column, close: Column, keep: Flags) -> None:
    """Unmark last rows such as 'Downloaded on 2 May 2024', which have figures but are no bars."""
    for row in np.flatnonzero(keep)[:-SAMPLE:-1] if date.is_text else ():
        text, price = date.cells[row].as_py(), str(close.cells[row].as_py())
        is_prose = re.search(r"^\W*[^\W\d]{4}|[^\W\d]{3} +[^\W\d]{2}", text)
        is_figure = re.fullmatch(r"[-\d.e+ ]+", text)
        if looks_like_date(text) or is_figure or (re.search(r"\d", price) and not is_prose):
            return
        keep[row] = False


def clean(
    stamps: Stamps,
    values: Values,
    fields: Values,
    source: Source,
    close_heading: str,
    notes: list[str],
    tests_dates: bool = True,
) -> pd.DataFrame:
    """The bars, adjusted and oldest first, with the fields after the standard columns.

    Rows with no close are dropped, and rows that repeat another are merged. The index is in UTC where the
    bars are intraday and their zone is known, and is otherwise as the file has it. Without `tests_dates`,
    another market of the same file has shown that its days and months are not swapped.
    """
    is_paid_stated = states_price_paid(fields)
    fields = with_actions(fields, values["close"] if {"close", "adj_close"} <= values.keys() else None)
    values = _adjusted(values, notes)
    standard = {name: values[name] for name in COLUMNS if name in values}
    priced = ~np.isnan(values["close"])
    _note(notes, "Dropped {} with no close", ~priced, stamps.local)
    times, utc = _on_one_clock(stamps.only(priced), source.zone, notes)

    order = np.argsort(times, kind="stable")
    times, rows = times[order], np.flatnonzero(priced)[order]
    block = np.empty((len(standard | fields), len(rows)))
    for column, in_order in zip((standard | fields).values(), block, strict=True):
        in_order[:] = column[rows]
    if (repeated := _repeats(times, block[: len(standard)], stamps.lines[rows])).any():
        _note(notes, "Merged {} that repeated another", repeated, times)
        times, rows, block = times[~repeated], rows[~repeated], block[:, ~repeated]
    if tests_dates:
        refuse_swapped_dates(stamps.local[rows], values["close"][rows])
    _check_order(times, stamps.lines[rows], source.sort, notes)

    bars: Values = dict(zip(standard | fields, block, strict=True))
    _blank_zeros(bars, times, notes)
    is_close_named = "close" in (source.columns or {})
    is_multiple = has_multiple_prices(bars)
    is_pysystemtrade = is_multiple or is_adjusted_prices(close_heading, stamps.local[rows])
    if is_multiple:
        bars = with_yearly_carry(bars, source.prices, notes)
        if not is_close_named:
            bars = without_roll_gaps(bars, times, source.prices, notes)
    elif source.prices == "percent" and not is_close_named and not is_paid_stated:
        bars = adjust(bars, times, close_heading, notes)
    if len(times) and (is_pysystemtrade if source.daily is None else source.daily):
        days = days_of(stamps.only(rows), source.zone)
        bars, times = one_bar_a_day(bars, days, notes, weekends=not is_pysystemtrade)
        times = times + DAILY_PRINT * is_pysystemtrade
        utc = False
    if is_multiple and not is_close_named and source.prices == "points":
        bars = with_roll_fields(bars)
    index = pd.DatetimeIndex(times, tz="UTC" if utc else None, name="date")
    names = sorted(bars, key=lambda name: name not in (*COLUMNS, UNADJUSTED))
    return bars_frame(np.array([bars[name] for name in names]), index, tuple(names))


def bars_frame(values: Floats, index: pd.Index, columns: tuple[str, ...]) -> pd.DataFrame:
    """The frame of these (columns, bars), which it does not copy."""
    return pd.DataFrame(values.T, index, _labels(columns).view(), copy=False)


@lru_cache(maxsize=64)
def _labels(names: tuple[str, ...]) -> pd.Index:
    """Made once for all the markets that have them, as an index of text is slow to make and first search."""
    return pd.Index(names)


def _note(notes: list[str], what: str, rows: Flags, times: Times) -> None:
    """Say what was done to these rows, if there are any, with their count in place of `{}`."""
    if rows.any():
        first = show_date(pd.Timestamp(times[rows].min()))
        notes.append(f"{what.format(counted(int(rows.sum()), 'row'))}, the first on {first}.")


def _adjusted(values: Values, notes: list[str]) -> Values:
    """With the adjusted close as the close, and each other price times adjusted close / close."""
    if "adj_close" not in values:
        return values
    adjusted, ranged = values["adj_close"], values.keys() & set(RANGE)
    if "close" not in values:
        if ranged:
            notes.append("Left out the open, high and low, which cannot be adjusted without the raw close.")
        return {name: values[name] for name in values.keys() - ranged} | {"close": adjusted}
    close = values["close"]
    if not np.array_equal(close, adjusted, equal_nan=True):
        notes.append("Adjusted the prices for dividends and splits, by the adjusted close.")
    base = np.where(close == 0, np.nan, close)
    scaled = {
        name: np.where(adjusted == close, values[name], values[name] / base * adjusted) for name in ranged
    }
    return values | scaled | {"close": adjusted}


def _on_one_clock(stamps: Stamps, zone: str | None, notes: list[str]) -> tuple[Times, bool]:
    """Intraday times in UTC where the zone is known, and whether it is. Longer bars keep local dates."""
    lines, local, offset = stamps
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
    """Local times, oldest or newest first, in UTC. Their order places the hour that comes twice."""
    step = -1 if local[0] > local[-1] else 1
    index = pd.DatetimeIndex(local[::step])
    try:
        return index.tz_localize(zone, ambiguous="infer").tz_convert(None).to_numpy()[::step]
    except ValueError:
        row = int(index.tz_localize(zone, ambiguous="NaT", nonexistent="NaT").isna().argmax())
        problem = f"the clocks change in {zone} at {index[row]}, so that time came twice or not at all."
        remedy = "Check the timezone, or export the times in UTC."
        raise Unreadable(f"{problem} {remedy}", int(lines[::step][row])) from None


def _check_order(times: Times, lines: Ints, sort: bool, notes: list[str]) -> None:
    """Given the lines of the sorted bars, refuse any order but forward or backward, whole or in pages.

    A row out of place usually has a wrong date, and sorting would move its price into the past or future.
    """
    forward = np.diff(lines) > 0
    if forward.all():
        return
    written = np.argsort(lines)
    pages = np.split(times[written], np.flatnonzero(np.abs(np.diff(written)) > 1) + 1)
    if not forward.any():
        notes.append("Turned round: the newest bar came first.")
    elif sort or all(len(np.unique(page.astype("M8[D]"))) >= SHORTEST_PAGE for page in pages):
        notes.append("Sorted the rows by time.")
    else:
        rising = np.diff(written) > 0
        at = int(np.argmax(rising != (rising.mean() >= 0.5)))
        before, this = (show_date(pd.Timestamp(time)) for time in times[written[at : at + 2]])
        raise Unreadable(
            f"{this} follows {before}, so the rows are out of order. Look for a mistyped date, or for days "
            "and months that a spreadsheet has swapped, which no date_format can undo. If every date is "
            "right, sort the rows or let them be sorted.",
            int(lines[written[at + 1]]),
            "sort: true",
        )


def refuse_swapped_dates(times: Times, closes: Floats) -> None:
    """Refuse a year whose dates make more sense with day and month exchanged wherever the day is up to 12.

    A spreadsheet set to another country leaves dates so. Once sorted, such a file holds prices from
    months ahead, which any rule that fades a jump can trade.
    """
    dates = times.astype("M8[D]")
    last_of_day = np.diff(dates, append=np.datetime64("NaT", "D")) != np.timedelta64(0, "D")
    dates, closes = dates[last_of_day], closes[last_of_day]
    if not len(dates):
        return
    # Looking a month up is far quicker than converting each date. All count from 0.
    first_year, last_year = dates.min().astype("M8[Y]"), dates.max().astype("M8[Y]")
    month_starts = np.arange(first_year, last_year + 1, dtype="M8[M]").astype("M8[D]")
    months = month_starts.searchsorted(dates, "right") - 1
    years = months // 12
    month = months - 12 * years
    day = (dates - month_starts[months]).astype(int)
    swappable = day < 12
    swapped = np.where(swappable, month_starts.take(12 * years + day, mode="clip") + month, dates)
    sign = None
    if len(dates) > 12 and swappable.all() and years[0] != years[-1]:  # monthly or quarterly, if swapped
        bunched = len(np.unique(month)) <= 4 and np.median(np.diff(dates)) < WEEK
        sign = "each year's bars are bunched in the first 12 days of a few months" if bunched else None
    year = np.cumsum(years != np.append(years[:1], years[:-1]))
    strays = _strays(year, weekday(dates), weekday(swapped), swappable)
    for number, own_strays in enumerate(strays.tolist()):
        if not (sign or own_strays[0]) and own_strays[1] >= 3:  # As they are, the dates keep to its week.
            continue
        rows = np.arange(*year.searchsorted([number, number + 1]))
        sign = sign or _sign_of_swapping(
            dates[rows], swapped[rows], swappable[rows], closes[rows], *own_strays
        )
        if sign:
            row = rows[np.argmax(dates[rows] != swapped[rows])]
            raise Unreadable(
                f"days and months seem to be swapped wherever the day is 12 or less, as a spreadsheet set to "
                f"another country leaves them: {sign}, and {dates[row]} would be {swapped[row]}. Neither "
                "date_format nor sorting can undo that. Download the file again, and use it as it comes."
            )


def _strays(year: Ints, weekdays: Ints, if_swapped: Ints, swappable: Flags) -> Ints:
    """(years, 2): the bars on weekdays that no sure date of their year falls on, as they are and swapped."""
    years = int(year.max(initial=-1)) + 1
    is_shut = np.ones((years, 7), bool)
    is_shut[year[~swappable], weekdays[~swappable]] = False
    counts = [np.bincount(year[is_shut[year, days]], minlength=years) for days in (weekdays, if_swapped)]
    return np.column_stack(counts)


def _sign_of_swapping(
    dates: Times, swapped: Times, swappable: Flags, closes: Floats, strays: int, strays_if_swapped: int
) -> str | None:
    """What shows, in one year's dates, that the swapped ones are the true ones."""
    doubtful = int(swappable.sum())
    if doubtful < 6 or len(dates) - doubtful < 10:
        return None
    if strays >= 3 and strays > 4 * strays_if_swapped:
        return f"{strays} bars fall on weekends or other days on which it is otherwise shut"
    gaps, gaps_if_swapped = np.diff(dates), np.diff(np.sort(swapped))
    if (gaps > 2 * WEEK).sum() >= 2 and (gaps_if_swapped < WEEK).all():
        return "it has gaps of weeks that would close"
    # A market that never shuts shows it by its prices. Ranks keep one wild bar from deciding.
    levels, ranks = np.unique(closes, return_inverse=True)
    path, path_if_swapped = np.abs(np.diff(ranks)).sum(), np.abs(np.diff(ranks[np.argsort(swapped)])).sum()
    chance = 4 / np.sqrt(doubtful)  # well beyond what reordering takes off the path of pure noise
    if len(levels) > len(dates) / 4 and path_if_swapped < (1 - chance) * path:
        return "its prices jump back and forth on those days only"
    return None


def _repeats(times: Times, block: Floats, lines: Ints) -> Flags:
    """Which of the sorted rows repeat the one before. One with the same time and other prices is refused."""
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
