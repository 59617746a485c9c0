"""Live results beside what stretches of the backtest, as long as they are, would have given."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from ensemble.core.arrays import Floats
from ensemble.core.text import counted
from ensemble.core.window import show_date
from ensemble.trading.metrics import below_peak, equity_curve

TAIL = 0.01
"""Each end of a range leaves out this share. It is small because the range is looked at every day."""
BLOCK, FEWEST_BACKTEST_BARS, FEWEST_FOR_VOLATILITY = 60, 60, 20
"""In bars. A block of about a quarter of daily bars keeps a calm or a wild spell together."""
MOST_DIFFERENCES = 12
MOST_SAMPLES, FEWEST_SAMPLES, MOST_VALUES = 2000, 200, 4_000_000


@dataclass(frozen=True)
class Figure:
    """A live figure, with the range that held 98% of the backtest's stretches."""

    live: float
    low: float
    high: float


@dataclass(frozen=True)
class LiveRecord:
    """The account's returns since the backtest ended. The figures are those of its equity curve."""

    first: str
    bars: int
    figures: dict[str, Figure]
    """`return`, `max_drawdown` (a positive depth) and, after 20 bars, annual `volatility`."""
    outside: tuple[str, ...]
    """The figures that have left their range. A drawdown cannot be too shallow."""
    sentence: str


@dataclass(frozen=True)
class StudyChange:
    """One `update --change`."""

    after: str
    """The date of the last row under the earlier study."""
    differences: list[str]
    added: list[str]
    dropped: list[str]
    """Traded markets."""
    earlier_study: str
    """The name of its file in the output folder."""

    @property
    def sentence(self) -> str:
        """When it was, and the first few differences."""
        shown = self.differences[:MOST_DIFFERENCES]
        if more := len(self.differences) - len(shown):
            shown.append(f"and {more:,} more")
        return f"The study was changed after {self.after}: {'; '.join(shown)}."


def live_record(
    returns: pd.Series, after: pd.Timestamp, bars_per_year: float, compound: bool = True
) -> LiveRecord | None:
    """Judge the returns later than `after` by those before. None until there are enough of both."""
    live, backtest = returns[returns.index > after], returns[returns.index <= after].to_numpy()
    if live.empty or len(backtest) < FEWEST_BACKTEST_BARS:
        return None
    own = _figures(live.to_numpy()[None], bars_per_year, compound)
    usual = _figures(_stretches(backtest, len(live)), bars_per_year, compound)
    figures = {}
    for name, values in usual.items():
        low, high = np.quantile(values, [TAIL, 1 - TAIL]).tolist()
        figures[name] = Figure(float(own[name][0]), 0.0 if name == "max_drawdown" else low, high)
    outside = tuple(name for name, one in figures.items() if not one.low <= one.live <= one.high)

    details = []
    for name in outside or ("return",):
        one, words = figures[name], name.removeprefix("max_")
        details.append(f"{words} {one.live:z.1%}, against {one.low:z.1%} to {one.high:z.1%}")
    first, where = show_date(live.index[0]), "have fallen outside" if outside else "are within"
    sentence = f"Live results, {counted(len(live), 'bar')} from {first}, {where} the backtest's range"
    return LiveRecord(first, len(live), figures, outside, f"{sentence}: {'; '.join(details)}.")


def backtest_range(returns: pd.Series, after: pd.Timestamp, compound: bool = True) -> pd.DataFrame:
    """For a chart: the `live` return so far by date, between the `low` and `high` of their range."""
    live, backtest = returns[returns.index > after], returns[returns.index <= after].to_numpy()
    usual = equity_curve(_stretches(backtest, len(live)), compound) - 1
    low, high = np.quantile(usual, [TAIL, 1 - TAIL], axis=0)
    own = equity_curve(live.to_numpy(), compound) - 1
    return pd.DataFrame({"live": own, "low": low, "high": high}, live.index)


def _stretches(backtest: Floats, bars: int) -> Floats:
    """(samples, bars): a circular block bootstrap, which keeps calm and wild spells together."""
    samples = int(np.clip(MOST_VALUES // bars, FEWEST_SAMPLES, MOST_SAMPLES))
    block = min(BLOCK, bars, len(backtest) // 4)
    starts = np.random.default_rng(0).integers(len(backtest), size=(samples, -(-bars // block), 1))
    rows = (starts + np.arange(block)).reshape(samples, -1)[:, :bars]
    return np.asarray(backtest[rows % len(backtest)])


def _figures(returns: Floats, bars_per_year: float, compound: bool) -> dict[str, Floats]:
    equity = equity_curve(returns, compound)
    figures = {"return": equity[:, -1] - 1, "max_drawdown": below_peak(equity, compound).max(axis=1)}
    if returns.shape[1] >= FEWEST_FOR_VOLATILITY:
        figures["volatility"] = returns.std(axis=1) * np.sqrt(bars_per_year)
    return figures
