"""Which given fills are known already, and which order each new one answers."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ensemble.trading.lots import LOT_DECIMALS


class Match(NamedTuple):
    """A fill's order, if it has one."""

    order: str
    decided: Any
    contract: str
    unordered: float
    """The part of its quantity that the order did not call for."""


def repeats(given: pd.DataFrame, saved: pd.DataFrame) -> Iterator[tuple[int, int]]:
    """The place of each given fill that is saved already, with the saved one's row.

    Two are the same if their day, market, quantity and price are, and nothing else that both state differs.
    A saved fill stands for one given fill only, so two equal rows of one file are two fills.
    """
    if given.empty:
        return
    saved = saved[saved["date"] >= given["date"].min().normalize()]
    unclaimed = defaultdict(list)
    for row, (key, details) in zip(saved.index, _keys(saved), strict=True):
        unclaimed[key].append((row, details))

    waiting = dict(enumerate(_keys(given)))
    for is_same in (tuple.__eq__, _agree):
        for place, (key, details) in list(waiting.items()):
            if found := next((one for one in unclaimed[key] if is_same(details, one[1])), None):
                unclaimed[key].remove(found)
                del waiting[place]
                yield place, found[0]


def matched(
    new: pd.DataFrame, saved: pd.DataFrame, orders: pd.DataFrame, fills_at_once: bool
) -> pd.DataFrame:
    """The `new` fills, each with the latest order before it that still called for a trade on its side.

    Those of its own day come second, as in an evening session, or first if orders fill at the same close.
    An order that has the fill's id comes before any.
    """
    filled = (saved["quantity"] - saved["unordered"]).groupby(saved["order"]).sum()
    left = orders["quantity"].to_numpy() - filled.reindex(orders["id"], fill_value=0.0).to_numpy()
    next_start = orders.groupby(["market", "contract"])["start"].shift(-1)
    lapsed = (orders["start"] + orders["quantity"] - next_start).fillna(0.0).to_numpy()
    ids, days, contracts = (orders[name].to_numpy() for name in ("id", "date", "contract"))
    book = _OpenOrders(ids, days, contracts, left, lapsed)
    by_id = pd.Index(orders["id"]).get_indexer(pd.Index(new["id"]))
    of_market = orders.groupby("market").indices
    is_daily = pd.DatetimeIndex(book.dates).is_normalized
    times = (new["date"].dt.normalize() if is_daily else new["date"]).to_numpy()

    # A bar's largest fill goes first, or a small one could take its room in the only order that has enough.
    turns = np.lexsort((-new["quantity"].abs().to_numpy(), times))
    matches = []
    for fill, time, named in zip(new.iloc[turns].to_dict("records"), times[turns], by_id[turns], strict=True):
        places = of_market.get(fill["market"], np.zeros(0, int))
        dates = book.dates[places]
        same_day = places[dates == time]
        # An order may be given a day late, with its bar, and then fills together with the next.
        last_two = np.unique(dates[dates < time])[:-3:-1]
        before = [place for date in last_two for place in places[dates == date]]
        # Orders that fill at once may well fill a day late, but others seldom fill on their own day.
        choices = [[*same_day, *before]] if fills_at_once else [before, [*same_day]]
        matches.append(book.take(fill["quantity"], fill["contract"], [*places[places == named]], choices))
    types = {"order": "str", "decided": "M8[us]", "contract": "str"}
    return new.assign(**pd.DataFrame(matches, new.index[turns]).astype(types))


class _OpenOrders(NamedTuple):
    """Arrays with a value for each order. `left` is the signed quantity that has yet to fill."""

    ids: np.ndarray
    dates: np.ndarray
    contracts: np.ndarray
    left: np.ndarray
    lapsed: np.ndarray
    """The part that the holdings did not show when the next order took its place."""

    def take(self, quantity: float, contract: str, named: list[int], choices: list[list[int]]) -> Match:
        """Set a fill against the order that it names, or else one of the first choice that has room."""
        places = [one for one in dict.fromkeys(chain(named, *choices)) if self.left[one] * quantity > 0]
        places = [one for one in places if not contract or self.contracts[one] in ("", contract)]
        if not places:
            return Match("", pd.NaT, contract, quantity)

        best = [one for one in places if one in named]
        for choice in choices:
            best = best or [one for one in places if one in choice and self._has_room(one, quantity)]
        best = best or places
        sizes = np.abs(self.left[best])
        first = best[int(np.argmax(1 * (sizes >= abs(quantity)) + (sizes == abs(quantity))))]

        # One fill may answer several orders of a bar, as after a deposit.
        alike = [
            one
            for one in places
            if (self.dates[one], self.contracts[one]) == (self.dates[first], self.contracts[first])
        ]
        taken = np.sign(quantity) * min(abs(quantity), np.abs(self.left[alike]).sum())
        self.left[first] = round(self.left[first] - taken, LOT_DECIMALS)
        contract = contract or self.contracts[first]
        return Match(self.ids[first], self.dates[first], contract, round(quantity - taken, LOT_DECIMALS))

    def _has_room(self, place: int, quantity: float) -> bool:
        """After a fill by half, the next order asks for just so much. What lapsed tells the two apart."""
        shown = round((self.left[place] - self.lapsed[place]) * np.sign(quantity), LOT_DECIMALS)
        # A trade by hand may have hidden a part of an order that filled in full.
        return bool(shown >= abs(quantity) or (shown > 0 and self.left[place] == quantity))


def _keys(fills: pd.DataFrame) -> Iterator[tuple[tuple[Any, ...], tuple[Any, ...]]]:
    """What every file says of a fill, and what only some do: its time of day, month and id."""
    times = fills["date"].to_numpy("M8[s]")
    days = times.astype("M8[D]")
    figures = (fills[name].tolist() for name in ("market", "quantity", "price"))
    details = zip((times - days).tolist(), fills["contract"].tolist(), fills["id"].tolist(), strict=True)
    return zip(zip(days.tolist(), *figures, strict=True), details, strict=True)


def _agree(details: tuple[Any, ...], others: tuple[Any, ...]) -> bool:
    return all(one == other or not (one and other) for one, other in zip(details, others, strict=True))
