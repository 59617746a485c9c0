"""Carrying on the account from the rows that were published."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from ensemble.core.arrays import Floats
from ensemble.data.quality import DataQuality
from ensemble.engine.walk import Walk
from ensemble.evidence.outcome import Outcome
from ensemble.live.corporate_actions import whole_lots_of
from ensemble.store.folder import Publication
from ensemble.store.published import Published
from ensemble.trading.orders import Order
from ensemble.trading.signals import Signal


def continued(published: Published, walks: Mapping[str, Walk], qualities: Sequence[DataQuality]) -> Outcome:
    """The walks, with the published rows in place of their first ones, and with the published orders."""
    record, standing, rows = published.record, {}, {}
    for name, walk in walks.items():
        own, zone = published.rows[name], pd.DatetimeIndex(walk.score.index).tz
        holding = _in_todays_shares(own["holding"], record, name, walk.plan.execution.lot or 1)
        places, words = own["signal"].factorize()
        codes = np.array([Signal[word.upper()] for word in words])[places]
        own = own[["score", "position"]].assign(signal=codes, holding=holding)
        # Where an earlier method published no row, nothing was held.
        own = own.reindex(walk.score.index[walk.score.index <= own.index[-1]])
        own = own.fillna({"score": 0.0, "signal": Signal.HOLD.value, "position": 0.0})
        score, signal = walk.score.copy(), walk.signal.copy()
        score.iloc[: len(own)], signal[: len(own)] = own["score"].to_numpy(), own["signal"]
        standing[name], rows[name] = replace(walk, score=score, signal=signal), own[["position", "holding"]]
    live_after = pd.Timestamp(record.live_after, tz=zone) if record.live_after else None
    orders = [Order(**order) for order in record.orders]
    return Outcome(standing, qualities, rows, live_after=live_after, issued=orders)


def _in_todays_shares(holding: pd.Series, record: Publication, market: str, lot: float) -> Floats:
    """Old holdings go on earning what they did. The last is the real count, which only a split changes."""
    units, dates = holding.to_numpy(copy=True), pd.DatetimeIndex(holding.index)
    for date, factor in record.rescalings.get(market, ()):
        is_before = dates[:-1] <= pd.Timestamp(date, tz=dates.tz)
        units[:-1][is_before] /= factor
    for date, multiple in record.splits.get(market, ()):
        if pd.Timestamp(date, tz=dates.tz) == dates[-1]:
            units[-1] = whole_lots_of(units[-1] * multiple, lot)
    return units
