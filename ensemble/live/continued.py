"""An outcome that carries on from what was published: its rows, and the holdings that its orders left."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pandas as pd

from ensemble.data.quality import DataQuality
from ensemble.engine.walk import Walk
from ensemble.evidence.outcome import Outcome
from ensemble.store.published import Published
from ensemble.trading.orders import Order, next_orders
from ensemble.trading.signals import SIGNALS


@dataclass(frozen=True, eq=False)
class Continued(Outcome):
    last_orders: Mapping[str, Order] = field(default_factory=dict)
    """The last one published for each market."""
    held: Mapping[str, float] = field(default_factory=dict)
    """What those left, in today's shares."""

    @classmethod
    def of(
        cls,
        published: Published,
        walks: Mapping[str, Walk],
        qualities: Sequence[DataQuality],
        held: Mapping[str, float],
    ) -> "Continued":
        rows = {name: _standing(published.rows[name], walk) for name, walk in walks.items()}
        return cls(
            {name: _with_published(walk, rows[name]) for name, walk in walks.items()},
            qualities,
            {name: own.filter(["position", "holding"]) for name, own in rows.items()},
            last_orders={order["market"]: Order(**order) for order in published.record.orders},
            held=held,
        )

    @cached_property
    def orders(self) -> list[Order]:
        """Each starts from what is really held: nobody traded on rows between two updates."""
        orders = next_orders(self.book, self.held)
        return [last if (last := self.last_orders[o.market]).date == o.date else o for o in orders]


def _standing(rows: pd.DataFrame, walk: Walk) -> pd.DataFrame:
    """The published rows on the walk's dates. Where an earlier method published none, nothing was held."""
    dates = walk.score.index[walk.score.index <= rows.index[-1]]
    return rows.reindex(dates).fillna({"score": 0.0, "signal": SIGNALS[2], "position": 0.0})


def _with_published(walk: Walk, rows: pd.DataFrame) -> Walk:
    """The walk with the published scores and signals in place of its first ones."""
    score, signal = walk.score.copy(), walk.signal.copy()
    score.iloc[: len(rows)] = rows["score"].to_numpy()
    signal[: len(rows)] = pd.Index(SIGNALS).get_indexer(pd.Index(rows["signal"])) - 2
    return replace(walk, score=score, signal=np.asarray(signal))
