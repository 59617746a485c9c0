"""One part of each kind, for custom.yaml. Each takes one method."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from ensemble import (
    Bars,
    Candidates,
    Collaboration,
    Component,
    Decision,
    FitFailure,
    Floats,
    Learner,
    Markets,
    Past,
    Supervisor,
)


class Momentum(Component):
    """Price change over the last few bars, in units of its usual size."""

    length: Bars = 20
    """Bars to measure the change over."""
    market: str | None = None
    """The market to measure; the traded one if left out."""

    def compute(self, markets: Markets) -> pd.Series:
        close = markets[self.market].close.dropna()
        usual = close.diff().rolling(60).std() * self.length**0.5
        return close.diff(self.length) / usual * markets.sign(self.market)


class BestMomentum(Component):
    """The momentum whose length foretold the most in the training window."""

    lengths: tuple[Bars, ...] = (5, 20, 60)
    """The lengths to choose from."""

    def fit(self, past: Past) -> Component:
        candidates = [Momentum(length=length) for length in self.lengths]
        scores = [past.markets.output(candidate).corr(past.labels) for candidate in candidates]
        if np.isnan(scores).all():
            raise FitFailure("no length has a value on the training bars")
        return candidates[np.nanargmax(scores)]


@dataclass(frozen=True)
class Linear:
    weights: Floats

    def predict(self, x: Floats) -> Floats:
        return x @ self.weights


class Ridge(Learner):
    """Least squares, with the weights shrunk toward zero."""

    penalty: float = 1.0
    """How hard to shrink them."""

    def fit(self, x: Floats, y: Floats) -> Linear:
        shrinkage = self.penalty * len(x) * np.eye(x.shape[1])
        return Linear(np.linalg.solve(x.T @ x + shrinkage, x.T @ y))


class MedianVote(Collaboration):
    """The middle opinion, which one wild block cannot move."""

    def combine(self, outputs: pd.DataFrame, weights: Mapping[str, float]) -> pd.Series:
        return outputs.median(axis=1)


class HitRate(Supervisor):
    """Keeps whatever has lately called the direction more often than not."""

    least: float = 0.5
    """The share of right calls that it takes."""
    bars: Bars = 500
    """How far back to count."""

    def judge(self, past: Past, candidates: Candidates) -> list[Decision]:
        earned = candidates.outputs.mul(past.returns, axis=0).tail(self.bars)
        rates = (earned > 0).sum() / (earned.abs() > 0).sum()
        return [self._decide(name, rates[name]) for name in candidates.names]

    def _decide(self, name: str, rate: float) -> Decision:
        if np.isnan(rate):
            return Decision(name, "benched", "it has made no call yet")
        return Decision(name, "used" if rate >= self.least else "benched", f"{rate:.1%} were right", rate)
