"""An outcome that carries on from what was published, whatever has become of the prices since."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from ensemble.core.window import show_date
from ensemble.data.quality import DataQuality
from ensemble.engine.walk import Walk
from ensemble.evidence.outcome import Outcome
from ensemble.live.revisions import Reconciled
from ensemble.store.folder import Publication
from ensemble.store.published import Published
from ensemble.study.config import StudyConfig
from ensemble.trading.orders import Order
from ensemble.trading.signals import SIGNALS


def continued(
    published: Published,
    record: Publication,
    walks: Mapping[str, Walk],
    qualities: Sequence[DataQuality],
    splits: Mapping[str, float],
) -> Outcome:
    """The walks, with the published rows in place of their first ones, and with the published orders.

    `splits` has what each market's shares were multiplied by since its last row.
    """
    standing, rows = {}, {}
    for name, walk in walks.items():
        own, zone = published.rows[name], pd.DatetimeIndex(walk.score.index).tz
        holding = own["holding"].to_numpy(copy=True)
        # Old holdings go on earning what they did. The last is the real count, which a dividend leaves alone.
        for date, factor in record.rescalings.get(name, ()):
            holding[own.index <= pd.Timestamp(date, tz=zone)] /= factor
        holding[-1] = in_lots(own["holding"].iloc[-1] * splits.get(name, 1.0), walk.plan.execution.lot)
        # Where an earlier method published no row, nothing was held.
        own = own.assign(holding=holding).reindex(walk.score.index[walk.score.index <= own.index[-1]])
        own = own.fillna({"score": 0.0, "signal": SIGNALS[2], "position": 0.0})
        standing[name], rows[name] = _with_published(walk, own), own[["position", "holding"]]
    live_after = pd.Timestamp(record.live_after, tz=zone) if record.live_after else None
    orders = [Order(**order) for order in record.orders]
    return Outcome(standing, qualities, rows, live_after=live_after, issued=orders)


def with_rescalings(
    record: Publication, published: Published, markets: Mapping[str, Reconciled], config: StudyConfig
) -> tuple[Publication, dict[str, float]]:
    """The record with today's rescalings of traded prices, and what a split multiplied the shares held by."""
    rescalings, splits = dict(record.rescalings), {}
    for name, plan in config.plans.items():
        market, rows = markets[name], published.rows[name]
        if market.adjustment.factor == 1 or market.reading.source.prices == "points":
            continue
        # If the vendor adjusted late, shares that were counted after the split are already the new ones.
        counted = rows.index[rows["holding"].diff() != 0]
        recounted = counted[counted > rows.index.difference(market.corrected).max()]
        last = rows.index[rows.index < recounted[0]][-1] if len(recounted) else rows.index[-1]
        rescalings[name] = [*rescalings.get(name, ()), (show_date(last), market.adjustment.factor)]
        is_share = plan.execution.point_value in (None, 1) and not plan.execution.rolls
        if is_share and market.adjustment.is_split and not len(recounted):
            splits[name] = 1 / market.adjustment.factor
    return record.model_copy(update={"rescalings": rescalings}), splits


def in_lots(units: float, lot: float | None) -> float:
    """The nearest amount that can be held."""
    return float(round(round(units / (lot or 1)) * (lot or 1), 9))


def _with_published(walk: Walk, rows: pd.DataFrame) -> Walk:
    """The walk with the published scores and signals in place of its first ones."""
    score, signal = walk.score.copy(), walk.signal.copy()
    score.iloc[: len(rows)] = rows["score"].to_numpy()
    signal[: len(rows)] = pd.Index(SIGNALS).get_indexer(pd.Index(rows["signal"])) - 2
    return replace(walk, score=score, signal=np.asarray(signal))
