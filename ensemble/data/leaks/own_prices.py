"""Prices of a traded market that foretell its own next move, as prices that can be dealt at do not.

Stale or averaged prices are still catching up, so each move is followed by more of the same. Prices that
bounce between bid and ask do the opposite. A close from early in its bar is given away by the high and low.
"""

from collections.abc import Sequence

import numpy as np

from ensemble.core.arrays import Floats
from ensemble.core.errors import LookAheadError
from ensemble.core.markets import Market
from ensemble.core.window import show_date
from ensemble.data.leaks.comovement import Comovement, Paired, changes, fill_prices, following, scaled
from ensemble.data.problems import Problem

STALE, STALE_IN_PART = 0.2, 0.42
"""Correlations between one move and the next: in all, and in any 1,000 bars."""
STALE_AT_OPENS, STALE_AT_OPENS_IN_PART = 0.1, 0.25
"""The same where orders fill at an open, and so earn most of that next move."""
SMOOTHED = {60: 0.65, 125: 0.56, 250: 0.52}
"""The same in short spells, by their bars. An average of three gives 0.67, and 1960s yields up to 0.55."""
SMOOTHED_AT_OPENS = {125: 0.42, 250: 0.33}
LIVELIER = 1.5
"""Averaging calms prices. A spell this much wilder than the bars around is a run of limit moves instead."""
BOUNCE, BOUNCE_ERRORS = 0.05, 3
"""A bounce of 0.3 of a day's move gives -0.08 from a move to the next session's, and most funds -0.02."""
PLAIN_BOUNCE, PLAIN_BOUNCE_IN_PART = 0.12, 0.2
"""The same where it needs no second sign: in all, and in any 1,000 bars."""
FEWEST_MOVES = 250
"""Moves that it takes to judge a whole file."""
FEW_MARKETS = 0.1
"""The share of a portfolio's markets whose prices may be stale, or bounce, without stopping a run."""
RANGE_LEAD = 0.3
"""A close from the start of its bar gives about 0.8, and real funds up to 0.18."""


def refuse_stale(traded: Sequence[Market]) -> None:
    """Stop if the traded markets' prices are stale or averaged, or bounce between bid and ask.

    A tenth of a portfolio or less is let through, and left for the verdict to weigh.
    """
    stale = []
    bouncing = []
    for market in traded:
        moves = _Moves(market)
        if found := moves.staleness():
            first, last = _dates(market, found)
            stale.append(f"'{market.name}' ({found.value:+.2f}, from {first} to {last})")
        elif found := moves.bounce():
            bouncing.append(f"'{market.name}' ({found.value:+.2f})")

    faults = []
    if len(stale) > FEW_MARKETS * len(traded):
        faults.append(
            f"{', '.join(stale)}: the prices are stale or averaged. Each move foretells the next, with that "
            "correlation, and such a profit cannot be traded. Use prices that were dealt at, or set "
            "walk_forward.start after the stale years. To run anyway, state execution.fill, such as "
            "next_close."
        )
    if len(bouncing) > FEW_MARKETS * len(traded):
        faults.append(
            f"{', '.join(bouncing)}: the prices seem to bounce between bid and ask. Each move is partly "
            "undone after the next open, with that correlation, and nobody can buy at the bid. Use the "
            "middle of the quotes, or set execution.fill: next_close. If orders really fill at these opens, "
            "state execution.fill: next_open."
        )
    if faults:
        raise LookAheadError("\n".join(faults))


def stale_prices(market: Market) -> list[Problem]:
    """Stretches in which each move foretells the next, as in stale, averaged or bouncing prices.

    Those that touch are joined into one problem, which has the strongest of their correlations.
    """
    moves = _Moves(market)
    stretches = moves.successive.strong_stretches(STALE) + moves.smoothed_spells(moves.successive, SMOOTHED)
    return [
        Problem("stale_prices", market.name, _dates(market, stretch), stretch.value)
        for stretch in _joined(stretches)
    ]


def foretells_itself(market: Market) -> bool:
    """Whether `refuse_stale` would refuse this market alone."""
    moves = _Moves(market)
    return bool(moves.staleness() or moves.bounce())


def refuse_early_close(market: Market, fill: str) -> None:
    """Stop if a traded market's close seems to be a price from early in its bar."""
    if lead := early_close(market, fill):
        raise LookAheadError(
            f"'{market.name}': from {show_date(market.index[lead.first])} its high and low foretell the "
            f"move after the fill (correlation {lead.value:+.2f}). Its close seems to be a price from "
            "early in the bar, as in Yahoo's currency files. Set execution.fill: next_close."
        )


def early_close(market: Market, fill: str) -> Comovement | None:
    """The first stretch in which a market's high and low foretell the move after the fill, if there is one.

    If the "close" is a price from early in the bar, the middle of the range shows where the market went next.
    So the test is the correlation of (high + low) / 2 - close with the next close less the fill price.
    """
    if "high" not in market or "low" not in market or fill == "next_close":
        return None
    close = market.array("close")
    middle = (market.array("high") + market.array("low")) / 2
    earned = following(close) - fill_prices(market, fill)
    for lead in Paired(scaled(middle - close), scaled(earned)).strong_stretches(RANGE_LEAD):
        if lead.value > 0:
            return lead
    return None


class _Moves:
    """A market's moves from close to close, each beside the next. Bars that did not move are passed over."""

    def __init__(self, market: Market) -> None:
        self.market = market
        self.close = market.array("close")
        self.points = changes(self.close)
        self.move = scaled(self.points)
        moved = np.flatnonzero(~np.isnan(self.move))
        self.next_move = np.full(len(self.move), np.nan)
        self.next_move[moved[:-1]] = self.move[moved[1:]]
        self.successive = Paired(self.move, self.next_move)

    def staleness(self) -> Comovement | None:
        """Where successive moves agree enough to give a false edge, if they do."""
        if found := self._stale(self.successive, STALE, STALE_IN_PART, SMOOTHED):
            return found
        at_opens = Paired(np.where(np.isnan(self.market.real_opens), np.nan, self.move), self.next_move)
        return self._stale(at_opens, STALE_AT_OPENS, STALE_AT_OPENS_IN_PART, SMOOTHED_AT_OPENS)

    def bounce(self) -> Comovement | None:
        """Where each move is undone from the next open to its close, if it is.

        A close at the bid looks like a fall. If the next open is at the bid too, a backtest buys there and
        earns half the spread. Real funds undo a little of each move as well, but their opens stray by
        themselves, so that the overnight gap is partly undone too. A slight bounce counts only without that.
        A future's own contracts close at a settlement and have no night, so there only a plain one counts.
        """
        opens = self.market.real_opens
        session = scaled(self.close - opens)
        paired = Paired(self.move, following(session))
        whole = paired.whole
        if whole.pairs < FEWEST_MOVES:
            return None
        if whole.value < 0 and whole.reaches(BOUNCE, BOUNCE_ERRORS):
            gap = Paired(scaled(opens[1:] - self.close[:-1]), session[1:]).whole
            opens_stray = gap.value < 0 and gap.reaches(0, errors=2)
            if whole.reaches(PLAIN_BOUNCE) or not (opens_stray or self.market.has_months):
                return whole
        return next((one for one in paired.strong_stretches(PLAIN_BOUNCE_IN_PART) if one.value < 0), None)

    def smoothed_spells(self, successive: Paired, limits: dict[int, float]) -> list[Comovement]:
        """Spells of a few months in which the prices seem to be an average."""
        spells = []
        for length, limit in limits.items():
            for spell in successive.strong_stretches(limit, length, step=length // 10):
                if spell.value > 0 and spell.pairs > length / 2 and not self._is_wild(spell):
                    spells.append(spell)
        return spells

    def _stale(
        self, successive: Paired, in_all: float, in_part: float, in_spells: dict[int, float]
    ) -> Comovement | None:
        whole = successive.whole
        if whole.pairs < FEWEST_MOVES:
            return None
        if whole.value > 0 and whole.reaches(in_all):
            return whole
        stretches = self.smoothed_spells(successive, in_spells)
        if whole.pairs > 4 * FEWEST_MOVES:
            stretches += [one for one in successive.strong_stretches(in_part) if one.value > 0]
        return max(_joined(stretches), default=None)

    def _is_wild(self, spell: Comovement) -> bool:
        """Whether its moves are much larger than those of the 125 bars on either side."""
        inside = self.points[spell.first : spell.last + 1]
        before = self.points[max(spell.first - 125, 0) : spell.first]
        after = self.points[spell.last + 1 : spell.last + 126]
        return _mean_size(inside) > LIVELIER * _mean_size(np.append(before, after))


def _mean_size(moves: Floats) -> float:
    """Of those that moved; NaN if none did."""
    sizes = np.abs(moves[np.abs(moves) > 0])
    return float(sizes.mean()) if len(sizes) else np.nan


def _joined(stretches: list[Comovement]) -> list[Comovement]:
    """Stretches that touch as one, with the strongest of their correlations."""
    joined: list[Comovement] = []
    for stretch in sorted(stretches, key=lambda stretch: stretch.first):
        if joined and stretch.first <= joined[-1].last + 1:
            earlier = joined[-1]
            strongest = max(earlier.value, stretch.value, key=abs)
            joined[-1] = earlier._replace(value=strongest, last=max(earlier.last, stretch.last))
        else:
            joined.append(stretch)
    return joined


def _dates(market: Market, stretch: Comovement) -> tuple[str, str]:
    return show_date(market.index[stretch.first]), show_date(market.index[stretch.last])
