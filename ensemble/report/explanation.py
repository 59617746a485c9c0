"""Why a signal was what it was, from the output folder alone."""

import datetime as dt
import json
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import pandas as pd
from filelock import FileLock

from ensemble.core.errors import EnsembleError
from ensemble.report.explained_bar import ExplainedBar
from ensemble.report.lookup import signals_at
from ensemble.report.tree import Explanation
from ensemble.store.folder import DRAFTS, LOCK, MANIFEST
from ensemble.store.tables import read_table

NEEDED = ("signals.csv", "decisions.csv", "outputs.csv", "returns.csv", "hierarchy.json")


def explain(folder: str | Path, date: str | dt.date, market: str | None = None) -> Explanation:
    """The signal of that date as a tree, from the meta-goal down to the components' values.

    For a portfolio it covers the whole and every market, unless `market` names one.
    """
    folder = Path(folder)
    try:
        with _whole(folder):
            return _explain(folder, date, market)
    except (OSError, ValueError, TypeError, LookupError) as error:
        raise EnsembleError(
            f"{folder}: its files are not as a run left them ({type(error).__name__}: {error}). "
            "Run the study again."
        ) from error


@contextmanager
def _whole(folder: Path) -> Iterator[None]:
    """Keep every file as one save left it. A folder that cannot be locked, being read-only, needs no lock."""
    with ExitStack() as stack:
        if (folder / MANIFEST).is_file():
            with suppress(OSError):
                stack.enter_context(FileLock(folder.resolve() / LOCK, is_singleton=True))
        if (folder / DRAFTS / MANIFEST).is_file():
            raise EnsembleError(f"{folder}: a save was cut short. `ensemble update` or `run` finishes it.")
        if missing := [name for name in NEEDED if not (folder / name).is_file()]:
            raise EnsembleError(
                f"{folder} is not an output folder: it has no {missing[0]}. "
                "Give the folder that `ensemble run` saved in, such as results/study."
            )
        yield


def _explain(folder: Path, date: str | dt.date, market: str | None) -> Explanation:
    signals = signals_at(folder / "signals.csv", date, market)
    hierarchies = json.loads((folder / "hierarchy.json").read_bytes())["markets"]
    decisions = read_table(folder / "decisions.csv")
    bars = [
        ExplainedBar(signal, hierarchies[signal["market"]], decisions) for _, signal in signals.iterrows()
    ]
    names = sorted({name for bar in bars for name in bar.names()})
    outputs = read_table(folder / "outputs.csv", ["date", "market", *names])
    trees = [bar.tree(outputs, alone=len(hierarchies) == 1) for bar in bars]
    if market is not None or len(hierarchies) == 1:
        return trees[0]
    notes = _about_the_whole(signals, hierarchies, read_table(folder / "returns.csv"))
    return Explanation(
        "portfolio", f"The portfolio on {signals['written'].iloc[-1]}", notes=notes, parts=trees
    )


def _about_the_whole(signals: pd.DataFrame, markets: Any, returns: pd.DataFrame) -> list[str]:
    held = dict(zip(signals["market"], signals["position"], strict=True))
    positions = ", ".join(f"{market} {position:+z.2f}" for market, position in held.items())
    notes = [f"Positions, under one volatility target and one cap on exposure: {positions}."]
    if shut := [market for market in markets if market not in held]:
        notes.append(f"No signal, and so no change, for: {', '.join(shut)}.")
    net = returns["net"][returns["date"] == signals["date"].iloc[-1]].iloc[0]
    return [*notes, f"The whole made {net:+z.2%} on this bar, after costs."]
