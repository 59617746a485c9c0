"""Runs side by side, and whether the best of them is more than the luckiest."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ensemble.core.errors import EnsembleError
from ensemble.core.window import show_date
from ensemble.evidence import selection
from ensemble.evidence.rivals import difference_error
from ensemble.evidence.selection import FEWEST_BARS, deflated_for_tries
from ensemble.evidence.verdict import (
    SIGNIFICANT,
    against_the_bar,
    beats_luck,
    judgement,
    permuted,
    show_p,
    show_tries,
)
from ensemble.report.research_pages import compare_page
from ensemble.report.tables import BRIEF
from ensemble.store.folder import Folder
from ensemble.store.opening import reading, save_files
from ensemble.store.tries import Try, count_independent, read_tries
from ensemble.trading.metrics import performance


class Changes(NamedTuple):
    """The ways in which a run differs from the first."""

    short: list[str]
    """Each as `key=value`, or as `+key` or `-key` for what only one of them has."""
    lines: list[str]


class Comparison:
    """The `shown` runs side by side, allowing for all that were `tried`, whose returns are `whole`.

    Figures cover the dates that all the shown runs share. `compare` makes one.
    """

    def __init__(
        self, shown: Mapping[str, Try], tried: Sequence[Try], whole: Mapping[Path, pd.DataFrame], subject: str
    ):
        shared, origin = _on_shared_dates(shown.values(), whole), next(iter(shown.values()))
        self.subject = subject
        """The names of their folders."""
        self.tries = len(tried)
        # A run may have counted more tries than are here, in the folders beside its own.
        self.independent = max(count_independent(tried, shared), *(one.independent for one in tried))
        """How many independent tries they are worth."""
        self.compound = all(one.compound for one in shown.values())
        self.permutations = {name: one.permutation for name, one in shown.items() if one.permutation}
        self.suspect = frozenset(name for name, one in shown.items() if one.is_suspect)
        """The runs in which a sign of a leak or of stale prices stood."""
        self.returns = _side_by_side({name: shared[one.path]["net"] for name, one in shown.items()})
        """Net returns, a column for each run."""

        self.differences = {name: _changes(one, origin).lines for name, one in list(shown.items())[1:]}
        """For each run but the first, a line for each way in which it differs from that one."""

        rows = [self._row(one, shared[one.path], origin) for one in shown.values()]
        self.table = pd.DataFrame(rows, pd.Index(list(shown), name="run"))
        """A row for each run. `p_value` is the run's own, on all its dates. `difference` is its Sharpe ratio
        less the first run's, and `difference_error` the standard error of that, paired bar by bar."""
        self.table["difference"] = self.table["sharpe"] - self.table["sharpe"].iloc[0]
        self.table["difference_error"] = _difference_errors(self.returns, origin.bars_per_year)
        ratios = self.table["detrended_sharpe"][_is_profitable(self.table)].astype(float).dropna()
        self.best = str(ratios.idxmax()) if len(ratios) else None
        """Of the runs that made money after costs, the one with the highest detrended Sharpe ratio."""

        detrended = _side_by_side({str(one.path): shared[one.path]["detrended"] for one in tried})
        # Twins, as when only the capital changed, would tie in every half and count as overfitted.
        self.overfitting = selection.overfitting_probability(np.unique(detrended.to_numpy(), axis=1))
        """The probability of backtest overfitting. None with fewer than two tries that trade differently."""
        self.spa_p_value = selection.superior_predictive_ability(detrended) or 1.0
        """Hansen's p-value for the claim that no try beats staying flat."""

    def _row(self, one: Try, returns: pd.DataFrame, origin: Try) -> dict[str, Any]:
        figures = performance(returns["net"], one.bars_per_year, one.compound)
        deflated = deflated_for_tries(returns["detrended"], self.tries, self.independent, one.bars_per_year)
        return {
            **{key: figures[key] for key, _ in BRIEF.values()},
            "detrended_sharpe": deflated.sharpe if returns["net"].any() else float("nan"),
            "p_value": one.p_value,
            "deflated_sharpe": deflated.probability,
            "changes": ", ".join(_changes(one, origin).short),
        }

    def __repr__(self) -> str:
        return f"{self.table.round(3).to_string(max_rows=60, max_colwidth=60)}\n\n{self.verdict}"

    @property
    def skill(self) -> bool:
        """Whether the best run passes its own tests, and the test of superior predictive ability."""
        if self.best is None or self.best in self.suspect:
            return False
        best = self.table.loc[self.best].to_dict()
        own = beats_luck(best["p_value"], best["deflated_sharpe"], self.permutations.get(self.best))
        return bool(own and self.spa_p_value < SIGNIFICANT)

    @property
    def terms(self) -> str:
        """What the figures cover, as a sentence."""
        first, last = (show_date(self.returns.index[row]) for row in (0, -1))
        return f"Out of sample and after costs, on the dates that all share: {first} to {last}."

    @property
    def verdict(self) -> str:
        """Skill or luck, for the best run, in one sentence."""
        if self.best is None:
            trades = self.table["detrended_sharpe"].notna().any()
            return f"No run {'made money after costs' if trades else 'ever trades'}, so none is best."
        best = self.table.loc[self.best].to_dict()
        tries, deflated = show_tries(self.tries, self.independent), against_the_bar(best["deflated_sharpe"])
        clauses = [
            f"the best is {self.best} ({show_p(best['p_value'])} alone)",
            f"allowing for {tries}, its {deflated}, and the test of superior predictive ability gives "
            f"{show_p(self.spa_p_value)}",
        ]
        if self.best in self.suspect:
            clauses.append("its own run found a sign of a leak or of stale prices")
        if self.best in self.permutations:
            clauses.append(permuted(self.permutations[self.best]))
        if self.overfitting is not None:
            clauses.append(f"the probability of backtest overfitting is {self.overfitting:.0%}")
        return judgement(clauses, self.skill, self.best in self.suspect)

    def ranked(self) -> pd.DataFrame:
        """The table, best first. Runs that lost money come last."""
        table = self.table.sort_values("detrended_sharpe", ascending=False, kind="stable")
        return table.iloc[np.argsort(~_is_profitable(table).to_numpy(), kind="stable")]

    def save(self, folder: str | Path) -> Path:
        """Write compare.html, with curves for the best few, and give its path."""
        words = {"title": f"Runs compared: {self.subject}", "verdict": self.verdict, "terms": self.terms}
        page = compare_page(self.returns, self.ranked(), self.differences, self.compound, self.skill, **words)
        save_files(Path(folder), {"compare.html": page})
        return Path(folder, "compare.html")


def compare(*folders: str | Path) -> Comparison:
    """Compare the latest run of each output folder, or, given one folder, all its tries.

    The best run is judged by its deflated Sharpe ratio and by Hansen's test of superior predictive ability,
    both of which allow for every try in the folders, shown or not.
    """
    if not folders:
        raise EnsembleError("name at least one output folder to compare.")
    if not all(isinstance(folder, str | PathLike) for folder in folders):
        raise EnsembleError('compare takes output folders. Write one with study.run("results/a").')
    shown: dict[str, Try] = {}
    returns: dict[Path, pd.DataFrame] = {}
    distinct: dict[tuple[str, float], Try] = {}
    paths = list({Path(folder).resolve(): Path(folder) for folder in folders}.values())
    for folder in paths:
        with reading(folder) as opened:
            if not (tries := read_tries(opened)):
                raise EnsembleError(f"{folder} holds no run. Name a folder that `ensemble run` wrote.")
            returns |= {one.path: one.returns() for one in tries}
            if len(paths) > 1:
                shown[str(folder)] = _latest(opened, tries)
            else:
                shown = {f"try {one.number}": one for one in tries}
        distinct |= {(one.variant.identity.fingerprint, one.sharpe): one for one in tries}
    subject = ", ".join(folder.resolve().name for folder in paths)
    return Comparison(shown, list(distinct.values()), returns, subject)


def _on_shared_dates(shown: Collection[Try], whole: Mapping[Path, pd.DataFrame]) -> dict[Path, pd.DataFrame]:
    first = max(whole[one.path].index[0] for one in shown)
    last = min(whole[one.path].index[-1] for one in shown)
    shared = {path: frame.loc[first:last] for path, frame in whole.items()}
    if min(len(shared[one.path]) for one in shown) < FEWEST_BARS:
        raise EnsembleError(
            f"the runs share fewer than {FEWEST_BARS} bars: one starts on {show_date(first)} and one ends on "
            f"{show_date(last)}. Compare runs over the same years, each in a folder of its own."
        )
    return shared


def _difference_errors(returns: pd.DataFrame, bars_per_year: float) -> list[float]:
    """Of each column's Sharpe ratio less the first's."""
    columns = returns.to_numpy().T
    return [difference_error(own, columns[0], bars_per_year) for own in columns]


def _is_profitable(table: pd.DataFrame) -> pd.Series:
    return (table["sharpe"] > 0) & (table["annual_return"].astype(float) > 0)


def _side_by_side(columns: Mapping[str, pd.Series]) -> pd.DataFrame:
    """A run earns nothing on a date when its market is shut."""
    return pd.concat(columns, axis=1, sort=True).fillna(0.0)


def _latest(folder: Folder, tries: Sequence[Try]) -> Try:
    record = folder.manifest.publication
    for one in tries:
        if record and one.number == record.try_number:
            return one
    raise EnsembleError(f"{folder.path}: the record of its latest run is missing. Run the study again.")


def _changes(one: Try, origin: Try) -> Changes:
    """How it differs from the first run. What was added and removed comes first, a line to a section."""
    now, then = one.variant.identity, origin.variant.identity
    before = dict(_flat(then.settings))
    changed = {key: value for key, value in _flat(now.settings) if before.get(key, value) != value}
    only_in_one: list[tuple[str, tuple[Any, ...]]] = []
    # A setting that only came with a later version is not among these.
    for place, old, new in then.changed_settings(now):
        sign, entry = ("+", new) if old is None else ("-", old)
        if len(place) == 1 and isinstance(entry, Mapping):  # A whole section is told by its parts.
            only_in_one += [(sign, (*place, name)) for name in entry]
        elif ".".join(place) not in changed and None in (old, new):
            only_in_one.append((sign, place))

    short = [f"{key}={'unset' if value is None else value}" for key, value in changed.items()]
    short += sorted(sign + ".".join(place) for sign, place in only_in_one)
    by_section: dict[str, list[str]] = defaultdict(list)
    for sign, (*section, name) in sorted(only_in_one):
        by_section[f"{'.'.join(section) or 'study'}: {'added' if sign == '+' else 'removed'}"].append(name)
    lines = [f"{what} {', '.join(names)}" for what, names in by_section.items()]
    lines += [f"{key}: {_in_words(before[key], value)}" for key, value in changed.items()]
    if short or one.variant == origin.variant:
        return Changes(short, lines)
    cause = "prices" if now.fingerprint == then.fingerprint else "code"
    return Changes([cause], [f"the same settings, with other {cause}"])


def _in_words(old: Any, new: Any) -> str:
    """A changed value. Two lists of names that share some are told by the rest.

    >>> _in_words(None, 80.0), _in_words(["trend", "skew"], ["trend", "carry"])
    ('80, in place of unset', 'added carry; removed skew')
    >>> _in_words([64, 32], [32, 32])
    '[32, 32], in place of [64, 32]'
    """
    are_lists = isinstance(old, list | tuple) and isinstance(new, list | tuple)
    if are_lists and any(isinstance(item, str) and item in old for item in new):
        added = [item for item in new if item not in old]
        removed = [item for item in old if item not in new]
        told = []
        for verb, items in (("added", added), ("removed", removed)):
            if items:
                told.append(f"{verb} {', '.join(map(_written, items))}")
        if told:
            return "; ".join(told)
    return f"{_written(new)}, in place of {_written(old)}"


def _written(value: Any) -> str:
    """As a study file has it."""
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_written, value))}]"
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float):
        return f"{value:.15g}"
    return "unset" if value is None else str(value)


def _flat(settings: Mapping[str, Any], above: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in settings.items():
        if isinstance(value, Mapping):
            yield from _flat(value, f"{above}{key}.")
        elif key != "plugins":
            yield f"{above}{key}", Path(value).name if key == "path" and isinstance(value, str) else value
