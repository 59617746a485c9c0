"""Experts made of other experts."""

from collections.abc import Sequence
from typing import Annotated, ClassVar, Self

import numpy as np
import pandas as pd
from pydantic import Field

from components.series import skipping_gaps
from ensemble import Component, Floats, Markets

Lag = Annotated[int, Field(ge=0, le=1_000_000)]


class Gated(Component):
    """A component times the sign of a gate: an expert whose signal depends on the market's state.

    >>> from components import Price
    >>> from ensemble.testing import markets_of
    >>> markets = markets_of(signal=[1, 1, -1], strength=[0.7, 0.1, 0.1])
    >>> Gated(component=Price(), gate=Price(market="strength"), threshold=0.3).compute(markets).tolist()
    [1.0, -1.0, 1.0]
    """

    component: Component
    """The expert."""
    gate: Component
    """The state, such as a trend or a correlation. Above the threshold the signal stands; below, it flips."""
    threshold: float = 0.0
    """The level that parts the two states, for a gate such as trend strength that is never negative."""

    def compute(self, markets: Markets) -> pd.Series:
        """`component * sign(gate - threshold)`."""
        return pd.Series(self.compute_many([self], markets)[0], markets.index, copy=False)

    @classmethod
    def compute_many(cls, variants: Sequence[Self], markets: Markets) -> Floats:
        """(variants, bars), with each gate's side found once."""
        gates = {(id(variant.gate), variant.threshold): variant.gate for variant in variants}
        thresholds = np.array([[threshold] for _, threshold in gates])
        sides = dict(zip(gates, np.sign(markets.outputs(list(gates.values())) - thresholds), strict=True))
        signals = markets.outputs([variant.component for variant in variants])
        for row, variant in zip(signals, variants, strict=True):
            row *= sides[id(variant.gate), variant.threshold]
        return signals

    def describe(self) -> str:
        """The expert, and when it is reversed."""
        gate = short_name(self.gate)
        return f"{short_name(self.component)}, reversed while {gate} is below {self.threshold:g}."


class Consensus(Component):
    """The mean of those components that have an opinion.

    >>> from components import Trend
    >>> from ensemble.testing import markets_of
    >>> trends = [Trend(length=length, measure="channel") for length in (2, 3)]
    >>> Consensus(components=trends).compute(markets_of(stocks=[10, 14, 13])).tolist()
    [nan, 1.0, -0.25]
    """

    components: Annotated[tuple[Component, ...], Field(min_length=1)]
    """The experts to average."""

    def compute(self, markets: Markets) -> pd.Series:
        """NaN only where none has an opinion."""
        total, count = np.zeros(len(markets)), np.zeros(len(markets))
        # Row by row: numpy would add in another order on a single bar, and differ in the last bit.
        for output in markets.outputs(self.components):
            known = ~np.isnan(output)
            np.add(total, output, out=total, where=known)
            count += known
        return pd.Series(total / np.where(count > 0, count, np.nan), markets.index, copy=False)

    def believed(self, markets: Markets) -> bool:
        """Where every one of them is."""
        return all(component.believed(markets) for component in self.components)

    def describe(self) -> str:
        """The experts that it averages."""
        return f"The mean of {', '.join(map(short_name, self.components))}."


class Lagged(Component):
    """Another component's value some bars ago.

    >>> from components import Price
    >>> from ensemble.testing import markets_of
    >>> Lagged(component=Price(), lag=1).compute(markets_of(stocks=[10, 11, np.nan, 13])).tolist()
    [nan, 10.0, nan, 11.0]
    """

    directional: ClassVar[bool] = False

    component: Component
    """The indicator."""
    lag: Lag = 1
    """Bars to look back, not counting those on which it had no value."""

    def compute(self, markets: Markets) -> pd.Series:
        """NaN wherever the component itself is, and for its first `lag` values."""
        return skipping_gaps(lambda values: values.shift(self.lag), markets.output(self.component))

    def describe(self) -> str:
        """The indicator and its lag."""
        return f"{short_name(self.component)} at lag {self.lag}."


def short_name(component: Component) -> str:
    """A component in few words: its own description, or else its settings."""
    if type(component).describe is not Component.describe:
        return f"[{component.describe().rstrip('.')}]"
    settings = []
    for name, value in component:
        if value is not False and value not in (None, {}):
            settings.append(f"{name}={short_name(value) if isinstance(value, Component) else value}")
    return f"{type(component).__name__}({', '.join(settings)})"
