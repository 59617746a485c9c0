"""Evidence from beyond one run: the other tries, and the permuted markets."""

from dataclasses import dataclass

from ensemble.evidence.rivals import Ablation as Ablation
from ensemble.evidence.selection import DeflatedSharpe


@dataclass(frozen=True)
class Tries:
    """The distinct variants that were run into one output folder, or beside it on the same traded prices."""

    number: int
    """This variant's place among them, from 1."""
    sharpes: tuple[float, ...]
    """Each one's annual Sharpe ratio on detrended net returns, the folder's own first, in the order tried."""
    deflated: DeflatedSharpe
    elsewhere: int = 0
    """How many of them are in other folders."""
    reveals: int = 0
    """How often they have looked into a holdout: each `--reveal`, and each that ran over it unsealed."""

    @property
    def count(self) -> int:
        """How many there are, however alike."""
        return len(self.sharpes)


@dataclass(frozen=True, repr=False)
class Permutation:
    """The whole study, rerun on markets whose bars were shuffled.

    >>> Permutation(sharpe=0.8, null=(0.1, -0.3, 0.9), last="2024-12-31").p_value
    0.5
    """

    sharpe: float
    """The real study's annual Sharpe ratio on detrended net returns."""
    null: tuple[float, ...]
    """The same on each permuted market."""
    last: str
    """The last bar that the test saw."""

    def __repr__(self) -> str:
        return (
            f"Detrended Sharpe ratio {self.sharpe:z.2f} to {self.last}: "
            f"{self.as_good} of {self.runs} permuted markets did as well (p = {self.p_value:.3f})."
        )

    @property
    def runs(self) -> int:
        """How many permuted markets there were."""
        return len(self.null)

    @property
    def as_good(self) -> int:
        """How many permuted runs did at least as well. Staying flat saves costs, but beats none of them."""
        return sum(sharpe >= self.sharpe or self.sharpe == 0 for sharpe in self.null)

    @property
    def p_value(self) -> float:
        """The chance of doing as well with nothing to predict, counting the real run among the runs."""
        return (1 + self.as_good) / (1 + self.runs)
