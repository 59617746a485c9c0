"""The related markets that a portfolio makes for each of its own: `peers`, `partners` and every asset class.

Each is an index of markets' scaled moves. Any expert that reads a related market can read them, and plays the
same role in every market, whichever others that brings in.
"""

from collections import ChainMap
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from ensemble.core.arrays import Flags, Floats, Ints, forward_fill
from ensemble.core.asset_classes import class_name, class_reading
from ensemble.core.markets import LazyMarkets, Market, Markets, Relation
from ensemble.core.panel import Panel
from ensemble.core.risk import RENEW_EVERY, in_periods, usual_move
from ensemble.data.readers.rows import bars_frame

PEERS, PARTNERS = BASKETS = ("peers", "partners")
LEAST_PEER_CORRELATION = 0.4
STATED_CORRELATION = 0.5
"""A stated relation counts as this correlation, and has half the say beside the measured one."""
SIGNS = {"positive": 1.0, "negative": -1.0, "unknown": 0.0}
MOST_CONSTITUENTS = 128
"""Baskets by correlation draw on this many of the oldest markets, so their cost grows as the markets do."""
NAMED = 3
"""Partners that `describe` names."""

Relations = Mapping[str, Mapping[str, Relation]]
"""For each traded market, how other traded markets and the classes' baskets are stated to lead it."""


def class_baskets(asset_classes: Iterable[str | None], markets: Collection[str]) -> dict[str, str]:
    """The name of each class's basket, by the class's name. It gives way to the `markets`.

    >>> class_baskets(["Bonds", "Equities", "bond", None], markets=["equity", "zn", "zb", "btc"])
    {'bond': 'bond', 'equity': 'equity_class'}
    """
    classes = set(map(class_name, asset_classes)) - {""}
    baskets = {}
    for name in sorted(classes):
        basket = name
        while basket in markets or basket in BASKETS or (basket != name and basket in classes):
            basket += "_class"
        baskets[name] = basket
    return baskets


@dataclass(frozen=True, eq=False)
class Weights:
    """What some markets' baskets hold during one period of the risk model."""

    owners: Ints
    """The columns of the markets whose baskets these are."""
    constituents: Ints
    """The columns of the markets in them."""
    weights: Floats
    """(owners, constituents)."""


@dataclass(frozen=True, eq=False, repr=False)
class _WithBaskets(LazyMarkets):
    """A cut has its baskets made for its own bars, and takes them with it when it goes.

    Kept for every market, they would take many times the memory of the prices.
    """

    make: Callable[..., Market]

    def cut(self, name: str, start: int, stop: int) -> Market:
        return self.make(name, slice(start, stop))


@dataclass(frozen=True, eq=False)
class Baskets:
    """The baskets of every market in a panel. The weights on a date come only from earlier dates.

    Peers are the markets of one `asset_class`, equally weighted. Where none is stated, they are those with a
    correlation of at least 0.4, weighted by its square. Partners are all the others, each weighted by its
    signed squared correlation, so that an opposite market counts in reverse.

    A basket's `close` adds up its constituents' mean scaled move. A class's has two fields: their mean
    `carry` in usual moves, and how many `members` have a move. Peers add the market's `own` scaled path.
    """

    panel: Panel
    relations: Relations

    def added(self) -> Panel:
        """The panel, with the baskets among each market's related ones. A real market keeps its name."""
        if not self.panel.is_portfolio:
            return self.panel
        views = {}
        baskets = dict.fromkeys([*BASKETS, *self.class_of_basket])
        for name, view in self.panel.views.items():
            names = ChainMap(baskets, cast(Any, view.by_name))
            views[name] = replace(view, by_name=_WithBaskets(names, partial(self._related, view)))
        return self.panel.with_views(views)

    def describe(self, basket: str, name: str) -> str:
        """Who is in one market's basket on its last bar, the weightiest first."""
        panel = self.panel
        asset_class = class_name(panel.markets[name].asset_class)
        if basket == PEERS and asset_class:
            shares = {panel.names[column]: 1.0 for column in self.classes[asset_class]}
        else:
            today = max(panel.seen[panel.rows[name][-1], panel.columns[name]], 0)
            shares = self._shares(basket, name, int(today) // RENEW_EVERY)
        others = [other for other, share in shares.items() if share and other != name]
        others.sort(key=lambda other: -abs(shares[other]))
        if not others:
            return "It has no peers." if basket == PEERS else "It has no partners yet."
        if basket == PEERS:
            return f"Its peers are {', '.join(others)}."
        named = [f"{partner} {shares[partner]:+.0%}" for partner in others[:NAMED]]
        if len(others) > NAMED:
            named.append(f"and {len(others) - NAMED} more")
        return f"Its basket of partners now has the weights {', '.join(named)}."

    def describe_class(self, name: str) -> str:
        """How one market's `asset_class` was understood, and which classes are believed to lead it."""
        stated = self.panel.markets[name].asset_class
        asset_class = class_name(stated)
        if not asset_class:
            return "It has no asset_class, so it is in no class's basket."
        basket = self.basket_of_class[asset_class]
        sentence = (
            f"Its asset_class '{stated}' is read {class_reading(stated)}, and its basket is '{basket}'."
        )
        relations = self.relations.get(name, {})
        leads = [f"{leader} ({sign})" for leader, sign in relations.items() if leader in self.class_of_basket]
        return f"{sentence} Believed to lead it: {', '.join(leads)}." if leads else sentence

    @cached_property
    def classes(self) -> dict[str, list[int]]:
        """The columns of each asset class, by its name."""
        classes: dict[str, list[int]] = {}
        for column, market in enumerate(self.panel.markets.values()):
            if name := class_name(market.asset_class):
                classes.setdefault(name, []).append(column)
        return classes

    @cached_property
    def basket_of_class(self) -> dict[str, str]:
        """The name of each class's basket."""
        return class_baskets(self.classes, next(iter(self.panel.views.values())).by_name)

    @cached_property
    def class_of_basket(self) -> dict[str, str]:
        """The other way round."""
        return {basket: name for name, basket in self.basket_of_class.items()}

    def _related(self, view: Markets, related: str, bars: slice | None = None) -> Market:
        """A real market or a basket, on all the bars of the `view` or on these."""
        if related in view:
            return view[related].cut(bars.start, bars.stop) if bars else view[related]
        bars = bars or slice(None)
        column = self.panel.columns[view.trade]
        asset_class = self.class_of_basket.get(related)
        if asset_class:
            by_date = self._class_baskets[asset_class]
        elif related == PARTNERS:
            by_date = {"close": self._partners["close"][:, column]}
        else:
            by_date = self._peers_of(view.trade) | {"own": self.panel.scaled_paths[:, column]}
        seen = self.panel.seen[:, column].take(self.panel.rows[view.trade][bars]).astype(np.intp)
        by_bar = np.array([values.take(seen) for values in by_date.values()])
        by_bar[:, np.flatnonzero(seen < 0)] = np.nan
        fields = tuple(by_date)
        if asset_class:  # It has no price while it has no member.
            by_bar[fields.index("close"), by_bar[fields.index("members")] == 0] = np.nan
        frame = bars_frame(by_bar, view.index[bars], fields)
        relation = self.relations.get(view.trade, {}).get(related, "unknown")
        return Market(related, frame, relation, "points", asset_class=asset_class)

    def _peers_of(self, name: str) -> dict[str, Floats]:
        if asset_class := class_name(self.panel.markets[name].asset_class):
            return self._class_baskets[asset_class]
        return {key: table[:, self.panel.columns[name]] for key, table in self._correlated_peers.items()}

    @cached_property
    def _class_baskets(self) -> dict[str, dict[str, Floats]]:
        baskets = {}
        is_member = self.panel.is_member
        carries = self._carry()
        for asset_class, columns in self.classes.items():
            mean_move, members = _equal_mean(self.panel.risk.moves, is_member, columns)
            carry, _ = _equal_mean(carries, is_member, columns)
            baskets[asset_class] = {"close": _index(mean_move), "carry": carry, "members": members}
        return baskets

    @cached_property
    def _correlated_peers(self) -> dict[str, Floats]:
        mean_move, members = self._weighted_mean(self.panel.risk.moves, self._peer_weights)
        carry, _ = self._weighted_mean(self._carry(), self._peer_weights)
        return {"close": _index(mean_move), "carry": carry, "members": members}

    @cached_property
    def _partners(self) -> dict[str, Floats]:
        mean_move, _ = self._weighted_mean(self.panel.risk.moves, self._partner_weights)
        return {"close": _index(mean_move)}

    def _carry(self) -> Floats:
        """A table: a year's carry, in usual moves."""
        return self.panel.as_known(map(_scaled_carry, self.panel.markets.values()))

    def _weighted_mean(
        self, table: Floats, weights_in: Callable[[int], Weights]
    ) -> tuple[Floats, NDArray[Any]]:
        """Two tables: each basket's mean over the constituents that have a value, and their number."""
        dates, markets = table.shape
        # Each basket's dates lie together, as its market reads them.
        means = np.full((markets, self.panel.risk.periods, RENEW_EVERY), np.nan)
        counts = np.zeros(means.shape, np.int16)
        for period, block in enumerate(in_periods(table)):
            held = weights_in(period)
            values = block[:, held.constituents]
            is_blank = np.isnan(values)
            values[is_blank] = 0.0
            has_value = 1.0 - is_blank
            total_weight = has_value @ np.abs(held.weights).T
            total = values @ held.weights.T
            means[held.owners, period] = (total / np.where(total_weight > 0, total_weight, np.nan)).T
            counts[held.owners, period] = (held.weights != 0) @ has_value.T
        return means.reshape(markets, -1).T[:dates], counts.reshape(markets, -1).T[:dates]

    def _correlations(self, period: int, also: Ints) -> Weights:
        """Of every live market with the oldest ones, and `also` with and of the markets in these columns."""
        estimate = self.panel.risk.correlations[period]
        oldest = np.sort(np.argsort(self._first_rows[estimate.columns], kind="stable")[:MOST_CONSTITUENTS])
        everyone = np.arange(len(estimate.columns))
        if not len(also):
            return Weights(estimate.columns, estimate.columns[oldest], estimate.between(everyone, oldest))
        places = np.union1d(oldest, np.flatnonzero(np.isin(estimate.columns, also)))
        owners = np.union1d(estimate.columns, also)
        constituents = np.union1d(estimate.columns[places], also)
        correlations = np.zeros((len(owners), len(constituents)))
        live_owners = owners.searchsorted(estimate.columns)
        live_constituents = constituents.searchsorted(estimate.columns[places])
        correlations[np.ix_(live_owners, live_constituents)] = estimate.between(everyone, places)
        return Weights(owners, constituents, correlations)

    def _peer_weights(self, period: int) -> Weights:
        """A market is among its own peers."""
        held = self._correlations(period, also=np.zeros(0, int))
        is_peer = held.weights >= LEAST_PEER_CORRELATION
        return replace(held, weights=np.where(is_peer, held.weights**2, 0.0))

    def _partner_weights(self, period: int) -> Weights:
        """A market is no partner of its own."""
        followers, leaders, signs = self._stated
        held = self._correlations(period, also=self._stated_columns)
        blended = held.weights
        stated = held.owners.searchsorted(followers), held.constituents.searchsorted(leaders)
        blended[stated] = (blended[stated] + STATED_CORRELATION * signs) / 2
        blended[held.owners[:, None] == held.constituents] = 0.0
        return replace(held, weights=blended * np.abs(blended))

    @cached_property
    def _stated(self) -> tuple[Ints, Ints, Floats]:
        """Each stated relation: the follower's column, the leader's, and the sign."""
        followers, leaders, signs = [], [], []
        for follower, relations in self.relations.items():
            for leader, relation in relations.items():
                if follower in self.panel.columns and leader in self.panel.columns:
                    followers.append(self.panel.columns[follower])
                    leaders.append(self.panel.columns[leader])
                    signs.append(SIGNS[relation])
        return np.array(followers, int), np.array(leaders, int), np.array(signs)

    @cached_property
    def _stated_columns(self) -> Ints:
        followers, leaders, _ = self._stated
        return np.union1d(followers, leaders)

    @cached_property
    def _first_rows(self) -> Ints:
        return np.asarray(self.panel.has_bar.argmax(axis=0))

    def _shares(self, basket: str, name: str, period: int) -> dict[str, float]:
        """Each constituent's signed share of one market's basket."""
        held = self._peer_weights(period) if basket == PEERS else self._partner_weights(period)
        weights = held.weights[held.owners == self.panel.columns[name]].sum(axis=0)
        names = [self.panel.names[column] for column in held.constituents]
        return dict(zip(names, (weights / (np.abs(weights).sum() or 1.0)).tolist(), strict=True))


def _equal_mean(table: Floats, is_member: Flags, columns: list[int]) -> tuple[Floats, Floats]:
    """Each date's mean over those of these markets that are members and have a value, and their number."""
    total = np.zeros(len(table))
    count = np.zeros(len(table))
    for column in columns:  # One at a time, so that a market which joins later changes no earlier bit.
        values = np.ascontiguousarray(table[:, column])
        has_value = is_member[:, column] & ~np.isnan(values)
        np.add(total, values, out=total, where=has_value)
        count += has_value
    return total / np.where(count > 0, count, np.nan), count


def _index(moves: Floats) -> Floats:
    """The running total of these moves down the dates, from the first that is known. It overwrites them."""
    is_blank = np.isnan(moves)
    moves[is_blank] = 0.0
    np.cumsum(moves, axis=0, out=moves)
    moves[np.logical_and.accumulate(is_blank)] = np.nan
    return moves


def _scaled_carry(market: Market) -> Floats:
    if "carry" not in market:
        return np.zeros(0)
    return np.asarray(market.carry_points.to_numpy() / forward_fill(usual_move(market.array("close"))))
