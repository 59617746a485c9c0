"""What a reader should know before trusting a result's figures, in sentences."""

from collections import Counter
from collections.abc import Iterator

import numpy as np
import pandas as pd

from ensemble.core.text import counted, listed
from ensemble.core.window import show_date
from ensemble.engine.walk import Walk
from ensemble.evidence.outcome import Outcome
from ensemble.trading.account import Book
from ensemble.trading.execution import Execution
from ensemble.trading.metrics import CLOSE_TRACKING, tracking

MOST_WARNINGS = MOST_MARKETS = 3
NOTABLE_LOAN = 0.05
# A cap is worth a remark when positions are this near it this often.
NEAR, OFTEN = 0.8, 0.25


def remarks(outcome: Outcome) -> list[str]:
    """On the account, on windows spent flat and why, on failed fits, and on settings that mislead."""
    topics = (_flat, _failed, _unsized, _unused_target)
    return [*account_remarks(outcome.book), *(remark for topic in topics for remark in topic(outcome))]


def account_remarks(book: Book) -> list[str]:
    """On ruin, loans, capital, the target, costs, short sessions, and markets that ended or began late."""
    topics = (_ruin, _free_loan, _too_small, _off_target, _too_costly, _kept_overnight, _ended, _joined_late)
    return [remark for topic in topics for remark in topic(book)]


def stale_markets(outcome: Outcome) -> dict[str, str]:
    """Those whose newest bar the order had to do without, each with how far behind it is."""
    today, behind = outcome.book.dates[-1].tz_localize(None), {}
    closed = {name for name, ledger in outcome.book.ledgers.items() if ledger.last_row is not None}
    for quality in (one for one in outcome.qualities if one.name not in closed):
        ends = {problem.kind: _clock_time(problem.dates[-1]) for problem in quality.problems}
        if "awaited" in ends or ends.get("no_usable_bar") == today:
            gap = today - _clock_time(quality.last)
            age = counted(gap.days // 7, "week") if gap.days >= 14 else counted(gap.days, "day")
            behind[quality.name] = f"{age} behind" if gap.days > 0 else "behind"
    return behind


def on_the_order(outcome: Outcome) -> list[str]:
    """Why the order may not be the one for today: stale markets, or sealed bars."""
    ends, sentences = {quality.name: quality.last for quality in outcome.qualities}, []
    if stale := stale_markets(outcome):
        each = [f"'{name}' ends on {ends[name]}, {age}" for name, age in stale.items()]
        sentences.append(f"Decided without the newest bars: {_first_few(each)}.")
    walk_forward = outcome.first_walk.plan.walk_forward
    if walk_forward.holdout and not outcome.revealed:
        sentences.append(
            f"This is not today's order: bars from {walk_forward.holdout} are sealed until `run --reveal`."
        )
    elif walk_forward.end:
        sentences.append(f"This is not today's order: the study ignores bars after {walk_forward.end}.")
    return sentences


def data_warnings(outcome: Outcome) -> list[str]:
    """The first few, for where the report's full list has no room. A late bar is told beside the order."""
    problems = [(one.name, problem) for one in outcome.qualities for problem in one.problems]
    found = [f"Warning: {name}: {one.sentence}" for name, one in problems if one.kind != "awaited"]
    if len(found) <= MOST_WARNINGS:
        return found
    return [*found[:MOST_WARNINGS], f"The report has all {len(problems):,} warnings about the data."]


def on_starting(outcome: Outcome) -> str:
    """Someone who holds nothing, and trades an order's quantity, would be off by the backtest's holding."""
    bought = {"buy": 1, "none": 0, "sell": -1}
    if all(order.holding == bought[order.action] * order.quantity for order in outcome.orders):
        return ""
    return "An order follows on from the last position. If you start now, trade to the holding it names."


def _ruin(book: Book) -> Iterator[str]:
    if book.ruin is not None:
        yield (
            f"The account was ruined on {show_date(book.ruin)}: it had lost all of its capital. Everything "
            "was sold at that close, and its figures end there."
        )
    elif (is_spent := np.cumsum(book.net) <= -1).any():
        yield (
            f"By {show_date(book.dates[int(is_spent.argmax())])} these orders had lost all of the capital. "
            "The equity curve survives only because it compounds, as if you had sized down with each loss."
        )


def _free_loan(book: Book) -> Iterator[str]:
    loan = np.maximum(-book.balance, 0.0)
    if book.execution.cash is None and not book.execution.loan_bps and loan.mean() > NOTABLE_LOAN:
        yield (
            f"The account borrows {loan.mean():.0%} of its capital on average, and up to {loan.max():.0%}, "
            "free of interest. Set `cash` to charge it, or `max_exposure: 1` to borrow nothing."
        )


def _kept_overnight(book: Book) -> Iterator[str]:
    session = book.execution.session
    if session is None or not session.flat:
        return
    durations = book.trades["exit_date"] - book.trades["entry_date"]
    if kept := int((durations > pd.Timedelta(minutes=session.minutes)).sum()):
        yield (
            f"{counted(kept, 'trade')} outlasted the session, because the day's bars ended before it did. "
            "Where those were early closes, state the market's `calendar`."
        )


def _too_small(book: Book) -> Iterator[str]:
    figures = tracking(book)
    needed, capital = figures["capital_needed"] or 0.0, book.execution.capital
    if book.ruin is not None or needed <= capital or (figures["tracking_error"] or 0.0) <= CLOSE_TRACKING:
        return
    if figures["correlation"] is None:
        outcome = "buys no whole lot, so the account never traded"
    else:
        outcome = (
            f"buys few whole lots: the returns correlate {figures['correlation']:.2f} with those of "
            f"fractions, at {figures['volatility_ratio']:.0%} of their volatility"
        )
    yield (
        f"Capital of {capital:,.0f} {outcome}. Tracking the positions closely takes about {needed:,.0f}, "
        "or smaller lots."
    )


def _off_target(book: Book) -> Iterator[str]:
    execution, target = book.execution, book.execution.target_volatility
    if not execution.targets_volatility(len(book.ledgers)):
        return
    at_work = book.latest([np.abs(ledger.fraction) * ledger.unit_exposure for ledger in book.ordered])
    at_cap = (at_work.sum(axis=1) > NEAR * execution.max_exposure).mean()
    volatility = book.ideal.excess.std() * np.sqrt(book.bars_per_year)
    if at_cap > OFTEN and volatility < NEAR * target:
        yield (
            f"The positions reached the `max_exposure` of {execution.max_exposure:g} on {at_cap:.0%} of the "
            f"bars, and ran at {volatility:.1%} volatility against the target of {target:.1%}."
        )


def _too_costly(book: Book) -> Iterator[str]:
    spells = []
    for name, ledger in book.ledgers.items():
        has_view = ledger.conviction != 0
        stayed_out = has_view & (ledger.band >= np.abs(ledger.conviction)) & (ledger.position == 0)
        if stayed_out.sum() > has_view.sum() / 2:
            spells.append(f"'{name}' on {stayed_out.sum() / has_view.sum():.0%}")
    if spells:
        yield (
            "The forecast was not worth its costs, so the study stayed flat on most of the bars on which it "
            f"had one: {_first_few(spells)}."
        )


def _ended(book: Book) -> Iterator[str]:
    ended = {name: one.forecast.dates[-1] for name, one in book.ledgers.items() if one.last_row is not None}
    if ended and book.ruin is None:
        each = [f"'{name}' on {show_date(date)}" for name, date in ended.items()]
        yield f"A market was closed out at the close where its prices end: {_first_few(each)}."


def _joined_late(book: Book) -> Iterator[str]:
    if each := [f"'{name}' on {show_date(date)}" for name, date in book.joined_late.items()]:
        yield (
            f"A base or benchmark weight stayed in cash until its market joined: {_first_few(each)}. To "
            "compare like with like, set a later `walk_forward.start`."
        )


def _flat(outcome: Outcome) -> Iterator[str]:
    """A portfolio is meant to pass over markets at times, so it names only those that are flat now."""
    idle = {market: _idle_windows(walk) for market, walk in outcome.walks.items()}
    idle_now = [market for market, walk in outcome.walks.items() if walk.windows[-1].number in idle[market]]
    spells = []
    for market in idle_now if len(idle) > 1 else filter(idle.get, idle):
        count, total = len(idle[market]), len(outcome.walks[market].windows)
        latest = ", the latest included" if market in idle_now else ""
        some = f"in {count:,} of the {total:,} windows of '{market}'{latest}"
        spells.append(some if count < total else f"in every window of '{market}'")
    if spells:
        why = _why_flat(outcome.walks[idle_now[0]], len(idle) > 1) if idle_now else ""
        yield f"No block had a vote, and the study stayed flat, {_first_few(spells)}. {why}".strip()


def _idle_windows(walk: Walk) -> set[int]:
    """Those with no score because of a supervisor or a vote, and not because fits failed."""
    plan = walk.plan
    scored = set(walk.window_numbers[np.flatnonzero(walk.score)].tolist())
    return {
        window.number
        for place, window in enumerate(walk.windows)
        if plan.blocks
        and window.number not in scored
        and not all(walk.fits[name][place].failure and walk.fits[name][place].inputs for name in plan.blocks)
    }


def _why_flat(walk: Walk, is_portfolio: bool) -> str:
    """The candidate that came nearest in the latest window, with its score and the hurdle."""
    plan, log = walk.plan, walk.log[walk.log["window"] == walk.windows[-1].number]
    calls = [name for name, component in plan.components.items() if component.directional]
    judged = log[(log["supervisor"] == "component") & log["part"].isin(calls)]
    level, remedy = "component", "give it `pinned: true`, or name it in `meta_goal: {components: [...]}`"
    if (judged["status"] != "benched").any() or judged.empty:
        level, remedy = "collaboration", "set `supervisors: {collaboration: false}` and use a plain `Vote`"
        judged = log[(log["supervisor"] == level) & log["part"].isin(list(plan.blocks))]
        judged = judged[judged["status"] != "failed"]
    elif (judged["code"] == "silent").all():
        return f"No component has given a call that varies: {listed(judged['part'])}."
    if judged.empty:
        return ""
    is_costly, scores = judged["code"] == "too_costly", judged["score"].fillna(-np.inf)
    nearness = judged["score"].abs().fillna(0.0) if level == "component" else scores
    best = judged.iloc[np.lexsort([nearness, is_costly])[-1]]
    opening = "Nothing is worth its costs. " if is_costly.any() else ""
    figures = "" if np.isnan(best["score"]) else f" with a score of {best['score']:+z.2f}"
    if best["status"] != "benched":
        figures += ", but the vote gave it no weight"
    elif (hurdle := getattr(plan.supervisors[level], "hurdle", None)) is not None:
        figures += f" against a hurdle of {hurdle:.2f}{' for all markets together' if is_portfolio else ''}"
    nearest = f"The nearest now is '{best['part']}'{figures} ({best['reason']})."
    return f"{opening}{nearest} To trade it anyway, {remedy}."


def _first_few(clauses: list[str]) -> str:
    rest = len(clauses) - MOST_MARKETS
    return "; ".join(clauses[:MOST_MARKETS]) + (f"; and {counted(rest, 'more market')}" if rest > 0 else "")


def _clock_time(date: str) -> pd.Timestamp:
    return pd.Timestamp(date).tz_localize(None)


def _failed(outcome: Outcome) -> Iterator[str]:
    """A block that was given no input had no fit to fail."""
    walks = outcome.walks.values()
    fits = [(name, fit) for w in walks for name in w.plan.blocks for fit in w.fits[name] if fit.inputs]
    if failures := Counter((name, fit.failure) for name, fit in fits if fit.failure):
        [((name, why), _)] = failures.most_common(1)
        yield f"{failures.total():,} of {len(fits):,} fits failed, most often in '{name}': {why.rstrip('.')}."


def _unused_target(outcome: Outcome) -> Iterator[str]:
    execution = outcome.first_walk.plan.execution
    is_changed = execution.target_volatility != Execution.model_fields["target_volatility"].default
    if is_changed and not execution.targets_volatility(len(outcome.walks)):
        remedy = "`base` sets their sizes" if execution.base else "set `sizing: volatility` for that"
        yield f"Positions are not sized to `target_volatility` of {execution.target_volatility:g}: {remedy}."


def _unsized(outcome: Outcome) -> Iterator[str]:
    unsized = [
        market
        for market, walk in outcome.walks.items()
        if walk.markets.traded.prices == "points" and walk.plan.execution.point_value is None
    ]
    if unsized:
        yield (
            f"No `point_value` is set for {listed(unsized)}, so returns and orders take a point to be "
            "worth 1. Set the contract's, such as 50 for the E-mini S&P 500."
        )
