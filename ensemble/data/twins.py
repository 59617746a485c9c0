"""Markets that are traded under two names, such as gold and its micro contract."""

import numpy as np

from ensemble.core.arrays import stretches
from ensemble.core.panel import Panel
from ensemble.core.window import show_date
from ensemble.data.problems import Problem

BARS_IN_A_MOVE = 5
"""Two feeds of one market may close hours apart, which hardly shows in a week's move."""
SAME_MARKET = 0.975
"""Two vendors' prices of one future reach about 0.99, and five-year and ten-year notes 0.97."""
FEWEST_MOVES = 100
DATES_AT_ONCE = 500
"""Few enough that their rows stay in the processor's cache."""


def find_twins(panel: Panel) -> list[Problem]:
    """Each traded market that moves almost exactly as an earlier one does, on the dates that they share."""
    # squares[a, b] is the sum of a's squared moves, on the dates when b has one too.
    squares, products, counts = np.zeros((3, len(panel.names), len(panel.names)))
    for dates in stretches(len(panel) - BARS_IN_A_MOVE, DATES_AT_ONCE):
        rows = slice(dates.start, dates.stop + BARS_IN_A_MOVE)
        paths = np.where(panel.has_bar[rows], panel.scaled_paths[rows], np.nan)
        moves = paths[BARS_IN_A_MOVE:] - paths[:-BARS_IN_A_MOVE]
        is_blank = np.isnan(moves)
        moves[is_blank] = 0.0
        is_known = 1.0 - is_blank
        squares += (moves**2).T @ is_known
        products += moves.T @ moves
        counts += is_known.T @ is_known
    sizes = np.sqrt(squares * squares.T)
    is_measured = (counts >= FEWEST_MOVES) & (sizes > 0)
    with_earlier = np.tril(products / np.where(is_measured, sizes, np.inf), -1)

    twins = []
    for name, correlations in zip(panel.names, with_earlier, strict=True):
        if correlations.max() >= SAME_MARKET:
            other, last = panel.names[correlations.argmax()], show_date(panel.markets[name].index[-1])
            twins.append(Problem("twin", name, (last,), round(float(correlations.max()), 3), reason=other))
    return twins
