"""What stood on what in each window: the part of an explanation that the tables do not hold."""

from typing import Any

import numpy as np
import pandas as pd

from ensemble.core.window import show_date
from ensemble.engine.plan import META_GOAL
from ensemble.engine.walk import Walk
from ensemble.hierarchy.block import Fit
from ensemble.trading.ledger import Ledger


def input_weights(fit: Fit, key: str) -> tuple[list[str] | None, Any]:
    """The weights recorded under `key`, a row each, and the rows' names if they are the inputs themselves."""
    given = fit.details[key]
    weights = np.nan_to_num(np.array(given, dtype=float).reshape(len(given), -1), posinf=0, neginf=0)
    is_reduced = "pca" in fit.details.get("chosen", ())
    return None if is_reduced or len(weights) != len(fit.inputs) else list(fit.inputs), weights


def hierarchy_of(walk: Walk, place: int) -> dict[str, Any]:
    """The hierarchy in the walk's window at this place, as plain data."""
    plan = walk.plan
    return {
        "sizing": plan.execution.sizing if plan.execution.base is None else "tilt",
        "blocks": {name: type(block).__name__ for name, block in plan.blocks.items()},
        "pooled": [name for name, block in plan.blocks.items() if getattr(block, "pooled", False)],
        "collaborations": {
            name: {"type": type(collaboration).__name__, "blocks": list(collaboration.blocks)}
            for name, collaboration in plan.collaborations.items()
        },
        META_GOAL: list(plan.meta_goal.collaborations or ()),
        "levels": walk.levels[place].settings(),
        "parts": {name: _part(fits[place]) for name, fits in walk.fits.items()},
    }


def stop_dates(ledger: Ledger) -> pd.Series:
    """For each row that a stop spoke for, until there was a position again, the date that it was reached."""
    dates, reached = ledger.position.index, np.full(len(ledger.position), "", dtype=object)
    held = np.append(np.flatnonzero(ledger.position), len(dates))
    for row in reversed(np.flatnonzero(ledger.stopped)):
        reached[row : max(held[held.searchsorted(row)], row + 1)] = show_date(dates[row])
    return pd.Series(reached, dates)


def _part(fit: Fit) -> dict[str, Any]:
    part: dict[str, Any] = {"inputs": fit.inputs, "failure": fit.failure}
    part |= {key: fit.details.get(key) for key in ("rules", "chosen")}
    if len(fit.details.get("weights", ())):
        names, weights = input_weights(fit, "weights")
        if names and weights.shape[1] == 1:
            part["weights"] = dict(zip(names, weights[:, 0].round(6).tolist(), strict=True))
    return {key: value for key, value in part.items() if value}
