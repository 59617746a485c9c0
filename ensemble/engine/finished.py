"""What a walk leaves behind: tables for the whole panel, and each market's view of them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import DTypeLike

from ensemble.core.arrays import Flags, Floats, Ints
from ensemble.core.markets import Markets
from ensemble.core.panel import Panel
from ensemble.core.window import Window
from ensemble.engine.decision_log import Entry
from ensemble.engine.experts import Experts
from ensemble.engine.outputs import Cells, Outputs
from ensemble.engine.plan import META_GOAL, Plan
from ensemble.engine.track import MarketTrack, Track
from ensemble.hierarchy.block import Fit
from ensemble.trading.signals import Levels

Rows = slice | Flags
ALL = slice(None)


@dataclass(frozen=True, eq=False)
class Tables:
    """Every part's outputs in all markets, on the panel's axes. All the walks of a study share them."""

    experts: Experts
    trained: Outputs
    """The blocks and the collaborations."""
    goal: Outputs
    """The meta-goal."""
    tracks: Mapping[str, MarketTrack]
    """Every market's, in the order of their names."""
    sidelined: Mapping[str, str]
    """The markets that have no walk, each with a sentence that says why."""

    def __getitem__(self, name: str) -> Floats:
        """One part's outputs as dates x markets; NaN where it had no opinion."""
        return self.holding(name).table(name)

    def holding(self, name: str) -> Experts | Outputs:
        """The outputs among which this part's are."""
        if name in self.experts.rows:
            return self.experts
        return self.trained if name in self.trained.rows else self.goal


@dataclass(frozen=True, eq=False)
class Walk:
    """Everything that the hierarchy gave for one market. Series and frames cover its out-of-sample bars."""

    plan: Plan
    markets: Markets
    windows: list[Window]
    """Those in which it has bars. In a portfolio their numbers may start late, and have gaps."""
    levels: list[Levels]
    """For each window, the scores at which to enter and exit."""
    score: pd.Series
    """The meta-goal's output, from -1 to 1."""
    signal: Ints
    panel: Panel
    """All the study's traded markets."""
    tables: Tables
    track: MarketTrack
    judged_with: Track
    """The track that the supervisors judged for it: its own, or its universe's."""

    @cached_property
    def outputs(self) -> pd.DataFrame:
        """A column for each component, block and collaboration."""
        return pd.DataFrame(self.outputs_of(self.parts), self.score.index, self.parts, copy=False)

    @property
    def parts(self) -> list[str]:
        """The names of its components, blocks and collaborations."""
        return [*self.track.plan.components, *self.tables.trained.rows]

    def outputs_of(self, names: Sequence[str], dtype: DTypeLike = float, rows: Rows = ALL) -> Floats:
        """(rows, names): some parts' outputs. Nothing is kept, so it suits a loop over many markets."""
        cells = Cells(self.track.cells.numbers[self.track.first :][rows], self.track.history.panel)
        outputs = np.empty((len(names), len(cells)), dtype)
        self.tables.experts.gather(names, cells.numbers, outputs)
        for row, name in zip(outputs, names, strict=True):
            if name not in self.tables.experts.rows:
                row[:] = self.tables.holding(name).at(name, cells)
        return outputs.T

    @property
    def is_member(self) -> Flags:
        """Whether it is a member on each row."""
        return np.asarray(self.panel.is_member[self.track.cells.rows[self.track.first :], self.track.column])

    @cached_property
    def fits(self) -> dict[str, list[Fit]]:
        """For each of `windows`: of each fitted component, block and collaboration, and of `META_GOAL`."""
        names = [*self.track.plan.fitted_components, *self.tables.trained.rows, META_GOAL]
        return {name: [self._fit(name, window) for window in self.windows] for name in names}

    def log(self, windows: Sequence[Window]) -> pd.DataFrame:
        """The decisions then, each with its `owner` block, the `part` decided on and its reason's `code`."""
        starts = {window.number: window.start for window in windows}
        return self.judged_with.log.table(starts, self.markets.index)

    @property
    def decided(self) -> list[tuple[int, Entry]]:
        """Each supervisor's decisions as they are kept, with their window's number. Nothing is copied."""
        return self.judged_with.log.entries(window.number for window in self.windows)

    @property
    def decisions(self) -> pd.DataFrame:
        """The supervisors' decisions, as in decisions.csv."""
        return self.log(self.windows).drop(columns=["owner", "part", "code"])

    @property
    def window_numbers(self) -> Ints:
        """The number of each row's window."""
        return np.repeat([w.number for w in self.windows], [w.stop - w.start for w in self.windows])

    def _fit(self, name: str, window: Window) -> Fit:
        if name in self.track.fits:
            return self.track.fits[name][window.number]
        test = self.tables.holding(name).at(name, self.track.during(window))
        shared = self.judged_with.fits[name].get(window.number)
        return replace(shared, test=test) if shared else Fit.failed("no market is a member", 0, len(test))
