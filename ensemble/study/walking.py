"""A study's walk forward, on the workers and with the cache that a command has."""

from pathlib import Path

from ensemble.engine.walk import Walk, count_fits, walk
from ensemble.runtime.runner import Runtime
from ensemble.store.folder import FITS
from ensemble.study.config import StudyConfig
from ensemble.study.prices import Prices


def walk_study(config: StudyConfig, prices: Prices, folder: Path | None, runtime: Runtime) -> dict[str, Walk]:
    """Each traded market's walk over these prices. Hold the lock of the `folder` whose cache it uses."""
    plans = config.plans
    total = count_fits(plans, prices.panel)
    batch = 2 if any(plan.is_pooled for plan in plans.values()) else 4  # Pooled fits are longer.
    with runtime.open(config.code, total, folder / FITS if folder else None, batch) as runner:
        return walk(plans, prices.panel, runner)
