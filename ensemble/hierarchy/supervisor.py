"""What all supervisors share: the candidates that they are shown, and the one method that they have."""

from abc import abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple, Self, cast

import pandas as pd

from ensemble.core.arrays import Floats, rows_of
from ensemble.core.catalog import Part
from ensemble.core.component import Component
from ensemble.core.past import BarCosts, Past
from ensemble.hierarchy.bets import Bets
from ensemble.hierarchy.decisions import Decision, Reason
from ensemble.hierarchy.pool import Pool
from ensemble.learners import Learner
from ensemble.learners.class_bets import ClassBets

SHORTEST_RECORD = 20
"""Bars of outputs below which there is nothing to judge by."""


@dataclass(frozen=True, eq=False)
class Candidates:
    """The components or blocks to judge, with their out-of-sample outputs on the bars of the past.

    In a universe, and for a pooled block's knowledge supervisor, the rows are recent bars of all markets, so
    dates repeat.

    >>> import numpy as np
    >>> dates = pd.bdate_range("2024-01-01", periods=3)
    >>> record = np.array([[1.0, 1.0, -1.0], [0.2, 0.1, 0.0]])
    >>> candidates = Candidates(["slow"], dates, record, rows={"fast": 0, "slow": 1}, parts={})
    >>> candidates.outputs["slow"].tolist()
    [0.2, 0.1, 0.0]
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
    believed: Collection[str] = ()
    """The components that start out trusted, because their `believed` says so."""
    bets: Bets | None = None
    """In a universe, what each series earned and cost on each date as one bet on all members."""
    class_bets: ClassBets | None = None
    """In a portfolio, what the components that are `by_class` earned on the basket of this market's class."""

    @cached_property
    def outputs(self) -> pd.DataFrame:
        """A column for each name, on the index of `past.returns`."""
        return pd.DataFrame(self.values(self.names).T, self.index, list(self.names))

    def values(self, names: Sequence[str], bars: int | None = None) -> Floats:
        """A row for each of these names, over the last `bars` bars."""
        rows = rows_of(self.rows, names)
        return self.record[rows, -(bars or len(self.index)) :].astype(float, copy=False)

    def component(self, name: str) -> Component:
        """The component of this name."""
        return cast(Component, self.parts[name])

    def is_believed(self, name: str) -> bool:
        """Whether this component starts out trusted."""
        return name in self.believed or self.component(name).pinned

    def is_calibrated(self, name: str) -> bool:
        """Whether this block's output is already the Sharpe ratio that it expects."""
        part = self.parts[name]
        return isinstance(part, Learner) and part.calibrated


class Case(NamedTuple):
    """What a supervisor or a vote is shown of one market, or of a universe, at one refit.

    The built-in ones need only these arrays, which are much quicker to cut than a `Past`.
    """

    candidates: Candidates
    returns: Floats
    """Those of the past. A universe's need not be given: its record is in the candidates' `bets`."""
    costs: BarCosts | None
    year: float
    window: int
    past: Callable[[], Past]
    """Makes the whole `Past`."""

    @classmethod
    def of(cls, past: Past, candidates: Candidates) -> Self:
        """From a past that has been made already."""
        return cls(candidates, past.returns.to_numpy(), past.costs, past.year, past.window, lambda: past)

    def in_full(self, seed: int) -> tuple[Past, Candidates]:
        """The arguments of `judge` or `weights`, with decisions as dictionaries of the receiver's own."""
        previous, verdicts = (
            dict(own.items()) for own in (self.candidates.previous, self.candidates.verdicts)
        )
        return replace(self.past(), seed=seed), replace(self.candidates, previous=previous, verdicts=verdicts)

    def about(self, names: Sequence[str], **others: Any) -> Self:
        """With these `names`, and any other fields of the candidates."""
        return self._replace(candidates=replace(self.candidates, names=names, **others))


class Supervisor(Part):
    """Chooses anew in every window what to trust. It sees only the bars before the window.

    This one keeps whatever made money over the last year:

    >>> class LastYear(Supervisor):
    ...     def judge(self, past, candidates):
    ...         gains = candidates.outputs.mul(past.returns, axis=0).tail(252).sum()
    ...         winners = gains[gains > 0]
    ...         return [Decision(name, "used", "it gained", gain) for name, gain in winners.items()]
    """

    @abstractmethod
    def judge(self, past: Past, candidates: Candidates) -> list[Decision]:
        """Decide on `candidates.names`. One that gets no decision is left out."""


class Unsupervised(Supervisor):
    """Stands in for a supervisor that is switched off."""

    def judge(self, past: Past, candidates: Candidates) -> list[Decision]:
        """Use everything."""
        reason = Reason.of("switched_off")
        return [Decision(name, "used", reason) for name in candidates.names]
