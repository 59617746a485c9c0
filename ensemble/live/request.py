"""What the user asks of an update."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from ensemble.core.errors import EnsembleError
from ensemble.live.fill_files import GivenFills
from ensemble.live.holdings import GivenHoldings

PLUGINS = "plug-ins"


@dataclass(frozen=True)
class Request:
    """The options of `update`. `Study.update` describes each."""

    accept_stale: bool = False
    accept: Sequence[str] = ()
    holdings: GivenHoldings | None = None
    capital: float | None = None
    dry_run: bool = False
    undo: bool = False
    change: bool = False
    fills: GivenFills | None = None

    def __post_init__(self) -> None:
        has_files = self.holdings is not None or self.fills is not None
        if self.undo and (has_files or replace(self, undo=False, dry_run=False, change=False) != Request()):
            raise EnsembleError(
                "undo only withdraws the last update. Give the other options to the next one."
            )
        if self.capital is not None and (isinstance(self.capital, bool) or not 0 < self.capital <= 1e15):
            raise EnsembleError(f"the capital must be a sum of money above 0, not {self.capital}.")
