"""Calendar dates as text: which field is the day, which the month and which the year."""

import datetime as dt
import re
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ensemble.core.arrays import Flags, Ints, Times
from ensemble.data.readers.headings import key
from ensemble.data.readers.table import Cells, Column, cast_or_none

MONTH_NAMES = (
    "jan january januar janv janvier ene enero gen gennaio sty",
    "feb february februar fev fevr fevrier febrero lut",
    "mar march marz mrz maerz mars marzo mrt",
    "apr april avr avril abr abril kwi",
    "may mai mayo mag mei maj",
    "jun june juni juin junio giu cze",
    "jul july juli juil juillet julio lug lip",
    "aug august aout ago agosto sie",
    "sep sept september septembre septiembre set wrz",
    "oct october okt oktober octobre octubre ott out paz",
    "nov november novembre noviembre lis",
    "dec december dez dezember decembre dic diciembre gru",
)
MONTHS = {name: month for month, names in enumerate(MONTH_NAMES, 1) for name in names.split()}
YEARS = (1700, 2200)
WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,?[ ]+)?"
FIELDS = (
    rf"^{WEEKDAY}(?P<a>\d{{1,4}}|\pL+)(?:st|nd|rd|th)?[-/., ]*(?P<b>\d{{1,2}}|\pL+)(?:st|nd|rd|th)?"
    r"[-/., ']*(?P<c>\d{1,4})\.?$"
)
# Shapes with no separator or no day, and how each is spelt out.
SPELLINGS = (
    (r"^(\d{4})[-/.m]?(\d\d)$", r"\1-\2-01"),
    (r"^(\d\d?|[a-zéû]+)[-/. ]+(\d{4})$", r"\2-\1-01"),
    (r"^(\d{4})(\d\d)(\d\d)$", r"\1-\2-\3"),
    (r"^(\d\d)(\d\d)(\d{4})$", r"\1-\2-\3"),
    (r"^(\d\d)(\d\d)(\d\d)$", r"\1-\2-\3"),
)


def read_days(column: Column, date_format: str | None) -> Times:
    """Dates with no time of day. Every row must fit one reading, and only one."""
    if not date_format and (days := cast_or_none(column.cells, pa.date32())) is not None:
        return np.asarray(days.to_numpy(zero_copy_only=False), "M8[D]")
    readings = _readings(pc.utf8_lower(column.cells), _order_in(date_format))
    best = min(readings.values(), key=lambda days: int(np.isnat(days).sum()))
    wanted = f"does not fit date_format {date_format!r}." if date_format else "is not a date like the others."
    if np.isnat(best).mean() > 0.5 and not date_format:
        column.refuse(np.isnat(best), "is not a date in a known form.", "date_format")
    column.refuse(np.isnat(best), f"{wanted} Correct it, or remove the row.")
    fitting = _likely({order: days for order, days in readings.items() if not np.isnat(days).any()})
    for other in fitting[1:]:
        if (differ := other != fitting[0]).any():
            one, two = (days[differ.argmax()].item() for days in (fitting[0], other))
            problem = f"could be {one.day} {one:%B %Y} or {two.day} {two:%B %Y}, and no row settles it."
            column.refuse(differ, problem, "date_format (such as '%d/%m/%Y' or '%m/%d/%Y')")
    return fitting[0]


def _order_in(date_format: str | None) -> str | None:
    if not date_format:
        return None
    return "".join(re.findall("%-?([dmbBYy])", date_format)).lower().replace("b", "m")


def _readings(text: Cells, stated: str | None) -> dict[tuple[str, str], Times]:
    """The dates under each spelling and each order of fields that the first cell allows."""
    first = text[0].as_py()
    spellings = {shape: spelt for shape, spelt in SPELLINGS if re.match(shape, first)} or {"": ""}
    readings: dict[tuple[str, str], Times] = {}
    for shape, spelt in spellings.items():
        spelt_out = pc.replace_substring_regex(text, shape, spelt) if shape else text
        parts = pc.extract_regex(spelt_out, FIELDS).flatten()
        fields = [_Field(cells) for cells in parts]
        if spelt.endswith("01") and len(stated or "") < 3:
            orders = ["ymd"]
        elif stated:
            orders = [stated] if len(stated) == 3 and not spelt.endswith("01") else []
        else:  # nobody puts the month first between points
            orders = ["dmy", "ymd"] if re.fullmatch(r"\d+\.\d+\.\d+", first) else ["dmy", "mdy", "ymd"]
        readings |= {(order, shape): _dates(*(fields[order.index(f)] for f in "ymd")) for order in orders}
    return readings or {("", ""): np.full(len(text), "NaT", "M8[D]")}


class _Field:
    """One of a date's three fields, in every row. A month's name has no digits."""

    def __init__(self, cells: Cells) -> None:
        coded = cells.fill_null("").dictionary_encode()
        spellings, rows = coded.dictionary.to_pylist(), coded.indices.to_numpy()
        values = [int(text) if text.isdecimal() else MONTHS.get(key(text), -1) for text in spellings]
        self.value: Ints = np.array(values)[rows]
        self.digits: Ints = np.array([len(text) * text.isdecimal() for text in spellings])[rows]


def _dates(year: _Field, month: _Field, day: _Field) -> Times:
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
    """Two-digit years, running on from row to row, in the latest century that is not the future."""
    now = dt.date.today().year
    running = np.unwrap(years, period=100).astype(int)
    if np.abs(np.diff(running)).max(initial=0) > 10:  # rows in no order
        return now - (now - years) % 100
    centuries = min(now - running.min(), now + 10 - running.max()) // 100
    return np.asarray(running + 100 * centuries)


def _likely(readings: dict[tuple[str, str], Times]) -> list[Times]:
    """Drop readings that take the day for a two-digit year, and so leap by years from row to row."""
    travel = {how: np.abs(np.diff(days)).sum() for how, days in readings.items()}
    least = min(travel.values())
    places = {order.index("y") for (order, _), days in travel.items() if days == least}
    return [days for (order, _), days in readings.items() if order.index("y") in places]


def distinct(column: Column) -> tuple[Column, Ints]:
    """Each different cell once, with the line where it first stands, and every row's place among them."""
    coded = column.cells.fill_null("").dictionary_encode()
    places = coded.indices.to_numpy()
    firsts = np.flatnonzero(np.diff(np.maximum.accumulate(places), prepend=-1))
    return replace(
        column, cells=pc.utf8_trim_whitespace(coded.dictionary), lines=column.lines[firsts]
    ), places
