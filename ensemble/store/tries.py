"""The log of every variant that was run into an output folder, with its returns and its tests.

The best of many tries looks good by luck alone, so each one counts against the deflated Sharpe ratio.
Running the same variant again, or on longer prices, is no new try.
"""

import json
import math
import re
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import asdict
from functools import cache
from itertools import chain
from pathlib import Path
from zipfile import BadZipFile

import numpy as np
import pandas as pd
from pydantic import BaseModel, ConfigDict, Field

from ensemble.core.errors import EnsembleError
from ensemble.core.spec import stated
from ensemble.data.bar_size import naive_times
from ensemble.evidence.luck import is_sealed
from ensemble.evidence.outcome import Outcome
from ensemble.evidence.rivals import Ablation
from ensemble.evidence.selection import deflated_for_tries, independent_tries
from ensemble.evidence.trials import Permutation, PriceSignature, Tries
from ensemble.store.folder import DAMAGE, Drafts, Folder
from ensemble.store.identity import Identity, meaning
from ensemble.store.tables import as_json
from ensemble.trading.costs import CHARGES
from ensemble.trading.metrics import sharpe_ratio

# The fingerprint in the name tells our files from any that the user keeps there.
NAME = re.compile(r"(\d+)-[0-9a-f]{32}\.json")
PERMUTATION, ABLATION = "permutation.json", "ablation.json"
RESULTS = "results"
"""The default home of output folders. Tries are counted across those in it."""
MOST_SOUGHT = 20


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

    def trades_the_same(self, is_traded: Callable[[str, PriceSignature], bool], count: int) -> bool:
        """Whether most of its traded markets are among `count` others, and the other way round.

        Each is sought among all of those, so an even sample speaks for a long list.
        """
        names = list(self.starts)
        sample = names[:: math.ceil(len(names) / MOST_SOUGHT)]
        share = sum(is_traded(name, self.markets[name]) for name in sample) / len(sample)
        return share * len(names) > max(len(names), count) / 2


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
    is_suspect: bool = False
    """Whether a sign of a leak, of stale prices or of survivors stood."""
    independent: float = 1.0
    """What all the tries that were counted with it were worth, those in other folders too."""
    reveals: int = 0
    """How often it was run into its holdout. Its returns and Sharpe ratio stop short of that."""

    @property
    def number(self) -> int:
        """Its place in the order first tried, from 1."""
        return int(self.path.name.partition("-")[0])

    @property
    def key(self) -> tuple[str, str]:
        """What it shares with a copy of itself in another folder."""
        variant = self.variant
        first_moves = [signature.moves[:1] for _, signature in sorted(variant.markets.items())]
        return variant.identity.fingerprint, repr((sorted(variant.starts.items()), first_moves))

    @property
    def apart_from_costs(self) -> str:
        """Its settings and code, less what trading is taken to cost."""
        settings = stated(meaning(self.variant.identity.settings))
        for section in (settings.get("execution", {}), *settings["markets"].values()):
            for name in CHARGES:
                section.pop(name, None)
        return json.dumps([settings, self.variant.identity.code], sort_keys=True)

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


def read_try(path: Path) -> Try:
    """The try that this file records."""
    return Try.model_validate_json(path.read_bytes()).model_copy(update={"path": path})


def read_tries(folder: Folder) -> list[Try]:
    """In the order first tried. A damaged one refuses, since leaving it out would flatter the rest."""
    tries = []
    for path in try_files(folder.path):
        try:
            tries.append(read_try(path))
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
    path, tries = drafts.folder.path, {one.number: one for one in read_tries(drafts.folder)}
    same = (one for one in tries.values() if one.variant.continues_as(variant, closes))
    earlier = tries.get(number or 0) or next(same, None)
    tried = outcome.tried
    book, holdout = tried.book, outcome.first_walk.plan.walk_forward.holdout
    whole = tried.detrended(holdout)
    returns = pd.DataFrame({"net": book.returns["net"], "detrended": whole})[~is_sealed(book.dates, holdout)]
    returns.index = pd.Index(naive_times(returns.index))
    own = Try(
        path=path / f"tries/{1 + max(tries, default=0):04}-{variant.identity.fingerprint}.json",
        sharpe=sharpe_ratio(returns["detrended"], book.bars_per_year),
        p_value=tried.luck.p_value,
        bars_per_year=book.bars_per_year,
        compound=book.compound,
        variant=variant,
        permutation=outcome.permutation,
        ablation=outcome.ablation,
        is_suspect=tried.is_suspect,
        reveals=int(bool(outcome.revealed) and number is None),
    )
    if earlier:
        own.path, own.reveals = earlier.path, earlier.reveals + own.reveals
        own.permutation, own.ablation = (
            own.permutation or earlier.permutation,
            own.ablation or earlier.ablation,
        )
    tries[own.number] = own

    beside, known = _tries_beside(path, variant, closes), {one.key for one in tries.values()}
    elsewhere = {one.key: one for one in beside if one.key not in known}
    counted = [*tries.values(), *elsewhere.values()]
    records = {one.path: one.returns() for one in counted if one is not own} | {own.path: returns}
    own.independent = count_independent(counted, records)
    _draft(drafts, own, returns, outcome)

    reveals = sum(one.reveals for one in (*tries.values(), *beside))
    for one in counted:  # A try from before the holdout was set has seen it too.
        reveals += not one.reveals and bool(is_sealed(records[one.path].index, holdout).any())
    if tried is not outcome:
        whole = outcome.detrended(holdout)
    deflated = deflated_for_tries(whole, len(counted), own.independent, book.bars_per_year)
    sharpes = tuple(one.sharpe for one in counted)
    among = Tries(own.number, sharpes, deflated, elsewhere=len(elsewhere), reveals=reveals)
    return outcome.with_evidence(tries=among, permutation=own.permutation, ablation=own.ablation)


def _draft(drafts: Drafts, own: Try, returns: pd.DataFrame, outcome: Outcome) -> None:
    """The try's record and returns, and the files of any test that the outcome brought."""
    with drafts.open(f"tries/{own.path.stem}.npz") as file:
        np.savez(file, date=returns.index, net=returns["net"], detrended=returns["detrended"])
    drafts.write(f"tries/{own.path.name}", own.model_dump_json())
    if test := outcome.permutation:
        drafts.write(PERMUTATION, as_json({"p_value": test.p_value, "runs": test.runs, **asdict(test)}, 1))
    if outcome.ablation:
        drafts.write(ABLATION, as_json(outcome.ablation, 1))


def count_independent(tries: Iterable[Try], returns: Mapping[Path, pd.DataFrame]) -> float:
    """How many independent tries these are worth. Those that differ only in their costs are one.

    The first of such a group stands for it, so that a later stress test changes nothing.
    """
    groups: dict[str, list[Try]] = {}
    for one in tries:
        group = groups.setdefault(one.apart_from_costs, [])
        # Tries with the very same settings differ in their prices, and are no stress test.
        if not group or one.key[0] == group[0].key[0]:
            group.append(one)
    columns = [returns[one.path]["detrended"] for one in chain.from_iterable(groups.values())]
    return independent_tries(pd.concat(columns, axis=1, sort=True))


def _tries_beside(path: Path, variant: Variant, closes: Mapping[str, pd.Series]) -> list[Try]:
    """The tries on the same traded prices in the other folders of a `results` folder.

    Those folders are not locked, and one that cannot be read does not stop this one.
    """
    home, tries = path.resolve(), []
    if home.parent.name != RESULTS:
        return []
    traded = {name: closes[name] for name in variant.starts}

    @cache
    def is_traded(name: str, signature: PriceSignature) -> bool:
        likeliest_first = sorted(traded, key=lambda other: other != name)
        return any(signature.fits(traded[other]) for other in likeliest_first)

    for other in sorted(set(home.parent.iterdir()) - {home}):
        for file in try_files(other):
            with suppress(*DAMAGE, EnsembleError):
                one = read_try(file)
                if one.variant.trades_the_same(is_traded, len(traded)) and len(one.returns()):
                    tries.append(one)
    return tries


def _damaged(path: Path) -> EnsembleError:
    return EnsembleError(
        f"{path}: the record of this try is damaged. Delete it, then run that variant again to count it."
    )
