"""What a vendor did to prices that rows were already published on, and how to carry on regardless.

A rescaling or a shift of all old prices is routine, and anything else is a `Revision`, to be reported.
Either way the published rows stand, and the account goes on from the last published holding.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from ensemble.core.arrays import Flags, Floats
from ensemble.core.errors import EnsembleError
from ensemble.core.markets import COLUMNS, PRICE_COLUMNS, PriceMode
from ensemble.core.text import counted, listed
from ensemble.core.window import show_date
from ensemble.data.quality import DataQuality
from ensemble.data.readers import Reading
from ensemble.engine.walk import Walk
from ensemble.evidence.outcome import Outcome
from ensemble.store.published import Published
from ensemble.study.config import StudyConfig
from ensemble.trading.execution import Execution
from ensemble.trading.lots import LOT_DECIMALS
from ensemble.trading.orders import Order
from ensemble.trading.signals import Signal

# Vendors adjust in single precision, and print as few as six digits.
EXACT, NOISE = 1e-12, 2e-5
SMALLEST_SPLIT = 1.18
"""A rescaling by less than this is taken for a dividend, which leaves the number of shares alone."""


@dataclass(frozen=True)
class Revision:
    """A change to old prices that is more than a dividend's rescaling or a roll's shift."""

    market: str
    date: str
    """The first bar that it touches."""
    sentence: str

    def __str__(self) -> str:
        return self.sentence


@dataclass(frozen=True)
class Adjustment:
    """What a vendor routinely does to old prices: `new = old * factor + shift`.

    A dividend or a split is a factor, and a future's roll is a shift.

    >>> Adjustment(factor=0.99).is_split, Adjustment(factor=0.5).is_split
    (False, True)
    """

    factor: float = 1.0
    shift: float = 0.0

    @property
    def is_split(self) -> bool:
        """Whether it is too large a rescaling for a dividend."""
        return not 1 / SMALLEST_SPLIT < self.factor < SMALLEST_SPLIT


@dataclass(frozen=True, eq=False)
class Reconciled:
    """One market's prices today, beside the saved ones."""

    reading: Reading
    adjustment: Adjustment
    revisions: list[Revision]
    corrected: pd.Index
    """The dates whose change the adjustment does not explain."""
    untouched: bool = False
    """Whether the old bars are the same to the last bit."""


def reconcile(reading: Reading, old: pd.DataFrame, traded: bool) -> Reconciled:
    """Today's prices, with the bars put back or left out that would otherwise move the windows."""
    new = reading.bars
    if old.empty or new.iloc[: len(old)].equals(old):
        return Reconciled(reading, Adjustment(), [], old.index[:0], untouched=not old.empty)
    shared = _shared_dates(reading, old)
    before, after = old.loc[shared], new.loc[shared]
    adjustment = _adjustment(before, after, reading.source.prices)
    changes = {name: _change_of(name, before, after, adjustment) for name in _compared(old, new)}
    wrong = pd.DataFrame({name: _unexplained(before, after, name, own) for name, own in changes.items()})
    corrected, columns = shared[wrong.any(axis=1)], listed(list(wrong.columns[wrong.any()]))

    missing = old.index.difference(shared)
    added = new.index[new.index <= old.index[-1]].difference(shared)
    if traded and new.index[-1] < old.index[-1] and (added > shared[-1]).any():
        raise EnsembleError(
            f"{reading.source.origin}: a row of '{reading.name}' was published for "
            f"{show_date(old.index[-1])}, but its bars now end on {show_date(new.index[-1])}. If that date "
            "was a mistake, use `ensemble update --undo`, or start afresh with `ensemble run`."
        )
    # Inside a related market's history, the vendor has the last word on which bars there are.
    restored = missing if traded else missing[(missing < shared[0]) | (missing > shared[-1])]
    findings = [
        (corrected, f"changed in {columns}, beyond a rescaling or shift", "New rows use the new values"),
        (restored, "went missing from its history", "The saved ones are used in their place"),
        (missing.difference(restored), "went missing from its history", "New rows do without them"),
        (added, "turned up in its history", "They are left out" if traded else "New rows use them"),
    ]
    revisions = [_revision(reading, *finding) for finding in findings if len(finding[0])]
    if traded and len(added):
        new = new.drop(added)
    if len(restored):
        saved = old.loc[restored].reindex(columns=new.columns)
        for name in saved.columns.intersection(list(changes)):
            saved[name] = saved[name] * changes[name].factor + changes[name].shift
        new = pd.concat([saved, new]).sort_index()
    return Reconciled(replace(reading, bars=new), adjustment, revisions, corrected)


def on_saved_level(market: Reconciled, saved: pd.DataFrame) -> pd.DataFrame | None:
    """Today's bars as if no dividend or roll had been adjusted for since the `saved` ones were walked.

    Old bars are then the same to the last bit, and so every fit is still in the cache. It is None where
    the bars are on that level already, or have changed in ways that call for new fits anyway.
    """
    today, adjustment = market.reading.bars, market.adjustment
    in_points, old = market.reading.source.prices == "points", today.iloc[: len(saved)]
    suits_mode = adjustment.factor == 1 if in_points else not (adjustment.shift or adjustment.is_split)
    is_alike = old.index.equals(saved.index) and old.columns.equals(saved.columns)
    kept = saved.index.difference(market.corrected)
    if not (suits_mode and is_alike and len(kept)) or old["close"][kept].equals(saved["close"][kept]):
        return None
    then, now = saved["close"][kept[-1]], today["close"][kept[-1]]
    fresh = today.drop(kept)
    for name in today.columns.drop("volume", errors="ignore"):
        if name in PRICE_COLUMNS or not old[name][kept].equals(saved[name][kept]):
            # In this order, an open that repeats the last close still does so exactly.
            fresh[name] = then + (fresh[name] - now) if in_points else then * (fresh[name] / now)
    return pd.concat([saved.loc[kept], fresh]).sort_index()


def _shared_dates(reading: Reading, old: pd.DataFrame) -> pd.Index:
    new = reading.bars
    comparable = (pd.DatetimeIndex(new.index).tz is None) == (pd.DatetimeIndex(old.index).tz is None)
    if not comparable or (shared := old.index.intersection(new.index)).empty:
        raise EnsembleError(
            f"{reading.source.origin}: '{reading.name}' has none of the bars that were saved, which end on "
            f"{show_date(old.index[-1])}. Use a file that overlaps them, or start afresh with `ensemble run`."
        )
    return shared


def _revision(reading: Reading, dates: pd.Index, what: str, remedy: str) -> Revision:
    date = show_date(dates[0])
    sentence = (
        f"'{reading.name}' ({reading.source.origin}) was revised: {counted(len(dates), 'old bar')} {what}, "
        f"the first on {date}. {remedy}, and published rows stand."
    )
    return Revision(reading.name, date, sentence)


def _compared(old: pd.DataFrame, new: pd.DataFrame) -> list[str]:
    """A price that comes or goes changes how orders fill. A new field changes nothing that was published."""
    either = dict.fromkeys([*old.columns, *new.columns])
    return [name for name in either if name in old or name in COLUMNS]


def _adjustment(old: pd.DataFrame, new: pd.DataFrame, mode: PriceMode) -> Adjustment:
    """The rescaling or shift that explains the most closes. A tie goes to the one that suits the mode."""
    was, now = old["close"].to_numpy(), new["close"].to_numpy()
    if (was == now).mean() > 0.5:
        return Adjustment()
    choices = [Adjustment(factor=_ratio(was, now)), Adjustment(shift=float(np.median(now - was)))]
    if mode == "points":
        choices.reverse()
    return min(choices, key=lambda choice: _unexplained(old, new, "close", choice).sum())


def _change_of(name: str, old: pd.DataFrame, new: pd.DataFrame, adjustment: Adjustment) -> Adjustment:
    """What routine adjustment does to a column. A field stays as it is, unless it moves with the prices."""
    if name in PRICE_COLUMNS or name not in old or name not in new:
        return adjustment
    choices = [Adjustment()]
    if (old[name] == new[name]).sum() <= old[name].count() / 2:
        choices.append(adjustment)
        if name == "volume" or adjustment.is_split:  # A split rescales counts of shares, and paid prices.
            choices.append(Adjustment(factor=_ratio(old[name].to_numpy(), new[name].to_numpy())))
    return min(choices, key=lambda choice: _unexplained(old, new, name, choice).sum())


def _ratio(old: Floats, new: Floats) -> float:
    usable = (np.abs(old) > 0) & (np.abs(new) > 0)
    return float(np.median(new[usable] / old[usable])) if usable.any() else 1.0


def _unexplained(before: pd.DataFrame, after: pd.DataFrame, name: str, adjustment: Adjustment) -> Flags:
    """The bars on which a column differs from its adjusted self by more than the vendor's rounding."""
    old, new = (bars.reindex(columns=[name])[name].to_numpy() for bars in (before, after))
    scaled = old * adjustment.factor
    allowed = EXACT * np.abs(new)
    if adjustment != Adjustment() or (name in COLUMNS and (old != new).mean() > 0.5):
        rounding = _tick(old) * abs(adjustment.factor) + _tick(new)
        allowed = rounding + NOISE * np.fmax(np.abs(scaled), np.abs(new))
    return np.asarray((np.abs(new - scaled - adjustment.shift) > allowed) | (np.isnan(old) != np.isnan(new)))


def _tick(values: Floats) -> float:
    gaps = np.diff(np.unique(values[~np.isnan(values)]))
    return float(gaps.min()) if len(gaps) else 0.0


def continued(published: Published, walks: Mapping[str, Walk], qualities: Sequence[DataQuality]) -> Outcome:
    """The walks, with the published rows in place of their first ones, and with the published orders."""
    record, standing, rows = published.record, {}, {}
    for name, walk in walks.items():
        own, zone = published.rows[name], pd.DatetimeIndex(walk.score.index).tz
        holding = _in_todays_shares(own["holding"], record.rescalings.get(name, ()), walk.plan.execution)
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


def enter_rescalings(
    published: Published, markets: Mapping[str, Reconciled], config: StudyConfig
) -> dict[str, float]:
    """Enter today's rescalings of traded prices in the record, and give what splits multiplied shares by."""
    record, splits = published.record, {}
    for name, plan in config.plans.items():
        market, rows = markets[name], published.rows[name]
        if market.adjustment.factor == 1 or market.reading.source.prices == "points":
            continue
        # If the vendor adjusted late, shares that were counted after the split are already the new ones.
        counted = rows.index[rows["holding"].diff() != 0]
        recounted = counted[counted > rows.index.difference(market.corrected).max()]
        last = rows.index[rows.index < recounted[0]][-1] if len(recounted) else rows.index[-1]
        rescaling = (show_date(last), market.adjustment.factor)
        record.rescalings = record.rescalings | {name: [*record.rescalings.get(name, ()), rescaling]}
        if _is_split(market.adjustment.factor, plan.execution) and not len(recounted):
            splits[name] = 1 / market.adjustment.factor
    return splits


def in_lots(units: float, lot: float) -> float:
    """The nearest amount that can be held.

    >>> in_lots(0.30149, lot=0.001)
    0.301
    """
    return float(round(round(units / lot) * lot, LOT_DECIMALS))


def _is_split(factor: float, execution: Execution) -> bool:
    """Contracts are never split, however far a roll rescales their prices."""
    return Adjustment(factor).is_split and execution.point_value in (None, 1) and not execution.rolls


def _in_todays_shares(
    holding: pd.Series, rescalings: Sequence[tuple[str, float]], execution: Execution
) -> Floats:
    """Old holdings go on earning what they did. The last is the real count, which a dividend leaves alone."""
    units, dates = holding.to_numpy(copy=True), pd.DatetimeIndex(holding.index)
    for date, factor in rescalings:
        is_before = dates <= pd.Timestamp(date, tz=dates.tz)
        is_before[-1] &= _is_split(factor, execution)
        units[is_before] /= factor
    units[-1] = in_lots(units[-1], execution.lot or 1)
    return units
