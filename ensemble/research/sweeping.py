"""One component's parameter surface: in sample, and corrected for the number of tries."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal, DecimalException
from itertools import islice, product
from math import isqrt, prod
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from pydantic import ValidationError

from ensemble.api import Study
from ensemble.core.arrays import Floats, forward_fill, shift
from ensemble.core.component import Component
from ensemble.core.config_errors import config_errors_in
from ensemble.core.errors import EnsembleError, blame, suggest
from ensemble.core.markets import Markets
from ensemble.core.window import show_date
from ensemble.engine.probe import probe
from ensemble.evidence.selection import DeflatedSharpe, deflated_sharpe
from ensemble.evidence.verdict import SIGNIFICANT, against_the_bar, show_tries
from ensemble.report.research_pages import sweep_page
from ensemble.runtime.runner import Progress
from ensemble.runtime.workers import one_thread
from ensemble.store.opening import save_files
from ensemble.store.tables import as_csv
from ensemble.study.prices import Prices
from ensemble.study.variants import Variants
from ensemble.trading.cost_model import CostModel
from ensemble.trading.execution import Execution
from ensemble.trading.halts import cannot_trade
from ensemble.trading.money import years_elapsed
from ensemble.trading.moves import Fills
from ensemble.trading.profit import profit_after_costs, sharpes_of_outputs

MOST_VALUES = 10_000_000_000
VALUES_AT_ONCE = 1_000_000
PROBED = 5

MOST_CANDIDATES = 250_000
EXAMPLE = "Write a range such as 5:100:5 (from, to, step), or a list such as 10,20,40."
Cell = tuple[int, ...]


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
        """Whether the best candidate is better than the luckiest would be, in one sentence."""
        if not self.best or not self.deflated:
            return "No candidate ever trades, so none is best."
        deflated = self.deflated
        stands = deflated.probability >= 1 - SIGNIFICANT
        return (
            f"{'Better than luck' if stands else 'Could be luck'}, in sample: the best, "
            f"{_stated(self.best)}, has a detrended Sharpe ratio of {deflated.sharpe:.2f}, where "
            f"luck alone would reach {deflated.hurdle:.2f} in {show_tries(deflated.tries)}; the "
            f"{against_the_bar(deflated.probability)}."
        )

    def save(self, folder: str | Path) -> Path:
        """Write sweep.csv and sweep.html, and give the page's path."""
        title = f"In-sample sweep of {self.component}"
        page = sweep_page(self.surface, title=title, verdict=self.verdict, terms=self.terms)
        save_files(Path(folder), {"sweep.csv": as_csv(self.table), "sweep.html": page})
        return Path(folder, "sweep.html")


class SweepGrid:
    """The candidates of a sweep: one component, with one or two of its parameters varied.

    A cell is a place on each axis. Candidates are made when asked for, so that a large grid takes no memory.
    """

    def __init__(self, variants: Variants, name: str, vary: Mapping[str, str | Iterable[Any]]) -> None:
        if len(vary) not in (1, 2):
            raise EnsembleError(f"a sweep varies one or two parameters, not {len(vary)}.")
        self.name, self.base = name, _base(variants, name, list(vary))
        self.axes = {key: _axis(key, values) for key, values in vary.items()}
        self.shape = tuple(map(len, self.axes.values()))
        self.size = prod(self.shape)
        if self.size > MOST_CANDIDATES:
            raise _too_many()

    def tiles(self, size: int) -> Iterator[list[Cell]]:
        """All cells, about `size` at a time. Square tiles have the fewest distinct values to work out."""
        down = min(self.shape[0], max(isqrt(size), size // prod(self.shape[1:])))
        spans = []
        for length, step in zip(self.shape, (down, size // down), strict=False):
            spans.append([range(length)[start : start + step] for start in range(0, length, step)])
        return (list(product(*tile)) for tile in product(*spans))

    def parameters(self, cell: Cell) -> dict[str, Any]:
        """The values that are varied, in this cell."""
        return {key: values[place] for (key, values), place in zip(self.axes.items(), cell, strict=True)}

    def candidates(self, cells: Iterable[Cell]) -> dict[Cell, Component]:
        """Without those whose two values are valid alone but not together, as a fast length above a slow."""
        kind, valid = type(self.base), {}
        for cell in cells:
            try:
                valid[cell] = kind.model_validate(vars(self.base) | self.parameters(cell))
            except ValidationError as error:
                for mistake in config_errors_in(error, kind):
                    if mistake.place:
                        raise EnsembleError(f"{self.name}: {mistake}") from None
        return valid


class SweepScorer:
    """Trades an output as the position, clipped to [-1, 1], from fill to fill and after costs.

    It gives the Sharpe ratios of very many candidates on one market, without a ledger for each.
    """

    def __init__(self, markets: Markets, execution: Execution) -> None:
        market, dates = markets.traded, markets.index
        costs, fills = CostModel(market, execution, markets.bars_per_year), Fills.of(market, execution.fill)
        # An order that cannot fill waits for the next price at which it can.
        price = np.where(cannot_trade(market), np.nan, fills.price)
        fills = replace(fills, price=forward_fill(forward_fill(price[::-1])[::-1]))
        self.bars = len(markets) - fills.wait
        self._bars_per_year = markets.bars_per_year
        self._lowest = 0.0 if execution.long_only else -1.0
        self._earned = np.nan_to_num(fills.earned(1)[: self.bars])

        # Costs are in points, and a position in percent mode is as many shares as cost 1.
        units = 1 / fills.price if market.prices == "percent" else np.ones(len(dates))
        years_held = shift(years_elapsed(dates), -1)
        long, short = costs.yearly()
        by_fill = (costs.trading(fills.price), long * years_held, short * years_held)
        self._costs = [np.nan_to_num(cost * units)[fills.wait :] for cost in by_fill]

    def sharpes(self, outputs: Floats) -> Floats:
        """From (candidates, bars), each one's annual ratio as it is and detrended. NaN if it never trades."""
        return sharpes_of_outputs(outputs, self._lowest, self._earned, self._costs, self._bars_per_year)

    def detrended_returns(self, output: Floats) -> Floats:
        """What one output earned on each bar after costs, less what the market's drift gave it."""
        positions = np.clip(np.nan_to_num(output[: self.bars]), self._lowest, 1.0)
        return profit_after_costs(positions, self._earned - self._earned.mean(), *self._costs)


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
    The output is the position, clipped to [-1, 1], on the study's fills and costs. The best candidate has
    seen every bar, so it is judged by its deflated Sharpe ratio among them all.

    >>> from ensemble.planted import simulate
    >>> prices = simulate("null", 0, bars=1200).markets["target"]
    >>> study = Study({"it": prices}, components={"t": {"type": "Trend"}})
    >>> sweep(study, "t", {"length": [10, 20, 40]}).table["length"].tolist()
    [10, 20, 40]
    """
    config = study.config
    trade = chosen_market(list(config.plans), trade)
    grid, execution = SweepGrid(config.variants[trade], component, vary), config.plans[trade].execution
    markets = Prices.read(config).aligned[trade].markets
    if grid.size * len(markets) > MOST_VALUES:
        raise EnsembleError(
            f"{grid.size:,} candidates on {len(markets):,} bars are past the limit of "
            f"{MOST_VALUES:,} values. Take larger steps, or set walk_forward.start."
        )
    config.code.install()
    scorer, best, deflated = SweepScorer(markets, execution), None, None
    with one_thread():
        _probe(grid, np.linspace(0, grid.size - 1, PROBED).astype(int), markets)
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


def _probe(grid: SweepGrid, places: Iterable[Any], markets: Markets) -> list[Cell]:
    cells = [tuple(map(int, np.unravel_index(place, grid.shape))) for place in places]
    valid = grid.candidates(cells)
    candidates = {f"{grid.name} with {_stated(grid.parameters(cell))}": one for cell, one in valid.items()}
    probe(candidates, markets.cut(0, len(markets)))
    return cells


def _ratios(grid: SweepGrid, markets: Markets, scorer: SweepScorer, progress: Progress | None) -> Floats:
    ratios, done = np.full((*grid.shape, 2), np.nan), 0
    for tile in grid.tiles(max(VALUES_AT_ONCE // len(markets), 1)):
        cells, outputs = _outputs(grid, tile, markets)
        if cells:
            ratios[tuple(zip(*cells, strict=True))] = scorer.sharpes(outputs)
        if progress:
            progress(done := done + len(tile), grid.size)
    return ratios


def _outputs(grid: SweepGrid, cells: list[Cell], markets: Markets) -> tuple[list[Cell], Floats]:
    valid = grid.candidates(cells)
    with blame(grid.name):
        # A fresh cut, because markets remember every output that they were asked for.
        return list(valid), markets.cut(0, len(markets)).outputs(list(valid.values()))


def _tables(grid: SweepGrid, ratios: Floats) -> tuple[pd.DataFrame, pd.DataFrame]:
    axes = [pd.Index(values, name=key, tupleize_cols=False) for key, values in grid.axes.items()]
    places = np.indices(grid.shape).reshape(len(axes), -1)
    table = pd.DataFrame({axis.name: axis[rows] for axis, rows in zip(axes, places, strict=True)})
    table[["sharpe", "detrended_sharpe"]] = ratios.reshape(-1, 2)
    across = axes[1] if len(axes) > 1 else pd.Index(["detrended_sharpe"])
    return table, pd.DataFrame(ratios[..., 1].reshape(len(axes[0]), -1), axes[0], across)


def _stated(parameters: Mapping[str, Any]) -> str:
    return ", ".join(f"{key}={value}" for key, value in parameters.items())


def _axis(key: str, given: str | Iterable[Any]) -> list[Any]:
    if not isinstance(given, Iterable):
        raise EnsembleError(f"{key}: give the values to try, such as range(5, 101, 5), not {given!r}.")
    values = list(islice(parse_values(key, given) if isinstance(given, str) else given, MOST_CANDIDATES + 1))
    if not values:
        raise EnsembleError(f"{key}: there are no values to try. {EXAMPLE}")
    plain = (value.item() if hasattr(value, "item") else value for value in values)
    return list({repr(value): value for value in plain}.values())


def parse_values(key: str, text: str) -> list[Any]:
    """A range, which includes its end, or a list.

    >>> parse_values("length", "5:20:5"), parse_values("gain", "0.1:0.3:0.1"), parse_values("measure", "a, 2")
    ([5, 10, 15, 20], [0.1, 0.2, 0.3], ['a', 2])
    """
    if ":" not in text:
        return [_value(item.strip()) for item in text.split(",") if item.strip()]
    try:
        first, last, step = map(Decimal, (text if text.count(":") > 1 else f"{text}:1").split(":"))
        if not (step > 0 and first <= last and (first + last + step).is_finite()):
            raise ValueError(text)
        if (steps := (last - first) / step) >= MOST_CANDIDATES:
            raise _too_many()
        return [_number(float(first + n * step)) for n in range(int(steps) + 1)]
    except (ValueError, DecimalException):
        raise EnsembleError(f"{key}: '{text}' is not a rising range. {EXAMPLE}") from None


def _value(text: str) -> Any:
    try:
        # A leading zero marks a name, such as the ticker 0700.
        return text if text.startswith("0") and text[1:2].isdigit() else _number(float(text))
    except ValueError:
        return text


def _number(value: float) -> float:
    return int(value) if value.is_integer() else value


def _base(variants: Variants, name: str, keys: Sequence[str]) -> Component:
    """The named component. A family will do if its variants differ only in what is varied."""
    if name not in variants.families and name not in variants.components:
        known = [*variants.families, *variants.components]
        raise EnsembleError(f"the study has no component '{name}'. {suggest(name, known)}")
    family = variants.families.get(name) or {name: variants.components[name]}
    first, base = next(iter(family.items()))
    for key in keys:
        if key not in type(base).model_fields:
            raise EnsembleError(f"{name} has no parameter '{key}'. {suggest(key, type(base).model_fields)}")
    for key, value in vars(base).items():
        if key not in keys and any(vars(other)[key] != value for other in family.values()):
            raise EnsembleError(
                f"'{name}' is a family whose variants differ in '{key}'. Vary that too, or name one of "
                f"them, such as '{first}'."
            )
    if base.needs_fitting():
        raise EnsembleError(
            f"'{name}' is fitted in each window, so it has no in-sample surface. Run its variants into one "
            "folder, then use `ensemble compare`."
        )
    if not base.directional:
        raise EnsembleError(f"'{name}' gives context, not a forecast, so it cannot be traded. Sweep another.")
    return base


def _too_many() -> EnsembleError:
    return EnsembleError(f"that is past the limit of {MOST_CANDIDATES:,} candidates. Take larger steps.")
