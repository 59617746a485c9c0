"""A score for a rotation. `select` ranks it, so its scale does not matter."""

import pandas as pd

from ensemble import Bars, Panel, PanelComponent


class Growth(PanelComponent):
    """How much each market has risen."""

    length: Bars = 126
    """Bars to measure the rise over."""

    def compute(self, panel: Panel) -> pd.DataFrame:
        return panel.close / panel.close.shift(self.length) - 1
