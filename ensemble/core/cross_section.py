"""Comparing markets with one another on each date: ranks, z-scores and distances from the mean.

Each takes a frame of dates x markets and gives another. A market counts where it has a value and the `mask`,
usually `panel.member`, is true. With `groups`, such as `panel.asset_class`, it is compared only with its own
group, and markets that have no group form one together. No result depends on a market that does not count.
"""

from collections.abc import Callable, Hashable, Mapping

import numpy as np
import pandas as pd

from ensemble.core.arrays import Flags, Floats, Ints
from ensemble.core.errors import EnsembleError
from ensemble.core.jit import jit

Groups = pd.Series | Mapping[str, Hashable]
LARGEST = np.finfo(float).max
DATES_AT_ONCE = 64
"""Few enough that their rows stay in the processor's cache."""


def rank(
    values: pd.DataFrame, mask: pd.DataFrame | None = None, groups: Groups | None = None
) -> pd.DataFrame:
    """Each market's place on its date, from -1 for the lowest to 1 for the highest. Ties share a place.

    It is the number of markets below it, less the number above, over the number that count.

    >>> growth = pd.DataFrame({"bonds": [1.0], "bills": [2.0], "gold": [9.0], "oil": [5.0]})
    >>> rank(growth).iloc[0].tolist()
    [-0.75, -0.25, 0.75, 0.25]
    >>> rank(growth, groups={"bonds": "rates", "bills": "rates"}).iloc[0].tolist()
    [-0.5, 0.5, 0.5, -0.5]
    """
    if groups is None:  # The usual case needs no copy with blanks.
        ranks = ranked(*_counted(values, mask))
        return pd.DataFrame(ranks, values.index, values.columns, copy=False)
    return _within(ranked, values, mask, groups)


def demean(
    values: pd.DataFrame, mask: pd.DataFrame | None = None, groups: Groups | None = None
) -> pd.DataFrame:
    """Each value less the mean of its date. With `groups`, the result is neutral in each group.

    >>> demean(pd.DataFrame({"bonds": [1.0], "gold": [9.0], "oil": [5.0]})).iloc[0].tolist()
    [-4.0, 4.0, 0.0]
    """
    return _within(_demeaned, values, mask, groups)


def zscore(
    values: pd.DataFrame, mask: pd.DataFrame | None = None, groups: Groups | None = None
) -> pd.DataFrame:
    """Each value less the mean of its date, over that date's standard deviation. NaN where all are equal.

    >>> zscore(pd.DataFrame({"gold": [9.0, 5.0], "oil": [5.0, 5.0]})).to_numpy().tolist()
    [[1.0, -1.0], [nan, nan]]
    """
    return _within(standardised, values, mask, groups)


def standardised(table: Floats) -> Floats:
    """`zscore` of a plain table, in which NaN does not count. The deviation is the population's."""
    excess = _demeaned(table)
    deviation = np.sqrt(mean_by_date(excess**2))
    return np.asarray(excess / np.where(deviation > 1e-12, deviation, np.nan)[:, None])


def mean_by_date(table: Floats) -> Floats:
    """(dates,): the mean of the values that are not NaN.

    It adds one market at a time, so that a market which joins later changes no earlier bit.
    """
    total = np.zeros(len(table))
    count = np.zeros(len(table))
    for column in table.T:
        is_known = ~np.isnan(column)
        total += np.where(is_known, column, 0.0)
        count += is_known
    return total / np.where(count > 0, count, np.nan)


def _demeaned(table: Floats) -> Floats:
    return np.asarray(table - mean_by_date(table)[:, None])


def ranked(table: Floats, counts: Flags | None = None) -> Floats:
    """`rank` of a plain table. A value counts where `counts` is true, or else unless it is NaN."""
    by_market = np.ascontiguousarray(table.T, float).view()
    by_market.flags.writeable = False  # As pandas hands it out, so that the loop is compiled once.
    is_counted = np.ascontiguousarray(~np.isnan(by_market) if counts is None else counts.T)
    sizes = is_counted.sum(axis=0, dtype=np.int32)
    ranks = np.full(by_market.shape, np.nan)
    for first in range(0, len(table), DATES_AT_ONCE):
        own_sizes = sizes[first : first + DATES_AT_ONCE]
        # Only the values that count are sorted. The padding goes last; NaN would put numpy on its slow sort.
        rows = np.full((len(own_sizes), own_sizes.max()), np.inf)
        markets = np.empty(rows.shape, np.int32)
        _gather(by_market, is_counted, first, rows, markets)
        _fill_ranks(rows, markets, own_sizes, np.argsort(rows, axis=1), first, ranks)
    return ranks.T


@jit()
def _gather(by_market: Floats, is_counted: Flags, first_date: int, rows: Floats, markets: Ints) -> None:
    """Move each date's values to the front of its row, and note whose they are."""
    filled = np.zeros(len(rows), np.uint32)
    for market in range(len(by_market)):
        values, counts = by_market[market, first_date:], is_counted[market, first_date:]
        for date in range(len(rows)):
            if counts[date]:
                rows[date, filled[date]] = min(values[date], LARGEST)
                markets[date, filled[date]] = market
                filled[date] += 1


@jit()
def _fill_ranks(
    rows: Floats, markets: Ints, counts: Ints, orders: Ints, first_date: int, ranks: Floats
) -> None:
    """Go through each row in order, a run of equal values at a time."""
    for date in range(len(rows)):
        row, order, count = rows[date], orders[date], counts[date]
        first = 0
        while first < count:
            stop = first + 1
            while stop < count and row[order[stop]] == row[order[first]]:
                stop += 1
            for place in range(first, stop):
                ranks[markets[date, order[place]], first_date + date] = (first - (count - stop)) / count
            first = stop


def _within(
    compare: Callable[[Floats], Floats],
    values: pd.DataFrame,
    mask: pd.DataFrame | None,
    groups: Groups | None,
) -> pd.DataFrame:
    """Apply `compare` to each group's columns, with NaN wherever a market does not count."""
    table, counts = _counted(values, mask)
    table = np.where(counts, table, np.nan)
    if groups is None:
        return pd.DataFrame(compare(table), values.index, values.columns, copy=False)

    if not isinstance(groups, pd.Series | Mapping):
        raise EnsembleError("groups must give each market's group by its name, as panel.asset_class does.")
    numbers, _ = pd.factorize(pd.Series(groups).reindex(values.columns))
    for number in np.unique(numbers):
        table[:, numbers == number] = compare(table[:, numbers == number])
    return pd.DataFrame(table, values.index, values.columns, copy=False)


def _counted(values: pd.DataFrame, mask: pd.DataFrame | None) -> tuple[Floats, Flags]:
    """The values as a table, and where each counts."""
    if not isinstance(values, pd.DataFrame) or not isinstance(mask, pd.DataFrame | None):
        raise EnsembleError(
            "the values and the mask must be DataFrames of dates x markets, as panel.close is."
        )
    table = values.to_numpy(float, na_value=np.nan)
    counts = np.isfinite(table)
    if mask is not None:
        aligned = mask.reindex(index=values.index, columns=values.columns, fill_value=False)
        counts &= aligned.to_numpy(bool, na_value=False)
    return table, counts
