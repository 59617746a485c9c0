"""One entry of a study's `markets`: where its prices are, and what the file leaves open."""

import re
from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Annotated, Any, Literal, Self
from zoneinfo import ZoneInfo

import pandas as pd
from pydantic import AfterValidator, Field, field_validator, model_validator

from ensemble.core.markets import PriceMode, Relation
from ensemble.core.spec import Spec, as_list
from ensemble.core.window import show_date
from ensemble.data.calendars import zone_of

Role = Literal["date", "time", "symbol", "open", "high", "low", "close", "adj_close", "volume", "contract"]
Position = Annotated[int, Field(ge=1, strict=True)]
MONTH_CODES = "FGHJKMNQUVXZ"
"""The exchanges' letters for January to December."""


def _known_zone(zone: str) -> str:
    try:
        return ZoneInfo(zone).key
    except (KeyError, ValueError, OSError):
        raise ValueError(f"unknown time zone {zone!r}. Use a name like America/New_York or UTC") from None


def _time_of_day(time: str) -> str:
    if not re.fullmatch(r"([01]?\d|2[0-3]):[0-5]\d|24:00", time):
        raise ValueError(f"{time!r} is not a time of day. Write it as 16:00")
    return time


def _known_encoding(encoding: str) -> str:
    try:
        "".encode(encoding or "utf-8")
    except LookupError:
        raise ValueError(f"unknown encoding {encoding!r}. Use a name like utf-16, gbk or cp1252") from None
    return encoding


def _with_year(date_format: str) -> str:
    if not re.search("%[Yys]", date_format):
        raise ValueError(f"{date_format!r} has no year. Write it with strftime codes, as in '%d/%m/%Y'")
    return date_format


def _known_calendar(code: str) -> str:
    zone_of(code)
    return code


def _currency_pair(pair: str) -> str:
    return re.sub(r"[/_. -]", "", pair).upper()


def _month_codes(letters: str) -> str:
    codes = set(re.sub(r"[ ,]", "", letters.upper()))
    if not codes or not codes <= set(MONTH_CODES):
        raise ValueError(f"{letters!r} is not month codes. Write them as HMUZ, from {MONTH_CODES}")
    return "".join(code for code in MONTH_CODES if code in codes)


Zone = Annotated[str, AfterValidator(_known_zone)]
TimeOfDay = Annotated[str, AfterValidator(_time_of_day)]


class Roll(Spec):
    """Which of a future's months to hold, and when to leave each. What is unset follows earlier volume.

    >>> sorted(Roll(months="hmuz", days_before=10).months_of_year)
    [2, 5, 8, 11]
    """

    months: Annotated[str, AfterValidator(_month_codes)] | None = None
    """The months to hold, by their codes: `HKNUZ`."""
    days_before: int | None = Field(default=None, ge=-120, le=3_660)
    """Calendar days before the delivery month by which the roll has filled; negative within the month."""

    @field_validator("months", mode="before")
    @classmethod
    def _from_list(cls, given: Any) -> Any:
        return "".join(map(str, given)) if isinstance(given, list | tuple) else given

    @property
    def months_of_year(self) -> frozenset[int] | None:
        """`months`, as numbers from 0."""
        return frozenset(map(MONTH_CODES.index, self.months)) if self.months else None


class PriceFile(Spec):
    """A file of prices or rates, and the settings that say how to read it."""

    path: Path | None = None
    """A text, Excel or Parquet file of prices, relative to the study file."""
    columns: dict[Role, Position | str] | None = None
    """The heading, or the position from 1, of any column that is not recognised: `{close: Settle}`."""
    date_format: Annotated[str, AfterValidator(_with_year)] | None = None
    """How dates are written, where the file leaves it open: `%d/%m/%Y`."""
    decimal: Literal[".", ","] | None = None
    """The decimal mark, where the file leaves it open."""
    encoding: Annotated[str, AfterValidator(_known_encoding)] | None = None
    """The text encoding, where the file leaves it open: `gbk`, `cp1252`."""
    sort: bool = False
    """Sort rows that are in no order. Otherwise they are refused, as a sign of wrong dates."""
    symbol: str | None = None
    """Which market to take from a file that holds many."""
    sheet: str | None = None
    """Which sheet to take from a workbook that has many."""
    timezone: Zone | None = None
    """The market's time zone, such as `America/New_York`. Times with no offset are taken to be in it."""
    daily: bool | None = None
    """Make each day's prints one bar, closing at the last. Unset, only pysystemtrade's are."""
    accept: tuple[str, ...] = ()
    """Dates whose suspect bars are real: `[2020-03-12]`."""

    @field_validator("accept", mode="before")
    @classmethod
    def _dates(cls, given: Any) -> Any:
        dates = list(map(str, as_list(given)))
        for date in dates:
            if not re.match(r"\d{4}-\d\d-\d\d", date):
                raise ValueError(f"{date!r} is not a date. Write it as 2020-03-12")
        return tuple(show_date(pd.Timestamp(date)) for date in dates)


class Source(PriceFile):
    """A market's prices, and how they relate to the traded market.

    A bare path, DataFrame or Series will do in its place. Most files need no other setting: one that leaves
    something open is refused with the name of the setting that settles it.

    >>> Source.model_validate("SPY.csv").origin
    'SPY.csv'
    >>> bonds = Source(path="ZB.csv", prices="points", relation={"spy": "negative"})
    >>> bonds.relation_to("spy"), bonds.relation_to("gold")
    ('negative', 'unknown')
    """

    dataset: Literal["sp500", "nasdaq", "wti"] | None = None
    """A daily series that is installed with the package, in place of a file."""
    frame: pd.DataFrame | None = Field(default=None, exclude=True, repr=False)
    """A DataFrame or Series of prices, in place of a file."""
    contracts: Path | None = None
    """A future's delivery months, in place of `path`: a pattern such as `corn/*.csv`, or one long file."""
    roll: Roll | None = None
    """Which of its `contracts` to hold, and when to leave each."""
    relation: Relation | dict[str, Relation] = "unknown"
    """How it is believed to lead the traded market; in a portfolio, optionally one for each."""
    prices: PriceMode = "percent"
    """`points` for back-adjusted futures and spreads, whose percent changes mean nothing."""
    asset_class: str | None = None
    """Any text, such as `bond`. Markets that share one are peers. Unset, peers are found from past
    correlations."""
    delay: int | None = Field(default=None, ge=0, le=10_000)
    """Bars of the traded market to wait before its values are used, for a late close or publication."""
    stamped: Literal["open", "close"] | None = None
    """Whether a bar's time marks its open or its close. Unset, it waits until it has closed either way."""
    session_close: TimeOfDay | None = None
    """When its daily bars close, such as `16:00`, in the zone of its `calendar` or `timezone`."""
    calendar: Annotated[str, AfterValidator(_known_calendar)] | None = None
    """Its exchange's code in `exchange_calendars`, such as `XNYS`: its zone, holidays and closing times."""

    @model_validator(mode="before")
    @classmethod
    def _bare_prices(cls, given: Any) -> Any:
        if isinstance(given, pd.DataFrame | pd.Series):
            return {"frame": given}
        if isinstance(given, Source) and not isinstance(given, cls):
            return {name: getattr(given, name) for name in given.model_fields_set}
        if isinstance(given, Mapping) and given.get("contracts") is not None:
            return {"prices": "points", **given}
        return {"path": given} if isinstance(given, str | PathLike) else given

    @field_validator("frame", mode="before")
    @classmethod
    def _series_of_closes(cls, given: Any) -> Any:
        return given.to_frame("close") if isinstance(given, pd.Series) else given

    @model_validator(mode="after")
    def _one_origin(self) -> Self:
        if sum(origin is not None for origin in (self.path, self.contracts, self.dataset, self.frame)) != 1:
            raise ValueError(
                "give exactly one of 'path', 'contracts' and 'dataset' (or, from Python, 'frame')"
            )
        if self.contracts and self.prices != "points":
            raise ValueError("contracts are joined in points. Remove `prices`")
        if self.roll and not self.contracts:
            raise ValueError(
                "roll chooses among delivery months. Give their files as `contracts`, or remove it"
            )
        return self

    @property
    def origin(self) -> str:
        """What to call it in a message."""
        if self.path is not None:
            return self.path.name
        if self.contracts is not None:
            return f"{self.contracts.parent.name}/{self.contracts.name}"
        return f"dataset {self.dataset}" if self.dataset else "DataFrame"

    @property
    def zone(self) -> str | None:
        """Its time zone: the one stated, or else its calendar's."""
        return self.timezone or (zone_of(self.calendar) if self.calendar else None)

    @property
    def is_timed(self) -> bool:
        """Whether the study states the time of day at which it closes."""
        return bool(self.session_close or self.calendar)

    def relation_to(self, traded: str) -> Relation:
        """How it is believed to lead that market."""
        return self.relation.get(traded, "unknown") if isinstance(self.relation, dict) else self.relation

    def saved_as(self, path: Path) -> Self:
        """The same market once its clean bars are in a file, where the settings for reading are spent."""
        spent = ("dataset", "frame", "columns", "date_format", "decimal", "encoding", "symbol", "sheet")
        return self.model_copy(update={**dict.fromkeys(spent), "path": path})


class RateFile(PriceFile):
    """A file of interest rates, with any of a market's settings for reading it."""

    path: Path
    """A text, Excel or Parquet file of rates, relative to the study file."""

    def as_source(self, prices: PriceMode) -> Source:
        """The file as a market, to be read and tested like one."""
        settings = {name: getattr(self, name) for name in PriceFile.model_fields}
        return Source(prices=prices, **settings)


class ExchangeRateFile(RateFile):
    """A file of exchange rates, and which way round they are.

    >>> ExchangeRateFile(path="CAD=X.csv", quoted="usd/cad").quoted
    'USDCAD'
    """

    quoted: Annotated[str, AfterValidator(_currency_pair)] | None = None
    """The pair, as dealers write it: `USDCAD` is Canadian dollars for one US dollar. It is needed unless
    the file's name, `symbol` or heading spells the pair."""
