"""The five signals, and the levels of the score that give them."""

from enum import IntEnum
from typing import Annotated, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, model_validator

from ensemble.core.arrays import Floats, Ints
from ensemble.core.spec import Spec


class Signal(IntEnum):
    """A score's level, from the most bearish to the most bullish."""

    ENTER_SHORT = -2
    EXIT_LONG = -1
    HOLD = 0
    EXIT_SHORT = 1
    ENTER_LONG = 2


SIGNALS = tuple(signal.name.lower() for signal in Signal)
"""The name of code `c` is `SIGNALS[c + 2]`."""

# Tried nearest first, so that a tie keeps the levels that the user set.
SCALES = (1.0, 0.8, 1.25, 0.6, 1.6, 0.4, 0.25, 0.15)
FEWEST_BARS = 60

Level = Annotated[float, Field(ge=-1, le=1)]


class Levels(Spec):
    """The scores at which a position is entered and left.

    The gap between entering at 0.5 and leaving at -0.2 keeps a wavering score from trading back and forth.

    >>> Levels().scaled(0.5).enter_long
    0.25
    """

    enter_long: Level = 0.5
    """Go long at this score or more."""
    exit_short: Level = 0.2
    """Close a short position at this score or more."""
    exit_long: Level = -0.2
    """Close a long position at this score or less."""
    enter_short: Level = -0.5
    """Go short at this score or less."""

    @model_validator(mode="after")
    def _in_order(self) -> Self:
        if not self.enter_short <= self.exit_long < self.exit_short <= self.enter_long:
            raise ValueError(
                "the levels must rise as enter_short <= exit_long < exit_short <= enter_long, but they are "
                f"{self.enter_short:g}, {self.exit_long:g}, {self.exit_short:g} and {self.enter_long:g}"
            )
        return self

    def scaled(self, scale: float) -> Self:
        """All four, multiplied."""
        return self.model_copy(update={name: getattr(self, name) * scale for name in Levels.model_fields})


def signal_codes(score: Floats, levels: Levels) -> NDArray[np.int8]:
    """Each score's signal, from -2 (enter short) to 2 (enter long). NaN holds.

    >>> signal_codes(np.array([0.5, 0.2, np.nan, -0.3, -1.0]), Levels()).tolist()
    [2, 1, 0, -1, -2]
    """
    score = np.asarray(score)
    up = (score >= levels.exit_short).astype(np.int8) + (score >= levels.enter_long)
    down = (score <= levels.exit_long).astype(np.int8) + (score <= levels.enter_short)
    return np.asarray(up - down, dtype=np.int8)


def optimised_levels(levels: Levels, scores: Floats, returns: Floats, costs: Floats) -> Levels:
    """The multiple of `levels` at which unit positions did best on validation data, after costs.

    `returns` are what a long position decided at each score earned over one bar. They are detrended, or a
    rising market would favour whichever levels stay long. Unless some multiple gains, `levels` stand.
    `costs` are those of trading one unit on each bar, in the unit of the returns.
    """
    known = np.isfinite(scores) & np.isfinite(returns) & np.isfinite(costs)
    if known.sum() < FEWEST_BARS:
        return levels
    scores, moves = scores[known], returns[known] - returns[known].mean()
    widest = max(abs(levels.enter_long), abs(levels.enter_short))
    best, best_profit = levels, 0.0
    for candidate in (levels.scaled(scale) for scale in SCALES if scale * widest <= 1):
        profit = _unit_profit(scores, signal_codes(scores, candidate), moves, costs[known])
        if profit > best_profit:
            best, best_profit = candidate, profit
    return best


def _unit_profit(score: Floats, signal: Ints, moves: Floats, costs: Floats) -> float:
    # Imported here, so that reading a study's levels does not load numba.
    from ensemble.trading.profit import profit_after_costs
    from ensemble.trading.target_side import target_side

    return float(profit_after_costs(target_side(score, signal, unit=True).conviction, moves, costs).sum())
