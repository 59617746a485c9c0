"""What a vendor did to prices that rows were already published on, and how to carry on regardless.

A rescaling or a shift of all old prices is routine, and anything else is a `Revision`, to be reported.
Either way the published rows stand, and the account goes on from the last published holding.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from ensemble.core.arrays import Flags, Floats
from ensemble.core.errors import EnsembleError
from ensemble.core.markets import COLUMNS, PRICE_COLUMNS
from ensemble.core.text import counted, listed
from ensemble.core.window import show_date
from ensemble.data.readers import Reading
from ensemble.store.published import Published

# Vendors adjust in single precision, and print as few as six digits.
EXACT, NOISE = 1e-12, 2e-5
PLANNED = ("next_month", "roll_day")
"""A future's fields that are no vendor's, and that follow a change of its `roll`."""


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

    A dividend or a split is a factor, and a future's roll is a shift. `corporate_actions` tells which.
    """

    factor: float = 1.0
    shift: float = 0.0


class Reconciled:
    """One market's `reading` of today, beside the `old` bars that were saved.

    Bars that would move the windows are put back or left out, and each such change is among `revisions`.
    """

    def __init__(self, reading: Reading, old: pd.DataFrame, traded: bool) -> None:
        self.reading, self.adjustment = reading, Adjustment()
        self.revisions: list[Revision] = []
        self.corrected = old.index[:0]
        """The dates whose change the adjustment does not explain."""
        self.untouched = not old.empty and reading.bars.iloc[: len(old)].equals(old)
        """Whether the old bars are the same to the last bit."""
        if not old.empty and not self.untouched:
            self._reconcile(old, traded)

    def _reconcile(self, old: pd.DataFrame, traded: bool) -> None:
        name, origin, new = self.reading.name, self.reading.source.origin, self.reading.bars
        comparable = (pd.DatetimeIndex(new.index).tz is None) == (pd.DatetimeIndex(old.index).tz is None)
        if not comparable or (shared := old.index.intersection(new.index)).empty:
            raise EnsembleError(
                f"{origin}: '{name}' has none of the bars that were saved, which end on "
                f"{show_date(old.index[-1])}. Use a file that overlaps them, or start afresh with "
                "`ensemble run`."
            )
        missing = old.index.difference(shared)
        added = new.index[new.index <= old.index[-1]].difference(shared)
        if traded and new.index[-1] < old.index[-1] and (added > shared[-1]).any():
            raise EnsembleError(
                f"{origin}: a row of '{name}' was published for {show_date(old.index[-1])}, but its bars now "
                f"end on {show_date(new.index[-1])}. If that date was a mistake, use "
                "`ensemble update --undo`, or start afresh with `ensemble run`."
            )
        changes = self._compare(old.loc[shared], new.loc[shared])
        # Inside a related market's history, the vendor has the last word on which bars there are.
        restored = missing if traded else missing[(missing < shared[0]) | (missing > shared[-1])]
        went, came = "went missing from its history", "turned up in its history"
        self._report(restored, went, "The saved ones are used in their place")
        self._report(missing.difference(restored), went, "New rows do without them")
        self._report(added, came, "They are left out" if traded else "New rows use them")
        if traded and len(added):
            new = new.drop(added)
        if len(restored):
            saved = old.loc[restored].reindex(columns=new.columns)
            for column in saved.columns.intersection(list(changes)):
                saved[column] = saved[column] * changes[column].factor + changes[column].shift
            new = pd.concat([saved, new]).sort_index()
        self.reading = replace(self.reading, bars=new)

    def _compare(self, old: pd.DataFrame, new: pd.DataFrame) -> dict[str, Adjustment]:
        """Find the adjustment and the corrections among the same dates, and give each column's adjustment."""
        was, now = old["close"].to_numpy(), new["close"].to_numpy()
        if (was == now).mean() <= 0.5:
            choices = [Adjustment(factor=_ratio(was, now)), Adjustment(shift=float(np.median(now - was)))]
            if self.reading.source.prices == "points":  # A tie goes to the one that suits the mode.
                choices.reverse()
            self.adjustment = _likeliest(old, new, "close", choices)
        # A price that comes or goes changes how orders fill. A new field changes nothing that was published.
        compared = [*old.columns, *new.columns.intersection(list(COLUMNS))]
        changes = {name: _change_of(name, old, new, self.adjustment) for name in dict.fromkeys(compared)}
        vendors = [name for name in changes if name not in PLANNED]
        wrong = pd.DataFrame({name: _unexplained(old, new, name, changes[name]) for name in vendors})
        self.corrected, columns = old.index[wrong.any(axis=1)], listed(list(wrong.columns[wrong.any()]))
        what = f"changed in {columns}, beyond a rescaling or shift"
        self._report(self.corrected, what, "New rows use the new values")
        return changes

    def _report(self, dates: pd.Index, what: str, remedy: str) -> None:
        if len(dates):
            name, date = self.reading.name, show_date(dates[0])
            sentence = (
                f"'{name}' ({self.reading.source.origin}) was revised: {counted(len(dates), 'old bar')} "
                f"{what}, the first on {date}. {remedy}, and published rows stand."
            )
            self.revisions.append(Revision(name, date, sentence))


def _change_of(name: str, old: pd.DataFrame, new: pd.DataFrame, adjustment: Adjustment) -> Adjustment:
    """What routine adjustment does to a column. A field stays as it is, unless it moves with the prices."""
    if name in PRICE_COLUMNS or name not in old or name not in new:
        return adjustment
    choices = [Adjustment()]
    if (old[name] == new[name]).sum() <= old[name].count() / 2:
        choices.append(adjustment)
        if name == "volume" or adjustment.factor != 1:  # A split rescales counts of shares, and paid prices.
            choices.append(Adjustment(factor=_ratio(old[name].to_numpy(), new[name].to_numpy())))
    return _likeliest(old, new, name, choices)


def _likeliest(old: pd.DataFrame, new: pd.DataFrame, name: str, choices: list[Adjustment]) -> Adjustment:
    """The first of those that explain the most bars of a column."""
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


def enter_rescalings(
    published: Published, markets: Mapping[str, Reconciled], splits: Mapping[str, float]
) -> None:
    """Enter in the record what today's prices were rescaled by, and what `splits` multiplied shares by."""
    record = published.record
    for name, rows in published.rows.items():
        if (market := markets.get(name)) is None:
            continue
        if name in splits:
            split = (show_date(rows.index[-1]), splits[name])
            record.splits = record.splits | {name: [*record.splits.get(name, ()), split]}
        if market.adjustment.factor == 1 or market.reading.source.prices == "points":
            continue
        # If the vendor adjusted late, shares that were counted after the split are already the new ones.
        counted = rows.index[rows["holding"].diff() != 0]
        recounted = counted[counted > rows.index.difference(market.corrected).max()]
        last = rows.index[rows.index < recounted[0]][-1] if len(recounted) else rows.index[-1]
        rescaling = (show_date(last), market.adjustment.factor)
        record.rescalings = record.rescalings | {name: [*record.rescalings.get(name, ()), rescaling]}
