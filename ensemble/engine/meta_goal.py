"""The last stage: the meta-goal turns the votes, or the components themselves, into scores and signals."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from ensemble.core.arrays import Floats, Ints
from ensemble.core.window import Window
from ensemble.engine.experts import Experts
from ensemble.engine.outputs import Outputs
from ensemble.engine.plan import META_GOAL
from ensemble.engine.track import MarketTrack, Track
from ensemble.engine.votes import combined
from ensemble.hierarchy.block import Fit
from ensemble.hierarchy.collaboration import weighted_vote
from ensemble.trading.signals import Levels, optimised_levels, signal_codes


def apply_meta_goal(tracks: Sequence[Track], experts: Experts) -> Outputs:
    """The meta-goal's outputs. Each track keeps its fits."""
    goal = Outputs([META_GOAL], tracks[0].history.panel)
    for track in tracks:
        fits = track.fits[META_GOAL] = {}
        for number, window in track.windows.items():
            fits[number] = _mean_of_parts(track, window, experts)
            goal[META_GOAL][track.cells.index(window.start, window.stop)] = fits[number].test
    return goal


def market_signals(market: MarketTrack, goal: Outputs) -> tuple[pd.Series, list[Levels], Ints]:
    """One market's scores, each window's levels, and its signals. No opinion is a score of 0."""
    scores = np.nan_to_num(market.cells.take(goal[META_GOAL]))
    levels = []
    signals = []
    for window in market.windows.values():
        levels.append(_levels(market, scores, window))
        signals.append(signal_codes(scores[window.start : window.stop], levels[-1]))
    score = pd.Series(scores[market.first :], market.markets.index[market.first :], name="score")
    return score, levels, np.concatenate(signals)


def _mean_of_parts(track: Track, window: Window, experts: Experts) -> Fit:
    """The mean of the collaborations and of the components that are traded as they are."""
    goal = track.plan.meta_goal
    fits = {name: track.fits[name][window.number] for name in goal.collaborations or ()}
    unseen = np.full(track.kept(window), np.nan, dtype=np.float32)
    for name in goal.components:
        fits[name] = Fit(experts.at(name, track.during(window)), unseen, unseen)
    weights = np.full(len(fits), 1 / len(fits))
    working = [name for name, fit in fits.items() if not fit.failure]
    shares = {name: 1 / len(working) for name in working}
    # Clipping would make ties of the best scores, and change a stated weight.
    limit = np.inf if track.plan.execution.holds_weights else 1.0
    parts = list(fits.values())
    if len(parts) == 1 and not goal.components:
        mean = Fit(parts[0].test, parts[0].training, parts[0].validation, shares)
    else:
        mean = combined(parts, lambda outputs: weighted_vote(outputs, weights), shares, limit)
    if not working:
        return replace(mean, failure="no collaboration has a block to use, so the study stays flat")
    return mean


def _levels(market: MarketTrack, scores: Floats, window: Window) -> Levels:
    """Earlier out-of-sample scores are the validation data: no model was fitted on them."""
    goal = market.plan.meta_goal
    if not goal.optimise_levels:
        return goal.levels
    first = max(window.train_start, market.first)
    returns = market.labels(first, window, horizon=1)
    costs = market.costs(first, window.start).trading
    return optimised_levels(goal.levels, scores[first : window.start], returns, costs)
