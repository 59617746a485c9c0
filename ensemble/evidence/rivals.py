"""A study beside simpler rivals on the same dates and costs: its own components, or itself less a part."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from ensemble.core.arrays import Floats
from ensemble.core.text import listed
from ensemble.engine.plan import Plan
from ensemble.engine.walk import Walk
from ensemble.hierarchy.collaboration import weighted_vote
from ensemble.trading.account import Book
from ensemble.trading.metrics import book_performance, sharpe_ratio
from ensemble.trading.signals import signal_codes

HIERARCHY, TOGETHER = "the hierarchy", "the mean of your components"
MOST_APART, MOST_APART_IN_UNIVERSE = 8, 2
"""Each rival is a backtest of its own, so with more components than this they go by family, or together."""
FAINT = 0.5
"""A component that never reaches this, such as a raw return, would hardly trade, so its sign is traded."""
CLEAR_LEAD = 2.0
"""In standard errors."""


@dataclass(frozen=True)
class Rival:
    """One way of trading, beside the study. Figures are net of costs."""

    name: str
    sharpe: float
    annual_return: float | None
    max_drawdown: float | None
    shortfall: float
    """The study's Sharpe ratio less this one's."""
    shortfall_error: float
    """The standard error of that difference. Under two of these, it may be noise."""


@dataclass(frozen=True, repr=False)
class Ablation:
    """The study beside simpler versions of itself, on the same dates and costs."""

    rivals: tuple[Rival, ...]
    """The study itself comes first."""
    first: str
    last: str

    def __repr__(self) -> str:
        table = pd.DataFrame(list(self.rivals)).set_index("name").rename_axis(None).round(3)
        return f"{self.first} to {self.last}, after costs\n{table.to_string()}"


@dataclass(frozen=True)
class Alone:
    """The study beside its own components, each traded as `meta_goal: {components: [...]}` would."""

    rivals: tuple[Rival, ...]
    """The hierarchy comes first."""

    @property
    def best(self) -> Rival:
        """The one that did best alone. It is picked with hindsight, which the hierarchy did not have."""
        return max(self.rivals[1:], key=lambda one: one.sharpe)

    @property
    def hierarchy_won(self) -> bool:
        """Whether it beat even the best of them by more than noise would."""
        return self.best.shortfall > CLEAR_LEAD * self.best.shortfall_error

    @property
    def sentence(self) -> str:
        """The outcome in a line, with its figures."""
        best, count = self.best, len(self.rivals) - 1
        outcome = "did not beat"
        if best.shortfall > 0:
            outcome = "beat" if self.hierarchy_won else "did not clearly beat"
        gap = "" if abs(best.shortfall) > CLEAR_LEAD * best.shortfall_error else " The gap may be noise."
        which = best.name + (f", the best of {count} in hindsight" if count > 1 else "")
        return (
            f"The hierarchy {outcome} your components traded alone: a net Sharpe ratio of "
            f"{self.rivals[0].sharpe:z.2f} against {best.sharpe:z.2f} for {which}.{gap}"
        )


@dataclass(frozen=True)
class Extras:
    """Whether the `extra_components` helped: the study beside itself without them."""

    names: tuple[str, ...]
    """Their families."""
    sharpe: float
    without: Rival

    @property
    def sentence(self) -> str:
        """The outcome in a line, with its figures."""
        gain, error = self.without.shortfall, self.without.shortfall_error
        outcome = "made no clear difference"
        if abs(gain) > CLEAR_LEAD * error:
            outcome = "helped" if gain > 0 else "did harm"
        if not gain and not error:
            return f"Adding {listed(self.names)} changed no holding. decisions.csv says why."
        return (
            f"Adding {listed(self.names)} {outcome}: a net Sharpe ratio of {self.sharpe:z.2f} against "
            f"{self.without.sharpe:z.2f} without, a difference of {gain:+z.2f} ± {error:.2f}."
        )


def difference_error(own: Floats, other: Floats, bars_per_year: float) -> float:
    """The standard error of the difference of two Sharpe ratios, from their returns on the same bars.

    It is `std(own / its std - other / its std) * sqrt(bars a year / bars)`. Since the bars are paired, two
    versions that mostly agree can be told apart by a small difference.

    >>> returns = np.tile([0.01, -0.01], 126)
    >>> difference_error(returns, 3 * returns, 252) < 1e-9, round(difference_error(returns, -returns, 252), 2)
    (True, 2.0)
    """
    gaps = own / (own.std() or 1.0) - other / (other.std() or 1.0)
    return float(gaps.std()) * math.sqrt(bars_per_year / len(gaps))


def traded_alone(walks: Mapping[str, Walk]) -> Iterator[tuple[str, dict[str, Walk]]]:
    """For each rival, its name and the walks with its score in place of the hierarchy's."""
    for name, members in _groups([walk.plan for walk in walks.values()]).items():
        yield name, {market: _following(walk, members) for market, walk in walks.items()}


def with_score(walk: Walk, score: Floats) -> Walk:
    """The walk, had it given this score on each of its rows."""
    signal = signal_codes(score, walk.plan.meta_goal.levels)
    return replace(walk, score=pd.Series(score, walk.score.index, name="score"), signal=signal)


def rival(name: str, book: Book, study: Book, column: str = "net") -> Rival:
    """One column of a book's returns, measured against the study's own on the same dates."""
    figures = book_performance(book, column)
    own, other = study.excess.to_numpy(), book.returns[column].to_numpy() - book.cash * book.is_solvent
    sharpe = sharpe_ratio(other, study.bars_per_year)
    return Rival(
        name=name,
        sharpe=sharpe,
        annual_return=figures["annual_return"],
        max_drawdown=figures["max_drawdown"],
        shortfall=sharpe_ratio(own, study.bars_per_year) - sharpe,
        shortfall_error=difference_error(own, other, study.bars_per_year),
    )


def _groups(plans: list[Plan]) -> dict[str, list[str]]:
    """The components behind each rival. A study that trains nothing has no rival."""
    if not plans[0].blocks:
        return {}
    families: dict[str, str] = {}
    for plan in plans[:1] if plans[0].is_universe else plans:
        families |= {name: plan.roles[name].family for name in _own_components(plan)}
    singly = {f"'{name}'": [name] for name in families}
    by_family: dict[str, list[str]] = {}
    for name, family in families.items():
        by_family.setdefault(f"'{family}'", []).append(name)
    together = {TOGETHER: list(families)}
    for groups in (singly, by_family):
        if len(groups) <= (MOST_APART_IN_UNIVERSE if plans[0].is_universe else MOST_APART):
            return groups | together if len(groups) > 1 else groups
    return together


def _own_components(plan: Plan) -> list[str]:
    """Those that the user wrote, or failing that the built-in ones that the user chose."""
    directional = [name for name, component in plan.components.items() if component.directional]
    written = [name for name in directional if not plan.components[name].is_certified()]
    return written or ([] if plan.has_standard_components else directional)


def _following(walk: Walk, names: list[str]) -> Walk:
    """The walk with the mean of these components as its score. A market that has none of them stays flat."""
    present = [name for name in names if name in walk.plan.components]
    score = np.zeros(len(walk.score))
    if present:
        outputs = walk.outputs_of(present)
        # Markets are ranked by their scores, whose signs alone would tie.
        is_ranked = walk.plan.is_universe or walk.plan.execution.select is not None
        is_faint = ~(np.abs(outputs) >= FAINT).any(axis=0) & (not is_ranked)
        forecasts = np.where(is_faint, np.sign(outputs), outputs)
        mean = weighted_vote(forecasts, np.full(len(present), 1 / len(present)))
        score = np.nan_to_num(np.clip(mean, -1, 1))
    goal = walk.plan.meta_goal.model_copy(update={"collaborations": (), "components": tuple(names)})
    return with_score(replace(walk, plan=replace(walk.plan, meta_goal=goal)), score)
