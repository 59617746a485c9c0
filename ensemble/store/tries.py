"""The log of every variant that was run into an output folder, with its returns and its tests."""

import io
import re
from collections.abc import Mapping
from dataclasses import asdict, replace
from pathlib import Path
from zipfile import BadZipFile

import numpy as np
import pandas as pd
from pydantic import BaseModel, ConfigDict, Field

from ensemble.core.errors import EnsembleError
from ensemble.evidence.luck import detrended_returns
from ensemble.evidence.outcome import Outcome
from ensemble.evidence.price_signature import PriceSignature
from ensemble.evidence.selection import deflated_sharpe
from ensemble.evidence.trials import Ablation, Permutation, Tries
from ensemble.store.folder import DAMAGE, Drafts, Folder
from ensemble.store.identity import Identity
from ensemble.store.tables import as_json
from ensemble.trading.metrics import sharpe_ratio

# The fingerprint in the name tells our files from any that the user keeps there.
NAME = re.compile(r"(\d+)-[0-9a-f]{32}\.json")
PERMUTATION, ABLATION = "permutation.json", "ablation.json"


class Variant(BaseModel):
    """One study on one set of markets. New bars, dividends and rolls leave it the same."""

    identity: Identity
    starts: dict[str, str]
    """Each traded market's first bar, from which its windows count."""
    markets: dict[str, PriceSignature]

    def continues_as(self, other: "Variant", closes: Mapping[str, pd.Series]) -> bool:
        """Whether `other`, whose markets have these closes, is this same variant."""
        if self.starts != other.starts or self.markets.keys() != other.markets.keys():
            return False
        if self.identity.changed_settings(other.identity) or self.identity.changed_code(other.identity):
            return False
        return self.has_prices(closes)

    def has_prices(self, closes: Mapping[str, pd.Series]) -> bool:
        """Whether these are its markets, though they may be longer or adjusted."""
        return all(signature.fits(closes[name]) for name, signature in self.markets.items())


class Try(BaseModel):
    """A variant as it last ran. Its JSON file has these fields, and its returns lie beside it."""

    model_config = ConfigDict(ser_json_inf_nan="constants")

    path: Path = Field(default=Path(), exclude=True)
    sharpe: float
    """Annual, on detrended net returns."""
    p_value: float
    bars_per_year: float
    compound: bool
    variant: Variant
    permutation: Permutation | None = None
    """Its latest test, which still counts once another variant's has taken over permutation.json."""
    ablation: Ablation | None = None

    @property
    def number(self) -> int:
        """Its place in the order first tried, from 1."""
        return int(self.path.name.partition("-")[0])

    def returns(self) -> pd.DataFrame:
        """`net` and `detrended`, by date."""
        try:
            with self.path.with_suffix(".npz").open("rb") as file, np.load(file) as arrays:
                return pd.DataFrame({name: arrays[name] for name in ("net", "detrended")}, arrays["date"])
        except (*DAMAGE, BadZipFile) as error:
            raise _damaged(self.path) from error


def try_files(path: Path) -> list[Path]:
    """The records of an output folder's tries, in the order first tried."""
    paths = [file for file in (path / "tries").glob("*.json") if NAME.fullmatch(file.name)]
    return sorted(paths, key=lambda file: int(file.name.partition("-")[0]))


def read_tries(folder: Folder) -> list[Try]:
    """In the order first tried. A damaged one refuses, since leaving it out would flatter the rest."""
    tries = []
    for path in try_files(folder.path):
        try:
            tries.append(Try.model_validate_json(path.read_bytes()).model_copy(update={"path": path}))
        except DAMAGE as error:
            raise _damaged(path) from error
    return tries


def log_try(
    drafts: Drafts,
    outcome: Outcome,
    variant: Variant,
    closes: Mapping[str, pd.Series],
    number: int | None = None,
) -> Outcome:
    """Count the variant among the folder's tries, and give its outcome with all that is on record for it.

    A permutation test or an ablation in the outcome goes on record too. `number` is the try that an update
    carries on, whatever has become of its prices.
    """
    tries = {one.number: one for one in read_tries(drafts.folder)}
    same = (one for one in tries.values() if one.variant.continues_as(variant, closes))
    earlier = tries.get(number or 0) or next(same, None)
    fresh = f"tries/{1 + max(tries, default=0):04}-{variant.identity.fingerprint}.json"
    book, detrended = outcome.book, detrended_returns(outcome.book)
    own = Try(
        path=earlier.path if earlier else drafts.folder.path / fresh,
        sharpe=sharpe_ratio(detrended, book.bars_per_year),
        p_value=outcome.luck.p_value,
        bars_per_year=book.bars_per_year,
        compound=book.compound,
        variant=variant,
        permutation=outcome.permutation or (earlier.permutation if earlier else None),
        ablation=outcome.ablation or (earlier.ablation if earlier else None),
    )
    tries[own.number] = own

    arrays, dates = io.BytesIO(), book.returns.index.to_numpy("datetime64[us]")
    np.savez(arrays, date=dates, net=book.returns["net"].to_numpy(), detrended=detrended.to_numpy())
    drafts.write(f"tries/{own.path.stem}.npz", arrays.getvalue())
    drafts.write(f"tries/{own.path.name}", own.model_dump_json())
    if test := outcome.permutation:
        drafts.write(PERMUTATION, as_json({"p_value": test.p_value, "runs": test.runs, **asdict(test)}, 1))
    if outcome.ablation:
        drafts.write(ABLATION, as_json(outcome.ablation, 1))

    sharpes = tuple(one.sharpe for one in tries.values())
    counted = Tries(own.number, sharpes, deflated_sharpe(detrended, sharpes, book.bars_per_year))
    recorded = replace(outcome, tries=counted, permutation=own.permutation, ablation=own.ablation)
    # Books and assessments that were already worked out do not depend on the records.
    vars(recorded).update(vars(outcome) | vars(recorded))
    return recorded


def _damaged(path: Path) -> EnsembleError:
    return EnsembleError(
        f"{path}: the record of this try is damaged. Delete it, then run that variant again to count it."
    )
