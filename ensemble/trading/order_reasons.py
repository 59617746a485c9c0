"""An order in words: what to do, and why."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from ensemble.core.window import show_date
from ensemble.trading.account import Book
from ensemble.trading.ledger import Ledger
from ensemble.trading.limits import limit_in_words
from ensemble.trading.lots import LOT_DECIMALS
from ensemble.trading.moves import FILL_WORDS
from ensemble.trading.orders import Order, as_count
from ensemble.trading.rolls import Rolls
from ensemble.trading.signals import Signal
from ensemble.trading.state import State
from ensemble.trading.step import HOLDING

ROLL_NOTICE = pd.Timedelta(days=14)
"""An order mentions a roll that is planned within so long."""
ROUGH = 0.1
"""A holding further than this share from its position is pointed out."""


def worded(order: Order, reasons: Iterable[str]) -> Order:
    """With its sentence: what to do, and then the reasons."""
    stance = f"{_side(order.holding)} {_amount(order.holding, order.unit)}" if order.holding else "flat"
    instruction = f"No order for {order.name}: stay {stance}."
    if order.quantity:
        trade = f"{order.action.title()} {_amount(order.quantity, order.unit)} of {order.name}"
        instruction = f"{trade} at {FILL_WORDS[order.fill]}, to be {stance}."
    return replace(order, sentence=" ".join([instruction, *reasons]))


def on_the_roll(net: Order, left: Sequence[str]) -> str:
    """For the month that takes over from those that are `left`. `net` is the market's order over them all."""
    change = round(net.holding - net.start, LOT_DECIMALS)
    netted = f", with today's {'purchase' if change > 0 else 'sale'} of {as_count(abs(change)):,} netted in"
    return f"This is the roll from {' and '.join(left)}{netted if change else ''}."


def on_the_coming_roll(order: Order, rolls: Rolls) -> Iterator[str]:
    """Where a holding is soon to be rolled."""
    if (
        order.holding
        and order.next_roll
        and pd.Timestamp(order.next_roll) - rolls.market.index[-1] <= ROLL_NOTICE
    ):
        yield f"It is to roll into {order.next_contract or 'a later month'} on {order.next_roll}."


def on_leaving(month: str, rolls: Rolls, is_replaced: bool) -> Iterator[str]:
    """Why a month is closed. It `is_replaced` if the study's own month is to be held."""
    own = rolls.contracts[-1]
    if rolls.is_ordered[-1] and month == rolls.contracts[-2]:
        yield f"It rolls into {own}." if is_replaced else "That month is to be left today."
    elif month > own:
        yield f"The study holds {own}, and not yet this month."
    else:
        yield f"That month should have been left: the study holds {own}."
        if month <= show_date(rolls.market.index[-1])[:7]:
            yield "It may be in delivery, or have expired. Ask your broker if the order is refused."


def reasons_for(order: Order, book: Book, state: State) -> Iterator[str]:
    """Whatever its signal, position and holding would leave unexplained."""
    name = order.market
    ledger = book.ledgers[name]
    if state.ruin is not None:
        yield f"The account was ruined on {show_date(state.ruin)}, and trades no more."
        return
    if ledger.last_row is not None:
        yield f"Its prices ended on {show_date(ledger.forecast.dates[-1])}, so it is closed out."
        return
    if ledger.forecast.rolls and ledger.forecast.rolls.is_overdue[-1]:
        yield "Its roll is overdue, and no later month has prices, so it holds nothing until one has."
        return
    stake = state.stakes[book.quotes.panel.columns[name]]
    if stake["is_stuck"] and stake["unfilled"]:
        if ledger.forecast.dates[-1] < book.dates[-1]:
            yield f"It has no bar for {show_date(book.dates[-1])}, so the order is taken to be waiting."
        else:
            yield "Its last bar could not be traded. Orders for it are taken to wait until one can."
    if order.limit:
        yield limit_in_words(order.limit, ledger.forecast, float(stake["count"]) * ledger.forecast.real_units)
    is_held_back = stake["limit"] >= HOLDING or stake["is_behind"]
    if book.execution.select:
        yield from _on_the_selection(order, book)
    elif order.stopped:
        yield "The stop was reached."
    elif is_held_back:
        pass
    elif not ledger.may_trade[-1]:
        yield from _on_waiting(ledger)
    elif order.quantity and _is_only_recounted(ledger):
        yield "The position is unchanged, and the holding is counted again at today's prices."
    elif book.execution.sizing == "weights":
        yield from _on_the_weight(ledger, order)
    elif book.base:
        yield from _on_the_tilt(ledger, book.base.ledgers[name])
    else:
        yield from _on_the_signal(ledger, order)
    fraction = float(stake["count"]) * ledger.forecast.real_units
    if not is_held_back:
        yield from _on_the_rounding(order, ledger.forecast.lot, fraction, alone=len(book.ledgers) == 1)
    if order.stop is not None:
        beyond = "below" if ledger.conviction[-1] > 0 else "above"
        yield f"{'The tilt ends' if book.base else 'Exit'} after a close at or {beyond} {order.stop:,.7g}."


def _is_only_recounted(ledger: Ledger) -> bool:
    position, holding = ledger.position.to_numpy(), ledger.holding.to_numpy()
    return len(position) > 1 and position[-1] == position[-2] and holding[-1] != holding[-2]


def _on_waiting(ledger: Ledger) -> Iterator[str]:
    execution, position = ledger.forecast.execution, ledger.position.iloc[-1]
    occasion = f"{execution.rebalance} rebalancing" if execution.rebalance else "session"
    yield f"It does not follow the score until the next {occasion}."
    weight = ledger.fraction[-1] / ledger.units_per_position[-1]
    if abs(weight - position) > ROUGH / 2 * abs(position):
        yield f"Prices have moved its weight from {position:.1%} to {weight:.1%}."


def _on_the_selection(order: Order, book: Book) -> Iterator[str]:
    """Why it is bought, kept or sold. Most markets are none of these, and get no sentence."""
    column, day = book.quotes.panel.columns[order.market], book.targets.days[-1]
    target = book.targets.today[column]
    side = _side(order.position or order.start)
    if not order.position and not order.start:
        return
    if not target["is_member"]:
        yield "It is no longer a member."
        return
    rank, places, keep = target[f"{side}_rank"], day[f"{side}_places"], day[f"{side}_keep"]
    end = "best" if side == "long" else "worst"
    when = f" at the last {book.execution.rebalance} ranking" if book.execution.rebalance else ""
    ranking = f"It was number {rank:,} from the {'top' if side == 'long' else 'bottom'}{when}"
    is_kept = order.position * order.start > 0

    if is_kept and (not target["may_swap"] or book.state.stakes["is_stuck"][column]):
        yield "It keeps its place until it can be traded."
    elif not rank:
        yield f"It has no score that ranks it among the {end}."
    elif not order.position and rank > keep:
        yield f"{ranking}, and only the {end} {keep:,} are kept."
    elif not order.position:
        yield f"{ranking}, and others fill the {places:,} places."
    elif is_kept and rank > places:
        yield f"{ranking}, and is kept while it is among the {end} {max(keep, rank):,}."
    else:
        place = "the one place" if places == 1 else f"one of {places:,} equal places"
        yield f"{ranking}, and has {place}."
    if is_kept and order.quantity and not order.limit:
        yield "The order restores its weight."


def _on_the_weight(ledger: Ledger, order: Order) -> Iterator[str]:
    score = float(ledger.forecast.score.iloc[-1])
    if not score or np.isnan(score):
        return
    yield f"Its score asks for a weight of {score:.1%}."
    if not order.position:
        yield f"It has none, as {_why_flat(ledger, score)}."


def _on_the_tilt(ledger: Ledger, base: Ledger) -> Iterator[str]:
    conviction, tilt = ledger.conviction[-1], ledger.position.iloc[-1] - base.position.iloc[-1]
    direction = "above" if conviction > 0 else "below"
    if conviction * tilt > 0:
        yield f"The score tilts it {direction} its base weight."
    elif conviction:
        yield f"The score would tilt it {direction} its base weight, but its costs or the caps prevent that."
    elif ledger.forecast.signal[-1]:
        yield "It is held for its base weight, with no tilt."


def _on_the_signal(ledger: Ledger, order: Order) -> Iterator[str]:
    forecast = ledger.forecast
    signal, score = int(forecast.signal[-1]), float(forecast.score.iloc[-1])
    change = order.holding - order.start
    if abs(signal) == Signal.ENTER_LONG and not order.position:
        yield f"The score is {_side(score)}, but {_why_flat(ledger, score)}."
    elif order.holding and change and change * signal <= 0:
        if forecast.execution.sizing == "unit":
            yield "It keeps its side, and only its size changes."
        else:
            yield f"The size follows the score of {score:+.2f}, which is {_side(score)}."


def _why_flat(ledger: Ledger, score: float) -> str:
    forecast, execution, conviction = ledger.forecast, ledger.forecast.execution, ledger.conviction[-1]
    if execution.long_only and score < 0:
        return "the study is long only"
    if not forecast.in_session[-1]:
        return "the session is over"
    if conviction == 0 and execution.stop:
        return "that side was stopped out, and waits for a fresh signal"
    if ledger.band[-1] >= abs(conviction) > 0:
        return "it is not worth its costs"
    return "other holdings, the caps or its prices leave no room for it"


def _on_the_rounding(order: Order, lot: float, fraction: float, alone: bool) -> Iterator[str]:
    holding, unit = order.holding, order.unit
    if abs(fraction - holding) <= ROUGH * abs(fraction):
        return
    if not alone and unit == "contract":
        yield (
            f"The ideal is {_side(fraction)} {abs(fraction):,.3g} contracts, and the whole ones are those "
            "that track the portfolio best."
        )
    elif holding:
        yield f"This is rounded from the {abs(fraction):,.3g} {unit}s that its position comes to."
    else:
        size = abs(fraction)
        amount = f"{size:.2g} of a {unit}" if size < 1 else f"{size:,.3g} {unit}s"
        needed = float(f"{(order.capital or 0.0) * lot / size:.2g}")
        yield (
            f"The position is {_side(fraction)} {amount}, which rounds to no lot. A whole one would take "
            f"capital of about {needed:,.0f}."
        )


def _side(amount: float) -> str:
    return "long" if amount > 0 else "short"


def _amount(units: float, unit: str) -> str:
    number = f"{abs(units):,.{LOT_DECIMALS}f}".rstrip("0").rstrip(".")
    return f"{number} {unit}{'' if abs(units) == 1 else 's'}"
