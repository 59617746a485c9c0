"""What the three supervisors share: the panel they are shown, their decisions and their estimator."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from math import nan
from typing import Literal, NamedTuple, cast

import numpy as np
import pandas as pd

from ensemble.core.arrays import Floats
from ensemble.core.catalog import Part
from ensemble.core.component import Component
from ensemble.core.past import Past
from ensemble.hierarchy.pool import Pool
from ensemble.hierarchy.reasons import Reason
from ensemble.learners import Learner
from ensemble.learners.edges import expected_edges, record_of, running_costs

Status = Literal["used", "inverted", "benched", "failed"]
SIGNS: dict[str, int] = {"used": 1, "inverted": -1, "benched": 0, "failed": 0}
SHORTEST_RECORD = 20
"""Bars of outputs below which there is nothing to judge by."""


class Decision(NamedTuple):
    """One verdict on one component or block, for one window."""

    name: str
    status: Status
    reason: str
    score: float = nan
    """The evidence. Higher is better."""
    weight: float = 1.0

    @property
    def sign(self) -> int:
        """1 if used, -1 if inverted, 0 if left out."""
        return SIGNS[self.status]


@dataclass(frozen=True, eq=False)
class Panel:
    """The components or blocks to judge, with their out-of-sample outputs on the bars of the past.

    For a pooled block's knowledge supervisor, the rows are recent bars of all markets, so dates repeat.
    """

    names: Sequence[str]
    index: pd.Index
    record: Floats
    rows: Mapping[str, int]
    """Where each name's outputs are in `record`."""
    parts: Mapping[str, Part]
    previous: Mapping[str, Decision] = field(default_factory=dict)
    """This supervisor's own decisions in the last window."""
    verdicts: Mapping[str, Decision] = field(default_factory=dict)
    """This window's decisions on the same names by the supervisor that came before."""
    owner: str = ""
    """The block or collaboration that the names are candidates for."""
    learner: Learner | None = None
    """That block's learner."""
    pool: Pool | None = None
    """In a portfolio, the records of the same roles in the other markets."""

    @cached_property
    def outputs(self) -> pd.DataFrame:
        """A column for each name, on the index of `past.returns`."""
        return pd.DataFrame(self.values(self.names).T, self.index, list(self.names))

    def values(self, names: Sequence[str], bars: int | None = None) -> Floats:
        """A row for each of these names, over the last `bars` bars."""
        rows = np.array([self.rows[name] for name in names], dtype=int)
        return self.record[rows, -(bars or len(self.index)) :]

    def component(self, name: str) -> Component:
        """The component of this name."""
        return cast(Component, self.parts[name])

    def is_calibrated(self, name: str) -> bool:
        """Whether this block's output is already the Sharpe ratio that it expects."""
        part = self.parts[name]
        return isinstance(part, Learner) and part.calibrated


class Supervisor(Part):
    """Chooses anew in every window what to trust."""

    @abstractmethod
    def judge(self, past: Past, panel: Panel) -> list[Decision]:
        """Decide on the panel's names. One that gets no decision is left out."""


class Unsupervised(Supervisor):
    """Stands in for a supervisor that is switched off."""

    def judge(self, past: Past, panel: Panel) -> list[Decision]:
        """Use everything."""
        reason = Reason.of("switched_off")
        return [Decision(name, "used", reason) for name in panel.names]


class Estimate(NamedTuple):
    """What following one series is expected to earn in one market, as Sharpe ratios."""

    gross: float
    """Before costs; negative if its opposite is the one that earns."""
    cost: float
    """What its turnover costs, whichever way round it is followed."""
    bars: float
    """The length of its record in this market."""
    is_known: bool
    """Whether there is any record to judge by, here or in the pool."""
    diversification: float
    """What a market's edge is multiplied by when all markets follow the series: 1 for one market."""


def estimate_edges(
    past: Past, panel: Panel, beliefs: Floats, deviation: float, chance: float
) -> list[Estimate]:
    """The edge of each of the panel's series, from a prior, the pool if there is one, and its own record.

    `beliefs` and `deviation` are the prior of a faint edge, and `chance` that of a strong one.
    """
    outputs, pool, year = panel.values(panel.names), panel.pool, past.year
    record = record_of(outputs, past.returns.to_numpy(), year=year, timing=pool is None)
    is_known, breadth = record.bars >= SHORTEST_RECORD, np.ones_like(record.bars)
    if pool is None:
        edges = expected_edges(record, beliefs, deviation, chance)
    else:
        rows = pool.select(panel.names)
        # A young market goes by the others' records. In an older one, a series that is still silent stays so.
        is_young = len(past.returns) <= 2 * year
        is_known |= is_young & (pool.others.years[rows] * year >= SHORTEST_RECORD)
        breadth = pool.breadth[rows]
        # Among many markets some will look strong by luck, so the chance is shared among them.
        edges = expected_edges(record, *pool.prior(panel.names, beliefs), chance / max(pool.markets, 1))
    costs = running_costs(outputs, record, past.costs, year)
    columns = (edges, costs, record.bars, is_known, np.sqrt(breadth))
    return list(map(Estimate, *(column.tolist() for column in columns)))
