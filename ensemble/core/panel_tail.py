"""A panel's last dates, on which a component that needs no earlier ones gives its latest outputs."""

from dataclasses import dataclass
from typing import Self

import pandas as pd

from ensemble.core.markets import Expert
from ensemble.core.panel import Panel
from ensemble.core.panel_component import PanelComponent


@dataclass(frozen=True, eq=False, repr=False)
class PanelTail(Panel):
    """It has the frames that a panel component reads, and no `rows`. Its markets keep all their bars."""

    whole: Panel
    start: int
    """The row of `whole` on which it begins."""

    @classmethod
    def since(cls, whole: Panel, start: int) -> Self:
        """The dates from this row on."""
        return cls(
            dates=whole.dates[start:],
            views=whole.views,
            rows={},
            known=whole.known[start:],
            seen=whole.seen[start:],
            is_member=whole.is_member[start:],
            whole=whole,
            start=start,
        )

    def __getitem__(self, column: str) -> pd.DataFrame:
        return self.whole[column].iloc[self.start :]

    def output(self, component: Expert) -> pd.DataFrame:
        """One that may need any earlier date is computed on them all."""
        if isinstance(component, PanelComponent) and component.first_date_needed(0) is not None:
            return super().output(component)
        return self.whole.output(component).iloc[self.start :]
