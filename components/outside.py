"""Rates, exchange rates and macro data, which must pass a test of significance to be used."""

from math import erfc, sqrt
from typing import Annotated, NamedTuple

import numpy as np
import pandas as pd
from pydantic import Field

from components.fitting import labelled_rows
from components.trend import Trend
from ensemble import Bars, Component, Count, FitFailure, Floats, Markets, Past


class Evidence(NamedTuple):
    """How one length of change has gone with the traded market's later return."""

    length: int
    correlation: float
    t: float


class OutsideSeries(Component):
    """Follow or fade an outside series' change, but only in windows where it has led significantly.

    The test allows for overlapping labels (Hodrick's standard error) and for the number of series and
    lengths tried (Bonferroni's bound). Set `delay` on a market that is published late.
    """

    market: str
    """The outside series, listed among the markets."""
    lengths: Annotated[tuple[Bars, ...], Field(min_length=1)] = (5, 20, 60)
    """Bars over which to take its change. The most significant is used."""
    significance: Annotated[float, Field(gt=0, lt=1)] = 0.05
    """The accepted chance, in a window, of admitting any series when none leads."""
    tried: Count | None = None
    """How many outside series were tried; every related market of the study if left out."""

    def fit(self, past: Past) -> Component:
        best = max(self._evidence(past), key=lambda evidence: abs(evidence.t))
        tests = len(set(self.lengths)) * (self.tried or max(len(past.markets.by_name) - 1, 1))
        p_value = min(erfc(abs(best.t) / sqrt(2)) * tests, 1.0)
        sign = int(np.sign(best.t)) if p_value <= self.significance else 0
        decision = {-1: "Faded", 0: "Not admitted", 1: "Followed"}[sign]
        return AdmittedChange(
            change=self._change(best.length),
            sign=sign,
            description=(
                f"{decision}: the {best.length}-bar change of "
                f"{self.market} has a correlation of {best.correlation:+.2f} with the later return "
                f"(p = {p_value:.2g}, allowing for overlap and {tests} tried)."
            ),
        )

    def _change(self, length: int) -> Trend:
        return Trend(market=self.market, length=length, measure="change")

    def _evidence(self, past: Past) -> list[Evidence]:
        found, failure = [], FitFailure()
        for length in self.lengths:
            try:
                found.append(
                    _hodrick_test(past, length, past.markets.output(self._change(length)).to_numpy())
                )
            except FitFailure as too_little:
                failure = too_little
        if not found:
            raise failure
        return found


def _hodrick_test(past: Past, length: int, change: Floats) -> Evidence:
    """The t statistic of the change as a predictor of the labels, allowing for their overlap."""
    rows = labelled_rows(past, change)
    labels = past.labels.to_numpy()[rows]
    if np.ptp(change[rows]) == 0 or np.ptp(labels) == 0:
        raise FitFailure("the series or the labels never vary")
    bets = np.zeros(len(change))
    bets[rows] = change[rows] - change[rows].mean()
    # Overlapping labels on single bets earn what single returns do on overlapping bets, and those
    # earnings are uncorrelated, so their plain t statistic is valid.
    held = pd.Series(bets, past.returns.index).rolling(past.horizon, min_periods=1).sum()
    earnings = (held * (past.returns - past.returns.iloc[rows].mean())).dropna()
    t = earnings.sum() / sqrt((earnings**2).sum()) if earnings.any() else 0.0
    return Evidence(length, float(np.corrcoef(change[rows], labels)[0, 1]), float(t))


class AdmittedChange(Component):
    """An outside series' change times the sign that the test found, or no opinion where it found none."""

    change: Trend
    sign: int
    description: str

    def compute(self, markets: Markets) -> pd.Series:
        return markets.output(self.change) * (self.sign or np.nan)

    def describe(self) -> str:
        return self.description
