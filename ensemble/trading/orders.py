"""The account's next orders, with their ids and their reasons in words."""

import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import asdict, dataclass, field, replace
from hashlib import sha256
from typing import Any, Literal

import numpy as np
import pandas as pd

from ensemble.core.arrays import Floats
from ensemble.core.window import show_date
from ensemble.trading.account import Book
from ensemble.trading.forecast import Forecast
from ensemble.trading.ledger import Ledger
from ensemble.trading.limits import NAMES, has_market_limits, limit_in_words
from ensemble.trading.lots import LOT_DECIMALS, in_real_lots, real_units
from ensemble.trading.moves import FILL_WORDS, Fill
from ensemble.trading.rolls import Rolls
from ensemble.trading.signals import SIGNALS, Signal
from ensemble.trading.state import State, within_real_limits
from ensemble.trading.step import HOLDING

Action = Literal["buy", "sell", "none"]
ACTIONS: dict[int, Action] = {1: "buy", -1: "sell", 0: "none"}
Months = Mapping[str | None, float]
"""One market's contracts by delivery month. None stands for the month that the study holds."""
ROLL_NOTICE = pd.Timedelta(days=14)
"""An order mentions a roll that is planned within so long."""
RECENT_BARS = 20
ROUGH = 0.1
"""A holding further than this share from its position is pointed out."""


@dataclass(frozen=True)
class Leg:
    """An order, or the part of one, that stays on one side of zero."""

    id: str
    action: Action
    quantity: float
    effect: Literal["open", "close"]
    """Whether it makes the holding larger or smaller."""


@dataclass(frozen=True)
class Order:
    """What to do after the last bar. Every field is plain data, so `dataclasses.asdict` gives JSON."""

    market: str
    date: str
    """The bar at whose close it was decided."""
    action: Action
    quantity: float
    """An `int` where it is whole, as is `holding`."""
    unit: Literal["share", "contract"]
    holding: float
    """Shares or contracts held once it has filled; negative when short."""
    position: float
    """The position that the holding is rounded from."""
    fill: Fill
    stop: float | None
    """The level at which a close would end the position."""
    stopped: bool
    """Whether the last close reached the stop."""
    sentence: str
    """The order in words, with whatever its signal, position and holding would leave unexplained."""
    ticker: str | None = None
    reference_price: float | None = None
    """The last close, as quoted."""
    signal: str | None = None
    capital: float | None = None
    """The equity that the holding is sized on."""
    value: float | None = None
    """The quantity in the account's money. A contract in points counts as the sum of equal risk."""
    limit: str | None = None
    """The setting that bound it, such as `max_order`, or `reduce_only` or `closed`."""
    contract: str | None = None
    """The delivery month, as `2024-03`, where those are known. A roll is one order for each month."""
    next_contract: str | None = None
    """The month that the holding is to be rolled into."""
    next_roll: str | None = None
    """The day at whose close that roll is planned. The volume may bring it forward."""
    id: str = ""
    """The same whenever this order is made again: see `order_ids`."""
    new: bool = field(default=False, compare=False)
    """Whether an update is handing it over for the first time."""

    def __post_init__(self) -> None:
        [own] = order_ids([self.name], [self.date], np.array([[self.start, self.holding]], float))
        if plain_id(self.id) != own:
            object.__setattr__(self, "id", own)

    def __str__(self) -> str:
        return self.sentence

    @property
    def name(self) -> str:
        """The market, with any month: `corn 2024-03`. No two orders of one day share it."""
        return order_name(self.market, self.contract)

    @property
    def start(self) -> float:
        """The holding that it starts from."""
        return self.holding + (self.quantity if self.action == "sell" else -self.quantity)

    @property
    def legs(self) -> list[Leg]:
        """What to send to a broker who takes no order across zero: two for a reversal, or else one or none.

        The closing leg comes first. Each has the id of the order that would do the same alone.
        """
        if not self.quantity:
            return []
        if self.start * self.holding >= 0:
            return [
                Leg(
                    self.id,
                    self.action,
                    self.quantity,
                    "close" if abs(self.holding) < abs(self.start) else "open",
                )
            ]
        closing = replace(self, quantity=_plain(round(abs(self.start), LOT_DECIMALS)), holding=0)
        opening = replace(self, quantity=abs(self.holding))
        return [*closing.legs, *opening.legs]

    def plain(self) -> dict[str, Any]:
        """Its fields as they are saved, without `new`."""
        return {name: value for name, value in asdict(self).items() if name != "new"}


def order_ids(names: Iterable[str], dates: Iterable[str], holdings: Floats) -> list[str]:
    """Each order's day, and a digest of its bar, its `name` and its holdings: 20 letters and digits.

    `holdings` is (orders, 2): the units held before each order, and after it.
    """
    ids, rounded = [], np.round(holdings, LOT_DECIMALS - 1) + 0.0
    for name, date, start, end in zip(names, dates, *rounded.T.tolist(), strict=True):
        digest = sha256(f"('{date}', {name!r}, {start}, {end})".encode()).hexdigest()
        ids.append(f"{date[:10].replace('-', '')}{digest[:12]}")
    return ids


def plain_id(order_id: str) -> str:
    """Without the hyphen that version 0.2.0 wrote. An order that was saved with one keeps it."""
    return order_id.replace("-", "")


def by_market(orders: Iterable[Order]) -> dict[str, list[Order]]:
    """Each market's orders. The last is for the month that it holds, and any others leave theirs."""
    grouped: dict[str, list[Order]] = {}
    for order in orders:
        grouped.setdefault(order.market, []).append(order)
    return grouped


def next_orders(
    book: Book,
    held: Mapping[str, float] | None = None,
    state: State | None = None,
    kept: Mapping[str, float] | None = None,
    months: Mapping[str, Months] | None = None,
) -> list[Order]:
    """For each market, the order from what is `held` (by default the row before) to the last row's holding.

    All are in real shares. With the `state` of another account than the book's, the holdings are that one's.
    Those in `kept` stay as they are. The limits hold for each order, from wherever it starts.
    A future that is held in other `months` than its own has an order to leave each, before its main one.
    """
    held, kept = held or {}, kept or {}
    if has_market_limits(book.quotes.forecasts) and (held or state):
        state = _limited(book, state or book.state, held)
    state = state or book.state
    orders = []
    for name, ledger in book.ledgers.items():
        order = _next_order(book, state, name, held.get(name), kept.get(name))
        reasons = list(_reasons(order, book, state))
        if ledger.forecast.rolls is None:
            orders.append(_worded(order, reasons))
        else:
            own = (months or {}).get(name) or _held_before(order, ledger.forecast.rolls, name in held)
            lacks_its_bar = name in kept and ledger.forecast.dates[-1] < book.dates[-1]
            orders += _in_months(order, reasons, ledger.forecast, own, is_kept=lacks_its_bar)
    return orders


def _limited(book: Book, state: State, held: Mapping[str, float]) -> State:
    usual = np.zeros(len(state.names))
    real = np.zeros(len(state.names))
    for name, ledger in book.ledgers.items():
        column = book.quotes.panel.columns[name]
        usual[column] = real[column] = _last_decision(ledger, book.dates[-1])[1]
        if name in held:
            real[column] = held[name] / real_units(ledger.forecast.market)
    return within_real_limits(state, book.quotes, real, usual)


def _next_order(book: Book, state: State, name: str, held: float | None, kept: float | None) -> Order:
    ledger, stake = book.ledgers[name], state.stakes[book.quotes.panel.columns[name]]
    forecast, multiple = ledger.forecast, real_units(ledger.forecast.market)
    holding = in_real_lots(float(stake["ordered"]), forecast) if kept is None else kept
    date, before = _last_decision(ledger, book.dates[-1])
    change = round(holding - (in_real_lots(before, forecast) if held is None else held), LOT_DECIMALS)

    fill: Fill = "same_close"
    if forecast.fills.wait and state.ruin is None:
        fill = "next_open" if forecast.fills.at_open[-RECENT_BARS:].mean() > 0.5 else "next_close"
    level = float(stake["stop"]) / multiple
    if forecast.rolls:
        level += float(forecast.rolls.gaps[-1])
    return Order(
        market=name,
        date=show_date(date),
        action=ACTIONS[int(np.sign(change))],
        quantity=_plain(abs(change)),
        unit=forecast.instrument.unit,
        holding=_plain(holding),
        position=float(stake["count" if forecast.in_points else "position"]),
        fill=fill,
        stop=level if holding and not math.isnan(level) else None,
        stopped=bool(ledger.stopped.iloc[-1]),
        sentence="",
        ticker=forecast.instrument.ticker,
        reference_price=float(forecast.close[-1] / multiple),
        signal=SIGNALS[forecast.signal[-1] + 2],
        capital=round(state.sized_on(book.quotes.rules), 6),
        value=float(np.nan_to_num(abs(change) * forecast.unit_value[-1] / multiple)),
        limit=NAMES[stake["limit"]],
    )


def _held_before(order: Order, rolls: Rolls, is_stated: bool) -> Months:
    """The month that an order starts from, where none is given: the study's own on the bar before."""
    is_last_bar = order.date == show_date(rolls.market.index[-1])
    return {rolls.contracts[-2] if is_last_bar and not is_stated else None: order.start}


def _in_months(
    net: Order, reasons: list[str], forecast: Forecast, held: Months, is_kept: bool
) -> list[Order]:
    """A future's `net` order, as one for each month: all others are left, and its own takes the holding."""
    rolls = forecast.rolls
    assert rolls
    own = rolls.contracts[-1]
    others = sorted(month for month, units in held.items() if units and month and month != own)
    start = held.get(own, 0.0) + held.get(None, 0.0)

    def moving(order: Order, start: float, end: float) -> Order:
        change = round(end - start, LOT_DECIMALS)
        value = float(np.nan_to_num(abs(change) * forecast.unit_value[-1]))
        action = ACTIONS[int(np.sign(change))]
        return replace(order, action=action, quantity=_plain(abs(change)), holding=_plain(end), value=value)

    orders = []
    for month in others:
        price = rolls.last_close(month)
        leaving = replace(net, contract=month, reference_price=price, stop=None, limit=None)
        leaving = moving(leaving, held[month], held[month] if is_kept else 0.0)
        orders.append(_worded(leaving, _on_leaving(month, rolls, bool(net.holding))))

    coming = rolls.coming()
    main = replace(net, contract=own, next_contract=coming.contract, next_roll=coming.date)
    main = replace(main, reference_price=rolls.last_close(own))
    main = moving(main, start, start if is_kept else net.holding)
    if others and main.quantity:
        change = round(net.holding - net.start, LOT_DECIMALS)
        netted = f", with today's {'purchase' if change > 0 else 'sale'} of {_plain(abs(change)):,} netted in"
        reasons = [f"This is the roll from {' and '.join(others)}{netted if change else ''}.", *reasons]
    if main.holding and coming.date and pd.Timestamp(coming.date) - rolls.market.index[-1] <= ROLL_NOTICE:
        reasons = [*reasons, f"It is to roll into {coming.contract or 'a later month'} on {coming.date}."]
    return [*orders, _worded(main, reasons)]


def _on_leaving(month: str, rolls: Rolls, is_replaced: bool) -> Iterator[str]:
    own = rolls.contracts[-1]
    if rolls.is_ordered[-1] and month == rolls.contracts[-2]:
        yield f"It rolls into {own}." if is_replaced else "That month is to be left today."
    elif month > own:
        yield f"The study holds {own}, and not yet this month."
    else:
        yield f"That month should have been left: the study holds {own}."
        if month <= show_date(rolls.market.index[-1])[:7]:
            yield "It may be in delivery, or have expired. Ask your broker if the order is refused."


def _worded(order: Order, reasons: Iterable[str]) -> Order:
    """With its sentence: what to do, and then the reasons."""
    stance = f"{_side(order.holding)} {_amount(order.holding, order.unit)}" if order.holding else "flat"
    instruction = f"No order for {order.name}: stay {stance}."
    if order.quantity:
        trade = f"{order.action.title()} {_amount(order.quantity, order.unit)} of {order.name}"
        instruction = f"{trade} at {FILL_WORDS[order.fill]}, to be {stance}."
    return replace(order, sentence=" ".join([instruction, *reasons]))


def _last_decision(ledger: Ledger, today: pd.Timestamp) -> tuple[pd.Timestamp, float]:
    """When the market's holding was last decided, and what it was before. A closeout has no row."""
    dates, closeouts = ledger.forecast.dates, ledger.closeouts
    before, last = np.append(0.0, ledger.holding)[-2:].tolist()
    if len(closeouts) and closeouts[-1] > dates[-1]:
        return today, last if closeouts[-1] == today else 0.0
    was_closed_out = len(dates) > 1 and (closeouts > dates[-2]).any()
    return dates[-1], 0.0 if was_closed_out else before


def _reasons(order: Order, book: Book, state: State) -> Iterator[str]:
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
        yield "Its last bar could not be traded. Orders for it are taken to wait until one can."
    if order.limit:
        yield limit_in_words(
            order.limit, ledger.forecast, float(stake["count"]) * real_units(ledger.forecast.market)
        )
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
    fraction = float(stake["count"]) * real_units(ledger.forecast.market)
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
    target = book.targets.table[-1, column]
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


def order_name(market: str, contract: str | None) -> str:
    """See `Order.name`."""
    return f"{market} {contract}" if contract else market


def _side(amount: float) -> str:
    return "long" if amount > 0 else "short"


def _amount(units: float, unit: str) -> str:
    number = f"{abs(units):,.{LOT_DECIMALS}f}".rstrip("0").rstrip(".")
    return f"{number} {unit}{'' if abs(units) == 1 else 's'}"


def _plain(units: float) -> float:
    return int(units) if float(units).is_integer() else float(units)
