"""Pooled blocks: one model for all markets, trained on their rows together and purged by date."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import chain, compress
from math import ceil, isnan, nan, sqrt
from typing import Any

import numpy as np
import pandas as pd

from ensemble.core.arrays import Floats, Ints, rows_of
from ensemble.core.component import Component
from ensemble.core.errors import NUMERICAL_FAILURES, blame
from ensemble.core.past import Past
from ensemble.core.seeds import derive_seed, seeded
from ensemble.core.window import Window
from ensemble.engine.decision_log import DecisionLog
from ensemble.engine.history import LONGEST_WAIT, Schedule
from ensemble.engine.track import Track
from ensemble.hierarchy.block import Fit, TrainedBlock, TrainingSet, fit_block
from ensemble.hierarchy.supervisor import Candidates, Decision, Reason
from ensemble.learners import Context, Learner
from ensemble.learners.rows import PooledRows
from ensemble.runtime.runner import Fits
from ensemble.runtime.tasks import Arrays, Excerpt, SharedArrays, Task

LONGEST_STRIDE = 10
"""Rows are sampled once a horizon, as overlapping labels say little more, but at least this often."""
MOST_ROWS = 250_000
"""A pooled fit takes at most this many of the latest rows."""
COMPARED_ROWS = 5000
"""The latest rows that the knowledge supervisor compares candidates on."""


@dataclass(frozen=True, eq=False)
class PooledTask:
    """All that one fit of a pooled block needs, apart from the panel's rows."""

    part: str
    learner: Learner
    context: Context
    columns: Ints
    """Its inputs' columns in the panel."""
    signs: Floats
    """(markets, inputs): how each market's supervisor turned each input; NaN where it benched it."""
    horizon: int
    upcoming: Sequence[Floats]
    """By market, the inputs on the bars until the next fit, already turned."""
    span: int
    """The most bars that a market can have until then."""
    kept_from: Ints | None
    """For each market, the first bar to keep in-sample outputs for. None if the fit will not be assessed."""


class PooledPanel:
    """All markets' rows with labels of one horizon, by period and then by market.

    A period is `stride` dates, and a market's row is its first bar in the period. Each role has a column.
    """

    def __init__(self, tracks: Sequence[Track], roles: Mapping[str, int], horizon: int) -> None:
        self.tracks, self.roles, self.horizon = tracks, roles, horizon
        parts = [self._sampled(market) for market in range(len(tracks))]
        order = np.argsort(np.concatenate([part["period"] for part in parts]), kind="stable")
        arrays = {}
        for key in parts[0]:
            arrays[key] = np.concatenate([part[key] for part in parts])[order]
        self.shared = SharedArrays(arrays)

    def finished(self, number: int, since: int) -> Ints:
        """The rows from the date `since` whose labels had finished by a refit, as far as all markets knew."""
        arrays = self.shared.arrays
        known = np.array([track.history.shared[number] for track in self.tracks])
        has_finished = arrays["bar"] + self.horizon + LONGEST_WAIT < known[arrays["market"]]
        return np.flatnonzero(has_finished & (arrays["date"] >= since))[-MOST_ROWS:]

    def _sampled(self, market: int) -> Arrays:
        history, experts = self.tracks[market].history, self.tracks[market].experts
        horizon, stride = self.horizon, _stride(self.horizon)
        periods = history.rows // stride
        bars = np.flatnonzero(np.diff(periods, prepend=-1))
        inputs = np.full((len(bars), len(self.roles)), np.nan, dtype=np.float32)
        inputs[:, [self.roles[name] for name in experts.rows]] = experts.comparable[:, bars].T
        # A position is kept for `stride` bars, and its label earns over `horizon` in units of their root.
        trading, holding, _ = (np.nan_to_num(cost[bars]) * sqrt(horizon) for cost in history.costs)
        return {
            "inputs": inputs,
            "labels": history.labeller.labels(0, len(periods), horizon)[bars],
            "returns": history.labeller.labels(0, len(periods), 1)[bars],
            "trading": trading / stride,
            "holding": holding,
            "period": periods[bars],
            "date": history.rows[bars],
            "market": np.full(len(bars), market),
            "bar": bars,
        }


class PooledBlocks:
    """Chooses the pooled blocks' inputs, hands out their fits, and splits those by market and window.

    One fit may serve several refits in a row. Its inputs are chosen at the first of them, and it learns from
    what was known then. Each market still turns or benches an input window by window.
    """

    def __init__(self, tracks: Sequence[Track], schedule: Schedule) -> None:
        self.tracks, self.schedule, self.plan = tracks, schedule, tracks[0].plan
        self.log = DecisionLog(self.plan, tracks[0].history)
        """The knowledge supervisor's decisions, which are made once for all markets."""
        self.components: dict[str, Component] = {}
        for track in tracks:
            self.components |= track.plan.components
        self.columns = {name: column for column, name in enumerate(self.components)}
        """The panel's column for each role that any market has."""
        self.blocks = {
            name: self._for_all_markets(name) for name, block in self.plan.blocks.items() if block.is_pooled
        }
        self._year = max(track.history.year for track in tracks)
        self._panel = cache(partial(PooledPanel, tracks, self.columns))
        self._chosen: dict[Hashable, dict[str, int]] = {}
        """By task, its inputs in the order of the block's candidates, each with the supervisor's sign."""

    def tasks(self, number: int) -> Iterator[Task]:
        """Call it at every refit in turn, once each market's components have been judged.

        A fit goes out at the last refit that it serves, so that it knows each window's verdicts.
        """
        verdicts = self._pooled_verdicts(number) if self.blocks else {}
        for name, learner in self.blocks.items():
            served = self._served(name, number)
            if number == served.start:
                self._choose_inputs(name, number, verdicts)
            decisions = self.log.find(served.start, "knowledge", name)
            assert decisions
            for track in self.tracks:
                track.log.enter(number, decisions)
            if number == served[-1]:
                chosen = {one: sign for one in learner.components if (sign := decisions.signs.get(one))}
                self._chosen[name, served.start] = chosen
                yield self._task(name, served, chosen)

    def task_names(self, number: int) -> list[Hashable]:
        """The tasks whose results this refit needs."""
        return [(name, self._served(name, number).start) for name in self.blocks]

    def fit(self, done: Fits, market: int, name: str, window: Window) -> Fit:
        """One market's share, in one window, of the fit that serves it."""
        track, first = self.tracks[market], self._served(name, window.number).start
        result, chosen = done[name, first], self._chosen[name, first]
        kept, bars = track.history.kept(window), window.stop - window.start
        signs = _signs(track, window.number, chosen)
        inputs = {one: sign for one, sign in zip(chosen, signs, strict=True) if not isnan(sign)}
        if result["failure"] or not inputs:
            failure = result["failure"] or "none of its inputs is valid in this market"
            return replace(Fit.failed(failure, kept, bars), inputs=inputs)

        since_fit = window.start - track.history.edges[first]
        test = result["test"][market][since_fit : since_fit + bars]
        in_sample = np.full((2, kept), np.nan, dtype=np.float32)
        if kept and window.number == first:  # The bars before a later window were out of sample.
            places = result["bar"] - (window.start - kept)
            own = (result["market"] == market) & (places >= 0)
            in_sample[:, places[own]] = result["in_sample"][:, own]
        return Fit(test, in_sample[0], in_sample[1], inputs, _own_details(result["details"], signs))

    def _for_all_markets(self, name: str) -> Learner:
        """The block, with every candidate that it has in any market."""
        candidates = chain.from_iterable(track.plan.blocks[name].components for track in self.tracks)
        return self.plan.blocks[name].model_copy(update={"components": tuple(dict.fromkeys(candidates))})

    def _windows_served(self, name: str) -> int:
        return ceil((self.blocks[name].refit_bars or 1) / self.schedule.test)

    def _served(self, name: str, number: int) -> range:
        """The refits that share a fit with this one."""
        count = self._windows_served(name)
        first = number - number % count
        return range(first, min(first + count, len(self.schedule)))

    def _training_rows(self, learner: Learner, number: int) -> tuple[SharedArrays, Ints]:
        panel = self._panel(self.plan.horizon_of(learner))
        since = self.schedule.starts[number] - learner.train if learner.train else 0
        return panel.shared, panel.finished(number, since)

    def _choose_inputs(self, name: str, number: int, verdicts: Mapping[str, Decision]) -> None:
        """Consult the knowledge supervisor, on the latest rows of all markets."""
        learner = self.blocks[name]
        shared, rows = self._training_rows(learner, number)
        arrays, rows = shared.arrays, rows[-COMPARED_ROWS:]
        index = self.schedule.dates[arrays["date"][rows]]
        oldest = max((track.history for track in self.tracks), key=lambda history: history.shared[number])
        past = Past(
            markets=oldest.markets.cut(0, oldest.shared[number]),
            labels=pd.Series(arrays["labels"][rows], index),
            returns=pd.Series(arrays["returns"][rows], index),
            horizon=self.plan.horizon_of(learner),
            window=number,
            seed=0,  # The log gives each supervisor its own.
            year=self._year,
        )
        panel = Candidates(
            names=[one for one in learner.components if one in verdicts],
            index=index,
            record=arrays["inputs"][rows].T.astype(float),
            rows=self.columns,
            parts=self.components,
            verdicts=verdicts,
            owner=name,
            learner=learner,
        )
        self.log.consult("knowledge", past, panel, failures={})

    def _pooled_verdicts(self, number: int) -> dict[str, Decision]:
        """A role is valid if any market uses it, and weighs the mean of its weights in those that have it."""
        weights: dict[str, list[float]] = defaultdict(list)
        markets: Counter[str] = Counter()
        for track in self.tracks:
            if decisions := track.log.find(number, "component"):
                markets.update(decisions.signs.keys())
                for (name, sign), weight in zip(
                    decisions.signs.items(), decisions.columns["weight"], strict=True
                ):
                    if sign:
                        weights[name].append(weight)
        verdicts = {}
        for name, valid in weights.items():
            weight = sum(valid) / markets[name]
            reason = Reason.of("pooled_verdict", valid=len(valid), markets=markets[name])
            verdicts[name] = Decision(name, "used", reason, weight, weight)
        return verdicts

    def _task(self, name: str, served: range, chosen: Mapping[str, int]) -> Task:
        learner, first = self.blocks[name], served.start
        signs = np.array([_signs(track, first, chosen) for track in self.tracks])
        components = [self.components[one] for one in chosen]
        context = Context(
            seed=derive_seed(self.plan.seed, name, first),
            names=tuple(chosen),
            believed=tuple(map(self._is_believed, chosen, signs.T)),
            pinned=tuple(component.pinned and component.directional for component in components),
            directional=tuple(component.directional for component in components),
            candidates=len(learner.components),
            year=self._year,
        )
        edges = np.array([track.history.edges[first] for track in self.tracks])
        task = PooledTask(
            part=f"block '{name}', window {first}",
            learner=learner.model_copy(update={"components": ()}),
            context=context,
            columns=rows_of(self.columns, chosen),
            signs=signs,
            horizon=self.plan.horizon_of(learner),
            upcoming=[_upcoming(track, served, chosen) for track in self.tracks],
            span=self._windows_served(name) * self.schedule.test,
            kept_from=edges - self.schedule.test if self.plan.is_assessed else None,
        )
        return Task((name, first), train_pooled, (task, Excerpt(*self._training_rows(learner, first))))

    def _is_believed(self, name: str, signs: Floats) -> bool:
        """Whether most of the markets that use it take it the way round that was believed."""
        is_believed = np.array([name in track.believed for track in self.tracks])
        believers, users = (is_believed & (signs > 0)).sum(), (~np.isnan(signs)).sum()
        return bool(2 * believers > users)


def _signs(track: Track, number: int, chosen: Mapping[str, int]) -> list[float]:
    """How one market turns each input in one window: -1 if either supervisor inverts it, NaN if benched."""
    own = track.signs(number)
    return [float(min(own[one], sign)) if own.get(one) else nan for one, sign in chosen.items()]


def _upcoming(track: Track, served: range, chosen: Mapping[str, int]) -> Floats:
    """One market's inputs on all the bars that a fit serves, turned as each window's verdicts say."""
    history, experts = track.history, track.experts
    first = history.edges[served.start]
    inputs = np.full((history.edges[served.stop] - first, len(chosen)), np.nan, dtype=np.float32)
    rows = [experts.rows.get(one, 0) for one in chosen]  # One that the market lacks has the sign NaN.
    for window in filter(None, map(history.windows.get, served)):
        values = experts.comparable[rows, window.start : window.stop].T
        signs = np.array(_signs(track, window.number, chosen), dtype=np.float32)
        inputs[window.start - first : window.stop - first] = values * signs
    return inputs


def train_pooled(task: PooledTask, rows: Arrays) -> dict[str, Any]:
    """Fit one pooled block, and apply it to each market's bars until the next fit.

    It gives a `failure`, or else each market's `test` outputs, the model's `details`, and the latest
    `in_sample` outputs with the `market` and `bar` of each.
    """
    inputs = rows["inputs"][:, task.columns] * task.signs[rows["market"]]
    signs, directional = dict.fromkeys(task.context.names, 1.0), task.context.directional
    training_set = TrainingSet(inputs, rows["labels"], signs, directional, uncentred=directional)
    pool = PooledRows(
        period=rows["period"],
        market=rows["market"],
        trading=rows["trading"],
        holding=rows["holding"],
        horizon=task.horizon,
        stride=_stride(task.horizon),
        year=task.context.year,
    )
    with blame(task.part), seeded(task.context.seed):
        try:
            block = fit_block(task.learner.within(replace(task.context, pool=pool)), training_set, task.span)
            test = [_outputs(block, own, task.span) for own in task.upcoming]
            result: dict[str, Any] = {"failure": None, "test": test, "details": {}}
            if task.kept_from is not None:
                kept = rows["bar"] >= task.kept_from[rows["market"]]
                result |= {"details": block.details(), "in_sample": block.in_sample()[:, kept]}
                result |= {"market": rows["market"][kept], "bar": rows["bar"][kept]}
        except NUMERICAL_FAILURES as failure:
            return {"failure": str(failure) or type(failure).__name__}
    return result


def _outputs(block: TrainedBlock, inputs: Floats, span: int) -> Floats:
    """Always from `span` rows, so that a bar's output does not depend on how many have come after it."""
    if np.isnan(inputs).all():
        return np.full(len(inputs), np.nan)
    padded = np.full((span, inputs.shape[1]), np.nan)
    padded[: len(inputs)] = inputs
    return np.asarray(block.outputs(padded)[: len(inputs)])


def _stride(horizon: int) -> int:
    return min(horizon, LONGEST_STRIDE)


def _own_details(details: dict[str, Any], signs: Sequence[float]) -> dict[str, Any]:
    """With weights only for the inputs that this market uses, so that they line up with its fit's."""
    by_input = ("line",) if "pca" in details.get("chosen", ()) else ("line", "weights", "rbm_weights")
    tables = [key for key in by_input if len(details.get(key, ())) == len(signs)]
    is_used = [not isnan(sign) for sign in signs]
    return details | {key: list(compress(details[key], is_used)) for key in tables}
