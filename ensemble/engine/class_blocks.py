"""Bets on whole asset classes: the record that they are judged by, and the blocks that weight them."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ensemble.core.arrays import Flags, Floats, Ints, blanks_as_zero, rows_of
from ensemble.core.asset_classes import class_name
from ensemble.core.window import Window
from ensemble.engine.experts import Experts
from ensemble.engine.outputs import Cells
from ensemble.engine.track import MarketTrack, Track
from ensemble.hierarchy.block import USUAL_SIZE, Fit
from ensemble.learners.class_bets import ClassBets
from ensemble.learners.class_weighted import ClassWeighted, Offer
from ensemble.trading.profit import profit_after_costs


class ClassEvidence:
    """What each expert has earned on each class's basket, fed as returns become known. Ask in order.

    It covers the experts that are `by_class`, and any other candidate of a `ClassWeighted` block. Markets
    with no class are one class together. A universe has no such bets.
    """

    def __init__(self, tracks: Sequence[Track], experts: Experts) -> None:
        self.tracks = [track for track in tracks if isinstance(track, MarketTrack)]
        self.experts = experts
        self._history = tracks[0].history
        self.names = _betting(self.tracks, experts)
        self.rows = {name: row for row, name in enumerate(self.names)}
        self.classes: dict[str, list[MarketTrack]] = {}
        """The markets of each class, if there is any bet."""
        for track in self.tracks if self.names else ():
            self.classes.setdefault(class_name(track.markets.traded.asset_class), []).append(track)

        panel = self._history.panel
        self._members = {}
        """By class, how many of its markets are live on each date."""
        for name, members in self.classes.items():
            self._members[name] = panel.is_live[:, [track.column for track in members]].sum(axis=1)
        self._gains = {name: np.zeros((len(self.names), len(panel))) for name in self.classes}
        self._squares = {name: np.zeros(len(self.names)) for name in self.classes}
        shape = (len(panel.names), len(self.names))
        self._costs = np.zeros(shape)
        """(markets, experts): what following each has cost in all."""
        self._bars = np.zeros(shape)
        """The bars on which it had an opinion."""
        self._taken = np.zeros(len(panel.names), int)
        self._refits = 0
        self._bets: dict[str, ClassBets] = {}

    def advance(self, number: int) -> None:
        """Take in all that every market knew by this refit."""
        if not self.classes:
            return
        # One refit at a time even when catching up, so that the sums are the same to the last bit.
        for refit in range(self._refits, number + 1):
            finished = self._history.finished_bars(refit, horizon=1)
            for name, members in self.classes.items():
                self._add(name, np.array([track.column for track in members]), finished)
        self._refits = number + 1

        schedule = self._history.schedule
        has_begun = schedule.shared[number] > 0
        last_known = max(schedule.complete[number], 0)
        is_trading = has_begun & self._history.panel.is_live[last_known]
        trading = {name: [one for one in own if is_trading[one.column]] for name, own in self.classes.items()}
        year = max(track.year for track in self.tracks)
        classes = max(sum(map(bool, trading.values())), 1)
        for name, members in trading.items():
            self._bets[name] = ClassBets(
                rows=self.rows,
                gains=self._gains[name][:, : schedule.starts[number]],
                squares=self._squares[name].copy(),
                believed=self._believed(members),
                year=year,
                members=max(len(members), 1),
                classes=classes,
            )

    def saved(self) -> list[Any]:
        """What it has taken in so far, as plain data."""
        return [self._refits, self._taken, self._costs, self._bars, self._squares, self._gains]

    def resume(self, saved: list[Any]) -> None:
        """Go on from where `saved` was called, on the same markets and experts."""
        self._refits, self._taken, self._costs, self._bars, self._squares, gains = saved
        known = self._history.schedule.starts[self._refits - 1]
        for name, running in self._gains.items():
            running[:, :known] = gains[name][:, :known]

    def bets_of(self, track: Track) -> ClassBets | None:
        """Those of this market's class, as they stand until the next `advance`."""
        return self._bets.get(class_name(track.markets.traded.asset_class))

    def offer(self, members: Sequence[MarketTrack], names: Sequence[str], signs: Floats) -> Offer:
        """One class's bets on these experts. `signs` is (members, names), with 0 where one is benched."""
        bets = self.bets_of(members[0])
        assert bets
        sides = np.sign(signs.sum(axis=0))
        is_user = signs * sides > 0
        cells = np.ix_(np.array([track.column for track in members]), rows_of(self.rows, names))
        costs = (self._costs[cells] * is_user).sum(axis=0)
        bars = (self._bars[cells] * is_user).sum(axis=0)
        return Offer(bets, sides, costs / np.maximum(bars, 1))

    def _believed(self, members: Sequence[MarketTrack]) -> Flags:
        """The experts that most of these markets start out trusting."""
        believers = [sum(name in track.believed for track in members) for name in self.names]
        return np.asarray(2 * np.array(believers) > len(members))

    def _add(self, asset_class: str, columns: Ints, finished: Ints) -> None:
        """The new bars of a class's markets, each up to its number of `finished` ones."""
        columns = columns[finished[columns] > self._taken[columns]]
        if not len(columns):
            return
        history = self._history
        # Each market's bars come after the one before them, which only shows the first trade.
        starts, stops = self._taken[columns], finished[columns]
        bars = np.concatenate([np.arange(start - 1, stop) for start, stop in zip(starts, stops, strict=True)])
        lengths = stops - starts + 1
        firsts = np.cumsum(lengths) - lengths
        cells = Cells(history.panel.first_cell[columns].repeat(lengths) + np.maximum(bars, 0), history.panel)
        is_new = np.ones(len(cells), bool)
        is_new[firsts] = False
        self._taken[columns] = stops

        def by_market(values: Floats | Flags) -> Floats:
            return np.add.reduceat(values, firsts, axis=1, dtype=float).T

        outputs = self.experts.comparable(self.names, cells)
        positions = np.nan_to_num(outputs.astype(float))
        returns = cells.take(history.labels(1))
        shares = (is_new & ~np.isnan(returns)) / np.maximum(self._members[asset_class][cells.rows], 1)
        for running, gains in zip(
            self._gains[asset_class], positions * np.nan_to_num(returns) * shares, strict=True
        ):
            np.add.at(running, cells.rows, gains)
        self._squares[asset_class] += by_market(positions**2 * shares).cumsum(axis=0)[-1]

        trading, holding, _ = (np.nan_to_num(cells.take(kind)) * is_new for kind in history.costs)
        self._costs[columns] -= by_market(
            profit_after_costs(positions, np.zeros(len(cells)), trading, holding)
        )
        self._bars[columns] += by_market(is_new & ~np.isnan(outputs))


def class_fits(
    learner: ClassWeighted, evidence: ClassEvidence, number: int, names: Sequence[str], turns: Floats
) -> dict[str, Fit]:
    """By market, the block's fit at this refit, on these inputs. `turns` are their `Turns.signs`.

    It needs only running sums, so it is worked out here and not handed out as a task.
    """
    signs = {}
    offers = []
    for name, members in evidence.classes.items():
        signs[name] = np.nan_to_num(turns[[track.column for track in members]]).astype(float)
        offers.append(evidence.offer(members, names, signs[name]))
    weights = learner.weigh(names, offers) if names else np.zeros((len(offers), 0))

    fits = {}
    for (name, members), offer, class_weights in zip(evidence.classes.items(), offers, weights, strict=True):
        for track, own_signs in zip(members, signs[name], strict=True):
            if window := track.windows.get(number):
                used = np.flatnonzero((own_signs * offer.sides > 0) & (class_weights > 0))
                inputs = {names[place]: float(own_signs[place]) for place in used.tolist()}
                fits[track.name] = _fit(evidence.experts, track, window, inputs, class_weights[used])
    return fits


def _betting(tracks: Sequence[Track], experts: Experts) -> list[str]:
    """The experts whose records are needed class by class."""
    weighted: set[str] = set()
    for track in tracks:
        for block in track.plan.blocks.values():
            if isinstance(block, ClassWeighted):
                weighted.update(block.components)
    is_portfolio = len(tracks) > 1
    parts = experts.components.items()
    return [name for name, one in parts if name in weighted or (one.by_class and is_portfolio)]


def _fit(
    experts: Experts, track: MarketTrack, window: Window, inputs: dict[str, float], weights: Floats
) -> Fit:
    """The weighted sum of one market's turned `inputs`. With none, the block is flat there."""
    kept = track.kept(window)
    cells = Cells(track.cells.numbers[window.start - kept : window.stop], track.history.panel)
    values = blanks_as_zero(experts.comparable(list(inputs), cells).astype(float))
    outputs = np.zeros(len(cells))
    for weight, sign, row in zip(weights, inputs.values(), values, strict=True):
        outputs += weight * sign * row
    outputs = outputs.clip(-1, 1).astype(np.float32)

    slopes = (weights * USUAL_SIZE).tolist()
    details = {
        "weights": weights[:, None].tolist(),
        "parameters": len(slopes),
        "line": [[slope, 0.0, USUAL_SIZE] for slope in slopes],
    }
    never_held_out = np.full(kept, np.nan, np.float32)
    return Fit(outputs[kept:], outputs[:kept], never_held_out, inputs, details)
