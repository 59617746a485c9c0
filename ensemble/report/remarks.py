"""What a reader should know before trusting a result's figures, in sentences."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import chain

import numpy as np
import pandas as pd

from ensemble.core.text import a_few, counted, first_few, listed
from ensemble.core.window import show_date
from ensemble.evidence.outcome import Outcome
from ensemble.report.capital import priced_out
from ensemble.report.flat import on_staying_flat, on_the_silent
from ensemble.trading.account import Book
from ensemble.trading.execution import Execution
from ensemble.trading.metrics import CLOSE_TRACKING, tracking
from ensemble.trading.orders import Order

MOST_WARNINGS = 3
NOTABLE_LOAN = 0.05
"""The mean loan, as a share of equity, from which free borrowing flatters a result."""
NEAR, OFTEN = 0.8, 0.25
"""A cap is worth a remark when positions are this near it this often."""
IDLE = 0.1
"""A study that runs at less than this share of its target lacks forecasts, and not capital."""
SIZED = {
    "half": "with gains above the capital of {capital:,.0f} taken out as they came. "
    "That leaves equity of {equity:,.0f}",
    "full": "from capital of {capital:,.0f}, with all gains kept in. The equity is now {equity:,.0f}",
    "none": "always sized on capital of {capital:,.0f}",
}
"""By `compounding`."""


def remarks(outcome: Outcome) -> list[str]:
    """On windows spent flat and why, and then `on_the_record`."""
    return [*on_staying_flat(outcome), *on_the_record(outcome)]


def on_the_record(outcome: Outcome) -> list[str]:
    """On the account, on failed fits, and on settings that mislead."""
    return [*account_remarks(outcome.book), *_failed(outcome), *_misleading(outcome)]


def gist(outcome: Outcome) -> str:
    """The verdict in a few words, for whoever reads no further than the order."""
    if outcome.is_suspect:
        return "Its record is suspect."
    if not outcome.skill:
        return "Its record does not show skill."
    if outcome.is_much_worse_lately:
        return "Its record shows probable skill, but is much worse lately."
    return "Its record shows probable skill."


def account_remarks(book: Book) -> list[str]:
    """On ruin, loans, capital, the target, short sessions, and markets that ended or began late."""
    is_idle = book.targets_volatility and _ideal_volatility(book) < IDLE * book.execution.target_volatility
    on_capital = [] if is_idle else [_too_small, _never_held]
    topics = [_ruin, _free_loan, *on_capital, _off_target, _kept_overnight, _ended_or_late]
    return list(chain.from_iterable(topic(book) for topic in topics))


def is_current(outcome: Outcome) -> bool:
    """Whether the study went on to the last of its prices, so that its orders are ones to place."""
    walk_forward = outcome.first_walk.plan.walk_forward
    return not walk_forward.end and (not walk_forward.holdout or outcome.revealed is not None)


def stale_markets(outcome: Outcome) -> dict[str, str]:
    """Those whose newest bar the order had to do without, each with the date of its last."""
    today, closed = outcome.book.dates[-1].tz_localize(None), _closed_out(outcome.book)
    ends = {}
    for quality in outcome.qualities:
        for problem in quality.problems:
            is_unusable = problem.kind == "no_usable_bar" and _clock_time(problem.dates[-1]) == today
            if (is_unusable or problem.kind == "awaited") and problem.market not in closed:
                # A universe's one account of its data has the problems of all its markets.
                own = outcome.first_walk.panel.markets.get(problem.market)
                ends[problem.market] = quality.last if own is None else show_date(own.index[-1])
    return ends


def how_far_behind(outcome: Outcome, last: str) -> str:
    """How long before the account's last bar a market's came, as in `10 weeks behind`."""
    days = (outcome.book.dates[-1].tz_localize(None) - _clock_time(last)).days
    if days < 1:
        return "less than a day behind"
    return f"{counted(days // 7, 'week') if days >= 14 else counted(days, 'day')} behind"


def on_the_order(outcome: Outcome) -> list[str]:
    """Why there is no order for today, or why it may be wrong: sealed bars, or stale markets."""
    if outcome.no_order:
        return [outcome.no_order]
    walk_forward = outcome.first_walk.plan.walk_forward
    if walk_forward.holdout and not outcome.revealed:
        return [f"No order for today: bars from {walk_forward.holdout} are sealed until `run --reveal`."]
    if walk_forward.end:
        return [f"No order for today: the study ignores bars after {walk_forward.end}."]
    stale = stale_markets(outcome)
    if not stale:
        return []
    by_date: dict[str, list[str]] = defaultdict(list)
    for name, last in sorted(stale.items(), key=lambda market: market[1]):
        by_date[last].append(name)
    each = []
    for last, names in by_date.items():
        verb = "ends" if len(names) == 1 else "end"
        each.append(f"{a_few(names)} {verb} on {last}, {how_far_behind(outcome, last)}")
    if len(each) > MOST_WARNINGS:
        each[MOST_WARNINGS:] = [f"and others are behind too, {len(stale):,} in all"]
    return [
        " ".join([f"Decided without the newest bars: {'; '.join(each)}.", *on_the_silent(outcome, stale)])
    ]


def data_warnings(outcome: Outcome) -> list[str]:
    """The first few, for where the report's full list has no room. A late bar is told beside the order."""
    twins: list[str] = []
    others: list[str] = []
    for data in outcome.qualities:
        kinds = {problem.sentence: problem.kind for problem in data.problems}
        for warning in data.warnings:
            if kinds.get(warning) != "awaited":
                (twins if kinds.get(warning) == "twin" else others).append(f"Warning: {data.name}: {warning}")
    found = twins + others
    if len(found) <= MOST_WARNINGS:
        return found
    count = sum(len(data.warnings) for data in outcome.qualities)
    return [*(twins[:MOST_WARNINGS] or others[:1]), f"The report has all {count:,} warnings about the data."]


def on_starting(outcome: Outcome) -> str:
    """Someone who holds nothing, and trades an order's quantity, would be off by the backtest's holding."""
    bought = {"buy": 1, "none": 0, "sell": -1}
    if not is_current(outcome) or all(
        order.holding == bought[order.action] * order.quantity for order in outcome.orders
    ):
        return ""
    return "An order follows on from the last position. If you start now, trade to the holding it names."


def on_the_holdings(orders: Sequence[Order]) -> str:
    """How many markets it holds once these orders have filled, and how many of them trade."""
    held = counted(sum(order.holding != 0 for order in orders), "market")
    to_place = sum(order.quantity != 0 for order in orders)
    return f"It holds {held}, with {counted(to_place, 'order') if to_place else 'no order'} to place."


def on_the_money(outcome: Outcome) -> str:
    """What following the orders made. Returns alone do not say, since their curve keeps all gains in."""
    account = outcome.summary["account"]
    made = f"{account['profit']:+z,.0f} {account['currency'] or ''}".strip()
    return f"Following the orders made {made}, {SIZED[account['compounding']].format(**account)}."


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
    left_out = [market for market in priced_out(book) if market.is_left_out]
    if not left_out:
        return
    spells = [f"'{one.name}' {f'since {one.last_held}' if one.last_held else 'at all'}" for one in left_out]
    needed = max(market.capital_needed for market in left_out)
    smaller = "or a smaller contract"
    if not all(book.ledgers[market.name].forecast.instrument.is_contract for market in left_out):
        smaller = "or a `lot` such as 0.001 where it can be bought in fractions"
    yield (
        f"One lot is more than its share of the equity, so the account has not held {first_few(spells)}. "
        f"That takes capital of about {needed:,.0f}, {smaller}."
    )


def _off_target(book: Book) -> Iterator[str]:
    execution, target = book.execution, book.execution.target_volatility
    if not book.targets_volatility:
        return
    at_work = book.latest(np.abs(one.holding.to_numpy()) * one.unit_exposure for one in book.ideal.ordered)
    at_cap = (at_work.sum(axis=1) > NEAR * execution.max_exposure).mean()
    volatility = _ideal_volatility(book)
    if at_cap > OFTEN and volatility < NEAR * target:
        yield (
            f"The positions reached the `max_exposure` of {execution.max_exposure:g} on {at_cap:.0%} of the "
            f"bars, and ran at {volatility:.1%} volatility against the target of {target:.1%}."
        )


def _ideal_volatility(book: Book) -> float:
    """A year's, had it held fractions of a lot."""
    return float(book.ideal.excess.std() * np.sqrt(book.bars_per_year))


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
            f"compare like with like, set `walk_forward: {{start: {max(late.values()):%Y-%m-%d}}}`."
        )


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
    return first_few([f"'{name}' on {show_date(date)}" for name, date in markets.items()])


def _clock_time(date: str) -> pd.Timestamp:
    return pd.Timestamp(date).tz_localize(None)
