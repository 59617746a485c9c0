"""A finished study: the walks, what trading them earned, and how that compares with luck."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import pandas as pd

from ensemble.data.quality import DataQuality
from ensemble.engine.walk import Walk
from ensemble.evidence.assessment import Assessment, assess
from ensemble.evidence.live_record import LiveRecord, live_record
from ensemble.evidence.luck import Luck, against_random_positions
from ensemble.evidence.rivals import HIERARCHY, Ablation, Alone, rival, traded_alone
from ensemble.evidence.trials import Permutation, Tries
from ensemble.evidence.verdict import SIGNIFICANT, Doubt, Revealed, Verdict, find_doubts, reveal
from ensemble.trading.account import Book, Forecast, keep_book
from ensemble.trading.execution import Sizing
from ensemble.trading.orders import Order, next_orders


@dataclass(frozen=True, eq=False)
class Outcome:
    """The walks, and all that follows from them. Each figure is worked out when it is first asked for."""

    walks: Mapping[str, Walk]
    """By traded market."""
    qualities: Sequence[DataQuality] = ()
    published: Mapping[str, pd.DataFrame] = field(default_factory=dict)
    """Each market's published `position` and `holding` by date, which trading carries on from."""
    tries: Tries | None = None
    """Known once the study is saved in a folder, as are the next two where the folder has them."""
    permutation: Permutation | None = None
    ablation: Ablation | None = None
    live_after: pd.Timestamp | None = None
    """The last date of the backtest, where `update` has published rows since."""
    issued: Sequence[Order] = ()
    """The orders that an update gave, which start from what was really held."""

    def with_evidence(self, **fields: Any) -> "Outcome":
        """With other values for the fields after `published`. What was already worked out is kept."""
        changed = replace(self, **fields)
        vars(changed).update(vars(self) | vars(changed))
        return changed

    @property
    def first_walk(self) -> Walk:
        """For the settings that all traded markets share."""
        return next(iter(self.walks.values()))

    @property
    def sizing(self) -> Sizing:
        """How scores become positions."""
        return self.first_walk.plan.execution.sizing

    @cached_property
    def book(self) -> Book:
        """The account that trades the walks' scores."""
        return keep_book({n: _forecast(w, self.sizing, self.published.get(n)) for n, w in self.walks.items()})

    @cached_property
    def books_by_sizing(self) -> dict[Sizing, Book]:
        """The study's own book, and for one market the same scores under proportional and unit sizing."""
        books = {self.sizing: self.book}
        others: list[Sizing] = ["proportional", "unit"] if len(self.walks) == 1 else []
        for sizing in others:
            if sizing not in books and self.book.base is None:
                books[sizing] = keep_book({n: _forecast(w, sizing, None) for n, w in self.walks.items()})
        return books

    @cached_property
    def delayed_returns(self) -> pd.Series:
        """The net returns over the cash rate, if every order filled one bar later."""
        return self.book.delayed().excess

    @cached_property
    def luck(self) -> Luck:
        """The test against random positions."""
        return against_random_positions(self.book, self.first_walk.plan.walk_forward.train)

    @cached_property
    def doubts(self) -> list[Doubt]:
        """The signs of a leak or of stale prices, in a result that would otherwise beat luck."""
        if self.luck.p_value >= SIGNIFICANT:
            return []
        return find_doubts(self.book, self.delayed_returns, self.qualities)

    @cached_property
    def revealed(self) -> Revealed | None:
        """Development and holdout side by side, in a run that went into the holdout."""
        return reveal(self.book, self.first_walk.plan.walk_forward.holdout)

    @property
    def skill(self) -> bool:
        """Whether every test against luck that was made speaks for skill, and no doubt stands."""
        return self._verdict.skill

    @property
    def verdict(self) -> str:
        """Skill or luck, in one sentence."""
        return str(self._verdict)

    @property
    def _verdict(self) -> Verdict:
        is_tilt = self.book.base is not None
        return Verdict(self.luck, self.tries, self.permutation, self.doubts, self.revealed, is_tilt)

    @cached_property
    def alone(self) -> Alone | None:
        """The study beside the user's own components traded alone, if it has any and trains on them."""
        rivals = [rival(name, Outcome(walks).book, self.book) for name, walks in traded_alone(self.walks)]
        return Alone((rival(HIERARCHY, self.book, self.book), *rivals)) if rivals else None

    @cached_property
    def assessments(self) -> dict[str, dict[str, Assessment]]:
        """By market, then for each block, each collaboration and `META_GOAL`."""
        return {name: assess(walk) for name, walk in self.walks.items()}

    @cached_property
    def live(self) -> LiveRecord | None:
        """The results since the backtest ended, beside its range."""
        if self.live_after is None:
            return None
        return live_record(self.book.excess, self.live_after, self.book.bars_per_year)

    @property
    def orders(self) -> list[Order]:
        """The next order for each market."""
        return list(self.issued or self._next_orders)

    @cached_property
    def _next_orders(self) -> list[Order]:
        return next_orders(self.book)


def _forecast(walk: Walk, sizing: Sizing, published: pd.DataFrame | None) -> Forecast:
    plan = walk.plan
    # A rule that is traded as it is makes no claim about what its score is worth.
    cost_band = plan.execution.cost_band and not plan.meta_goal.components
    execution = plan.execution.model_copy(update={"sizing": sizing, "cost_band": cost_band})
    market, bars_per_year = walk.markets.traded, walk.markets.bars_per_year
    return Forecast(market, walk.score, walk.signal, execution, bars_per_year, published)
