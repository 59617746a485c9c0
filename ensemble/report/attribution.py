"""Who had how much of the vote, and what each block and each family of experts earned with it."""

from dataclasses import dataclass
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
from ensemble.trading.fills import shift

NEGLIGIBLE = 1e-9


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
        inputs = [{} if fit.failure else fit.inputs for fit in fits]
        window = np.repeat(np.arange(len(fits)), [len(own) for own in inputs])
        lines: list[list[float]] = []
        for fit, own in zip(fits, inputs, strict=True):
            if own:
                lines += fit.details.get("line") or [[1.0, 0.0, 1.0]] * len(own)
        slope, centre, scale = np.array(lines, dtype=float).reshape(-1, 3).T
        weight = np.array([weight for own in inputs for weight in own.values()], dtype=float)
        slope = slope * weight
        total = np.bincount(window, np.abs(slope))[window]
        column = np.array([columns[name] for own in inputs for name in own], dtype=int)
        share = slope / np.where(total > NEGLIGIBLE, total, np.inf)
        return cls(window, column, slope, centre * np.sign(weight), scale, share)


class Influence:
    """How much each part counted in one market's score. Arrays are (windows, columns of `walk.outputs`)."""

    def __init__(self, walk: Walk) -> None:
        self.walk, plan = walk, walk.plan
        self.columns = {name: column for column, name in enumerate(walk.outputs.columns.tolist())}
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
        walk = self.walk
        outputs, lengths = walk.outputs.to_numpy().T, [w.stop - w.start for w in walk.windows]
        added, names = np.zeros((count, len(walk.score))), list(self.columns)
        for layer, column in np.argwhere(self._gain.any(axis=1)).tolist():
            if (name := names[column]) in groups:
                values = outputs[column]
                if layer and not walk.plan.components[name].is_forecast:
                    values = on_common_scale(values)
                gain, offset = (np.repeat(of[layer, :, column], lengths) for of in (self._gain, self._offset))
                own = values * gain - offset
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
        shares = np.repeat(self.share[:, voters], [w.stop - w.start for w in walk.windows], axis=0)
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


@dataclass(frozen=True, eq=False)
class Attribution:
    """The vote and the profit of a whole study, split by block and by family."""

    outcome: Outcome

    @cached_property
    def influences(self) -> dict[str, Influence]:
        """By traded market."""
        return {market: Influence(walk) for market, walk in self.outcome.walks.items()}

    @cached_property
    def blocks(self) -> Split:
        """Empty for a study that only trades a rule."""
        plans = [walk.plan for walk in self.outcome.walks.values()]
        return self._split({name: name for plan in plans for name in plan.blocks})

    @cached_property
    def families(self) -> Split:
        """A block that is not linear counts as its nearest straight line."""
        plans = [walk.plan for walk in self.outcome.walks.values()]
        return self._split({name: family_of(plan, name) for plan in plans for name in plan.components})

    @cached_property
    def leans(self) -> pd.DataFrame:
        """Each component's signed share of the vote, by window."""
        names = {name: name for walk in self.outcome.walks.values() for name in walk.plan.components}
        return self._by_window(names, "lean")

    def _split(self, group_of: dict[str, str]) -> Split:
        book, shares = self.outcome.book, self._by_window(group_of, "share")
        places = {group: place for place, group in enumerate(shares.columns)}
        groups = {name: places[group] for name, group in group_of.items()}
        earned = np.zeros((len(places), len(book.dates)))
        for market, influence in self.influences.items():
            forecast = book.ledgers[market].forecast
            own = influence.contributions(groups, len(places)) * self._payoffs[market]
            # What is decided at a close is earned once its order has filled.
            rows = book.dates.searchsorted(forecast.dates)[forecast.fills.wait + 1 :]
            earned[:, rows] += own[:, : len(rows)]
        return Split(shares, pd.DataFrame(earned.T, book.dates, shares.columns))

    def _by_window(self, group_of: dict[str, str], measure: str) -> pd.DataFrame:
        starts, groups = (
            window_starts(list(self.outcome.walks.values())),
            pd.Index(group_of.values()).unique(),
        )
        places = dict(zip(group_of, groups.get_indexer(pd.Index(group_of.values())).tolist(), strict=True))
        sums, voters = np.zeros((len(starts), len(groups))), np.zeros((len(starts), 1))
        for one in self.influences.values():
            rows = starts.index.searchsorted([window.number for window in one.walk.windows])
            names = [name for name in one.columns if name in places]
            values = getattr(one, measure)[:, [one.columns[name] for name in names]]
            np.add.at(sums, (rows[:, None], np.array([places[name] for name in names], int)), values)
            voters[rows, 0] += values.any(axis=1)
        table = pd.DataFrame(sums / np.maximum(voters, 1), pd.DatetimeIndex(starts), groups)
        return table.iloc[:, np.argsort(-np.abs(sums).sum(axis=0), kind="stable")]

    @cached_property
    def _payoffs(self) -> dict[str, Floats]:
        return {
            market: _payoff(self.outcome.book, market, walk) for market, walk in self.outcome.walks.items()
        }


def window_starts(walks: list[Walk]) -> pd.Series:
    """The first date of each window in any of these markets, by its number."""
    numbers = [window.number for walk in walks for window in walk.windows]
    first, *others = (walk.markets.index[[window.start for window in walk.windows]] for walk in walks)
    return pd.Series(first.append(others), numbers).groupby(level=0).min()


def _payoff(book: Book, market: str, walk: Walk) -> Floats:
    """What a score of 1 earned on each row, at the size that the account gave to scores in that window."""
    ledger, score = book.ledgers[market], walk.score.to_numpy()
    forecast, holding = ledger.forecast, ledger.holding.to_numpy()
    is_open = np.arange(len(score)) < (len(score) if ledger.last_row is None else ledger.last_row)
    score = score * is_open
    if book.base:
        holding = holding - book.base.ledgers[market].holding.to_numpy()
    is_sized_by_risk = forecast.in_points or forecast.execution.targets_volatility(len(book.ledgers))
    unit = forecast.unit_risk if is_sized_by_risk else forecast.unit_exposure
    lengths = [window.stop - window.start for window in walk.windows]
    firsts = shift(np.cumsum(lengths, dtype=float), 1, 0.0).astype(int)
    products = np.add.reduceat(np.nan_to_num(holding * unit) * score, firsts)
    squares = np.add.reduceat(score**2, firsts)
    size = np.repeat(products / np.where(squares > NEGLIGIBLE, squares, np.inf), lengths)
    with np.errstate(divide="ignore", invalid="ignore"):
        payoff = is_open * size / (unit * forecast.units_per_position) * ledger.earned.to_numpy()
    return np.asarray(np.nan_to_num(payoff, posinf=0.0, neginf=0.0))
