"""Exchange rates and interest rates, as known on given dates."""

import datetime as dt
import json
import re
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

import numpy as np
import pandas as pd

from ensemble.core.arrays import Flags, Floats, Ints, Times
from ensemble.core.errors import EnsembleError
from ensemble.core.markets import PriceMode
from ensemble.core.window import show_date
from ensemble.data.bar_size import DAY, measure, naive_times
from ensemble.data.readers import Reading, load
from ensemble.data.source import ExchangeRateFile, RateFile, Source
from ensemble.data.timetable import Timetable
from ensemble.trading.execution import Execution

YEAR = np.timedelta64(8766, "h")
OLDEST_PRICE = 70 * DAY
"""How long a price or an exchange rate stands in for missing ones: as long as a late monthly series."""
OLDEST_INTEREST = 366 * DAY
"""The same for interest, which moves slowly and sizes nothing."""
LOWEST_INTEREST, HIGHEST_INTEREST = -100, 1000
"""In percent a year. Beyond them a figure is a mark for a missing value, such as -9999."""
LARGEST_INTEREST_STEP, RECENT_RATES = 15, 5
"""Points by which a rate may leave the last few unasked. Russia's rose by 10.5 in one day of 2022."""
CASH = "execution.cash"
RESERVE_CURRENCIES = ("USD", "EUR", "GBP", "CHF")
DEAREST_CURRENCY = 4.5
"""No country's money is worth more of any of those. The Kuwaiti dinar, the dearest, is about 3.3 dollars."""


def day_after(dates: pd.Index) -> dt.date:
    """The date from which a file's rows are not needed for these bars, and may be sealed."""
    last: dt.date = dates[-1].date()
    return last + dt.timedelta(days=1)


def years_elapsed(dates: pd.Index) -> Floats:
    """The calendar time from the date before to each date, in years of 365.25 days; 0 for the first."""
    times = naive_times(dates)
    return np.asarray(np.diff(times, prepend=times[:1]) / YEAR)


def exchange_rates(execution: Execution, dates: pd.Index) -> Floats:
    """What one unit of the market's currency is worth in the account's, on each date."""
    foreign = execution.foreign_currency
    if foreign is None or execution.fx is None:
        return np.ones(len(dates))
    given = execution.fx[foreign]
    home = str(execution.currency)
    if isinstance(given, Path | RateFile):
        rates = _rates_on(dates, _exchange_reading(given, foreign, home, dates), OLDEST_PRICE)
    else:
        rates = np.full(len(dates), given)
    _refuse_impossible_rate(rates[-1], foreign, home)
    return rates


def cash_rates(execution: Execution, dates: pd.Index) -> Floats:
    """The yearly interest rate on each date, as a fraction."""
    if not isinstance(execution.cash, Path | RateFile):
        return np.full(len(dates), (execution.cash or 0.0) / 100)
    return np.asarray(_rates_on(dates, _cash_reading(execution.cash, dates), OLDEST_INTEREST) / 100)


def exchange_readings(execution: Execution, dates: pd.Index) -> dict[str, Reading]:
    """The files of rates that a market and the benchmark are converted by, up to the last of these dates.

    Each is named after its setting, as `execution.fx.EUR`, and its closes are what one unit of that currency
    is worth in the account's, whichever way round the file has them.
    """
    readings = {}
    for foreign, given in _conversions(execution).items():
        if isinstance(given, Path | RateFile):
            reading = _exchange_reading(given, foreign, str(execution.currency), dates)
            readings[reading.name] = reading
    return readings


def latest_rates(execution: Execution, dates: pd.Index) -> list[str]:
    """A sentence for each exchange rate of a market and the benchmark, for a person to check."""
    home, sentences = execution.currency, []
    for foreign, given in _conversions(execution).items():
        if isinstance(given, Path | RateFile):
            reading = _exchange_reading(given, foreign, str(home), dates)
            rate = reading.bars["close"].iloc[-1]
            origin = f"{reading.source.origin}, {show_date(reading.bars.index[-1])}"
        else:
            rate = given
            origin = "a fixed rate"
        sentences.append(
            f"1 {foreign} is worth {rate:,.6g} {home}, and 1 {home} is worth {1 / rate:,.6g} {foreign} "
            f"({origin})."
        )
    return sentences


def check_rates(execution: Execution, dates: pd.Index) -> None:
    """Refuse files of rates that cannot be read or do not reach the last of these dates."""
    exchange_readings(execution, dates)
    exchange_rates(execution, dates[-2:])
    cash_rates(execution, dates[-2:])


def last_known(values: pd.Series, dates: pd.Index, setting: str, source: Source | None = None) -> Floats:
    """The latest of the values on each date. They must begin by the first, and end near the last.

    Their `source` may say which end of a day its stamps mark.
    """
    rows, _ = _latest_rows(values.index, source or Source(path=Path()), dates, setting, OLDEST_PRICE)
    return np.asarray(values.to_numpy(np.float64)[rows])


def _latest_rows(
    index: pd.Index, source: Source, dates: pd.Index, setting: str, oldest: np.timedelta64
) -> tuple[Ints, Times]:
    """For each date, the last row of the index that is known by then, and how old it is."""
    wanted = naive_times(dates)
    known = _when_known(naive_times(index), source, _is_intraday(wanted))
    rows = np.searchsorted(known, wanted, "right") - 1
    if rows[0] < 0 or wanted[-1] - known[-1] > oldest:
        raise EnsembleError(
            f"{setting} runs from {show_date(index[0])} to {show_date(index[-1])}, but is needed on "
            f"{show_date(dates[0 if rows[0] < 0 else -1])}. Give a longer history, or shorten the study "
            "with walk_forward.start or walk_forward.end."
        )
    return rows, wanted - known[rows]


def _when_known(times: Times, source: Source, for_intraday_bars: bool) -> Times:
    """When bars with these stamps count. A daily one goes by its trading date, whatever its time of day."""
    days = times.astype("M8[D]")
    if _is_intraday(times):
        return times if for_intraday_bars else days
    if len(times) > 1 and (times != days).any():
        days = Timetable(times, False, measure(times), source).dates
    # Intraday bars know a day's figure only when the day is over.
    return days + DAY if for_intraday_bars else days


def _is_intraday(times: Times) -> bool:
    days = times.astype("M8[D]")
    return bool((days[1:] == days[:-1]).any())


def _rates_on(dates: pd.Index, reading: Reading, oldest: np.timedelta64) -> Floats:
    """The latest rate on each date. A hole that would leave one older than `oldest` is refused."""
    index, setting = reading.bars.index, f"{reading.name} ({reading.source.origin})"
    rows, ages = _latest_rows(index, reading.source, dates, setting, oldest)
    for row in rows[ages > oldest][:1]:
        raise EnsembleError(
            f"{setting} has no rate between {show_date(index[row])} and {show_date(index[row + 1])}, and one "
            f"is filled forward for only {oldest // DAY} days. Fill the hole, or set walk_forward.start."
        )
    return np.asarray(reading.bars["close"].to_numpy()[rows])


def _conversions(execution: Execution) -> dict[str, float | Path | RateFile]:
    """The entries of `fx` that the market or the benchmark needs."""
    held = [execution.foreign_currency]
    for _, terms in execution.benchmark_markets.values():
        held.append(terms.foreign_currency)
    return {currency: given for currency, given in (execution.fx or {}).items() if currency in held}


def _cash_reading(given: Path | RateFile, dates: pd.Index) -> Reading:
    file = RateFile(path=given) if isinstance(given, Path) else given
    reading = _read(CASH, file, "points", dates)
    rates = reading.bars["close"].to_numpy()
    is_absurd = (rates < LOWEST_INTEREST) | (rates > HIGHEST_INTEREST)
    _refuse_rates(reading, is_absurd, "is no interest rate in percent a year")
    _refuse_leaps(reading)
    return reading


def _refuse_leaps(reading: Reading) -> None:
    """Stop at rates such as 525 for 5.25. Only earlier ones judge them, so the newest is tested too."""
    rates = reading.bars["close"]
    recent = rates.shift().rolling(RECENT_RATES, min_periods=1).median()
    # The way back from a bad rate is a leap too, but it ends among the recent ones.
    is_leap = np.minimum(rates.diff().abs(), (rates - recent).abs()) > LARGEST_INTEREST_STEP
    dates = [
        date for date in map(show_date, rates.index[is_leap]) if not date.startswith(reading.source.accept)
    ]
    if dates:
        raise EnsembleError(
            f"{CASH} ({reading.source.origin}): the rate leaps by more than {LARGEST_INTEREST_STEP} points "
            f"on {', '.join(dates)}. Correct those rates, or leave them blank. If they are real, write "
            f"`cash: {{path: {reading.source.origin}, accept: [{', '.join(dates)}]}}`."
        )


def _exchange_reading(given: Path | RateFile, foreign: str, home: str, dates: pd.Index) -> Reading:
    """The file's rates, as units of the `home` currency for one of the `foreign`."""
    file = ExchangeRateFile(path=given) if isinstance(given, Path) else given
    reading = _read(f"execution.fx.{foreign}", file, "percent", dates)
    _refuse_rates(reading, reading.bars["close"].to_numpy() <= 0, "is no exchange rate")
    stated = file.quoted if isinstance(file, ExchangeRateFile) else None
    pair = stated or _spelt_pair(reading, foreign, home)
    if pair == foreign + home:
        return reading
    if pair == home + foreign:
        return replace(reading, bars=1 / reading.bars)

    if stated:
        problem = f"is quoted as {stated}, which is not a pair of {foreign} and the account's {home}"
    else:
        problem = "does not say which way round its rates are"
    rate = f"{reading.bars['close'].iloc[-1]:,.6g}"
    raise EnsembleError(
        f"{reading.name}: {file.path.name} {problem}. If 1 {home} is worth {rate} {foreign}, write "
        f"`{foreign}: {{path: {file.path.name}, quoted: {home}{foreign}}}`. If 1 {foreign} is worth {rate} "
        f"{home}, write `quoted: {foreign}{home}` there."
    )


def _spelt_pair(reading: Reading, foreign: str, home: str) -> str | None:
    """The pair that the file's name, its `symbol` or its close's heading spells, if they spell just one.

    Two codes that are apart count only at the start: statistics offices write EXR.D.USD.EUR for dollars
    a euro, which is the other way round from a dealer's USDEUR.
    """
    source = reading.source
    labels = (source.origin, source.symbol or "", reading.close_column)
    pairs = set()
    for base, quote in ((foreign, home), (home, foreign)):
        spelling = re.compile(rf"{base}{quote}|^{base}[-_. ]{quote}", re.IGNORECASE)
        if any(map(spelling.search, labels)):
            pairs.add(base + quote)
    return pairs.pop() if len(pairs) == 1 else None


def _refuse_impossible_rate(rate: float, foreign: str, home: str) -> None:
    """Stop at a rate that no country's money has. Codes that begin with X are metals and the like."""
    if home not in RESERVE_CURRENCIES or rate <= DEAREST_CURRENCY or foreign.startswith("X"):
        return
    from babel.numbers import is_currency

    if is_currency(foreign):
        raise EnsembleError(
            f"execution.fx.{foreign}: this makes 1 {foreign} worth {rate:,.6g} {home}, so it is quoted the "
            f"other way round. Write the number as {1 / rate:.6g}, or give its file "
            f"`quoted: {home}{foreign}`."
        )


def _refuse_rates(reading: Reading, is_wrong: Flags, problem: str) -> None:
    for row in np.flatnonzero(is_wrong)[:1]:
        raise EnsembleError(
            f"{reading.name} ({reading.source.origin}): {reading.bars['close'].iloc[row]:g} on "
            f"{show_date(reading.bars.index[row])} {problem}. Correct it, or leave it blank."
        )


def _read(setting: str, file: RateFile, prices: PriceMode, dates: pd.Index) -> Reading:
    """A file's closes up to the last of these dates, read once for all the markets that need them."""
    status = file.path.stat()
    version = (status.st_mtime_ns, status.st_size)
    settings = json.dumps(file.as_source(prices).settings())
    return _read_once(setting, settings, day_after(dates), version)


@lru_cache(maxsize=256)
def _read_once(setting: str, settings: str, before: dt.date, _version: tuple[int, int]) -> Reading:
    """The source's `settings` come as JSON, which can be a key of the cache."""
    source = Source(**json.loads(settings))
    reading = load(setting, source, before)
    if reading.bars.empty and reading.has_later:
        raise EnsembleError(
            f"{setting} ({source.origin}) begins after the study's last bar. Give a longer history."
        )
    reading.require_bars()
    return replace(reading, bars=reading.bars[["close"]])
