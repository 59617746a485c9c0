"""What a reader should know before trusting a result's figures, in sentences."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import chain

import numpy as np
import pandas as pd

from ensemble.core.arrays import Flags
from ensemble.core.text import counted, listed
from ensemble.core.window import show_date
from ensemble.engine.walk import Walk
from ensemble.evidence.outcome import Outcome
from ensemble.trading.account import Book
from ensemble.trading.execution import Execution
from ensemble.trading.metrics import CLOSE_TRACKING, tracking
from ensemble.trading.orders import Order

MOST_WARNINGS = MOST_MARKETS = 3
NOTABLE_LOAN = 0.05
"""The mean loan, as a share of equity, from which free borrowing flatters a result."""
NEAR, OFTEN = 0.8, 0.25
"""A cap is worth a remark when positions are this near it this often."""


def remarks(outcome: Outcome) -> list[str]:
    """On the account, on windows spent flat and why, on failed fits, and on settings that mislead."""
    return [*account_remarks(outcome.book), *_flat(outcome), *_failed(outcome), *_misleading(outcome)]


def account_remarks(book: Book) -> list[str]:
    """On ruin, loans, capital, the target, costs, short sessions, and markets that ended or began late."""
    topics = [_ruin, _free_loan, _too_small, _never_held, _off_target, _too_costly]
    topics += [_kept_overnight, _ended_or_late]
    return list(chain.from_iterable(topic(book) for topic in topics))


def stale_markets(outcome: Outcome) -> dict[str, str]:
    """Those whose newest bar the order had to do without, each with how far behind it is."""
    today, behind = outcome.book.dates[-1].tz_localize(None), {}
    closed = _closed_out(outcome.book)
    for quality in outcome.qualities:
        ends = {problem.kind: _clock_time(problem.dates[-1]) for problem in quality.problems}
        if quality.name not in closed and ("awaited" in ends or ends.get("no_usable_bar") == today):
            gap = today - _clock_time(quality.last)
            age = counted(gap.days // 7, "week") if gap.days >= 14 else counted(gap.days, "day")
            behind[quality.name] = f"{age} behind" if gap.days > 0 else "behind"
    return behind


def on_the_order(outcome: Outcome) -> list[str]:
    """Why the order may not be the one for today: stale markets, or sealed bars."""
    if outcome.no_order:
        return [outcome.no_order]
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
    found, count = [], 0
    for data in outcome.qualities:
        count += len(data.warnings)
        late = {problem.sentence for problem in data.problems if problem.kind == "awaited"}
        found += [f"Warning: {data.name}: {warning}" for warning in data.warnings if warning not in late]
    if len(found) <= MOST_WARNINGS:
        return found
    return [*found[:MOST_WARNINGS], f"The report has all {count:,} warnings about the data."]


def on_starting(outcome: Outcome) -> str:
    """Someone who holds nothing, and trades an order's quantity, would be off by the backtest's holding."""
    bought = {"buy": 1, "none": 0, "sell": -1}
    if all(order.holding == bought[order.action] * order.quantity for order in outcome.orders):
        return ""
    return "An order follows on from the last position. If you start now, trade to the holding it names."


def on_the_holdings(orders: Sequence[Order]) -> str:
    """How many markets it holds once these orders have filled, and how many of them trade."""
    held = counted(sum(order.holding != 0 for order in orders), "market")
    return f"It holds {held}, with {counted(sum(order.quantity != 0 for order in orders), 'order')} to place."


def on_the_components(outcome: Outcome) -> list[str]:
    """Whether the user's own replaced the standard ones, helped them, or did as well alone."""
    plan = outcome.first_walk.plan
    sentences = []
    if plan.blocks and not plan.has_standard_components and outcome.live_after is None:
        sentences.append(
            "The study's `components` take the place of all the standard experts. "
            "To add to those, list yours under `extra_components`."
        )
    return sentences + [test.sentence for test in (outcome.extras, outcome.alone) if test]


def _ruin(book: Book) -> Iterator[str]:
    if book.ruin is not None:
        yield (
            f"The account was ruined on {show_date(book.ruin)}: it had lost all of its capital. Everything "
            "was sold at that close, and its figures end there."
        )


def _free_loan(book: Book) -> Iterator[str]:
    loan = np.maximum(-book.balance, 0.0)
    if book.execution.cash is None and not book.execution.loan_bps and loan.mean() > NOTABLE_LOAN:
        yield (
            f"The account borrows {loan.mean():.0%} of its equity on average, and up to {loan.max():.0%}, "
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


def _never_held(book: Book) -> Iterator[str]:
    """A portfolio may track its positions closely in all, and yet leave one market out altogether."""
    priced_out, needed = [], 0.0
    for name, ledger in book.ledgers.items():
        lots = np.abs(ledger.fraction) / ledger.forecast.lots
        is_wanted = lots > 0
        is_held = ledger.holding.to_numpy() != 0
        last_year = slice(-math.ceil(ledger.forecast.bars_per_year), None)
        # A price that has run away from the capital matters as much as one that was always out of reach.
        if is_wanted[last_year].any() and not is_held[last_year].any() and lots[last_year].max() < 1:
            priced_out.append(f"'{name}' {'in the last year' if is_held.any() else 'at all'}")
            usual = np.median(lots[last_year][is_wanted[last_year]])
            needed = max(needed, float(f"{book.execution.capital / usual:.2g}"))
    if priced_out and book.ruin is None:
        yield (
            f"One lot is more than its share of the equity, so the account did not hold "
            f"{_first_few(priced_out)}. If it can be bought in fractions, as a coin can, give it a `lot` "
            f"such as 0.001. Otherwise it takes capital of about {needed:,.0f}."
        )


def _off_target(book: Book) -> Iterator[str]:
    execution, target = book.execution, book.execution.target_volatility
    if not book.targets_volatility:
        return
    at_work = book.latest(np.abs(one.holding.to_numpy()) * one.unit_exposure for one in book.ideal.ordered)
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


def _ended_or_late(book: Book) -> Iterator[str]:
    ended = _closed_out(book) if book.ruin is None else {}
    if ended and book.execution.select:  # Markets come and go, and only those that were held matter.
        if held := {name: date for name, date in ended.items() if book.ledgers[name].holding.iloc[-1]}:
            yield (
                "A market that is held when its prices end counts as sold at its last close, which flatters "
                f"the result if it failed: {_dated(held)}."
            )
    elif ended:
        yield f"A market was closed out at the close where its prices end: {_dated(ended)}."
    if late := book.joined_late:
        yield (
            f"A base or benchmark weight stayed in cash until its market joined: {_dated(late)}. To "
            "compare like with like, set a later `walk_forward.start`."
        )


def _flat(outcome: Outcome) -> Iterator[str]:
    """A portfolio is meant to pass over markets at times, so it names only those that are flat now."""
    is_portfolio, spells, why = len(outcome.judged) > 1, [], None
    for market, walk in outcome.judged.items():
        idle = _idle_windows(walk)
        if idle.all():
            spells.append(f"in every window of '{market}'")
        elif idle[-1] or (idle.any() and not is_portfolio):
            latest = ", the latest included" if idle[-1] else ""
            spells.append(f"in {idle.sum():,} of the {len(idle):,} windows of '{market}'{latest}")
        if idle[-1] and why is None:
            why = _why_flat(walk, is_portfolio)
    if spells:
        stance = (
            "so nothing was ranked" if outcome.first_walk.plan.execution.select else "the study stayed flat"
        )
        yield f"No block had a vote, and {stance}, {_first_few(spells)}. {why or ''}".strip()


def _idle_windows(walk: Walk) -> Flags:
    """Which windows had no score because of a supervisor or a vote, and not because all fits failed."""
    numbers = [window.number for window in walk.windows]
    idle = ~np.isin(numbers, walk.window_numbers[walk.score.to_numpy() != 0])
    for place in np.flatnonzero(idle):
        fits = [walk.fits[name][place] for name in walk.plan.blocks]
        idle[place] = not all(fit.failure and fit.inputs for fit in fits)
    return idle


def _why_flat(walk: Walk, is_portfolio: bool) -> str:
    """What stopped it in the latest window: the components' supervisor, or else the blocks'."""
    plan, log = walk.plan, walk.log[walk.log["window"] == walk.windows[-1].number]
    directional = [name for name, component in plan.components.items() if component.directional]
    experts = log[(log["supervisor"] == "component") & log["part"].isin(directional)]
    if len(experts) and (experts["status"] == "benched").all():
        if (experts["code"] == "silent").all():
            return f"No component has given a forecast that varies: {listed(experts['part'])}."
        judged = experts.assign(nearness=experts["score"].abs().fillna(0.0))
        remedy = "give it `pinned: true`, or name it in `meta_goal: {components: [...]}`"
    else:
        blocks = log[(log["supervisor"] == "collaboration") & log["part"].isin(list(plan.blocks))]
        judged = blocks.assign(nearness=blocks["score"].fillna(-np.inf))[blocks["status"] != "failed"]
        remedy = "set `supervisors: {collaboration: false}` and use a plain `Vote`"
    if judged.empty:
        return ""

    is_costly = judged["code"] == "too_costly"
    best = judged.iloc[np.lexsort([judged["nearness"], is_costly])[-1]]
    figures = "" if np.isnan(best["score"]) else f" with a score of {best['score']:+z.2f}"
    if best["status"] != "benched":
        figures += ", but the vote gave it no weight"
    elif (hurdle := getattr(plan.supervisors[best["supervisor"]], "hurdle", None)) is not None:
        figures += f" against a hurdle of {hurdle:.2f}{' for all markets together' if is_portfolio else ''}"
    opening = "Nothing is worth its costs. " if is_costly.any() else ""
    nearest = f"The nearest now is '{best['part']}'{figures} ({best['reason']})."
    return f"{opening}{nearest} To trade it anyway, {remedy}."


def _failed(outcome: Outcome) -> Iterator[str]:
    """A block that was given no input had no fit to fail."""
    tried, failures = 0, Counter[tuple[str, str]]()
    for walk in outcome.judged.values():
        for name in walk.plan.blocks:
            fits = [fit for fit in walk.fits[name] if fit.inputs]
            tried += len(fits)
            failures.update((name, fit.failure) for fit in fits if fit.failure)
    for (name, why), _ in failures.most_common(1):
        yield f"{failures.total():,} of {tried:,} fits failed, most often in '{name}': {why.rstrip('.')}."


def _misleading(outcome: Outcome) -> Iterator[str]:
    """A contract of no stated size, and a volatility target that sizes nothing."""
    in_points = {name: walk for name, walk in outcome.walks.items() if walk.markets.traded.prices == "points"}
    if unsized := [name for name, walk in in_points.items() if walk.plan.execution.point_value is None]:
        yield (
            f"No `point_value` is set for {listed(unsized)}, so returns and orders take a point to be "
            "worth 1. Set the contract's, such as 50 for the E-mini S&P 500."
        )
    execution = outcome.first_walk.plan.execution
    is_changed = execution.target_volatility != Execution.model_fields["target_volatility"].default
    if is_changed and not execution.targets_volatility(len(outcome.walks)):
        remedy = "`base` sets their sizes" if execution.base else "set `sizing: volatility` for that"
        yield f"Positions are not sized to `target_volatility` of {execution.target_volatility:g}: {remedy}."


def _closed_out(book: Book) -> dict[str, pd.Timestamp]:
    return {name: one.forecast.dates[-1] for name, one in book.ledgers.items() if one.last_row is not None}


def _dated(markets: dict[str, pd.Timestamp]) -> str:
    return _first_few([f"'{name}' on {show_date(date)}" for name, date in markets.items()])


def _first_few(clauses: list[str]) -> str:
    rest = len(clauses) - MOST_MARKETS
    return "; ".join(clauses[:MOST_MARKETS]) + (f"; and {counted(rest, 'more market')}" if rest > 0 else "")


def _clock_time(date: str) -> pd.Timestamp:
    return pd.Timestamp(date).tz_localize(None)
