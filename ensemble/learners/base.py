"""What every learner is: `fit(x, y)` returns something with `predict(x)`, as in scikit-learn."""

from abc import abstractmethod
from dataclasses import dataclass, replace
from typing import Annotated, Any, ClassVar, Protocol, Self

from pydantic import Field, PrivateAttr, model_validator

from ensemble.core.arrays import Flags, Floats
from ensemble.core.catalog import Part
from ensemble.core.past import BarCosts
from ensemble.core.spec import Bars, Count
from ensemble.core.window import DAILY_YEAR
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
    """Whether each column is pinned, and so must not be inverted."""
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

    def predict(self, x: Floats) -> Any: ...


class Learner(Part):
    """One model on a few components: a knowledge block."""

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
    pca: Count | Annotated[float, Field(gt=0, lt=1)] | None = None
    """Reduce the inputs first, to this many principal components or this share of their variance."""

    _context: Context = PrivateAttr(default=Context())

    @model_validator(mode="after")
    def _refits_are_pooled(self) -> Self:
        if self.refit and not self.pooled:
            raise ValueError("refit is for pooled blocks. Set pooled: true, or use walk_forward.test")
        return self

    @abstractmethod
    def fit(self, x: Floats, y: Floats) -> Model:
        """Learn `y` from `x`, or raise `FitFailure`.

        Rows are in time order, with no NaN. Columns and `y` have about unit variance.
        """

    @property
    def context(self) -> Context:
        return self._context

    def within(self, context: Context) -> Self:
        """A copy that knows its seed, its horizon and its columns."""
        learner = self.model_copy()
        learner._context = context
        return learner
