"""Late closes between the markets of a portfolio: the test of `late_closes`, for every market at once.

Baskets, panel components and pooled blocks let each market see all the others, whether or not an expert names
them. So each market is tested as a *follower* of the others, on the dates that the panel lets it see:

1. `_tables` lays every market's moves, and what its orders earn, on the panel's dates.
2. `_possible_leaders` keeps at most 64 markets to test against, so the cost grows only with the followers.
3. `_single_leads` tests each pair. `_Baskets` tests the leaders together, and then the followers too.
"""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from ensemble.core.arrays import Flags, Floats, Ints
from ensemble.core.errors import LookAheadError
from ensemble.core.panel import Panel
from ensemble.core.window import show_date
from ensemble.data.leaks.comovement import (
    BEYOND_CHANCE,
    STRETCH,
    Comovement,
    changes,
    earnings,
    scaled,
    stretch_starts,
)
from ensemble.data.leaks.late_closes import BRIEF_LEAD, IMPLAUSIBLE_LEAD, LEFT_AFTER_A_BAR, implausible_lead
from ensemble.data.timetable import Timetable

MOST_LEADERS = 64
RENEWAL = 125
"""Dates after which a basket's weights are renewed, from all the dates before."""
JOINT_LEAD = 0.055
"""The followers' mean correlation with their baskets. Portfolios of real shares have up to 0.047."""
FEW_FOLLOWERS = 0.02
"""The share of a portfolio that is let through: none under 50 markets. A few among thousands trade thinly."""
FEW_SLOW_FOLLOWERS = 0.1
"""The same for markets that fill at the next close. Only a wrong date can leak into those, no late close."""
NAMED = 10
"""Followers that a refusal names."""


class _Lead(NamedTuple):
    """Markets that foretell another, all as columns of the panel."""

    leaders: list[int]
    follower: int
    found: Comovement


def refuse_late_closes(panel: Panel, timetables: Mapping[str, Timetable], fill: str) -> None:
    """Stop if some traded markets' moves foretell what others earn after their fills.

    A market that states `delay` vouches for itself, and is not tested as a leader.
    """
    is_vouched_for = np.array([timetables[name].source.delay is not None for name in panel.names])
    are_all_stated = all(timetable.states_its_close for timetable in timetables.values())
    if not panel.is_portfolio or is_vouched_for.all() or are_all_stated:
        return
    moves, earned = _tables(panel, fill)
    leaders = _possible_leaders(moves, earned, ~is_vouched_for)
    # Among many pairs, the strongest is further from zero by chance alone.
    errors = np.sqrt(BEYOND_CHANCE**2 + 2 * np.log(len(leaders) * len(panel.names)))
    baskets = _Baskets(moves, earned, leaders)
    leads = [*_single_leads(moves, earned, leaders, errors), *baskets.leads(errors), *baskets.joint_leads()]
    if _are_too_many(leads, panel, fill):
        raise LookAheadError(_refusal(leads, panel))


def _tables(panel: Panel, fill: str) -> tuple[Floats, Floats]:
    """Two tables of dates x markets, each column with a mean square of 1, and 0 where nothing is known.

    One has each market's move as the others come to know it. The other has what a market's order earns, on
    the last date that the order may see.
    """
    moves = np.zeros(panel.known.shape, np.float32, order="F")
    earned = np.zeros_like(moves)
    for column, (name, market) in enumerate(panel.markets.items()):
        known_closes = np.append(market.array("close"), np.nan)[panel.known[:, column]]
        moves[:, column] = _standardised(scaled(changes(known_closes)))
        seen = panel.seen[panel.rows[name], column]
        sees_news = np.diff(seen, prepend=-1) > 0
        earned[seen[sees_news], column] = _standardised(earnings(market, fill))[sees_news]
    return moves, earned


def _standardised(values: Floats) -> Floats:
    is_known = ~np.isnan(values)
    count = np.count_nonzero(is_known)
    deviations = np.where(is_known, values - values[is_known].sum() / max(count, 1), 0.0)
    squares = deviations @ deviations
    return deviations / np.sqrt(squares / count) if squares else deviations


def _possible_leaders(moves: Floats, earned: Floats, may_lead: Flags) -> Ints:
    """All that may lead; or of many, those that best foretell an even sample of 64 followers."""
    columns = np.flatnonzero(may_lead)
    if len(columns) <= MOST_LEADERS:
        return columns
    sample = np.linspace(0, earned.shape[1] - 1, MOST_LEADERS).astype(int)
    products = moves.T @ earned[:, sample]
    products[sample, np.arange(MOST_LEADERS)] = 0  # a market is no leader of itself
    strength = np.abs(products[columns]).max(axis=1)
    return np.sort(columns[np.argsort(-strength, kind="stable")[:MOST_LEADERS]])


def _single_leads(moves: Floats, earned: Floats, leaders: Ints, errors: float) -> Iterator[_Lead]:
    """The pairs with an implausible lead. A rough correlation of all pairs picks the few worth the test."""
    leading = moves[:, leaders]
    is_suspect = _may_reach(BRIEF_LEAD, errors, leading, earned)
    for first in stretch_starts(len(moves)):
        rows = slice(first, first + STRETCH)
        is_suspect |= _may_reach(IMPLAUSIBLE_LEAD, errors, leading[rows], earned[rows])

    named_leaders = set()
    named_followers = set()
    for place, follower in np.argwhere(is_suspect).tolist():
        leader = int(leaders[place])
        if leader == follower or (leader in named_leaders and follower in named_followers):
            continue
        if found := implausible_lead(_blanked(moves[:, leader]), _blanked(earned[:, follower]), errors):
            named_leaders.add(leader)
            named_followers.add(follower)
            yield _Lead([leader], follower, found)


def _may_reach(limit: float, errors: float, moves: Floats, earned: Floats) -> Flags:
    """(leaders, followers): whether each pair's correlation comes near the limit, and beyond chance."""
    pairs = np.maximum((moves != 0).astype(np.float32).T @ (earned != 0).astype(np.float32), 1)
    generous = 1.15 * np.abs(moves.T @ earned) / pairs
    return np.asarray((generous >= limit) & (generous * np.sqrt(pairs) >= errors))


class _Baskets:
    """For each follower, an index of the leaders' moves, in which leads that are too slight alone add up.

    A leader's weight is the signed square of how it has led that follower so far. Only earlier dates count,
    or any noise could be weighted into a lead.
    """

    def __init__(self, moves: Floats, earned: Floats, leaders: Ints) -> None:
        self.earned = earned
        self.leaders = leaders
        self.moves = np.zeros_like(earned)
        """(dates, followers): each basket's move."""
        self.record = np.zeros((len(leaders), earned.shape[1]), np.float32)
        """(leaders, followers): the sum of each leader's move times what the follower then earned."""
        for first in range(0, len(moves), RENEWAL):
            rows = slice(first, first + RENEWAL)
            leading = moves[rows][:, leaders]
            weights = self.record * np.abs(self.record)
            self.moves[rows] = leading @ (weights / max(float(np.linalg.norm(weights)), 1.0))
            self.record += leading.T @ earned[rows]
            self.record[np.arange(len(leaders)), leaders] = 0  # a market is no leader of itself

    def leads(self, errors: float) -> Iterator[_Lead]:
        """The followers whose own basket has an implausible lead."""
        for follower in range(self.earned.shape[1]):
            basket = scaled(self.moves[:, follower].astype(float))
            if found := implausible_lead(basket, _blanked(self.earned[:, follower]), errors):
                yield self._lead(follower, found)

    def joint_leads(self) -> Iterator[_Lead]:
        """The main followers, if trading every market on its basket makes a clear profit that is soon over.

        Five markets with a lead of 0.07 each pass alone, and together fake a Sharpe ratio of 2.
        """
        profits = np.einsum("df,df->d", self.moves, self.earned)
        profit = profits.sum()
        if profit <= BEYOND_CHANCE * np.linalg.norm(profits):
            return
        # A normal variable's mean size is 0.8 of its deviation, so this is the followers' mean correlation.
        correlation = 0.8 * profit / np.abs(self.moves)[self.earned != 0].sum()
        a_bar_later = np.einsum("df,df->", self.moves[:-1], self.earned[1:])
        if correlation >= JOINT_LEAD and a_bar_later < LEFT_AFTER_A_BAR * profit:
            found = Comovement(float(correlation), len(profits), 0, len(profits) - 1)
            for follower in _weightiest(np.square(self.record).sum(axis=0)).tolist():
                yield self._lead(follower, found)

    def _lead(self, follower: int, found: Comovement) -> _Lead:
        leaders = self.leaders[_weightiest(np.square(self.record[:, follower]))]
        return _Lead(leaders.tolist(), follower, found)


def _weightiest(weights: Floats) -> Ints:
    """The places of those with at least a third of the greatest weight."""
    return np.flatnonzero(weights >= weights.max() / 3)


def _blanked(column: Floats) -> Floats:
    """A column of a table, with NaN again where nothing is known."""
    return np.where(column == 0, np.nan, column.astype(float))


def _are_too_many(leads: list[_Lead], panel: Panel, fill: str) -> bool:
    followers = {panel.names[lead.follower] for lead in leads}
    quick = 0
    for name in followers:
        quick += fill == "same_close" or bool(panel.markets[name].fills_at_open(fill).any())
    markets = len(panel.names)
    return quick > FEW_FOLLOWERS * markets or len(followers) > FEW_SLOW_FOLLOWERS * markets


def _refusal(leads: list[_Lead], panel: Panel) -> str:
    leaders = _listed(sorted({leader for lead in leads for leader in lead.leaders}), panel, MOST_LEADERS)
    followers = _listed(sorted({lead.follower for lead in leads}), panel, NAMED)
    strongest = max(leads, key=lambda lead: abs(lead.found.value))
    return (
        f"{leaders}: the bar seems to close after the orders for {followers} have filled, as when a night "
        f"session opens early. From {show_date(panel.dates[strongest.found.first])} its move foretells the "
        f"move of '{panel.names[strongest.follower]}' that follows the fill (correlation "
        f"{strongest.found.value:+.2f}). Check the dates, and set calendar for every market. Or set delay: 1 "
        f"for {leaders}, or delay: 0 if the bar really is known by then."
    )


def _listed(columns: list[int], panel: Panel, most: int) -> str:
    names = ", ".join(f"'{panel.names[column]}'" for column in columns[:most])
    return names if len(columns) <= most else f"{names} and {len(columns) - most:,} more"
