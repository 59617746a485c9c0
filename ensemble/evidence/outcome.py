"""A finished study: the walks, what trading them earned, and how that compares with luck."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from ensemble.core.arrays import Floats
from ensemble.data.quality import DataQuality
from ensemble.engine.walk import Walk
from ensemble.evidence.assessment import Assessment, assess
from ensemble.evidence.luck import Luck, against_random_positions
from ensemble.evidence.trials import Ablation, Permutation, Tries
from ensemble.evidence.verdict import is_skill, verdict
from ensemble.trading.book import Book, Forecast, keep_book
from ensemble.trading.execution import Execution, Sizing
from ensemble.trading.orders import Order, next_order


@dataclass(frozen=True, eq=False)
class Outcome:
    walks: Mapping[str, Walk]
    """By traded market."""
    qualities: Sequence[DataQuality] = ()
    published: Mapping[str, Floats] = field(default_factory=dict)
    """Each market's positions that were already published, and that trading carries on from."""
    tries: Tries | None = None
    """Known once the study is saved in a folder, as are the next two where the folder has them."""
    permutation: Permutation | None = None
    ablation: Ablation | None = None

    @property
    def first_walk(self) -> Walk:
        """For the settings that all traded markets share."""
        return next(iter(self.walks.values()))

    @property
    def sizing(self) -> Sizing:
        return self.first_walk.plan.execution.sizing

    @cached_property
    def book(self) -> Book:
        return keep_book(
            {n: _calls(w, w.plan.execution, self.published.get(n)) for n, w in self.walks.items()}
        )

    @cached_property
    def books_by_sizing(self) -> dict[Sizing, Book]:
        """The study's own book first, then the same calls under proportional and unit sizing."""
        others: list[Sizing] = ["proportional", "unit"]
        return {self.sizing: self.book} | {s: self._sized(s) for s in others if s != self.sizing}

    @cached_property
    def luck(self) -> Luck:
        return against_random_positions(self.book, self.first_walk.plan.walk_forward.train)

    @property
    def skill(self) -> bool:
        """Whether every test against luck that was made speaks for skill."""
        deflated = self.tries.deflated.probability if self.tries else None
        return is_skill(self.luck.p_value, deflated, self.permutation)

    @property
    def verdict(self) -> str:
        return verdict(self.luck, self.tries, self.permutation)

    @cached_property
    def assessments(self) -> dict[str, dict[str, Assessment]]:
        """By market, then for each block, each collaboration and `META_GOAL`."""
        return {name: assess(walk) for name, walk in self.walks.items()}

    @cached_property
    def orders(self) -> list[Order]:
        return [next_order(ledger) for ledger in self.book.ledgers.values()]

    def _sized(self, sizing: Sizing) -> Book:
        resized = {
            name: w.plan.execution.model_copy(update={"sizing": sizing}) for name, w in self.walks.items()
        }
        return keep_book({name: _calls(walk, resized[name], None) for name, walk in self.walks.items()})


def _calls(walk: Walk, execution: Execution, published: Floats | None) -> Forecast:
    return Forecast(
        walk.markets.traded, walk.score, walk.signal, execution, walk.markets.bars_per_year, published
    )
