"""The folder's own record of what was published, and of the prices that it was decided on."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from ensemble.core.errors import EnsembleError
from ensemble.store.folder import Drafts, Manifest, is_ours, writing
from ensemble.store.tables import read_table
from ensemble.study.prices import Prices
from ensemble.trading.orders import Order

SIGNALS, PRICES = "published/signals.csv", "published/prices.npz"
COPY = re.compile(r"replaced/signals-(?P<last>[\d-]+)-(?P<number>\d+)(?P<live>-live)?\.csv")
EXPERIMENTS_KEPT = 10


@dataclass(frozen=True, eq=False)
class Published:
    manifest: Manifest
    signals: pd.DataFrame
    bars: list[pd.DataFrame]
    """Each market's, in the study's order."""

    @classmethod
    def read(cls, folder: Path, manifest: Manifest) -> Self:
        for name in (SIGNALS, PRICES):
            if not is_ours(folder, name, manifest):
                raise EnsembleError(
                    f"{folder / name} is missing or was changed, so what was published is not known. "
                    "Restore it, or start afresh with `ensemble run`."
                )
        with np.load(folder / PRICES) as arrays:
            bars = [_bars(arrays, number) for number in range(len(arrays["utc"]))]
        return cls(manifest, read_table(folder / SIGNALS), bars)

    @property
    def orders(self) -> list[Order]:
        return [Order(**order) for order in self.manifest.orders]

    def rows(self, market: str) -> pd.DataFrame:
        return self.signals[self.signals["market"] == market]


def price_arrays(prices: Prices) -> dict[str, Any]:
    """A traded market's bars end at its last published row."""
    arrays: dict[str, Any] = {"utc": []}
    for number, (name, reading) in enumerate(prices.readings.items()):
        index = pd.DatetimeIndex(reading.bars.index)
        stamps, count = index.tz_localize(None).to_numpy("M8[us]"), len(index)
        if aligned := prices.aligned.get(name):
            count -= len(aligned.schedules[name].times) - len(aligned.markets)
        arrays["utc"].append(index.tz is not None)
        arrays[f"stamps{number}"] = stamps[:count]
        arrays[f"columns{number}"] = list(reading.bars.columns)
        arrays[f"bars{number}"] = reading.bars.to_numpy()[:count]
    return arrays


def _bars(arrays: Any, number: int) -> pd.DataFrame:
    index = pd.DatetimeIndex(arrays[f"stamps{number}"], tz="UTC" if arrays["utc"][number] else None)
    return pd.DataFrame(arrays[f"bars{number}"], index.rename("date"), arrays[f"columns{number}"].tolist())


def keep_replaced(drafts: Drafts, manifest: Manifest, signals: bytes) -> str | None:
    """Draft a copy of the published rows unless `signals` has them all, and give its name."""
    folder = drafts.folder
    source = next((name for name in (SIGNALS, "signals.csv") if is_ours(folder, name, manifest)), None)
    old = (folder / source).read_bytes() if source else b""
    if signals.startswith(old) or set(old.splitlines()) <= set(signals.splitlines()):
        return None
    last = max(order["date"] for order in manifest.orders)[:10]
    present = (COPY.fullmatch(f"replaced/{path.name}") for path in (folder / "replaced").glob("*.csv"))
    number = 1 + max((int(copy["number"]) for copy in present if copy), default=0)
    name = f"replaced/signals-{last}-{number:04}{'-live' * manifest.live}.csv"
    drafts.write(name, old)
    return name


def prune_replaced(folder: Path, manifest: Manifest) -> None:
    """Of the runs that ended on one date, the first and the latest few stay. So do all live rows."""
    by_date: dict[str, list[str]] = {}
    for name in manifest.files:
        if (copy := COPY.fullmatch(name)) and not copy["live"]:
            by_date.setdefault(copy["last"], []).append(name)
    with writing(folder):
        for name in (name for names in by_date.values() for name in names[1:-EXPERIMENTS_KEPT]):
            if is_ours(folder, name, manifest):
                (folder / name).unlink()
