"""Masters' permutation test: the whole study, supervisors included, rerun on shuffled markets."""

import json
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from hashlib import sha256
from pathlib import Path

import pandas as pd

from ensemble.api import Study
from ensemble.core.errors import EnsembleError, blame
from ensemble.core.files import writing_to
from ensemble.core.panel import Panel
from ensemble.core.seeds import derive_seed
from ensemble.core.window import show_date
from ensemble.engine.plan import Plan
from ensemble.engine.walk import Walk, walk
from ensemble.evidence.outcome import Outcome
from ensemble.evidence.trials import Permutation
from ensemble.research.filing import file_permutation, study_to_permute, unsaved_run
from ensemble.research.shuffling import Shuffler
from ensemble.runtime.runner import Progress, Runner, Runtime
from ensemble.runtime.tasks import Task
from ensemble.runtime.versions import library_versions, source_digest
from ensemble.store.folder import CACHE
from ensemble.study.prices import Prices
from ensemble.study.result import Result
from ensemble.study.saved_study import identity_of
from ensemble.trading.metrics import sharpe_ratio

MOST_RUNS = 100_000


def permute(
    study: Study,
    runs: int = 99,
    out: str | Path | None = None,
    *,
    jobs: int | None = None,
    cluster: str | None = None,
    progress: Progress | None = None,
) -> Permutation:
    """Test the study against itself on `runs` permuted markets.

    The bars' moves are shuffled, in one order for all markets, and everything is run again, supervisors
    included. A run's score is the Sharpe ratio of its detrended net returns. The p-value is
    (1 + runs that score at least as well) / (1 + runs), so the default of 99 can show 0.01.

    With `out`, finished runs are kept there and never repeated, and the folder's permutation.json, summary
    and report show the result.
    """
    if isinstance(runs, bool) or not isinstance(runs, int) or not 1 <= runs <= MOST_RUNS:
        raise EnsembleError(f"runs should be a whole number from 1 to {MOST_RUNS:,}, not {runs!r}.")
    folder = None if out is None else Path(out)
    study, prices = study_to_permute(study, folder) if folder else (study, Prices.read(study.config))
    runtime, silent = Runtime(jobs, cluster, progress), Runtime(jobs, cluster)
    real = unsaved_run(study, prices, folder, silent)
    shuffler, sharpe = Shuffler(prices.markets), _score(real.outcome.walks)
    journal = _Journal(folder / CACHE / f"permutations-{_key(real, sharpe)}.jsonl" if folder else None)
    panel = prices.panel.with_views(shuffler.by_trade)
    plans = {name: replace(plan, is_assessed=False) for name, plan in study.config.plans.items()}
    missing = [run for run in range(runs) if run not in journal.scores]
    tasks = (Task(run, _permuted_score, (plans, panel, shuffler, run)) for run in missing)
    runtime.tell(runs - len(missing), runs)
    with runtime.open(study.config.code, len(missing), batch=1) as runner:
        finished = runner.workers.results(tasks, chore=lambda: False)
        for done, (_, scored) in enumerate(finished, runs - len(missing) + 1):
            journal.add(*scored)
            runtime.tell(done, runs)
    null = tuple(journal.scores[run] for run in range(runs))
    test = Permutation(sharpe, null, show_date(real.outcome.book.returns.index[-1]))
    if folder:
        file_permutation(test, real, folder, silent)
    return test


def _permuted_score(
    plans: Mapping[str, Plan], panel: Panel, shuffler: Shuffler, run: int
) -> tuple[int, float]:
    shuffled = shuffler.shuffled(derive_seed(next(iter(plans.values())).seed, "permutation", run))
    with blame(f"permutation {run + 1}"):
        return run, _score(walk(plans, panel.with_views(shuffled), Runner()))


def _score(walks: Mapping[str, Walk]) -> float:
    outcome = Outcome(walks)
    return sharpe_ratio(outcome.detrended(), outcome.book.bars_per_year)


def _key(real: Result, sharpe: float) -> str:
    """Changes with any setting, code or price, so that runs of different studies are never mixed."""
    study = identity_of(real.config).fingerprint
    digest = sha256(repr((study, source_digest(), library_versions(), sharpe)).encode())
    for reading in real.prices.readings.values():
        digest.update(pd.util.hash_pandas_object(reading.bars).to_numpy().tobytes())
    return digest.hexdigest()[:32]


class _Journal:
    """Each finished run's score, a line each, so that a kill loses only the runs under way."""

    def __init__(self, path: Path | None) -> None:
        self.path = path
        self.scores: dict[int, float] = {}
        for line in path.read_bytes().splitlines() if path and path.is_file() else ():
            with suppress(ValueError, TypeError):
                run, score = json.loads(line)
                self.scores[run] = float(score)

    def add(self, run: int, score: float) -> None:
        self.scores[run] = score
        if self.path:
            with writing_to(self.path.parent):
                self.path.parent.mkdir(exist_ok=True)
                with self.path.open("a", encoding="utf-8") as file:
                    # The line break comes first, to part this line from one that a kill cut short.
                    file.write(f"\n{json.dumps([run, score])}")
