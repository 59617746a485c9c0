"""Why a study holds nothing, or decides without some of its experts, and what to do about it.

Each piece of advice is given as the very lines to type, and the tests follow it.
"""

import json
from collections.abc import Collection, Iterator

import numpy as np
import pandas as pd

from ensemble.core.arrays import Flags
from ensemble.core.markets import PriceMode
from ensemble.core.text import a_few, first_few, listed
from ensemble.engine.plan import META_GOAL
from ensemble.engine.walk import Walk
from ensemble.evidence.outcome import Outcome
from ensemble.report.attribution import Influence
from ensemble.trading.account import Book
from ensemble.trading.costs import CHARGES, DEFAULT_COST_BPS, DEFAULT_COST_VOLATILITY
from ensemble.trading.execution import Execution

PLAIN_VOTE = "`supervisors: {collaboration: false}` and `collaboration: {vote: {type: Vote}}`"


def on_the_silent(outcome: Outcome, stale: Collection[str]) -> Iterator[str]:
    """How much of the vote has no opinion, because the markets that it reads are `stale`."""
    shares, unread = [], set[str]()
    for walk in outcome.judged.values():
        roles = walk.plan.roles
        readers = [name for name in walk.plan.components if roles[name].market in stale]
        if not readers:
            continue
        influence = Influence(walk)
        last = pd.Series(walk.outputs_of(readers, rows=slice(-1, None))[0], readers)
        silent = [name for name in last.index[last.isna()] if influence.share_now(name)]
        shares.append(sum(map(influence.share_now, silent)))
        unread.update(str(roles[name].market) for name in silent)
    if unread:
        yield (
            f"The experts that read {listed(sorted(unread))} have {np.mean(shares):.0%} of the vote, and no "
            "opinion without newer prices. Bring those up to date before you trade."
        )


def on_staying_flat(outcome: Outcome) -> Iterator[str]:
    """A portfolio is meant to pass over markets at times, so it names only those that are flat now."""
    idle = {market: _idle_windows(walk) for market, walk in outcome.judged.items()}
    flat_now = [market for market, windows in idle.items() if windows[-1]]
    too_costly = _kept_out_by_costs(outcome.book)
    if too_costly:
        first = outcome.book.ledgers[next(iter(too_costly))].forecast
        spells = first_few([f"'{name}' on {share:.0%}" for name, share in too_costly.items()])
        yield (
            "The forecast was not worth its costs, so the study stayed flat on most of the bars on which it "
            f"had one: {spells}. {_check_the_costs(first.execution, first.market.prices)}"
        )

    is_portfolio = len(outcome.walks) > 1
    named = flat_now if is_portfolio else [market for market, windows in idle.items() if windows.any()]
    if not named:
        return
    when = _windows_in_words(idle[named[0]], named[0])
    if len(named) > 1:
        when = f"in the latest window of {a_few(named)}"
    stance = "so nothing was ranked" if outcome.book.execution.select else "and the study stayed flat"
    sentences = [f"No block had a vote, {stance}, {when}."]
    if flat_now:
        # Advice that changes every market is no answer to a few that are passed over.
        with_advice = len(flat_now) > len(idle) / 2 and flat_now[0] not in too_costly
        sentences += _why_flat(outcome.judged[flat_now[0]], is_portfolio, with_advice)
    yield " ".join(sentences)


def _windows_in_words(idle: Flags, market: str) -> str:
    if idle.all():
        return f"in every window of '{market}'"
    latest = ", the latest included" if idle[-1] else ""
    return f"in {idle.sum():,} of the {len(idle):,} windows of '{market}'{latest}"


def _kept_out_by_costs(book: Book) -> dict[str, float]:
    """The markets whose no-trade band kept out most of their forecasts, each with that share."""
    shares: dict[str, float] = {}
    for name, ledger in book.ledgers.items():
        views = np.abs(ledger.conviction)
        stayed_out = np.count_nonzero((views != 0) & (ledger.band >= views) & (ledger.positions == 0))
        if stayed_out > np.count_nonzero(views) / 2:
            shares[name] = stayed_out / np.count_nonzero(views)
    return shares


def _check_the_costs(execution: Execution, prices: PriceMode) -> str:
    stated = [f"`{name}: {amount:g}`" for name, amount in execution.stated().items() if name in CHARGES]
    if not stated:
        return f"Its cost is taken to be {execution.describe_costs(prices)}. State yours, if that is less."
    usual = f"cost_bps: {DEFAULT_COST_BPS:g}"
    if prices == "points":
        usual = f"cost_volatility: {DEFAULT_COST_VOLATILITY:g}"
    return f"Check {' and '.join(stated)}: a liquid market costs about `{usual}`."


def _idle_windows(walk: Walk) -> Flags:
    """The windows in which no block had a vote, other than those in which every fit failed."""
    plan = walk.plan
    idle = np.zeros(len(walk.windows), bool)
    if plan.meta_goal.components:
        return idle
    for place, goal in enumerate(walk.fits[META_GOAL]):
        has_vote = any(any(walk.fits[vote][place].inputs.values()) for vote in goal.inputs)
        fits = [walk.fits[name][place] for name in plan.blocks]
        idle[place] = not has_vote and not all(fit.failure and fit.inputs for fit in fits)
    return idle


def _why_flat(walk: Walk, is_portfolio: bool, with_advice: bool) -> Iterator[str]:
    """What stopped it in the latest window: the components' supervisor, or else the blocks'."""
    plan, log = walk.plan, walk.log(walk.windows[-1:])
    directional = [name for name, component in plan.components.items() if component.directional]
    experts = log[(log["supervisor"] == "component") & log["part"].isin(directional)]
    if len(experts) and (experts["code"] == "silent").all():
        yield f"No component has given a forecast that varies: {listed(experts['part'])}."
        return
    are_all_benched = len(experts) and (experts["status"] == "benched").all()
    if are_all_benched:
        judged = experts[experts["code"] != "silent"]
    else:
        is_block = (log["supervisor"] == "collaboration") & log["part"].isin(list(plan.blocks))
        judged = log[is_block & (log["status"] != "failed")]
    if judged.empty:
        return

    if (judged["code"] == "too_costly").any():
        yield "Nothing is worth its costs."
        if with_advice:
            yield _check_the_costs(plan.execution, walk.markets.traded.prices)
        return
    # An expert that is reliably wrong would be let in too, in reverse.
    nearness = judged["score"].abs() if are_all_benched else judged["score"]
    yield _nearest(walk, judged.iloc[int(np.argmax(nearness.fillna(-np.inf)))], is_portfolio)
    if with_advice and are_all_benched:
        best = judged["part"].iloc[int(np.argmax(judged["score"].fillna(-np.inf)))]
        yield f"To trade the best one as it is, set `meta_goal: {{components: [{json.dumps(best)}]}}`."
    elif with_advice:
        yield f"To trade the blocks anyway, set {PLAIN_VOTE}."


def _nearest(walk: Walk, decision: pd.Series, is_portfolio: bool) -> str:
    figures = "" if np.isnan(decision["score"]) else f" with a score of {decision['score']:+z.2f}"
    hurdle = getattr(walk.plan.supervisors[decision["supervisor"]], "hurdle", None)
    if decision["status"] != "benched":
        figures += ", but the vote gave it no weight"
    elif hurdle is not None:
        figures += f" against a hurdle of {hurdle:.2f}{' for all markets together' if is_portfolio else ''}"
    return f"The nearest now is '{decision['part']}'{figures} ({decision['reason']})."
