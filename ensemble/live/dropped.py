"""What a dropped market made between its last row and its sale, by the study that it was dropped from."""

from dataclasses import replace

import numpy as np
import pandas as pd

from ensemble.core.errors import EnsembleError
from ensemble.core.panel import Panel
from ensemble.data.alignment import align
from ensemble.data.visible import load_visible
from ensemble.live.arrivals import suspect_bars
from ensemble.live.closing import Exit
from ensemble.live.corporate_actions import contract_rescaling, quoted_closes, share_rescaling
from ensemble.live.revisions import Reconciled
from ensemble.live.waiting import stamp
from ensemble.store.folder import Folder, Publication
from ensemble.store.published import Published
from ensemble.study.config import StudyConfig
from ensemble.study.source import StudySource
from ensemble.trading.forecast import Forecast
from ensemble.trading.marks import Marks
from ensemble.trading.quotes import Quotes

OF_A_PORTFOLIO = ("relation", "base", "tilt", "benchmark", "select", "max_weight")
"""Settings that may name other markets, and that do not bear on what a given holding earns."""


def as_it_was(name: str, folder: Folder, record: Publication) -> StudyConfig:
    """The saved study for this market alone. The other files and the code of its parts may be gone."""
    content = StudySource.read(folder.path / record.study).content
    if name not in content.get("markets", {}):
        raise EnsembleError(f"the saved study has no market '{name}'.")
    entry, execution = (
        {key: value for key, value in settings.items() if key not in OF_A_PORTFOLIO}
        for settings in (content["markets"][name], content["execution"])
    )
    given = {"markets": {name: entry}, "execution": execution, "walk_forward": content["walk_forward"]}
    return StudyConfig(given, folder.origin)


def exit_of(name: str, earlier: StudyConfig, published: Published, until: pd.Timestamp) -> Exit:
    """Its holding, marked to its last sound close up to `until`, and sold there."""
    execution, limits = earlier.plans[name].execution, earlier.sections.walk_forward
    rows, saved = published.rows[name], published.bars[name]
    reading = load_visible(name, earlier.sections.markets[name], limits, reveal=True, saved=saved)
    market = Reconciled(reading, saved, traded=True)
    suspects = suspect_bars(market.reading, saved.index[-1])
    dates = pd.DatetimeIndex(market.reading.bars.index)
    is_sound = dates.tz_localize(None) < min((stamp(one.date) for one in suspects), default=pd.Timestamp.max)
    bars = market.reading.bars[
        is_sound & (dates.tz_localize(None) <= max(stamp(until), stamp(saved.index[-1])))
    ]
    compare = contract_rescaling if execution.is_contract else share_rescaling
    rescaling = compare(saved[saved.index.isin(bars.index)], bars)

    view = align({name: replace(market.reading, bars=bars)}, name, limits, execution.fill).markets
    holding = rows["holding"].reindex(view.index[view.index >= rows.index[0]], method="ffill").fillna(0.0)
    if not execution.is_contract:
        holding /= market.adjustment.factor
    forecast = Forecast(view.traded, holding * 0, np.zeros(len(holding), int), execution, view.bars_per_year)
    quotes = Quotes(Panel.of([view]), {name: forecast})
    # An account that ends at a close sells there.
    sold = Marks(quotes, [holding.to_numpy()], ruin=quotes.dates[-1]).totals
    so_far = Marks(quotes, [holding.to_numpy()]).totals[quotes.dates <= rows.index[-1]]
    return Exit(
        date=quotes.dates[-1],
        price=float(quoted_closes(bars)[-1]),
        gross=float(sold["gross"].sum() - so_far["gross"].sum()),
        costs=float(sold["costs"].sum() - so_far["costs"].sum()),
        split=rescaling.split,
        is_rescaled=rescaling.unexplained != 1,
    )
