"""What an output folder holds for a universe: its suspect bars, and whatever came as a DataFrame."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from ensemble.data.members import LATEST, Spells
from ensemble.store.tables import as_csv
from ensemble.study.config import StudyConfig
from ensemble.study.prices import Prices
from ensemble.study.saved_study import MEMBERS_FRAME, UNIVERSE_FRAME

SUSPECT_BARS = "suspect_bars.csv"


def universe_files(config: StudyConfig) -> dict[str, Callable[[Prices], bytes]]:
    """Each file's name, with what makes its content. A study with no universe has none."""
    files: dict[str, Callable[[Prices], bytes]] = {}
    if config.universe:
        files[SUSPECT_BARS] = lambda prices: as_csv(prices.suspect_bars)
        if config.universe.source.frame is not None:
            files[UNIVERSE_FRAME] = _long_table
        if isinstance(config.universe.members, pd.DataFrame):
            files[MEMBERS_FRAME] = _members
    return files


def _long_table(prices: Prices) -> bytes:
    """Every market's bars as they were read."""
    assert prices.universe
    pieces = []
    for name in prices.universe.places:
        reading = prices.readings[name]
        pieces.append(
            reading.bars.reset_index().assign(symbol=name, asset_class=reading.source.asset_class or "")
        )
    return pd.concat(pieces, ignore_index=True).to_parquet()


def _members(prices: Prices) -> bytes:
    spells = prices.universe and prices.universe.spells()
    assert isinstance(spells, Spells)
    columns = {
        "market": spells.markets,
        "start": spells.starts.astype(str),
        "end": np.where(spells.ends == LATEST, "", spells.ends.astype(str)),
        "asset_class": [spells.classes.get(name, "") for name in spells.markets],
    }
    return as_csv(pd.DataFrame(columns))
