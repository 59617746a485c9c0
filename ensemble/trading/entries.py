"""What happened in each market on each date, kept only where anything did. A selection holds few markets."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from ensemble.core.arrays import Floats, Ints, Records

FIELDS = ("held", "traded", "gross", "trading_cost", "holding_cost")
"""Those of an `Entry` that outlast its date."""


class Batch(NamedTuple):
    """Some entries, each with the place of its date and its market's column."""

    dates: Ints
    columns: Ints
    figures: dict[str, Floats]

    @classmethod
    def of(cls, entries: Records, first_date: int, columns: Ints) -> Self:
        """Those that are not blank, from (dates, `columns`) of `Entry`."""
        # Market by market, so that `Entries` can move them in long runs.
        tables = {field: np.asarray(entries)[field].T.ravel() for field in FIELDS}
        kept = np.flatnonzero(np.logical_or.reduce([table != 0 for table in tables.values()]))
        places, dates = np.divmod(kept.astype(np.int32), len(entries))
        figures = {field: table[kept] for field, table in tables.items()}
        return cls(first_date + dates, columns.astype(np.int16)[places], figures)


class Entries:
    """(dates, markets) of `Entry`, from `batches` in the order of their dates. It empties them."""

    def __init__(self, batches: Sequence[Batch], shape: tuple[int, int]) -> None:
        self._shape = shape
        columns = np.concatenate([batch.columns for batch in batches])
        by_market = np.argsort(columns, kind="stable")
        self._columns = columns[by_market]
        self._dates = np.concatenate([batch.dates for batch in batches])[by_market]
        self._firsts = np.searchsorted(self._columns, np.arange(shape[1] + 1))
        self._figures = {}
        for field in FIELDS:
            self._figures[field] = np.concatenate([batch.figures.pop(field) for batch in batches])[by_market]

    def __getitem__(self, field: str) -> Floats:
        """One of the `FIELDS`, as a whole table."""
        table = np.zeros(self._shape)
        table[self._dates, self._columns] = self._figures[field]
        return table

    def of(self, column: int, dates: Ints) -> Floats:
        """(`FIELDS`, dates): one market's, on the dates at these places."""
        own = slice(self._firsts[column], self._firsts[column + 1])
        figures = np.zeros((len(FIELDS), self._shape[0]))
        places = self._dates[own].astype(np.intp)
        for row, field in zip(figures, FIELDS, strict=True):
            row[places] = self._figures[field][own]
        return figures.take(dates, axis=1)
