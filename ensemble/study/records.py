"""What an output folder knows about a variant beyond its run: tries, a permutation test and an ablation."""

import json
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from ensemble.core.errors import EnsembleError
from ensemble.core.files import write_atomically
from ensemble.evidence.luck import detrended_returns
from ensemble.evidence.outcome import Outcome
from ensemble.evidence.selection import deflated_sharpe
from ensemble.evidence.trials import Ablation, Permutation, Rival, Tries
from ensemble.store.folder import writing
from ensemble.study.config import StudyConfig
from ensemble.study.prices import Prices
from ensemble.study.tries import DAMAGE, Variant, log_try

PERMUTATION, ABLATION = "permutation.json", "ablation.json"
VARIANT = '"variant": {\n  "fingerprint"'
"""How our records begin to say which variant they belong to."""


def with_records(
    outcome: Outcome, config: StudyConfig, variant: Variant, prices: Prices, folder: Path
) -> Outcome:
    """Count this variant among the folder's tries, and attach what is on record for it. Hold the lock."""
    records = [_read(folder / name) for name in (PERMUTATION, ABLATION)]
    permutation, ablation = (r[1] if r and r[0].continues_as(variant, prices) else None for r in records)
    logged, own = log_try(folder, outcome, config, variant, prices, permutation)
    sharpes = tuple(one.sharpe for one in logged)
    deflated = deflated_sharpe(detrended_returns(outcome.book), sharpes, outcome.book.bars_per_year)
    recorded = replace(
        outcome, tries=Tries(own.number, sharpes, deflated), permutation=own.permutation, ablation=ablation
    )
    # Books and assessments that were already worked out do not depend on the records.
    vars(recorded).update(vars(outcome) | vars(recorded))
    return recorded


def require_ours(path: Path, mark: str = VARIANT) -> None:
    """Refuse to replace a file that lacks the words which ours always have."""
    with writing(path):
        foreign = path.exists() and mark.encode() not in path.read_bytes()
    if foreign:
        raise EnsembleError(
            f"{path} was not written by ensemble, and is left as it is. Move it, or choose another folder."
        )


def write_record(folder: Path, record: Permutation | Ablation, config: StudyConfig, prices: Prices) -> None:
    name, fields = ABLATION, asdict(record)
    if isinstance(record, Permutation):
        name, fields = PERMUTATION, {"p_value": record.p_value, "runs": record.runs, **fields}
    require_ours(folder / name)
    fields["variant"] = asdict(Variant.of(config, prices))
    write_atomically(folder / name, json.dumps(fields, indent=1))


def _read(path: Path) -> tuple[Variant, Any] | None:
    try:
        fields = json.loads(path.read_bytes())
        variant = Variant.read(fields["variant"])
        if path.name == PERMUTATION:
            return variant, Permutation.read(fields)
        rivals = tuple(Rival(**rival) for rival in fields["rivals"])
        return variant, Ablation(rivals, fields["first"], fields["last"])
    except DAMAGE:
        return None
