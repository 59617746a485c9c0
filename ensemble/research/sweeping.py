"""One component's parameter surface: in sample, and corrected for the number of tries."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from math import prod
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ensemble.core.arrays import Floats
from ensemble.core.errors import EnsembleError, blame, suggest
from ensemble.core.markets import Markets
from ensemble.core.window import show_date
from ensemble.engine.probe import probe
from ensemble.evidence.selection import DeflatedSharpe, deflated_sharpe
from ensemble.evidence.verdict import SIGNIFICANT, show_deflated, show_tries
from ensemble.research.grid import Cell, Grid, show_parameters
from ensemble.research.surface import Scorer
from ensemble.runtime.runner import Progress
from ensemble.runtime.workers import one_thread
from ensemble.store.folder import save_files
from ensemble.store.tables import as_csv
from ensemble.study.prices import Prices
from ensemble.study.study import Study

MOST_VALUES = 10_000_000_000
VALUES_AT_ONCE = 1_000_000
PROBED = 5
TITLE, RATIOS = "In-sample sweep of", ["sharpe", "detrended_sharpe"]


@dataclass(frozen=True, eq=False, repr=False)
class Sweep:
    """Sharpe ratios are annual, after costs and in sample; NaN where a candidate never trades."""

    component: str
    table: pd.DataFrame
    """A row for each candidate: its parameters, then `sharpe` and `detrended_sharpe`."""
    surface: pd.DataFrame
    """`detrended_sharpe`, with the first parameter down and the second across."""
    best: dict[str, Any] | None
    """The parameters with the highest detrended ratio. None if no candidate trades."""
    deflated: DeflatedSharpe | None
    terms: str
    """The market, the dates, the fill and the costs."""

    def __repr__(self) -> str:
        return f"{self.table}\n\n{self.verdict}"

    @property
    def verdict(self) -> str:
        if not self.best or not self.deflated:
            return "No candidate ever trades, so none is best."
        deflated = self.deflated
        stands = deflated.probability >= 1 - SIGNIFICANT
        return (
            f"{'Better than luck' if stands else 'Could be luck'}, in sample: the best, "
            f"{show_parameters(self.best)}, has a detrended Sharpe ratio of {deflated.sharpe:.2f}, where "
            f"luck alone would reach {deflated.hurdle:.2f} in {show_tries(deflated.tries)}; the deflated "
            f"Sharpe ratio is {show_deflated(deflated.probability)} (skill needs {1 - SIGNIFICANT})."
        )

    def save(self, folder: str | Path) -> Path:
        """Write sweep.csv and sweep.html, and give the page's path."""
        from ensemble.report.research_pages import sweep_page

        page = sweep_page(self.surface, f"{TITLE} {self.component}", self.verdict, self.terms)
        save_files(Path(folder), {"sweep.csv": as_csv(self.table), "sweep.html": page})
        return Path(folder, "sweep.html")


def sweep(
    study: Study,
    component: str,
    vary: Mapping[str, str | Iterable[Any]],
    *,
    trade: str | None = None,
    progress: Progress | None = None,
) -> Sweep:
    """Trade one component alone on all the bars, at each value of one or two of its parameters.

    `vary` is like `{"length": range(5, 101, 5)}`. `trade` says which market of a portfolio to trade.
    """
    config = study.config
    trade = chosen_market(list(config.plans), trade)
    grid, execution = Grid(config.variants[trade], component, vary), config.plans[trade].execution
    markets = Prices.read(config).aligned[trade].markets
    if prod(grid.shape) * len(markets) > MOST_VALUES:
        raise EnsembleError(
            f"{prod(grid.shape):,} candidates on {len(markets):,} bars are past the limit of "
            f"{MOST_VALUES:,} values. Take larger steps, or set walk_forward.start."
        )
    config.code.install()
    scorer, best, deflated = Scorer(markets, execution), None, None
    with one_thread():
        _probe(grid, np.linspace(0, prod(grid.shape) - 1, PROBED).astype(int), markets)
        ratios = _ratios(grid, markets, scorer, progress)
        detrended = ratios[..., 1].ravel()
        if len(tried := detrended[~np.isnan(detrended)]):
            # A leak that only some values open would make one of them the best, or the worst.
            cell, _ = _probe(grid, [np.nanargmax(detrended), np.nanargmin(detrended)], markets)
            returns = scorer.detrended_returns(_outputs(grid, [cell], markets)[1][0])
            best, deflated = grid.parameters(cell), deflated_sharpe(returns, tried, markets.bars_per_year)
    dates = f"{show_date(markets.index[0])} to {show_date(markets.index[-1])}"
    terms = f"In sample on {trade}, {dates}. {execution.describe(markets.traded)}"
    return Sweep(component, *_tables(grid, ratios), best, deflated, terms)


def chosen_market(traded: list[str], trade: str | None) -> str:
    """The one traded market to work on. In a portfolio it must be named."""
    if trade is None and len(traded) > 1:
        raise EnsembleError(f"the study trades a portfolio. Say which market, such as --trade {traded[0]}.")
    if trade is not None and trade not in traded:
        raise EnsembleError(f"the study does not trade '{trade}'. {suggest(trade, traded)}")
    return trade or traded[0]


def _probe(grid: Grid, places: Iterable[Any], markets: Markets) -> list[Cell]:
    cells = [tuple(map(int, np.unravel_index(place, grid.shape))) for place in places]
    candidates = {grid.label(cell): one for cell in cells if (one := grid.candidate(cell))}
    probe(candidates, markets.cut(0, len(markets)))
    return cells


def _ratios(grid: Grid, markets: Markets, scorer: Scorer, progress: Progress | None) -> Floats:
    ratios, done = np.full((*grid.shape, 2), np.nan), 0
    for tile in grid.tiles(max(VALUES_AT_ONCE // len(markets), 1)):
        cells, outputs = _outputs(grid, tile, markets)
        if cells:
            ratios[tuple(zip(*cells, strict=True))] = scorer.sharpes(outputs)
        if progress:
            progress(done := done + len(tile), prod(grid.shape))
    return ratios


def _outputs(grid: Grid, cells: list[Cell], markets: Markets) -> tuple[list[Cell], Floats]:
    valid = {cell: one for cell in cells if (one := grid.candidate(cell))}
    with blame(grid.name):
        # A fresh cut, because markets remember every output that they were asked for.
        return list(valid), markets.cut(0, len(markets)).outputs(list(valid.values()))


def _tables(grid: Grid, ratios: Floats) -> tuple[pd.DataFrame, pd.DataFrame]:
    axes = [pd.Index(values, name=key, tupleize_cols=False) for key, values in grid.axes.items()]
    places = np.indices(grid.shape).reshape(len(axes), -1)
    table = pd.DataFrame({axis.name: axis[rows] for axis, rows in zip(axes, places, strict=True)})
    table[RATIOS] = ratios.reshape(-1, 2)
    across = axes[1] if len(axes) > 1 else pd.Index(["detrended_sharpe"])
    return table, pd.DataFrame(ratios[..., 1].reshape(len(axes[0]), -1), axes[0], across)
