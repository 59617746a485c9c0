"""A column of dates, and perhaps one of times, as the local time and UTC offset of every row.

A whole column is read in one way: under each order of day, month and year that its first cell allows, and
exactly one order must fit every row. pandas is not left to guess, since it reads 20200102 as 1970, 65 as
2065 and 01/02/2020 month first, all without a word.
"""

import datetime as dt
import re
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from ensemble.core.arrays import Flags, Floats, Ints, Times
from ensemble.data.bar_size import naive_times
from ensemble.data.readers.headings import month_number
from ensemble.data.readers.table import (
    GAP,
    ORDINAL,
    SAMPLE,
    WEEKDAY,
    Cells,
    Column,
    Unreadable,
    cast_or_none,
    flags,
    looks_like_date,
    matches,
)

WithOffsets = tuple[Times, Times | None]
"""Local times, and how far each is ahead of UTC if the cells say."""
YEARS = (1700, 2200)
"""A date outside these is a slip, or a placeholder such as 9999-12-31."""
DAY_MONTH_YEAR = (
    rf"^{WEEKDAY}(?P<a>\d{{1,4}}|\pL+){ORDINAL}{GAP}*(?P<b>\d{{1,2}}|\pL+){ORDINAL}"
    rf"{GAP}*(?P<c>\d{{1,4}})[.日일]?$"
)
"""The three parts of a date, in any order."""
MONTHS_ONLY = {
    r"^(\d{4})(?:[-/.m]?(\d\d)|[年년] ?(\d\d?)[月월])$": r"\1-\2\3-01",
    rf"^(\d\d?|[^\d ./-]+){GAP}+(\d{{4}})$": r"\2-\1-01",
    r"^([^\d ./-]+)\.?[-/ ](\d\d)$": r"\2-\1-01",
}
"""Shapes with no day, and how each is spelt out as the first of its month."""
UNPARTED = (r"^(\d{4})(\d\d)(\d\d)$", r"^(\d\d)(\d\d)(\d{4})$", r"^(\d\d)(\d\d)(\d\d)$")
"""Shapes with nothing between their three parts."""
SPELLINGS = MONTHS_ONLY | dict.fromkeys(UNPARTED, r"\1-\2-\3")
COMPACT = re.compile(r"(18|19|20)\d\d(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])([0-2]\d[0-5]\d(\d\d)?)?")
"""A number that spells a date, and perhaps a time: 20200102, 202001020930."""
CLOCK = (
    r"^(?:(?P<h>\d\d?):?(?P<m>\d\d)(?::?(?P<s>\d\d)(?:[.,](?P<f>\d{1,6})\d*)?)?)?\pZ?(?P<half>[ap]m)? ?"
    r"(?:(?P<zone>(?:z|utc|gmt)?(?:(?P<sign>[-+])(?P<zh>\d\d?):?(?P<zm>\d\d)?)?)|[a-z]{1,3}t|\w+/\w+)$"
)
"""A time of day with any offset: 16:00, 093000, 4:00 pm, 16:00:00.5-05:00. A zone's name is passed over."""
DAY_AND_CLOCK = r"^(?P<day>.*?)(?:(?:,? +|T)(?P<clock>\d\d?:\d\d.*))?$"
COMPACT_DAY_AND_CLOCK = r"^(?P<day>\d{8})[ T]*(?P<clock>.*)$"
DAY_AND_ODD_CLOCK = (
    r"^(?P<day>\d{1,4}[-/.]\d\d?[-/.]\d{1,4}\.?|\d{8}|.*?\D\d{4})(?:[-,_:T \xa0]+(?P<clock>[\d上下午오].*))?$"
)
"""The same where the clock has no colon or is joined on otherwise: 2020-01-02 07-AM, 02JAN2020:16:00."""
CLOCK_SPELLINGS = {
    r"([ap])\. ?m\.?": r"\1m",
    r"^(?:上午|午前|오전) ?(.*)": r"\1am",
    r"^(?:下午|午後|오후) ?(.*)": r"\1pm",
    r"^(\d\d?)[-h時时 ]?([ap]m)?$": r"\1:00\2",
    r"^(\d\d?)[-.h時时](\d\d)[-.m分](\d\d)[s秒]?": r"\1:\2:\3",
    r"^(\d\d?)[-h時时](\d\d)[m分]?": r"\1:\2",
    r"^(\d\d?:\d\d:\d\d):(\d{3})": r"\1.\2",
}
"""Other ways to write a time of day, and how each is spelt as `CLOCK` has it: 07-AM, 16h30, 16.30.00."""
UNITS = ("seconds", "milliseconds", "microseconds", "nanoseconds")
MICROSECONDS = np.array([1e6, 1e3, 1, 1e-3])
"""In each of `UNITS`."""
EPOCH_REACH = 4_200_000_000
"""Seconds either side of 1970 that a bar can lie: 1837 to 2103."""
SERIAL_DAYS = (3_000, 75_000)
"""The spreadsheet day numbers of 1908 and 2105."""


class Stamps(NamedTuple):
    """When each row is, by the clock in which the file is written. Each array has shape (rows,)."""

    lines: Ints
    local: Times
    offset: Times | None = None
    """How far ahead of UTC each is, where the file says."""

    def only(self, rows: Flags | Ints) -> "Stamps":
        """With only these rows."""
        return Stamps(self.lines[rows], self.local[rows], None if self.offset is None else self.offset[rows])

    def from_date(self, date: dt.date, zone: str | None) -> Flags:
        """The rows of this date or later: by their own clock, and if they have times of day, in UTC too."""
        start = np.datetime64(date)
        zone_offset = ZoneInfo(zone or "UTC").utcoffset(dt.datetime.combine(date, dt.time()))
        ahead = np.array(zone_offset, "m8[us]") if self.offset is None else self.offset
        is_dates = (self.local == self.local.astype("M8[D]")).all()
        return np.asarray((self.local >= start) & (is_dates | (self.local - ahead >= start)))


def read_stamps(date: Column, time: Column | None, date_format: str | None, notes: list[str]) -> Stamps:
    """The rows' times. Dates that could be read in two ways are refused, unless `date_format` settles it."""
    local, offset = _read_dates(date, date_format, notes)
    first, last = (np.datetime64(str(year)) for year in YEARS)
    date.refuse((local < first) | (local > last), "is no date for a price. Correct the row.")
    if time is None or not len(local):
        return Stamps(date.lines, local, offset)
    clock, own_offset = _read_clock(replace(time, cells=_padded(time.cells.cast(pa.string()), (4, 6))))
    return Stamps(date.lines, local.astype("M8[D]") + clock, offset if own_offset is None else own_offset)


def _read_dates(column: Column, date_format: str | None, notes: list[str]) -> WithOffsets:
    """Typed times, counts of time, ISO dates, a stated format of no usual shape, or else days and clocks."""
    if not len(column.cells):
        return np.array([], "M8[us]"), None
    if pa.types.is_timestamp(column.cells.type):
        return _from_index(pd.DatetimeIndex(column.cells.to_pandas()))
    text = pc.utf8_trim_whitespace(column.cells.cast(pa.string()))
    if date_format in (None, "%s") and (counts := cast_or_none(text, pa.float64())) is not None:
        if date_format or not _spells_dates(counts[:SAMPLE].to_numpy(), text):
            return _from_counts(column, counts.to_numpy(), date_format is not None, notes)
        if not pc.all(pc.ascii_is_decimal(text)).as_py():
            text = counts.cast(pa.int64(), safe=False).cast(pa.string())
    if not date_format or re.fullmatch(r"(%[dmyY]){3}", date_format):
        text = _padded(text, (6, 8))
    if date_format is None and (iso := cast_or_none(text, pa.timestamp("us"))) is not None:
        return iso.to_numpy(), None
    column, first = replace(column, cells=text), text[0].as_py()
    if date_format and not (looks_like_date(first) or re.fullmatch(r"\d{6}|\d{8}", first)):
        return _by_format(column, date_format)
    day, clock = _split(column)
    days, places = _distinct(day)
    local = _read_days(days, date_format and re.split("%[HI]", date_format)[0])[places].astype("M8[us]")
    since_midnight, offset = _read_clock(clock) if clock else (0, None)
    return local + since_midnight, offset


def _from_index(index: pd.DatetimeIndex) -> WithOffsets:
    """Typed times, with the offset that their zone has at each."""
    local = naive_times(index.tz_localize(None))
    return local, None if index.tz is None else local - naive_times(index)


def _by_format(column: Column, date_format: str) -> WithOffsets:
    """Dates of a shape that only the stated strftime codes explain, such as `%Y#%j`."""
    try:
        times = pd.to_datetime(column.cells.to_pandas(), format=date_format, errors="coerce")
    except (ValueError, re.error) as error:
        raise Unreadable(f"date_format {date_format!r} cannot be used: {error}") from error
    column.refuse(times.isna().to_numpy(), f"does not fit date_format {date_format!r}. Correct one of them.")
    return _from_index(pd.DatetimeIndex(times))


def _spells_dates(counts: Times, text: Cells) -> bool:
    """Whether the numbers are dates without separators, as 20200102 is, and not counts of time."""
    if np.mean([COMPACT.fullmatch(f"{count:.0f}") is not None for count in counts]) > 0.5:
        return True
    short = pc.all(pc.ascii_is_decimal(text)).as_py() and 6 <= pc.max(pc.binary_length(text)).as_py() <= 8
    return bool(short and (counts % 60).any())


def _from_counts(column: Column, counts: Times, epoch: bool, notes: list[str]) -> WithOffsets:
    """Spreadsheet day numbers, or seconds or their fractions since 1970."""
    if not epoch and np.abs(counts).max() < SERIAL_DAYS[1]:
        column.refuse(counts < SERIAL_DAYS[0], "is not a date.", "columns or date_format")
        notes.append("Dates were read as spreadsheet day numbers, from 30 December 1899.")
        return np.datetime64("1899-12-30", "us") + np.round(counts * 86_400).astype("m8[s]"), None
    # The coarsest unit that keeps a count within reach. Near 1970 any does, so the finest serves for all.
    reaches = EPOCH_REACH * 1e6 / MICROSECONDS[:-1]
    units = np.searchsorted(reaches, np.abs(counts), "right")
    if not _leaps(counts * MICROSECONDS[units.max()]).any():
        units[:] = units.max()
    micros = np.round(counts * MICROSECONDS[units])
    named = " and ".join(UNITS[unit] for unit in np.flatnonzero(np.bincount(units)))
    wrong = ~(np.abs(micros) < EPOCH_REACH * 1e6) | _leaps(micros)
    column.refuse(wrong, f"is not a time in {named} since 1970 like the others. Correct or remove the row.")
    notes.append(f"Times were read as {named} since 1970, in UTC.")
    return micros.astype("M8[us]"), np.zeros(len(counts), "m8[us]")


def _leaps(micros: Floats) -> Flags:
    """The rows that lie decades from the one before, as where a file changes its unit."""
    return np.asarray(np.abs(np.diff(micros, prepend=micros[0])) > 30 * 365 * 86_400e6)


def _split(column: Column) -> tuple[Column, Column | None]:
    """The date and the time of day of cells that may hold both."""
    text, first = column.cells, column.cells[0].as_py()
    if any(map(_has_odd_clock, column.sample[:3])):
        day, clock = pc.extract_regex(text, DAY_AND_ODD_CLOCK).flatten()
        # After a date, 16.30 can be no fraction of a day.
        clock = pc.replace_substring_regex(clock, r"^(\d\d?)\.(\d\d)$", r"\1:\2")
        return replace(column, cells=pc.coalesce(day, text)), replace(column, cells=clock)
    compact = re.match(r"\d{8}[ T]*\d", first)
    if not compact and not pc.any(pc.match_substring(text, ":")).as_py():
        return column, None
    shape = COMPACT_DAY_AND_CLOCK if compact else DAY_AND_CLOCK
    found = re.match(shape, first)
    at = found.end("day") if found else 0
    if found and found["clock"] and matches(text, rf"^[!-~]{{{at}}}[ T]\d").all():  # far faster, if regular
        raw = text.cast(pa.binary())
        day, clock = (pc.binary_slice(raw, *cut).cast(pa.string()) for cut in ((0, at), (at + 1, 99)))
    else:
        day, clock = pc.extract_regex(text, shape).flatten()
        day = pc.coalesce(day, text)
    return replace(column, cells=day), replace(column, cells=clock)


def _has_odd_clock(cell: str) -> bool:
    """Whether a time follows the date, and not as `DAY_AND_CLOCK` or `COMPACT_DAY_AND_CLOCK` has it."""
    found = re.match(DAY_AND_ODD_CLOCK, cell)
    if not found or not found["clock"] or not (found["day"].isdecimal() or looks_like_date(found["day"])):
        return False
    return not re.match(r"(,? +|T)\d\d?:\d\d", cell[found.end("day") :]) and not re.match(r"\d{8}[ T]", cell)


def _padded(text: Cells, widths: tuple[int, int]) -> Cells:
    """Dates or times that were stored as numbers, with their zeros back: 500 is 00:05:00 beside 93000."""
    if not pc.all(pc.ascii_is_decimal(text)).as_py():
        return text
    return pc.ascii_lpad(text, widths[pc.max(pc.binary_length(text)).as_py() > widths[0]], "0")


def _read_clock(column: Column) -> WithOffsets:
    """The time since midnight, and the UTC offset if there is one."""
    clocks, places = _distinct(column)
    text = pc.ascii_lower(clocks.cells)
    for spelling, usual in CLOCK_SPELLINGS.items():
        text = pc.replace_substring_regex(text, spelling, usual)
    found = pc.extract_regex(text, CLOCK)
    part = dict(zip(found.type.names, found.flatten(), strict=True))
    hour, minute, second, zone_hour = (_whole(part[name]) for name in ("h", "m", "s", "zh"))
    halves = matches(part["half"], "m")
    wrong = flags(found.is_null()) | (minute > 59) | (second > 59) | (zone_hour > 14) | (halves & (hour > 12))
    wrong |= hour * 3600 + minute * 60 + second > 86_400
    clocks.refuse(wrong, "is not a time of day, such as 16:00, 4:00 PM or 16:00:00-05:00. Correct it.")
    hour = np.where(halves, hour % 12 + 12 * matches(part["half"], "p"), hour)
    micros = (hour * 3600 + minute * 60 + second) * 10**6 + _whole(pc.ascii_rpad(part["f"], 6, "0"))
    zoned = matches(part["zone"], ".")
    if not zoned.any():
        return micros.astype("m8[us]")[places], None
    clocks.refuse(~zoned, "has no UTC offset, although other rows have one. Give all of them one, or none.")
    offset = (zone_hour * 60 + _whole(part["zm"])) * np.where(matches(part["sign"], "-"), -1, 1)
    return micros.astype("m8[us]")[places], offset.astype("m8[m]")[places]


def _whole(digits: Cells) -> Ints:
    """The numbers that the digits spell, with 0 for a blank."""
    return np.asarray(pc.ascii_lpad(digits.fill_null(""), 1, "0").cast(pa.int64()))


def _read_days(column: Column, date_format: str | None) -> Times:
    """Dates with no time of day. Every row must fit one reading, and only one."""
    if not date_format and (days := cast_or_none(column.cells, pa.date32())) is not None:
        return np.asarray(days.to_numpy(zero_copy_only=False), "M8[D]")
    stated = "".join(re.findall("%-?([dmbBYy])", date_format or "")).lower().replace("b", "m")
    readings = list(_readings(pc.utf8_lower(column.cells), stated))
    misfits = min((np.isnat(days) for _, days in readings), key=np.sum, default=np.ones(1, bool))
    if misfits.mean() > 0.5 and not date_format:
        column.refuse(misfits, "is not a date in a known form.", "date_format")
    wanted = f"does not fit date_format {date_format!r}." if date_format else "is not a date like the others."
    column.refuse(misfits, f"{wanted} Correct it, or remove the row.")
    (order, days), *rivals = _likely([(order, days) for order, days in readings if not np.isnat(days).any()])
    for other_order, other in rivals:
        for row in np.flatnonzero(other != days)[:1]:
            one, two, cell = days[row].item(), other[row].item(), column.cells[row].as_py()
            problem = f"could be {one.day} {one:%B %Y} or {two.day} {two:%B %Y}, and no row settles it."
            formats = f"{_format_of(cell, order)!r} or {_format_of(cell, other_order)!r}"
            column.refuse(other != days, problem, f"date_format to {formats}")
    return days


def _format_of(cell: str, order: str) -> str:
    """The strftime codes for a date whose parts stand in this order.

    >>> _format_of("01/02/2020", "mdy"), _format_of("200102", "ymd")
    ('%m/%d/%Y', '%y%m%d')
    """
    codes = [f"%{part}" for part in order]
    if re.search(r"[^\W\d]{3}", cell):
        codes[order.index("m")] = "%b"
    if len(cell) > 2 * len(order) if cell.isdecimal() else re.search(r"\d{4}", cell):
        codes[order.index("y")] = "%Y"
    return "".join(re.findall(r"\W+", cell)[-1:]).join(codes)


def _readings(text: Cells, stated: str) -> Iterator[tuple[str, Times]]:
    """Each order of parts that the first cell and the `stated` order allow, with its dates; NaT if none."""
    first, orders = text[0].as_py(), ["dmy", "mdy", "ymd"]
    if stated:
        orders = [stated]
    elif re.fullmatch(r"\d+\.\d+\.\d+", first):  # nobody puts the month first between points
        orders.remove("mdy")
    for shape in [shape for shape in SPELLINGS if re.match(shape, first)] or [""]:
        spelt_out = pc.replace_substring_regex(text, shape, SPELLINGS[shape]) if shape else text
        parts = list(map(_Part, pc.extract_regex(spelt_out, DAY_MONTH_YEAR).flatten()))
        if shape in MONTHS_ONLY and len(stated) < 3:
            yield "ym", _dates(*parts)
        elif shape not in MONTHS_ONLY and len(orders[0]) == 3:
            for order in orders:
                yield order, _dates(*(parts[order.index(part)] for part in "ymd"))


class _Part:
    """One of a date's three parts, in every row. A month's name has no digits."""

    def __init__(self, cells: Cells) -> None:
        coded = cells.fill_null("").dictionary_encode()
        spellings, rows = coded.dictionary.to_pylist(), coded.indices.to_numpy()
        values = [int(text) if text.isdecimal() else month_number(text) for text in spellings]
        self.value: Ints = np.array(values)[rows]
        self.digits: Ints = np.array([len(text) * text.isdecimal() for text in spellings])[rows]


def _dates(year: _Part, month: _Part, day: _Part) -> Times:
    """The dates that these parts spell, with NaT where the calendar has no such day."""
    short = year.digits == 2
    years = year.value.copy()
    if short.any():
        years[short] = _with_century(years[short])
    months = ((years - 1970) * 12 + month.value - 1).astype("M8[M]")
    days = months.astype("M8[D]") + (day.value - 1)
    valid: Flags = (short | (year.digits == 4)) & (years >= YEARS[0]) & (years < YEARS[1])
    valid &= (month.value >= 1) & (month.value <= 12) & (day.digits >= 1) & (day.digits <= 2)
    return np.where(valid & (days.astype("M8[M]") == months), days, np.datetime64("NaT", "D"))


def _with_century(years: Ints) -> Ints:
    """Two-digit years, running on from row to row, in the latest century that is not the future.

    >>> _with_century(np.array([98, 99, 0, 1])).tolist()
    [1998, 1999, 2000, 2001]
    """
    now = dt.date.today().year
    running = np.unwrap(years, period=100).astype(int)
    if np.abs(np.diff(running)).max(initial=0) > 10:  # rows in no order
        return now - (now - years) % 100
    centuries = min(now - running.min(), now + 10 - running.max()) // 100
    return np.asarray(running + 100 * centuries)


def _likely(readings: list[tuple[str, Times]]) -> list[tuple[str, Times]]:
    """Drop readings that take the day for a two-digit year, and so leap by years from row to row."""
    travel = [np.abs(np.diff(days)).sum() for _, days in readings]
    places = {
        order.index("y") for (order, _), own in zip(readings, travel, strict=True) if own == min(travel)
    }
    return [(order, days) for order, days in readings if order.index("y") in places]


def _distinct(column: Column) -> tuple[Column, Ints]:
    """Each different cell once, with the line where it first stands, and every row's place among them."""
    coded = column.cells.fill_null("").dictionary_encode()
    places = coded.indices.to_numpy()
    firsts = np.flatnonzero(np.diff(np.maximum.accumulate(places), prepend=-1))
    cells = pc.utf8_trim_whitespace(coded.dictionary)
    return replace(column, cells=cells, lines=column.lines[firsts]), places
