"""The checks between a row and its orders. Each gives the `Suspect`s that a person must look at first.

They rest on what is stated or printed alone: the quoted close, the multiplier, the published rows and the
account as the user gives it. None uses the risk model, so a fault there cannot excuse its own order.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from ensemble.core.text import listed
from ensemble.live.arrivals import RECENT_BARS
from ensemble.live.corporate_actions import HUNDREDFOLD, LARGEST_PAYOUT, Rescaling, quoted_closes
from ensemble.live.holdings import Holdings
from ensemble.live.suspects import ACCOUNT, Accepted, Suspect
from ensemble.study.config import StudyConfig
from ensemble.trading.execution import SUBUNITS
from ensemble.trading.money import exchange_rates
from ensemble.trading.orders import Order

LARGEST_ORDER = 3.0
"""As a multiple of the largest recent holding, or of the cap. Turning such a holding around takes 2."""
LARGEST_DEPOSIT, LARGEST_FIRST_CAPITAL = 2.0, 20.0
"""Multiples of the capital so far, and of the study's at the first update. More may be a slip of a finger."""
MOST_OF_THE_BOOK = 0.5
LAST_METHOD_IN_CENTS = 2


class Expected(NamedTuple):
    """What one market may hold while its last orders fill, and what it holds once they have."""

    least: float
    most: float
    ordered: float


@dataclass(frozen=True)
class Guards:
    """The checks for the orders of one `date`."""

    config: StudyConfig
    bars: Mapping[str, pd.DataFrame]
    """By market, today's bars up to its last row."""
    date: str
    accepted: Accepted

    def accepts(self, kind: str) -> bool:
        """Whether the user has said that what this guard finds on the date is right."""
        return self.accepted.covers(kind, self.date)

    def unit_value(self, market: str) -> float:
        """One share or contract in the account's money: quoted close x stated multiplier x exchange rate."""
        execution, bars = self.config.plans[market].execution, self.bars[market]
        rate = exchange_rates(execution, bars.index[-2:])[-1]
        return float(abs(quoted_closes(bars)[-1]) * execution.multiplier * rate)

    def on_capital(self, capital: float, before: float, is_first: bool) -> Iterator[Suspect]:
        """A capital that is too far from the one `before`."""
        if is_first:
            is_usual = capital <= LARGEST_FIRST_CAPITAL * before
        else:
            is_usual = before / LARGEST_DEPOSIT <= capital <= LARGEST_DEPOSIT * before
        if not is_usual and not self.accepts("capital"):
            sentence = (
                f"The capital of {capital:,.0f} is {capital / before:,.3g} times the {before:,.0f} so far."
            )
            yield Suspect("capital", ACCOUNT, self.date, sentence)

    def on_rescaling(
        self, market: str, rescaling: Rescaling, expected: float, held: float | None
    ) -> Iterator[Suspect]:
        """A split that the real holding lacks, or a rescaling that neither it nor the file explains."""
        lags_a_split = held == expected and abs(expected * (rescaling.split - 1)) >= 1
        if lags_a_split and not self.accepts("holdings"):
            sentence = (
                f"'{market}' was split {rescaling.split:.6g} for 1, but the holdings still show the "
                f"{expected:,.12g} shares from before. The broker may not have booked it yet."
            )
            yield Suspect("holdings", market, self.date, sentence)
        if rescaling.unexplained == 1 or (held is not None and rescaling.is_split_by(expected, held)):
            return
        source, execution = self.config.sections.markets[market], self.config.plans[market].execution
        found = f"'{market}' ({source.origin}): its prices were rescaled by {1 / rescaling.unexplained:.4g}"
        could_be_split = not execution.is_contract and (held is None or not expected)
        if rescaling.is_beyond(HUNDREDFOLD):
            is_unit = not (could_be_split and self.accepts("unit"))
        else:
            is_unsplit = execution.is_contract or (held is not None and bool(expected))
            is_unit = is_unsplit and rescaling.is_beyond(LARGEST_PAYOUT) and not self.accepts("unit")

        if is_unit:
            sentence = (
                f"{found}, as by a change of unit, and neither the file nor a holding shows a split. Convert "
                "the file back, or state its new currency or point_value and use --change."
            )
            if could_be_split and expected:
                sentence += " If it was a split, give --holdings."
            elif could_be_split or not rescaling.is_beyond(HUNDREDFOLD):
                sentence += (
                    f" If these are the real prices in the same unit, use --accept unit:{self.date[:10]}."
                )
            yield Suspect("unit", market, self.date, sentence)
        elif held is None and expected and not execution.is_contract:
            sentence = (
                f"{found}, which no split or dividend in the file explains, so the number of your shares is "
                "not known. Give --holdings."
            )
            yield Suspect("rescaling", market, self.date, sentence)

    def on_point_values(self, method: int) -> Iterator[Suspect]:
        """Futures whose last rows were published by a `method` that took a `point_value` for cents."""
        if method > LAST_METHOD_IN_CENTS or self.accepts("multiplier"):
            return
        for market, plan in self.config.plans.items():
            quoted_in = plan.execution.terms.currency
            if plan.execution.is_contract and quoted_in in SUBUNITS:
                sentence = (
                    f"'{market}': its point_value of {plan.execution.multiplier:,g} now means "
                    f"{SUBUNITS[quoted_in]}, where the published rows took it for {quoted_in}."
                )
                yield Suspect("multiplier", market, self.date, sentence)

    def on_unlisted(self, holdings: Holdings, held: Collection[str]) -> Iterator[Suspect]:
        """Markets that an export leaves out, though they are `held` or may be there by another name."""
        for market in () if self.accepts("holdings") else holdings.unlisted:
            ticker = self.config.plans[market].execution.terms.ticker or market
            if other := holdings.lookalike(ticker):
                sentence = f"The holdings have '{other}' and no '{ticker}'. If they are one, set its ticker."
                yield Suspect("holdings", market, self.date, sentence)
            elif market in held:
                sentence = (
                    f"The holdings do not list '{ticker}', which should be held. Was the list cut short?"
                )
                yield Suspect("holdings", market, self.date, sentence)

    def on_holdings(self, held: Mapping[str, float], expected: Mapping[str, Expected]) -> Iterator[Suspect]:
        """Holdings that differ from the expected ones by most of the book, in value.

        Orders may have filled only in part. But no holding at all is what a broker gives after a time-out,
        and gets no such excuse.
        """
        if self.accepts("holdings"):
            return
        markets = list(expected)
        values = np.array([self.unit_value(market) for market in markets])
        real = np.array([held[market] for market in markets])
        least, most, after = np.array(list(expected.values())).T
        nearest = np.clip(real, least, most) if real.any() else after
        differences = np.abs(real - nearest) * values
        book = max(np.abs(real) @ values, np.abs(nearest) @ values)
        if differences.sum() > MOST_OF_THE_BOOK * book:
            worst = int(differences.argmax())
            sentence = (
                f"The holdings differ from those that the last orders left by {differences.sum() / book:.0%} "
                f"of the book: {listed([markets[worst]])} has {real[worst]:,.12g}, not {after[worst]:,.12g}."
            )
            yield Suspect("holdings", ACCOUNT, self.date, sentence)

    def on_orders(
        self, orders: Sequence[Order], rows: Mapping[str, pd.DataFrame], capital: float
    ) -> Iterator[Suspect]:
        """The last guard: orders far beyond the account's cap, or beyond all that its published `rows` held.

        A share is held against the largest recent position of any share. Face values of futures differ too
        much for that, so each is held against its own. `capital` is the larger of the old and the new.
        """
        if self.accepts("order"):
            return
        execution, markets = self.config.sections.execution, self.config.sections.markets
        shares = [own for name, own in rows.items() if markets[name].prices != "points"]
        weights = [np.fmax.reduce(np.abs(own["position"].to_numpy()[-RECENT_BARS:])) for own in shares]
        largest_weight = min(max(weights, default=0.0), execution.max_exposure)

        for order in orders:
            if order.quantity <= (self.config.plans[order.market].execution.lot or 1):
                continue
            unit_value = self.unit_value(order.market)
            equity = max(capital, order.capital or 0.0)
            if order.market not in rows:
                usual = 0.0
            elif markets[order.market].prices == "points":
                recent = [
                    rows[order.market][name].to_numpy()[-RECENT_BARS:] for name in ("position", "holding")
                ]
                contracts = np.nanmax(np.abs(recent))
                usual = np.ceil(contracts * equity / execution.capital) * unit_value
            else:
                usual = largest_weight * equity
            limit = "largest recent holding" if usual else "cap on exposure"
            value = order.quantity * unit_value
            multiple = value / (usual or execution.max_exposure * equity)
            if multiple > LARGEST_ORDER:
                sentence = (
                    f"'{order.market}': the order to {order.action} {order.quantity:,} is worth "
                    f"{value:,.0f}, {multiple:,.1f} times the {limit}. Check the prices, the holdings and "
                    "the capital."
                )
                yield Suspect("order", order.market, self.date, sentence)
