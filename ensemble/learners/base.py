"""What every learner is: `fit(x, y)` returns something with `predict(x)`, as in scikit-learn."""

from abc import abstractmethod
from dataclasses import dataclass, replace
from functools import cache
from inspect import get_annotations
from typing import Annotated, Any, ClassVar, Protocol, Self, cast

from pydantic import Field, PrivateAttr, model_validator

from ensemble.core.arrays import Flags, Floats
from ensemble.core.catalog import Part
from ensemble.core.past import BarCosts
from ensemble.core.spec import Bars, Count
from ensemble.core.window import DAILY_YEAR, pace
from ensemble.learners.pooled_rows import PooledRows


@dataclass(frozen=True)
class Context:
    """What a learner may want to know about the rows that it is given."""

    seed: int = 0
    horizon: int = 1
    """Rows that each label spans. Leave this many between those trained on and those held out."""
    names: tuple[str, ...] = ()
    """The name of each column."""
    centres: tuple[float, ...] = ()
    scales: tuple[float, ...] = ()
    """A column times its scale, plus its centre, is in the component's own units."""
    believed: tuple[bool, ...] = ()
    """Whether the user has stated that each column's sign is the right call."""
    candidates: int = 1
    """How many components the columns were picked from."""
    pinned: tuple[bool, ...] = ()
    """Whether each column is a call that must not be inverted."""
    directional: tuple[bool, ...] = ()
    """In a pooled block, whether each column is a call, already turned the right way round."""
    year: float = DAILY_YEAR
    """The number of bars over which a Sharpe ratio is stated."""
    costs: BarCosts | None = None
    """On one market, what a unit costs to trade and to hold on each row."""
    pool: PooledRows | None = None
    """In a pooled block, each row's period, market and costs."""

    def take(self, rows: Flags | slice) -> "Context":
        """The context of only these rows."""
        return replace(
            self, costs=self.costs and self.costs.at(rows), pool=self.pool and self.pool.take(rows)
        )


class Model(Protocol):
    """A fitted learner. Two attributes are optional, and are recorded where present.

    `validation`: for each training row, the prediction made while it was held out, or NaN.
    `details`: a dictionary of plain data, with any of the keys `chosen` (hyperparameters by name),
    `rules` (sentences), `weights` and `rbm_weights` (a row for each input), `parameters` (how many were
    fitted), `losses` (training error by epoch) and `notes` (sentences, such as a solver's warning).
    """

    def predict(self, x: Floats) -> Any:
        """A value for each row, from that row alone. Above 0 is a call to be long."""


class Learner(Part):
    """One model on a few components: a knowledge block.

    A subclass that declares its own `pooled`, `horizon` or `refit` keeps it to itself: the study does not
    take it for the block's setting of that name.
    """

    calibrated: ClassVar[bool] = False
    """Whether a prediction is the Sharpe ratio to expect, which shrinks with the evidence. Other learners'
    predictions are stretched to a usual size."""

    recentred: ClassVar[bool] = False
    """Whether to take the mean off its predictions. A loss that seeks the median needs that: most days
    are above the mean in a market that falls faster than it rises, so it would lean long."""

    long_memory: ClassVar[bool] = False
    """Whether it trains on as much history as the supervisors remember, unless `train` says otherwise."""

    components: tuple[str, ...] = ("*",)
    """Its candidates, by name or pattern. The knowledge supervisor picks among them in each window."""
    train: Bars | None = None
    """Bars to train on. Left out, it is walk_forward.train; for `EvidenceWeighted` and `BeliefWeighted`,
    fourteen years, since evidence is slow to gather; and for a pooled block, all history."""
    pooled: bool = False
    """Train one model on the rows of all traded markets, each in units of its own volatility."""
    horizon: Bars | Annotated[tuple[Bars, ...], Field(min_length=1, max_length=10)] | None = None
    """Bars that its label spans, in place of target.horizon. A list makes a block for each, such as
    `kernel_5`, and the collaboration supervisor chooses among them after costs."""
    refit: Bars | None = None
    """For a pooled block, bars between its fits, rounded up to whole windows. Left out, every window."""
    scale_with_bars: bool = False
    """Take `horizon` and `refit` for daily bars, and scale them to the study's as the default windows are."""
    pca: Count | Annotated[float, Field(gt=0, lt=1)] | None = None
    """Reduce the inputs first, to this many principal components or this share of their variance."""

    _context: Context = PrivateAttr(default=Context())

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        # Pydantic would take a method of one of these names for the inherited field's default.
        for name in vars(cls).keys() & {"pooled", "horizon", "refit"}:
            cls.__annotations__.setdefault(name, ClassVar)

    @model_validator(mode="after")
    def _refits_are_pooled(self) -> Self:
        if self.refit_bars and not self.is_pooled:
            raise ValueError("refit is for pooled blocks. Set pooled: true, or use walk_forward.test")
        return self

    @abstractmethod
    def fit(self, x: Floats, y: Floats) -> Model:
        """Learn `y` from `x`, or raise `FitFailure`.

        Rows are in time order, with no NaN. Columns and `y` have about unit variance.
        """

    @property
    def is_pooled(self) -> bool:
        """Whether the block learns from all traded markets."""
        return bool(self._block_setting("pooled"))

    @property
    def label_bars(self) -> int | tuple[int, ...] | None:
        """The horizon or horizons of the block's labels, if it has its own."""
        return cast(int | tuple[int, ...] | None, self._block_setting("horizon"))

    @property
    def refit_bars(self) -> int | None:
        """The bars between a pooled block's fits, if it has its own interval."""
        return cast(int | None, self._block_setting("refit"))

    def sized(self, bars_per_year: float) -> Self:
        """With its horizon and refit interval in bars of this size, if they were stated for daily ones."""
        if not self.scale_with_bars:
            return self
        stated = {"horizon": self.label_bars, "refit": self.refit_bars}
        scale = pace(bars_per_year)
        scaled = {key: max(int(bars * scale), 1) for key, bars in stated.items() if isinstance(bars, int)}
        return self.model_copy(update={**scaled, "scale_with_bars": False})

    def _block_setting(self, name: str) -> object:
        return None if name in _own_fields(type(self)) else getattr(self, name)

    @property
    def context(self) -> Context:
        """What is known about the rows that `fit` is given."""
        return self._context

    def within(self, context: Context) -> Self:
        """A copy that knows its seed, its horizon and its columns."""
        learner = self.model_copy()
        learner._context = context
        return learner


@cache
def _own_fields(kind: type[Learner]) -> set[str]:
    """The names that a learner's class declares itself, or takes from any parent but `Learner`."""
    return {name for parent in kind.__mro__ if parent is not Learner for name in get_annotations(parent)}
