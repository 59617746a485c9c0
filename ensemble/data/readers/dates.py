"""A column of dates, and perhaps one of times, as the local time and UTC offset of every row."""

import re
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from ensemble.core.arrays import Ints
from ensemble.data.readers.contents import looks_like_date
from ensemble.data.readers.days import YEARS, Times, distinct, read_days
from ensemble.data.readers.table import SAMPLE, Cells, Column, Unreadable, cast_or_none, flags, matches

COMPACT = re.compile(r"(18|19|20)\d\d(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])([0-2]\d[0-5]\d(\d\d)?)?")
CLOCK = (
    r"^(?:(?P<h>\d\d?):?(?P<m>\d\d)(?::?(?P<s>\d\d)(?:[.,](?P<f>\d{1,6})\d*)?)?)?\pZ?(?P<half>[ap]m)? ?"
    r"(?:(?P<zone>(?:z|utc|gmt)?(?:(?P<sign>[-+])(?P<zh>\d\d?):?(?P<zm>\d\d)?)?)|[a-z]{1,3}t|\w+/\w+)$"
)
DAY_AND_CLOCK = r"^(?P<day>.*?)(?:(?:,? +|T)(?P<clock>\d\d?:\d\d.*))?$"
COMPACT_DAY_AND_CLOCK = r"^(?P<day>\d{8})[ T]*(?P<clock>.*)$"
MICROSECONDS_IN = {"seconds": 1e6, "milliseconds": 1e3, "microseconds": 1.0, "nanoseconds": 1e-3}
EPOCH_REACH = 4_200_000_000
"""Seconds either side of 1970 that a bar can lie: 1837 to 2103."""
SERIAL_DAYS = (3_000, 75_000)
"""The spreadsheet day numbers of 1908 and 2105."""


class Stamps(NamedTuple):
    local: Times
    offset: Times | None = None
    """How far ahead of UTC each is, where the file says."""
    notes: tuple[str, ...] = ()


def read_stamps(date: Column, time: Column | None, date_format: str | None) -> Stamps:
    if not len(date.cells):
        return Stamps(np.array([], "M8[us]"))
    stamps = _read_dates(date, date_format)
    first, last = (np.datetime64(str(year)) for year in YEARS)
    date.refuse((stamps.local < first) | (stamps.local > last), "is no date for a price. Correct the row.")
    if time is None:
        return stamps
    clock, offset = _read_clock(replace(time, cells=_padded(time.cells.cast(pa.string()), (4, 6))))
    return Stamps(stamps.local.astype("M8[D]") + clock, stamps.offset if offset is None else offset)


def _read_dates(column: Column, date_format: str | None) -> Stamps:
    if pa.types.is_timestamp(column.cells.type):
        return _from_index(pd.DatetimeIndex(column.cells.to_pandas()))
    text = pc.utf8_trim_whitespace(column.cells.cast(pa.string()))
    if date_format in (None, "%s") and (counts := cast_or_none(text, pa.float64())) is not None:
        if date_format or not _spells_dates(counts[:SAMPLE].to_numpy(), text):
            return _from_counts(column, counts.to_numpy(), epoch=date_format is not None)
        if not pc.all(pc.ascii_is_decimal(text)).as_py():
            text = counts.cast(pa.int64(), safe=False).cast(pa.string())
    if not date_format or re.fullmatch(r"(%[dmyY]){3}", date_format):
        text = _padded(text, (6, 8))
    column = replace(column, cells=text)
    if date_format is None and (iso := cast_or_none(text, pa.timestamp("us"))) is not None:
        return Stamps(iso.to_numpy())
    first = text[0].as_py()
    if date_format and not (looks_like_date(first) or re.fullmatch(r"\d{6}|\d{8}", first)):
        return _by_format(column, date_format)
    day, clock = _split(column)
    days, places = distinct(day)
    local = read_days(days, date_format and re.split("%[HI]", date_format)[0])[places].astype("M8[us]")
    if clock is None:
        return Stamps(local)
    since_midnight, offset = _read_clock(clock)
    return Stamps(local + since_midnight, offset)


def _from_index(index: pd.DatetimeIndex) -> Stamps:
    local = index.tz_localize(None).to_numpy().astype("M8[us]")
    if index.tz is None:
        return Stamps(local)
    return Stamps(local, local - index.tz_convert(None).to_numpy().astype("M8[us]"))


def _by_format(column: Column, date_format: str) -> Stamps:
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


def _from_counts(column: Column, counts: Times, epoch: bool) -> Stamps:
    reach = np.abs(counts).max()
    if not epoch and reach < SERIAL_DAYS[1]:
        column.refuse(counts < SERIAL_DAYS[0], "is not a date.", "columns or date_format")
        local = np.datetime64("1899-12-30", "us") + np.round(counts * 86_400).astype("m8[s]")
        return Stamps(local, notes=("Dates were read as spreadsheet day numbers, from 30 December 1899.",))
    fitting = (name for name, micros in MICROSECONDS_IN.items() if reach * micros < EPOCH_REACH * 1e6)
    unit = next(fitting, "nanoseconds")
    micros = np.round(counts * MICROSECONDS_IN[unit])
    # A file that changes unit midway leaps by decades.
    leaps = np.abs(np.diff(micros, prepend=micros[0])) > 30 * 365 * 86_400e6
    in_order = len(set(np.sign(np.diff(micros))) - {0}) < 2 if leaps.any() else False
    wrong = ~(np.abs(micros) < EPOCH_REACH * 1e6) | (leaps & in_order)
    column.refuse(wrong, f"is not a time in {unit} since 1970 like the others. Use one unit throughout.")
    note = f"Times were read as {unit} since 1970, in UTC."
    return Stamps(micros.astype("M8[us]"), np.zeros(len(counts), "m8[us]"), (note,))


def _split(column: Column) -> tuple[Column, Column | None]:
    """The date and the time of day of cells that may hold both."""
    text, first = column.cells, column.cells[0].as_py()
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


def _padded(text: Cells, widths: tuple[int, int]) -> Cells:
    """Dates or times that were stored as numbers, with their zeros back: 500 is 00:05:00 beside 93000."""
    if not pc.all(pc.ascii_is_decimal(text)).as_py():
        return text
    return pc.ascii_lpad(text, widths[pc.max(pc.binary_length(text)).as_py() > widths[0]], "0")


def _read_clock(column: Column) -> tuple[Times, Times | None]:
    """The time since midnight, and the UTC offset if there is one."""
    clocks, places = distinct(column)
    found = pc.extract_regex(pc.ascii_lower(clocks.cells), CLOCK)
    part = dict(zip((field.name for field in found.type), found.flatten(), strict=True))
    hour, minute, second, zone_hour, zone_minute = (
        _whole(part[name]) for name in ("h", "m", "s", "zh", "zm")
    )
    halves = matches(part["half"], "m")
    wrong = flags(found.is_null()) | (minute > 59) | (second > 59) | (zone_hour > 14) | (halves & (hour > 12))
    clocks.refuse(
        wrong | (hour * 3600 + minute * 60 + second > 86_400),
        "is not a time of day, such as 16:00, 4:00 PM or 16:00:00-05:00. Correct it.",
    )
    hour = np.where(halves, hour % 12 + 12 * matches(part["half"], "p"), hour)
    micros = (hour * 3600 + minute * 60 + second) * 10**6 + _whole(pc.ascii_rpad(part["f"], 6, "0"))
    zoned = matches(part["zone"], ".")
    if not zoned.any():
        return micros.astype("m8[us]")[places], None
    clocks.refuse(~zoned, "has no UTC offset, although other rows have one. Give all of them one, or none.")
    offset = (zone_hour * 60 + zone_minute) * np.where(matches(part["sign"], "-"), -1, 1)
    return micros.astype("m8[us]")[places], offset.astype("m8[m]")[places]


def _whole(digits: Cells) -> Ints:
    return np.asarray(pc.ascii_lpad(digits.fill_null(""), 1, "0").cast(pa.int64()))
