"""Who had how much of the vote, and what each block, family of experts and market earned."""

from collections.abc import Iterable
from functools import cached_property
from itertools import chain
from typing import NamedTuple

import numpy as np
import pandas as pd

from ensemble.core.arrays import Flags, Floats, Ints, rows_of, shift
from ensemble.core.jit import jit
from ensemble.data.bar_size import naive_times
from ensemble.engine.experts import on_common_scale
from ensemble.engine.plan import META_GOAL, Plan
from ensemble.engine.walk import Walk
from ensemble.evidence.outcome import Outcome
from ensemble.hierarchy.block import USUAL_SIZE, Fit
from ensemble.hierarchy.collaboration import Vote
from ensemble.report.by_market import NO_CLASS, Profits, asset_classes
from ensemble.trading.account import Book
from ensemble.trading.ledger import Ledger

NEGLIGIBLE = 1e-9
PARTS_AT_ONCE = 64
OUTSIZED = 3.0
"""A score no longer accounts for a holding that is this many times the usual one for such a score."""


def family_of(plan: Plan, component: str) -> str:
    """The name that it was declared under, with the related market that it reads."""
    family, market = plan.families.get(component, component), vars(plan.components[component]).get("market")
    return family if market is None else f"{family} ({market})"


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
        slope, centre, scale = np.fromiter(chain.from_iterable(lines), float).reshape(-1, 3).T
        slope = slope * weight
        total = np.bincount(window, np.abs(slope))[window]
        column = np.fromiter(map(columns.__getitem__, names), int, len(names))
        share = slope / np.where(total > NEGLIGIBLE, total, np.inf)
        return cls(window, column, slope, centre * np.sign(weight), scale, share)


class Influence:
    """How much each part counted in one market's score. Arrays are (windows, `walk.parts`).

    The meta-goal's whole say is passed down the hierarchy: each part splits its own share among its inputs,
    by the size of their slopes. An input that serves several parts adds up what they give it.
    """

    def __init__(self, walk: Walk) -> None:
        self.walk, plan = walk, walk.plan
        self.columns = {name: column for column, name in enumerate(walk.parts)}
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
        total = self.share[:, :count].sum(axis=1, keepdims=True)
        for table in (self.share, self.lean):
            table[:, :count] /= np.where(total > NEGLIGIBLE, total, np.inf)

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

    def contributions(self, groups: Ints) -> tuple[Ints, Floats]:
        """The groups that ever had a say, and as (those, rows) what each added to the score.

        `groups` is (windows, columns), with the number of each part's group then, or -1 for none.
        """
        walk, names = self.walk, list(self.columns)
        layers, columns = np.nonzero(self._gain.any(axis=1) & (groups[0] >= 0))
        present = np.flatnonzero(np.bincount(groups[:, columns].ravel()))
        added, places = np.zeros((len(present), len(walk.score))), present.searchsorted(groups.T[columns])
        for some in np.array_split(np.arange(len(columns)), len(columns) // PARTS_AT_ONCE + 1):
            layer, column = layers[some], columns[some]
            outputs = np.ascontiguousarray(walk.outputs_of([names[place] for place in column]).T)
            for row in np.flatnonzero(layer):
                if not walk.plan.components[names[column[row]]].is_forecast:
                    outputs[row] = on_common_scale(outputs[row])
            gains, offsets = self._gain[layer, :, column], self._offset[layer, :, column]
            _add_to_groups(outputs, gains, offsets, places[some], self.lengths, added)
        if all(isinstance(vote, Vote) for vote in walk.plan.collaborations.values()):
            # A plain mean passes the weight of those with no opinion on to the rest.
            added /= np.where(self.share_with_opinion > NEGLIGIBLE, self.share_with_opinion, 1.0)
        return present, added

    @cached_property
    def is_reversed(self) -> Flags:
        """Where an expert was traded against its own forecast, by a supervisor or by the blocks' weights."""
        components = self.walk.plan.components
        has_side = [name in components and components[name].directional for name in self.columns]
        return np.asarray((self.lean < 0) & has_side)

    @cached_property
    def share_with_opinion(self) -> Floats:
        """On each row, the share of the vote that had an opinion."""
        walk, plan = self.walk, self.walk.plan
        voters = [*plan.blocks, *plan.meta_goal.components]
        shares = self.share[:, rows_of(self.columns, voters)].repeat(self.lengths, axis=0)
        silent = (shares * np.isnan(walk.outputs_of(voters))).sum(axis=1)
        return np.asarray(1 - silent)

    @cached_property
    def families(self) -> dict[str, list[str]]:
        """Each family's members. Those with the most say over all windows come first, of either."""
        plan, say = self.walk.plan, dict(zip(self.columns, self.share.sum(axis=0).tolist(), strict=True))
        members: dict[str, list[str]] = {}
        for name in sorted(plan.components, key=lambda name: -say[name]):
            members.setdefault(family_of(plan, name), []).append(name)
        return dict(sorted(members.items(), key=lambda family: -sum(say[name] for name in family[1])))


@jit()
def _add_to_groups(
    outputs: Floats, gains: Floats, offsets: Floats, groups: Ints, lengths: Ints, added: Floats
) -> None:
    """Add each part's `gain * output - offset` to its group's row. The three are by part and window."""
    for part in range(len(outputs)):
        start = 0
        for window, length in enumerate(lengths):
            gain, offset = gains[part, window], offsets[part, window]
            own, sums = outputs[part, start : start + length], added[groups[part, window], start:]
            for row in range(length):
                term = own[row] * gain - offset
                sums[row] += 0.0 if np.isnan(term) else term
            start += length


class Split(NamedTuple):
    """A column for each block, or each family, the one with the most say first."""

    shares: pd.DataFrame
    """Of the vote, by each window's first date. In a portfolio it is the mean over the markets."""
    earned: pd.DataFrame
    """Returns before costs, by date."""
    added_now: pd.DataFrame
    """To each market's last score. The markets are the rows."""


class Attribution:
    """The vote and the profit of a whole study, split by block, by family and by market.

    What a holding really made on a bar is shared among the parts by what each added to the score behind it.
    So the parts add up to the account's own profit before costs, and earn nothing while it is flat.
    """

    def __init__(self, outcome: Outcome) -> None:
        self.book, walks = outcome.book, outcome.walks
        self.influences = {market: Influence(walk) for market, walk in walks.items()}
        self.by_market = Profits.of(self.book)
        classes = asset_classes(self.book)
        self.by_class = None if (classes == NO_CLASS).all() else self.by_market.by_class(classes)
        """None where no market has a class."""

        self._starts = window_starts(walks.values())
        blocks: dict[str, str] = {}
        families: dict[str, str] = {}
        for walk in walks.values():
            blocks |= {name: name for name in walk.plan.blocks}
            families |= {name: family_of(walk.plan, name) for name in walk.plan.components}
        by_block, by_family = _Groups(blocks, self.book), _Groups(families, self.book)
        for market, influence in self.influences.items():
            stake = _Stake.of(self.book, market)
            by_block.add(market, influence, stake)
            by_family.add(market, influence, stake)
        self.blocks = self._split(by_block)
        """Empty for a study that only trades a rule."""
        self.families = self._split(by_family)
        """A block that is not linear counts as its nearest straight line. Where experts were traded against
        their own forecasts they are a family apart, as in `trend, reversed`."""
        self._components = list(families)

    @property
    def leans(self) -> pd.DataFrame:
        """Each component's signed share of the vote, by window."""
        place_of = {name: place for place, name in enumerate(self._components)}
        groups: dict[str, Ints] = {}
        for market, influence in self.influences.items():
            places = [place_of.get(name, -1) for name in influence.columns]
            groups[market] = np.broadcast_to(places, influence.lean.shape)
        return _largest_first(self._by_window(groups, pd.Index(self._components), "lean"))

    @property
    def widest_market(self) -> str:
        """The one whose blocks took the most inputs in all, and so shows the most of the pooled fits."""
        links = {market: one.links.values() for market, one in self.influences.items()}
        return max(links, key=lambda market: sum(len(own.window) for own in links[market]))

    def _split(self, groups: "_Groups") -> Split:
        names = groups.names
        shares = self._by_window(groups.numbers, names, "share")
        was_followed, was_reversed = np.split(shares.any().to_numpy(), 2)
        shares = _largest_first(shares.loc[:, np.append(was_followed | ~was_reversed, was_reversed)])
        earned = pd.DataFrame(groups.earned.T, self.book.dates, names, copy=False)
        added_now = pd.DataFrame(groups.added_now, names).T
        return Split(shares, earned[shares.columns], added_now[shares.columns])

    def _by_window(self, groups: dict[str, Ints], names: pd.Index, measure: str) -> pd.DataFrame:
        """A measure of `Influence`, summed in each market's `groups`, as the mean over those that vote."""
        starts, numbers = self._starts, self._starts.index.to_numpy()
        sums, voters = np.zeros((len(starts), len(names))), np.zeros((len(starts), 1))
        for market, influence in self.influences.items():
            rows = numbers.searchsorted([window.number for window in influence.walk.windows])
            is_grouped = groups[market][0] >= 0
            values = getattr(influence, measure)[:, is_grouped]
            np.add.at(sums, (rows[:, None], groups[market][:, is_grouped]), values)
            voters[rows, 0] += values.any(axis=1)
        return pd.DataFrame(sums / np.maximum(voters, 1), pd.DatetimeIndex(starts), names)


class _Groups:
    """The blocks, or the families, with what each has earned in the markets added so far.

    `group_of` has each part's group. Every group comes twice: as it was followed, and then reversed.
    """

    def __init__(self, group_of: dict[str, str], book: Book) -> None:
        followed = list(dict.fromkeys(group_of.values()))
        self.names = pd.Index([*followed, *(f"{name}, reversed" for name in followed)], dtype=object)
        self._number_of = {part: followed.index(group) for part, group in group_of.items()}
        self.numbers: dict[str, Ints] = {}
        """For each market, (windows, parts): each part's group then, or -1."""
        self.earned = np.zeros((len(self.names), len(book.dates)))
        self.added_now: dict[str, Floats] = {}
        """What each added to each market's last score."""

    def add(self, market: str, influence: Influence, stake: "_Stake") -> None:
        followed = np.array([self._number_of.get(name, -1) for name in influence.columns])
        is_reversed = influence.is_reversed & (followed >= 0)
        self.numbers[market] = np.where(is_reversed, followed + len(self.names) // 2, followed)
        present, added = influence.contributions(self.numbers[market])
        stake.share_out(added, present, self.earned)
        self.added_now[market] = np.zeros(len(self.names))
        self.added_now[market][present] = added[:, -1]


class _Stake(NamedTuple):
    """What was at stake on each of a market's rows, as shares of equity, less what a base allocation had."""

    risk: Floats
    """The volatility of the holding after the row's fill, negative when short."""
    before_fill: Floats
    """The gross profit of the old holding, up to the fill."""
    after_fill: Floats
    """That of the new one, from the fill to the close."""
    may_trade: Flags
    wait: int
    """Rows from a decision to its fill."""
    places: Ints
    """Where the rows are among the account's dates."""

    @classmethod
    def of(cls, book: Book, market: str) -> "_Stake":
        ledger = book.ledgers[market]
        held, before, after = _held_and_made(ledger)
        if book.base:
            base_held, base_before, base_after = _held_and_made(book.base.ledgers[market])
            held, before, after = held - base_held, before - base_before, after - base_after
        risk = np.nan_to_num(held * ledger.forecast.unit_volatility)
        return cls(risk, before, after, ledger.may_trade, ledger.forecast.fills.wait, ledger.places)

    def share_out(self, added: Floats, parts: Ints, earned: Floats) -> None:
        """Add the profit of these `parts` to their rows of `earned`, from what each `added` to the score.

        Its share of the holding is what it added over the score, so negative if it disagreed.

        A holding can outlast its score, as inside a no-trade band. The shares then stay as they were when the
        score last accounted for it. If it never has, they go by the size of what each part added.
        """
        side = np.sign(self.risk)
        score, size = added.sum(axis=0), np.abs(added).sum(axis=0)
        score, size = (shift(total * self.may_trade, self.wait, 0.0) for total in (score, size))
        agrees = score * side > NEGLIGIBLE
        risk_per_score = self.risk / np.where(agrees, score, np.inf)
        usual = np.median(risk_per_score[agrees]) if agrees.any() else 0.0
        is_accounted = agrees & (risk_per_score <= OUTSIZED * usual)

        whole = np.where(is_accounted, score, size)
        made = self.before_fill, self.after_fill
        _share_out(added, parts, side, whole, is_accounted, self.wait, *made, self.places, earned)


@jit()
def _share_out(
    added: Floats,
    parts: Ints,
    side: Floats,
    whole: Floats,
    is_accounted: Flags,
    wait: int,
    before_fill: Floats,
    after_fill: Floats,
    places: Ints,
    earned: Floats,
) -> None:
    """A part's share of a holding is what it added to the score that decided it, over the `whole`."""
    decided = np.zeros(len(side), np.uint64)  # Unsigned, it is not checked for a minus.
    by_sign, by_size = np.zeros(len(side)), np.zeros(len(side))
    accounted = with_opinion = -1
    for row in range(len(side)):
        if row and side[row] != side[row - 1]:
            accounted = -1
        if is_accounted[row]:
            accounted = row
        if whole[row] != 0:
            with_opinion = row
        source = accounted if accounted >= 0 else with_opinion
        if source >= 0 and side[row] != 0:
            decided[row] = source - wait
            (by_sign if is_accounted[source] else by_size)[row] = 1 / whole[source]

    for number in range(len(parts)):
        own, sums = added[number], earned[parts[number]]
        old_share = 0.0
        for row in range(len(side)):
            share = own[decided[row]] * by_sign[row] + abs(own[decided[row]]) * by_size[row]
            sums[np.uint64(places[row])] += share * after_fill[row] + old_share * before_fill[row]
            old_share = share


def _held_and_made(ledger: Ledger) -> tuple[Floats, Floats, Floats]:
    """The units held for each unit of equity, and the gross returns before and after each row's fill."""
    forecast, money = ledger.forecast, ledger.money
    equity = ledger.marks.equity_before[ledger.marks.quotes.places[ledger.market]]
    since_fill = np.nan_to_num(money.held * (forecast.close - forecast.fill_price) * forecast.value_per_point)
    after = np.where(money.old == 0, money.gross, since_fill)
    return money.held / equity, (money.gross - after) / equity, after / equity


def _largest_first(table: pd.DataFrame) -> pd.DataFrame:
    return table.iloc[:, np.argsort(-table.abs().sum().to_numpy(), kind="stable")]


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
    numbers, times = [], []
    for walk in walks:
        numbers += [window.number for window in walk.windows]
        dates = pd.DatetimeIndex(walk.markets.index)
        times.append(naive_times(dates)[[window.start for window in walk.windows]])
    firsts = pd.Series(np.concatenate(times), numbers).groupby(level=0).min()
    return pd.Series(firsts.dt.tz_localize("UTC").dt.tz_convert(dates.tz))
