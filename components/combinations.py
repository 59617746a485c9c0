"""Experts made of other experts."""

from collections.abc import Sequence
from typing import Annotated, Self

import numpy as np
import pandas as pd
from pydantic import Field

from components.fitting import short_name
from ensemble import Component, Floats, Markets


class Gated(Component):
    """A component times the sign of a gate: an expert whose signal depends on the market's state."""

    component: Component
    """The expert."""
    gate: Component
    """The state, such as a trend or a correlation. Above the threshold the signal stands; below, it flips."""
    threshold: float = 0.0
    """The level that parts the two states, for a gate such as trend strength that is never negative."""

    def compute(self, markets: Markets) -> pd.Series:
        return pd.Series(self.compute_many([self], markets)[0], markets.index, copy=False)

    @classmethod
    def compute_many(cls, variants: Sequence[Self], markets: Markets) -> Floats:
        gates = {(id(variant.gate), variant.threshold): variant.gate for variant in variants}
        states = markets.outputs(list(gates.values()))
        sides = {}
        for (gate, threshold), state in zip(gates, states, strict=True):
            sides[gate, threshold] = np.sign(state - threshold)
        signals = markets.outputs([variant.component for variant in variants])
        for row, variant in zip(signals, variants, strict=True):
            row *= sides[id(variant.gate), variant.threshold]
        return signals

    def describe(self) -> str:
        gate = short_name(self.gate)
        return f"{short_name(self.component)}, reversed while {gate} is below {self.threshold:g}."


class Consensus(Component):
    """The mean of those components that have an opinion."""

    components: Annotated[tuple[Component, ...], Field(min_length=1)]
    """The experts to average."""

    def compute(self, markets: Markets) -> pd.Series:
        total, count = np.zeros(len(markets)), np.zeros(len(markets))
        # Row by row: numpy would add in another order on a single bar, and differ in the last bit.
        for output in markets.outputs(self.components):
            known = ~np.isnan(output)
            np.add(total, output, out=total, where=known)
            count += known
        return pd.Series(total / np.where(count > 0, count, np.nan), markets.index, copy=False)

    def believed(self, markets: Markets) -> bool:
        return all(component.believed(markets) for component in self.components)

    def describe(self) -> str:
        return f"The mean of {', '.join(map(short_name, self.components))}."
