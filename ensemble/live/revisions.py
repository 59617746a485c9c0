"""What a vendor did to prices that rows were already published on, and how to carry on regardless."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from ensemble.core.arrays import Flags, Floats
from ensemble.core.errors import EnsembleError
from ensemble.core.markets import COLUMNS, PRICE_COLUMNS
from ensemble.core.text import counted
from ensemble.core.window import show_date
from ensemble.data.readers import Reading

# Vendors adjust in single precision, and print as few as six digits.
EXACT, NOISE = 1e-12, 2e-5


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
    """new = old x factor + shift"""

    factor: float = 1.0
    shift: float = 0.0


@dataclass(frozen=True, eq=False)
class Reconciled:
    reading: Reading
    adjustment: Adjustment
    revisions: list[Revision]
    corrected: pd.Index
    """The dates whose change the adjustment does not explain."""
    untouched: bool
    """Whether the old bars are the same to the last bit."""


def reconcile(reading: Reading, old: pd.DataFrame, traded: bool) -> Reconciled:
    """Today's prices, with the bars put back or left out that would otherwise move the windows."""
    new = reading.bars
    if old.empty:
        return Reconciled(reading, Adjustment(), [], old.index, untouched=False)
    shared = _shared_dates(reading, old)
    adjustment, corrected = _compare(old.loc[shared], new.loc[shared])
    missing = old.index.difference(shared)
    added = new.index[new.index <= old.index[-1]].difference(shared)
    # Inside a related market's history, the vendor has the last word on which bars there are.
    restored = missing if traded else missing[(missing < shared[0]) | (missing > shared[-1])]
    changes = [
        (corrected, "had other values, beyond a rescaling or shift", "New rows use the new values"),
        (restored, "went missing from its history", "The saved ones are used in their place"),
        (missing.difference(restored), "went missing from its history", "New rows do without them"),
        (added, "turned up in its history", "They are left out" if traded else "New rows use them"),
    ]
    revisions = [_revision(reading, *change) for change in changes if len(change[0])]
    if traded and len(added):
        new = new.drop(added)
    if len(restored):
        new = pd.concat([_adjusted(old, new, shared, adjustment).loc[restored], new]).sort_index()
    untouched = new.iloc[: len(old)].equals(old)
    return Reconciled(replace(reading, bars=new), adjustment, revisions, corrected, untouched)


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


def _compare(old: pd.DataFrame, new: pd.DataFrame) -> tuple[Adjustment, pd.Index]:
    """The adjustment that explains the most bars, and the dates that it does not explain."""
    columns = old.columns.union(new.columns)
    prices = columns.intersection(list(PRICE_COLUMNS))
    before, after = (bars.reindex(columns=prices).to_numpy() for bars in (old, new))
    closes = old["close"].to_numpy(), new["close"].to_numpy()
    choices = [Adjustment()]
    if (closes[0] == closes[1]).mean() <= 0.5:
        choices = [
            Adjustment(factor=_ratio(*closes)),
            Adjustment(shift=float(np.median(closes[1] - closes[0]))),
        ]
    wrong = {choice: _unexplained(before, after, choice, closes) for choice in choices}
    best = min(choices, key=lambda choice: wrong[choice].sum())
    differs = wrong[best]
    if "volume" in columns:  # A split rescales it too, the other way.
        was, now = (bars.reindex(columns=["volume"]).to_numpy() for bars in (old, new))
        differs |= _unexplained(was, now, Adjustment(_ratio(was, now)), (was, now))
    fields = old.columns.intersection(new.columns).difference([*COLUMNS, "unadjusted_close"])
    differs |= ~np.isclose(old[fields], new[fields], rtol=EXACT, atol=0, equal_nan=True).all(axis=1)
    return best, old.index[differs]


def _ratio(old: Floats, new: Floats) -> float:
    usable = (np.abs(old) > 0) & (np.abs(new) > 0)
    return float(np.median(new[usable] / old[usable])) if usable.any() else 1.0


def _unexplained(old: Floats, new: Floats, adjustment: Adjustment, printed: tuple[Floats, Floats]) -> Flags:
    """`printed` are columns as the vendor rounded them, before and after."""
    expected = old * adjustment.factor + adjustment.shift
    allowed = EXACT * np.abs(new)
    if adjustment != Adjustment() or (printed[0] != printed[1]).mean() > 0.5:
        rounding = _tick(printed[0]) * abs(adjustment.factor) + _tick(printed[1])
        allowed = rounding + NOISE * np.fmax(np.abs(old * adjustment.factor), np.abs(new))
    return np.asarray(((np.abs(new - expected) > allowed) | (np.isnan(old) != np.isnan(new))).any(axis=1))


def _tick(values: Floats) -> float:
    gaps = np.diff(np.unique(values[~np.isnan(values)]))
    return float(gaps.min()) if len(gaps) else 0.0


def _adjusted(old: pd.DataFrame, new: pd.DataFrame, shared: pd.Index, adjustment: Adjustment) -> pd.DataFrame:
    """The saved bars, on the level and with the columns of the new ones."""
    old = old.reindex(columns=new.columns)
    bars, prices = old.copy(), old.columns.intersection(list(PRICE_COLUMNS))
    bars[prices] = old[prices] * adjustment.factor + adjustment.shift
    if "volume" in new:
        was, now = (frame["volume"].loc[shared].to_numpy() for frame in (old, new))
        bars["volume"] = old["volume"] * _ratio(was, now)
    return bars
