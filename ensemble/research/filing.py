"""Research in an output folder: using its cache, and adding to its report while published rows stand."""

from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path

from ensemble.api import Study
from ensemble.core.errors import EnsembleError
from ensemble.evidence.luck import is_sealed
from ensemble.evidence.outcome import Outcome
from ensemble.evidence.trials import Permutation
from ensemble.live.continued import as_published
from ensemble.runtime.runner import Runtime
from ensemble.store.folder import Drafts, Folder
from ensemble.store.opening import writing
from ensemble.store.published import Published
from ensemble.store.tries import PERMUTATION
from ensemble.study.prices import Prices, qualities_of
from ensemble.study.result import Result
from ensemble.study.saved_study import as_saved
from ensemble.study.saving import closes_of, draft_evidence, prepare, save, variant_of


def unsaved_run(study: Study, prices: Prices, path: Path | None, runtime: Runtime) -> Result:
    """A run that uses the folder's cache, and publishes nothing."""
    with writing(path) if path else nullcontext():
        walks = study.walk(prices, path, runtime)
    return Result(study.config, prices, Outcome(walks, qualities_of(prices, walks)))


def study_to_permute(study: Study, path: Path) -> tuple[Study, Prices]:
    """The study, as the folder saved it if it is the folder's own. It refuses a folder that is unfit."""
    with writing(path) as folder:
        prepare(study.config, folder)
        folder.claim([PERMUTATION])
        if record := folder.manifest.publication:
            config, changes = as_saved(study.config, record.identity)
            study = study if changes else Study.of(config)
        prices = Prices.read(study.config)
        _published_prices(study, prices, folder)
    return study, prices


def file_permutation(test: Permutation, real: Result, path: Path, runtime: Runtime) -> None:
    """Put the test on record and in the report. A folder that lacks this variant gets the whole run."""
    study = Study.of(real.config)
    with writing(path) as folder:
        if not (then := _published_prices(study, real.prices, folder)):
            save(replace(real, outcome=replace(real.outcome, permutation=test)), path)
            return
        # New bars are for `update` to publish, so the report stays with the rows that it had.
        same = all(one.bars.equals(real.prices.readings[name].bars) for name, one in then.readings.items())
        run, published = real if same else unsaved_run(study, then, path, runtime), Published.of(folder)
        outcome = as_published(published, study.config, run.outcome)
        with Drafts(folder) as drafts:
            draft_evidence(drafts, replace(run, outcome=replace(outcome, permutation=test)), published.record)
            drafts.commit()


def _published_prices(study: Study, prices: Prices, folder: Folder) -> Prices | None:
    """The prices on which this same variant has published in the folder. Another's live rows refuse."""
    if not (record := folder.manifest.publication):
        return None
    if not as_saved(study.config, record.identity)[1]:
        bars = Published.of(folder).bars
        then = Prices.of(
            study.config,
            {n: replace(one, bars=bars.get(n, one.bars[:0])) for n, one in prices.readings.items()},
        )
        earlier, now = (variant_of(record.identity, own) for own in (then, prices))
        holdout = study.config.sections.walk_forward.holdout
        is_revealed = any(is_sealed(bars[name].index, holdout).any() for name in then.aligned)
        if not is_revealed and earlier.starts == now.starts and earlier.has_prices(closes_of(prices)):
            return then
    if record.live:
        raise EnsembleError(
            f"{folder.path} holds the live signals of another study, or of other prices, and is left as it "
            "is. Choose another folder."
        )
    return None
