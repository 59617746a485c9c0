"""What a run gives back: its tables, its figures, and the way to save them."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd

from ensemble.evidence.outcome import Outcome
from ensemble.evidence.summary import summarise
from ensemble.report.display import as_html, as_text
from ensemble.report.figures import Figures
from ensemble.study.config import StudyConfig
from ensemble.study.prices import Prices
from ensemble.study.saving import save
from ensemble.trading.orders import Order
from ensemble.trading.signals import SIGNALS


@dataclass(frozen=True, eq=False, repr=False)
class Result:
    """A finished study. Each table has the columns of the CSV file of its name."""

    config: StudyConfig
    prices: Prices
    outcome: Outcome
    replaced: Path | None = None
    """Where the published rows that this run replaced are kept."""
    notes: tuple[str, ...] = ()
    """What to know about the folder that it was saved in."""

    @cached_property
    def signals(self) -> pd.DataFrame:
        tables = []
        for market, walk in self.outcome.walks.items():
            ledger = self.outcome.book.ledgers[market]
            columns = {
                "market": market,
                "score": walk.score,
                "signal": pd.Index(SIGNALS)[walk.signal + 2],
                "position": ledger.position,
                "window": walk.window_numbers,
                "holding": ledger.holding,
            }
            rows = pd.DataFrame(columns, walk.score.index)
            if len(ledger.closeouts):  # A market whose prices ended gets one more row, which holds nothing.
                closed = rows.reindex(ledger.closeouts, method="ffill")
                closed = closed.assign(score=0.0, signal=SIGNALS[2], position=0.0, holding=0.0)
                rows = pd.concat([rows, closed])
            tables.append(rows.rename_axis("date").reset_index())
        return pd.concat(tables).sort_values("date", kind="stable", ignore_index=True)

    @cached_property
    def decisions(self) -> pd.DataFrame:
        tables = [_headed(walk.decisions, market=name) for name, walk in self.outcome.walks.items()]
        return pd.concat(tables, ignore_index=True)

    @cached_property
    def outputs(self) -> pd.DataFrame:
        walks = self.outcome.walks.items()
        tables = [_headed(walk.outputs, date=walk.outputs.index, market=name) for name, walk in walks]
        return pd.concat(tables, ignore_index=True)

    @property
    def returns(self) -> pd.DataFrame:
        return self.outcome.book.returns.rename_axis("date").reset_index()

    @property
    def trades(self) -> pd.DataFrame:
        return self.outcome.book.trades

    @property
    def orders(self) -> list[Order]:
        """The next order for each traded market."""
        return self.outcome.orders

    @cached_property
    def summary(self) -> dict[str, Any]:
        return summarise(self.outcome)

    @cached_property
    def figures(self) -> Figures:
        """The report's charts by name, as plotly figures."""
        return Figures(self.outcome)

    def __repr__(self) -> str:
        return as_text(self.outcome, self.summary)

    def _repr_html_(self) -> str:
        return as_html(self.outcome, self.summary)

    def save(self, folder: str | Path) -> Path:
        """Write the output folder."""
        save(self, Path(folder))
        return Path(folder)


def _headed(table: pd.DataFrame, **first: Any) -> pd.DataFrame:
    head = pd.DataFrame(first, index=pd.RangeIndex(len(table)))
    return pd.concat([head, table.reset_index(drop=True)], axis=1)
