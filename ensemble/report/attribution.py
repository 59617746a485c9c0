"""Who had how much of the vote, and what each block, family of experts and market earned."""

from collections.abc import Callable, Iterable
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from ensemble.core.arrays import Floats, Ints
from ensemble.engine.experts import on_common_scale
from ensemble.engine.plan import META_GOAL, Plan
from ensemble.engine.walk import Walk
from ensemble.evidence.outcome import Outcome
from ensemble.hierarchy.block import USUAL_SIZE, Fit
from ensemble.hierarchy.collaboration import Vote
from ensemble.trading.account import Book
from ensemble.trading.ledger import BarProfit

NEGLIGIBLE = 1e-9
NO_CLASS = "no class"


def family_of(plan: Plan, component: str) -> str:
    """The name that it was declared under, with the related market that it reads."""
    role = plan.roles[component]
    return role.family if role.market is None else f"{role.family} ({role.market})"


class Links(NamedTuple):
    """One part's inputs in all windows, an entry each. An input adds `slope * (value - centre) / scale`."""

    window: Ints
    column: Ints
    slope: Floats
    centre: Floats
    scale: Floats
    share: Floats
    """Its slope over the sum of its window's absolute slopes."""

    @classmethod
    def of(cls, fits: list[Fit], columns: dict[str, int]) -> "Links":
        """A trained part is taken as its nearest straight line, and a vote by its weights."""
        places, names, weights = [], [], []
        lines: list[list[float]] = []
        for place, fit in enumerate(fits):
            if fit.inputs and not fit.failure:
                places += [place] * len(fit.inputs)
                names += list(fit.inputs)
                weights += list(fit.inputs.values())
                lines += fit.details.get("line") or [[1.0, 0.0, 1.0]] * len(fit.inputs)
        window, weight = np.array(places, dtype=int), np.array(weights, dtype=float)
        slope, centre, scale = np.array(lines, dtype=float).reshape(-1, 3).T
        slope = slope * weight
        total = np.bincount(window, np.abs(slope))[window]
        column = np.array([columns[name] for name in names], dtype=int)
        share = slope / np.where(total > NEGLIGIBLE, total, np.inf)
        return cls(window, column, slope, centre * np.sign(weight), scale, share)


class Influence:
    """How much each part counted in one market's score. Arrays are (windows, columns of `walk.outputs`).

    The meta-goal's whole say is passed down the hierarchy: each part splits its own share among its inputs,
    by the size of their slopes. An input that serves several parts adds up what they give it.
    """

    def __init__(self, walk: Walk) -> None:
        self.walk, plan = walk, walk.plan
        self.columns = {name: column for column, name in enumerate(walk.outputs.columns.tolist())}
        self.lengths = np.array([window.stop - window.start for window in walk.windows])
        """The rows in each window."""
        shape = (len(walk.windows), len(self.columns))
        self.share = np.zeros(shape)
        """Of the vote. The blocks' add up to 1, as do the components', unless nothing has a say."""
        self.lean = np.zeros(shape)
        """The same with signs: negative where it counted against itself."""
        self.links: dict[str, Links] = {}
        # A part adds `gain * output - offset` to the score. The second layer is for pooled blocks' inputs.
        self._gain, self._offset = np.zeros((2, *shape)), np.zeros((2, *shape))
        for part in (META_GOAL, *plan.collaborations, *plan.blocks):
            self._pass_down(part)
        count = len(plan.components)
        heard = self.share[:, :count].sum(axis=1, keepdims=True)
        for table in (self.share, self.lean):
            table[:, :count] /= np.where(heard > NEGLIGIBLE, heard, np.inf)

    def _pass_down(self, part: str) -> None:
        links = self.links[part] = Links.of(self.walk.fits[part], self.columns)
        share = lean = gain = np.ones(len(links.window))
        if part != META_GOAL:
            own = links.window, self.columns[part]
            share, lean, gain = self.share[own], self.lean[own], self._gain[0][own]
        block, cells = self.walk.plan.blocks.get(part), (links.window, links.column)
        layer, gain = int(bool(block and block.pooled)), gain * links.slope / links.scale
        # A block that hardly moves gives its experts little say, whatever its weight in the vote.
        passed = links.slope / USUAL_SIZE if block else links.share
        self.share[cells] += share * np.abs(passed)
        self.lean[cells] += lean * passed
        self._gain[layer][cells] += gain
        self._offset[layer][cells] += gain * links.centre

    def share_now(self, name: str) -> float:
        """A part's share of the vote in the last window."""
        return float(self.share[-1, self.columns[name]])

    def contributions(self, groups: dict[str, int], count: int) -> Floats:
        """(count, rows): what the parts in each numbered group added to the score."""
        walk, outputs = self.walk, self.walk.outputs.to_numpy().T
        added, names = np.zeros((count, len(walk.score))), list(self.columns)
        for layer, column in np.argwhere(self._gain.any(axis=1)).tolist():
            if (name := names[column]) in groups:
                values = outputs[column]
                if layer and not walk.plan.components[name].is_forecast:
                    values = on_common_scale(values)
                own = values * self._gain[layer, :, column].repeat(self.lengths)
                own -= self._offset[layer, :, column].repeat(self.lengths)
                added[groups[name]] += np.where(np.isnan(own), 0.0, own)
        if all(isinstance(vote, Vote) for vote in walk.plan.collaborations.values()):
            # A plain mean passes the weight of those with no opinion on to the rest.
            added /= np.where(self.heard > NEGLIGIBLE, self.heard, 1.0)
        return added

    @cached_property
    def heard(self) -> Floats:
        """On each row, the share of the vote that had an opinion."""
        walk, plan = self.walk, self.walk.plan
        voters = [self.columns[name] for name in (*plan.blocks, *plan.meta_goal.components)]
        shares = self.share[:, voters].repeat(self.lengths, axis=0)
        silent = (shares * np.isnan(walk.outputs.to_numpy()[:, voters])).sum(axis=1)
        return np.asarray(1 - silent)

    @cached_property
    def families(self) -> dict[str, list[str]]:
        """Each family's members. Those with the most say over all windows come first, of either."""
        plan, say = self.walk.plan, dict(zip(self.columns, self.share.sum(axis=0).tolist(), strict=True))
        members: dict[str, list[str]] = {}
        for name in sorted(plan.components, key=lambda name: -say[name]):
            members.setdefault(family_of(plan, name), []).append(name)
        return dict(sorted(members.items(), key=lambda family: -sum(say[name] for name in family[1])))


class Split(NamedTuple):
    """A column for each block, or each family, the one with the most say first."""

    shares: pd.DataFrame
    """Of the vote, by each window's first date. In a portfolio it is the mean over the markets."""
    earned: pd.DataFrame
    """Returns before costs, by date."""


class Attribution:
    """The vote and the profit of a whole study, split by block, by family, by market and by asset class.

    On each bar a part earns what it added to the score, times what a score of 1 earned there. The latter uses
    the least-squares size at which the account traded scores in that window. What rounding, bands, caps and
    stops changed is assigned to no part.
    """

    def __init__(self, outcome: Outcome) -> None:
        self.book, walks = outcome.book, outcome.walks
        self.influences = {market: Influence(walk) for market, walk in walks.items()}
        stated = pd.Series({name: one.markets.traded.asset_class or NO_CLASS for name, one in walks.items()})
        self.classes = None if (stated == NO_CLASS).all() else pd.get_dummies(stated, dtype=float)
        """(markets, classes), where any is stated: a table by market times this is one by asset class."""
        ledgers = self.book.ledgers.items()
        self._rows = {name: self.book.dates.searchsorted(one.forecast.dates) for name, one in ledgers}
        self.net = self.by_market(lambda profit: profit.net)

        self._starts = window_starts(walks.values())
        self._payoffs = {market: _payoff(self.book, market, one) for market, one in self.influences.items()}
        blocks: dict[str, str] = {}
        families: dict[str, str] = {}
        for walk in walks.values():
            blocks |= {name: name for name in walk.plan.blocks}
            families |= {name: family_of(walk.plan, name) for name in walk.plan.components}
        self.blocks = self._split(blocks)
        """Empty for a study that only trades a rule."""
        self.families = self._split(families)
        """A block that is not linear counts as its nearest straight line."""
        self._components = list(families)

    @property
    def leans(self) -> pd.DataFrame:
        """Each component's signed share of the vote, by window."""
        return self._by_window({name: name for name in self._components}, "lean")

    @property
    def widest_market(self) -> str:
        """The one whose blocks took the most inputs in all, and so shows the most of the pooled fits."""
        links = {market: one.links.values() for market, one in self.influences.items()}
        return max(links, key=lambda market: sum(len(own.window) for own in links[market]))

    def by_market(self, figure: Callable[[BarProfit], Floats]) -> pd.DataFrame:
        """A figure of each bar's profit by date, with a column for each market in the study's order."""
        book = self.book
        table = np.zeros((len(book.ledgers), len(book.dates)))
        for own, (market, ledger) in zip(table, book.ledgers.items(), strict=True):
            own[self._rows[market]] = figure(ledger.profit)
        return pd.DataFrame(table.T, book.dates, list(book.ledgers), copy=False)

    def _split(self, group_of: dict[str, str]) -> Split:
        book, shares = self.book, self._by_window(group_of, "share")
        groups = _places(group_of, shares.columns)
        earned = np.zeros((shares.shape[1], len(book.dates)))
        for market, influence in self.influences.items():
            own = influence.contributions(groups, len(earned)) * self._payoffs[market]
            # What is decided at a close is earned once its order has filled.
            rows = self._rows[market][book.ledgers[market].forecast.fills.wait + 1 :]
            earned[:, rows] += own[:, : len(rows)]
        return Split(shares, pd.DataFrame(earned.T, book.dates, shares.columns))

    def _by_window(self, group_of: dict[str, str], measure: str) -> pd.DataFrame:
        starts, groups = self._starts, pd.Index(group_of.values()).unique()
        places = _places(group_of, groups)
        sums, voters = np.zeros((len(starts), len(groups))), np.zeros((len(starts), 1))
        for one in self.influences.values():
            rows = starts.index.searchsorted([window.number for window in one.walk.windows])
            names = [name for name in one.columns if name in places]
            values = getattr(one, measure)[:, [one.columns[name] for name in names]]
            np.add.at(sums, (rows[:, None], np.array([places[name] for name in names], int)), values)
            voters[rows, 0] += values.any(axis=1)
        table = pd.DataFrame(sums / np.maximum(voters, 1), pd.DatetimeIndex(starts), groups)
        return table.iloc[:, np.argsort(-np.abs(sums).sum(axis=0), kind="stable")]


def folded(table: pd.DataFrame, most: int) -> pd.DataFrame:
    """With at most so many columns, the last of them the sum of the rest.

    >>> folded(pd.DataFrame({"a": [1], "b": [2], "c": [3]}), 2).to_dict("list")
    {'a': [1], '2 others': [5]}
    """
    if table.shape[1] <= most:
        return table
    rest = table.iloc[:, most - 1 :]
    return table.iloc[:, : most - 1].assign(**{f"{rest.shape[1]:,} others": rest.sum(axis=1)})


def window_starts(walks: Iterable[Walk]) -> pd.Series:
    """The first date of each window in any of these markets, by its number."""
    starts: list[pd.Series] = []
    for walk in walks:
        dates = walk.markets.index[[window.start for window in walk.windows]]
        starts.append(pd.Series(dates, [window.number for window in walk.windows]))
    return pd.Series(pd.concat(starts).groupby(level=0).min())


def _places(group_of: dict[str, str], groups: pd.Index) -> dict[str, int]:
    return dict(zip(group_of, groups.get_indexer(pd.Index(group_of.values())).tolist(), strict=True))


def _payoff(book: Book, market: str, influence: Influence) -> Floats:
    """What a score of 1 earned on each row, at the size that the account gave to scores in that window."""
    ledger, score = book.ledgers[market], influence.walk.score.to_numpy()
    is_open = np.arange(len(score)) < (len(score) if ledger.last_row is None else ledger.last_row)
    score = score * is_open
    is_sized_by_risk = ledger.forecast.in_points or book.targets_volatility
    unit = ledger.unit_risk if is_sized_by_risk else ledger.unit_exposure
    held = ledger.holding.to_numpy() * unit
    if book.base:
        base = book.base.ledgers[market]
        held = held - base.holding.to_numpy() * unit * ledger.equity / base.equity
    firsts = influence.lengths.cumsum() - influence.lengths
    products = np.add.reduceat(np.nan_to_num(held) * score, firsts)
    squares = np.add.reduceat(score**2, firsts)
    size = np.repeat(products / np.where(squares > NEGLIGIBLE, squares, np.inf), influence.lengths)
    with np.errstate(divide="ignore", invalid="ignore"):
        payoff = is_open * size / (unit * ledger.units_per_position) * ledger.earned.to_numpy()
    return np.asarray(np.nan_to_num(payoff, posinf=0.0, neginf=0.0))
