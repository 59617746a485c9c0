"""The log of every variant that was run into an output folder, with its returns."""

import io
import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, is_dataclass
from pathlib import Path
from typing import Any, Self
from zipfile import BadZipFile

import numpy as np
import pandas as pd

from ensemble.core.errors import EnsembleError
from ensemble.core.files import write_atomically
from ensemble.core.window import show_date
from ensemble.evidence.luck import detrended_returns
from ensemble.evidence.outcome import Outcome
from ensemble.evidence.price_signature import PriceSignature
from ensemble.evidence.trials import Permutation
from ensemble.study.config import StudyConfig
from ensemble.study.identity import fingerprint
from ensemble.study.prices import Prices
from ensemble.trading.metrics import sharpe_ratio

# The fingerprint in the name tells our files from any that the user keeps there.
NAME = re.compile(r"(\d+)-[0-9a-f]{32}\.json")
DAMAGE = (OSError, ValueError, TypeError, KeyError, AttributeError, EOFError, BadZipFile)


@dataclass(frozen=True)
class Variant:
    """One study on one set of markets. New bars, dividends and rolls leave it the same."""

    fingerprint: str
    starts: Mapping[str, str]
    """Each traded market's first bar, from which its windows count."""
    markets: Mapping[str, PriceSignature]

    @classmethod
    def of(cls, config: StudyConfig, prices: Prices) -> Self:
        return cls(
            fingerprint(config),
            {name: show_date(aligned.markets.index[0]) for name, aligned in prices.aligned.items()},
            {name: PriceSignature.of(reading.bars["close"]) for name, reading in prices.readings.items()},
        )

    @classmethod
    def read(cls, plain: Mapping[str, Any]) -> Self:
        markets = {name: PriceSignature(**market) for name, market in plain["markets"].items()}
        return cls(plain["fingerprint"], plain["starts"], markets)

    def continues_as(self, other: "Variant", prices: Prices) -> bool:
        """Whether `other`, which was made from `prices`, is this same variant."""
        return (self.fingerprint, self.starts) == (other.fingerprint, other.starts) and all(
            likeness.fits(prices.readings[name].bars["close"]) for name, likeness in self.markets.items()
        )


@dataclass(frozen=True)
class Try:
    """A variant as it last ran. Its JSON file has these fields, and its returns lie beside it."""

    path: Path
    sharpe: float
    """Annual, on detrended net returns."""
    p_value: float
    bars_per_year: float
    compound: bool
    settings: Mapping[str, Any]
    variant: Variant
    permutation: Permutation | None
    """Its latest test, which still counts once another variant's has taken over permutation.json."""

    @property
    def number(self) -> int:
        return int(self.path.name.partition("-")[0])

    def returns(self) -> pd.DataFrame:
        """`net` and `detrended`, by date."""
        path = self.path.with_suffix(".npz")
        try:
            with path.open("rb") as file, np.load(file) as arrays:
                return pd.DataFrame({name: arrays[name] for name in ("net", "detrended")}, arrays["date"])
        except DAMAGE as error:
            raise _damaged(self.path) from error


def read_tries(folder: Path) -> list[Try]:
    """In the order first tried."""
    paths = [path for path in (folder / "tries").glob("*.json") if NAME.fullmatch(path.name)]
    return sorted(map(_read, paths), key=lambda one: one.number)


def log_try(
    folder: Path,
    outcome: Outcome,
    config: StudyConfig,
    variant: Variant,
    prices: Prices,
    permutation: Permutation | None,
) -> tuple[list[Try], Try]:
    """All the folder's tries, and this one among them. Call it under the folder's lock."""
    tries = {one.path: one for one in read_tries(folder)}
    number = 1 + max((one.number for one in tries.values()), default=0)
    fresh = folder / "tries" / f"{number:04}-{variant.fingerprint}.json"
    path = next((path for path, one in tries.items() if one.variant.continues_as(variant, prices)), fresh)
    book, detrended = outcome.book, detrended_returns(outcome.book)
    tries[path] = own = Try(
        path=path,
        sharpe=sharpe_ratio(detrended, book.bars_per_year),
        p_value=outcome.luck.p_value,
        bars_per_year=book.bars_per_year,
        compound=book.compound,
        settings=config.settings(),
        variant=variant,
        permutation=permutation or (tries[path].permutation if path in tries else None),
    )
    arrays, dates = io.BytesIO(), book.returns.index.to_numpy("datetime64[us]")
    np.savez(arrays, date=dates, net=book.returns["net"].to_numpy(), detrended=detrended.to_numpy())
    write_atomically(path.with_suffix(".npz"), arrays.getvalue())
    fields = {name: value for name, value in vars(own).items() if name != "path"}
    write_atomically(path, json.dumps(fields, default=lambda v: vars(v) if is_dataclass(v) else str(v)))
    return list(tries.values()), own


def _read(path: Path) -> Try:
    try:
        fields = json.loads(path.read_bytes())
        variant, test = Variant.read(fields.pop("variant")), fields.pop("permutation", None)
        return Try(path=path, variant=variant, permutation=test and Permutation.read(test), **fields)
    except DAMAGE as error:
        raise _damaged(path) from error


def _damaged(path: Path) -> EnsembleError:
    return EnsembleError(
        f"{path}: the record of this try is damaged. Delete it, then run that variant again to count it."
    )
