"""Research in an output folder: using its cache, and adding to its report while published rows stand."""

from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path

from ensemble.core.errors import EnsembleError
from ensemble.evidence.outcome import Outcome
from ensemble.runtime.runner import Runtime
from ensemble.store.folder import Drafts, locked
from ensemble.study.continued import Continued
from ensemble.study.identity import fingerprint
from ensemble.study.prices import Prices
from ensemble.study.published import Published
from ensemble.study.records import with_records
from ensemble.study.result import Result
from ensemble.study.saved_study import study_texts
from ensemble.study.saving import draft_verdict, prepare, save
from ensemble.study.study import Study
from ensemble.study.tries import Variant


def unsaved_run(study: Study, prices: Prices, folder: Path | None, runtime: Runtime) -> Result:
    """A run that uses the folder's cache, and publishes nothing."""
    with locked(folder) if folder else nullcontext():
        if folder:
            prepare(study.config, folder)
        walks = study.walk(prices, folder, runtime)
    return Result(study.config, prices, Outcome(walks, prices.qualities()))


def standing(study: Study, prices: Prices, folder: Path) -> tuple[Published, Prices] | None:
    """What this same variant has published in the folder, and on which prices. Another's live rows refuse."""
    config = study.config
    with locked(folder):
        manifest = prepare(config, folder)
        if manifest.fingerprint == fingerprint(config):
            published = Published.read(folder, manifest)
            pairs = zip(prices.readings.items(), published.bars, strict=True)
            then = Prices.of(config, {name: replace(reading, bars=bars) for (name, reading), bars in pairs})
            if Variant.of(config, then).continues_as(Variant.of(config, prices), prices):
                return published, then
    if manifest.live:
        raise EnsembleError(
            f"{folder} holds the live signals of another study, or of other prices, and is left as it is. "
            "Choose another folder."
        )
    return None


def show_records(study: Study, real: Result, folder: Path, runtime: Runtime) -> None:
    """Bring the summary and the report up to date. A folder that lacks this variant gets the whole run."""
    with locked(folder):
        if not (found := standing(study, real.prices, folder)):
            save(real, folder)
            return
        # New bars are for `update` to publish, so the report stays with the rows that it had.
        published, then = found
        same = all(one.bars.equals(real.prices.readings[name].bars) for name, one in then.readings.items())
        run = real if same else unsaved_run(study, then, folder, runtime)
        config = study.config
        outcome = Continued.of(published, run.outcome.walks, run.outcome.qualities, held={})
        recorded = with_records(outcome, config, Variant.of(config, then), then, folder)
        with Drafts(folder) as drafts:
            draft_verdict(drafts, replace(run, outcome=recorded), study_texts(config, folder)[1])
            drafts.commit(published.manifest, published.manifest)
