"""A universe's walk as a whole: the one set of decisions and fits that served all its markets."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from ensemble.core.markets import Market, Markets
from ensemble.core.window import Window
from ensemble.engine.finished import Walk
from ensemble.engine.plan import META_GOAL
from ensemble.engine.track import UNIVERSE
from ensemble.hierarchy.block import Fit


@dataclass(frozen=True, eq=False)
class UniverseWalk(Walk):
    """It has a row for each date on which a member has a bar, and no prices.

    Its `score` is the mean size of the members' scores, so it is 0 where the hierarchy had no opinion.
    """

    @classmethod
    def of(cls, walk: Walk) -> Self:
        """From the walk of any of the universe's markets."""
        track = walk.judged_with
        first_cell = next(iter(track.windows.values())).start
        rows, places = np.unique(track.cells.rows[first_cell:], return_inverse=True)
        dates = walk.panel.dates[rows]

        windows = []
        for number, window in track.windows.items():
            start = int(places[window.start - first_cell])
            stop = int(places[window.stop - first_cell - 1]) + 1
            windows.append(Window(number, 0, start, stop))

        sizes = np.abs(np.nan_to_num(track.cells.take(walk.tables.goal[META_GOAL], first_cell)))
        mean_size = np.bincount(places, sizes) / np.bincount(places)
        calendar = Market(UNIVERSE, pd.DataFrame({"close": np.nan}, dates))
        return cls(
            plan=track.plan,
            markets=Markets({UNIVERSE: calendar}, UNIVERSE, walk.panel.bars_per_year),
            windows=windows,
            levels=[track.plan.meta_goal.levels] * len(windows),
            score=pd.Series(mean_size, dates, name="score"),
            signal=np.zeros(len(dates), int),
            panel=walk.panel,
            tables=walk.tables,
            track=walk.track,
            judged_with=track,
        )

    @cached_property
    def outputs(self) -> pd.DataFrame:
        """Blank, since only a market has outputs."""
        return pd.DataFrame(np.nan, self.score.index, self.parts)

    @cached_property
    def fits(self) -> dict[str, list[Fit]]:
        """For each of `windows`: of each block and collaboration, and of `META_GOAL`."""
        fits = {}
        for name in (*self.tables.trained.rows, META_GOAL):
            fits[name] = [self.judged_with.fits[name][window.number] for window in self.windows]
        return fits
