"""Exchange rates and interest rates, as known on given dates."""

import datetime as dt
import re
from functools import lru_cache
from pathlib import Path

import numpy as np
import pandas as pd

from ensemble.core.arrays import Floats
from ensemble.core.errors import EnsembleError
from ensemble.core.window import show_date
from ensemble.data.bar_size import DAY, naive_times
from ensemble.data.readers import load
from ensemble.data.source import Source
from ensemble.trading.execution import Execution

YEAR = np.timedelta64(8766, "h")
# A price may be as old as a monthly series that is published late. Interest moves slowly and sizes nothing.
OLDEST_PRICE, OLDEST_INTEREST = 70 * DAY, 366 * DAY
# Each of the first is worth less than any of the second, and is usually quoted the other way round.
SMALL_CURRENCIES = {"BRL", "CNH", "CNY", "CZK", "DKK", "HKD", "HUF", "IDR", "ILS", "INR", "JPY", "KRW", "MXN"}
SMALL_CURRENCIES |= {"NOK", "PLN", "SEK", "THB", "TRY", "TWD", "ZAR"}
LARGE_CURRENCIES = {"AUD", "CAD", "CHF", "EUR", "GBP", "NZD", "SGD", "USD"}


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
    foreign, home = execution.foreign_currency, execution.currency
    if foreign is None or execution.fx is None:
        return np.ones(len(dates))
    given = execution.fx[foreign]
    rates = _rates(given, f"execution.fx.{foreign}", dates, OLDEST_PRICE)
    if (rates <= 0).any():
        raise EnsembleError(f"execution.fx.{foreign}: {given} has a rate of zero or less. Correct it.")
    if isinstance(given, Path) and f"{home}{foreign}" in re.sub("[^A-Z]", "", given.stem.upper()):
        rates = 1 / rates
    if foreign in SMALL_CURRENCIES and home in LARGE_CURRENCIES and rates[-1] > 2:
        raise EnsembleError(
            f"execution.fx.{foreign}: this makes 1 {foreign} worth {rates[-1]:,.4g} {home}, so it is quoted "
            f"the other way round. Give its inverse, or name the file {home}{foreign}.csv, which is inverted."
        )
    return rates


def cash_rates(execution: Execution, dates: pd.Index) -> Floats:
    """The yearly interest rate on each date, as a fraction."""
    return _rates(execution.cash or 0.0, "execution.cash", dates, OLDEST_INTEREST) / 100


def check_rates(execution: Execution, dates: pd.Index) -> None:
    """Refuse files of rates that cannot be read or do not reach the last of these dates."""
    exchange_rates(execution, dates[-2:])
    cash_rates(execution, dates[-2:])


def last_known(
    values: pd.Series, dates: pd.Index, setting: str, oldest: np.timedelta64 = OLDEST_PRICE
) -> Floats:
    """The latest of the values on each date. They must begin by the first, and end near the last."""
    known, wanted = naive_times(values.index), naive_times(dates)
    if _is_intraday(wanted) and not _is_intraday(known):
        known = known + DAY  # A day's figure is known only when the day is over.
    if _is_intraday(known) and not _is_intraday(wanted):
        known = known.astype("M8[D]")
    rows = np.searchsorted(known, wanted, "right") - 1
    if rows[0] < 0 or wanted[-1] - known[-1] > oldest:
        raise EnsembleError(
            f"{setting} runs from {show_date(values.index[0])} to {show_date(values.index[-1])}, but is "
            f"needed on {show_date(dates[0 if rows[0] < 0 else -1])}. Give a longer history, or "
            "shorten the study with walk_forward.start or walk_forward.end."
        )
    return np.asarray(values.to_numpy(np.float64)[rows])


def _rates(given: float | Path, setting: str, dates: pd.Index, oldest: np.timedelta64) -> Floats:
    if isinstance(given, Path):
        status = given.stat()
        closes = _read(given, setting, day_after(dates), (status.st_mtime_ns, status.st_size))
        return last_known(closes, dates, f"{setting} ({given.name})", oldest)
    return np.full(len(dates), given)


@lru_cache(maxsize=32)
def _read(path: Path, setting: str, before: dt.date, _version: tuple[int, int]) -> pd.Series:
    """A file's closes, read once for all the markets that need them."""
    reading = load(setting, Source(path=path, prices="points"), before)
    if reading.bars.empty and reading.has_later:
        raise EnsembleError(
            f"{setting} ({path.name}) begins after the study's last bar. Give a longer history."
        )
    reading.require_bars()
    return reading.bars["close"].dropna()


def _is_intraday(times: np.ndarray) -> bool:
    days = times.astype("M8[D]")
    return bool((days[1:] == days[:-1]).any())
