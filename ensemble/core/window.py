"""The walk-forward windows, counted forward so that new bars never move old ones."""

import datetime as dt
from dataclasses import dataclass
from itertools import pairwise
from math import sqrt
from typing import Any, Self

import pandas as pd
from pydantic import model_validator

from ensemble.core.spec import Bars, Spec

DAILY_YEAR = 252
DAILY_BARS_A_YEAR = (200, 400)
SHORTEST_TRAIN, SHORTEST_TEST = 120, 6


@dataclass(frozen=True)
class Window:
    """One market's bars around a refit: models learn on [train_start, start) and decide on [start, stop)."""

    number: int
    """The refit's place in the study's schedule, from 0. It means the same date in every market."""
    train_start: int
    start: int
    stop: int


class WalkForward(Spec):
    """How often everything is refitted, and on how much history.

    Each window trains on the `train` bars before it, and then decides on the next `test` bars unchanged.
    Windows are counted forward from the first bar, so new bars only ever extend the last one.

    >>> WalkForward(train=750, test=21, holdout="2020-01-01").holdout
    datetime.date(2020, 1, 1)
    """

    train: Bars = 1000
    """Bars to train on: about four years of daily bars. Left out, it scales with the bar size."""
    test: Bars = 63
    """Bars to decide on before the next refit: about a quarter. Left out, it scales with the bar size, and
    is a year in a study with pooled blocks."""
    expanding: bool = False
    """Train on all history, not only on the last `train` bars."""
    start: dt.date | None = None
    """Ignore the traded market's bars before this date."""
    end: dt.date | None = None
    """Ignore every market's bars after this date."""
    holdout: dt.date | None = None
    """Seal every market's bars from this date on. Only `run --reveal` uses them, and each time is counted."""

    @model_validator(mode="after")
    def _dates_in_order(self) -> Self:
        dates = {"start": self.start, "holdout": self.holdout, "end": self.end}
        stated = [(name, date) for name, date in dates.items() if date]
        for (earlier, first), (later, second) in pairwise(stated):
            if first > second:
                raise ValueError(
                    f"{earlier} is {first}, which is after {later}, {second}. Change one of them"
                )
        return self

    def settings(self) -> dict[str, Any]:
        """As a study file would write it. A size that is left to the bars is left out."""
        return {key: value for key, value in super().settings().items() if key not in self._unstated()}

    def sized(self, bars_per_year: float, pooled: bool = False) -> Self:
        """With the sizes that were left out chosen to suit the bars.

        >>> weekly = WalkForward().sized(bars_per_year=52)
        >>> weekly.train, weekly.test
        (206, 13)
        """
        scale = pace(bars_per_year)
        daily_test = DAILY_YEAR if pooled else self.test
        sizes = {
            "train": max(round(self.train * scale), SHORTEST_TRAIN),
            "test": max(round(daily_test * scale), SHORTEST_TEST),
        }
        return self.model_copy(update={key: sizes[key] for key in self._unstated()})

    def _unstated(self) -> set[str]:
        return {"train", "test"} - self.model_fields_set


def pace(bars_per_year: float) -> float:
    """The factor by which to scale a number of bars that was chosen for daily bars.

    Longer bars keep the same calendar time. Intraday bars go halfway, by the square root: their edges
    are quicker to show and to fade, and few people have four years of them.

    >>> pace(260), pace(63), pace(6300)
    (1.0, 0.25, 5.0)
    """
    fewest, most = DAILY_BARS_A_YEAR
    if bars_per_year < fewest:
        return bars_per_year / DAILY_YEAR
    return sqrt(bars_per_year / DAILY_YEAR) if bars_per_year > most else 1.0


def show_date(stamp: pd.Timestamp) -> str:
    """A bar's date, with the time of day only where it has one."""
    return f"{stamp:%Y-%m-%d}" if stamp == stamp.normalize() else stamp.isoformat(sep=" ")
