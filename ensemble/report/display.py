"""A result in a few lines, as the terminal, a notebook and the Python prompt show it."""

from collections.abc import Iterator, Mapping, Sequence
from html import escape
from typing import Any, NamedTuple

import pandas as pd

from ensemble.core.text import counted, printable
from ensemble.engine.track import UNIVERSE
from ensemble.evidence.outcome import Outcome
from ensemble.report import tables
from ensemble.report.leverage import leverage_lines
from ensemble.report.remarks import (
    data_warnings,
    is_current,
    on_starting,
    on_the_components,
    on_the_holdings,
    on_the_money,
    on_the_order,
    remarks,
)
from ensemble.report.rolls import on_back_adjusted, on_coming_rolls
from ensemble.report.selection import selection_lines
from ensemble.trading.orders import Order

MOST_TERMS, MOST_ORDERS = 3, 10
MOST_MARKETS = 6
"""With more, the terminal only counts a market that needs no order."""
SHORT = {"Sharpe ratio": "Sharpe", "Annual return": "return", "Worst drawdown": "drawdown", "p, alone": "p"}
SHORT |= {"The study's lead": "study's lead"}
SHORT |= {"Detrended Sharpe ratio": "detrended", "Deflated Sharpe ratio": "deflated"}
"""Headings short enough for a terminal to hold many."""


class Line(NamedTuple):
    """Some text, and its style in a terminal."""

    text: str
    style: str = ""


Piece = Line | pd.DataFrame


def as_text(outcome: Outcome) -> str:
    """For the Python prompt."""
    texts = [piece.text if isinstance(piece, Line) else piece.to_string() for piece in _whole(outcome)]
    return printable("\n".join(texts))


def as_html(outcome: Outcome) -> str:
    """For a notebook."""
    html = ""
    for piece in _whole(outcome):
        if isinstance(piece, Line):
            weight = "bold" if "bold" in piece.style else "normal"
            html += f'<div style="font-weight: {weight}">{escape(printable(piece.text))}</div>'
        else:
            html += piece.to_html(border=0)
    # The classes keep a notebook from reading a pair of dollar signs in a name as mathematics.
    return f'<div class="tex2jax_ignore mathjax_ignore">{html}</div>'


def _whole(outcome: Outcome) -> list[Piece]:
    return [*next_orders(outcome), *findings(outcome)]


def findings(outcome: Outcome, with_ablation: bool = False) -> Iterator[Piece]:
    """Skill or luck, what it earned, and what to beware of."""
    summary = outcome.summary
    is_trusted = outcome.skill and not outcome.is_much_worse_lately
    yield Line(f"\n{outcome.verdict}\n", "bold green" if is_trusted else "bold yellow")
    yield tables.brief_performance(outcome)
    yield Line(" ".join(_margins(summary)))
    yield from map(Line, [*selection_lines(summary), *_terms(outcome), *leverage_lines(outcome), ""])
    if outcome.revealed:
        yield tables.holdout_table(outcome)
    if reveals := summary["holdout"] and summary["holdout"]["reveals"]:
        seen = f"This holdout has been revealed {counted(reveals, 'time')}"
        if reveals > 1 or not outcome.revealed:
            seen += ", counting any variant that ran over its dates unsealed. It is no longer a fresh test"
        yield Line(f"{seen}.\n")
    if with_ablation and outcome.ablation:
        rivals = tables.rivals_table(outcome.ablation.rivals)
        yield rivals.rename(columns=SHORT).rename_axis("Ablation")
        yield Line("A lead of less than twice its standard error may be noise.\n")
    for remark in (*data_warnings(outcome), *remarks(outcome)):
        yield Line(remark, "yellow")
    yield from map(Line, on_the_components(outcome))
    if outcome.live:
        yield Line(outcome.live.sentence)


def next_orders(outcome: Outcome, most_markets: int = MOST_MARKETS) -> Iterator[Line]:
    """Each market's next order, or with more than `most_markets` only the largest of those to place."""
    for warning in on_the_order(outcome):
        yield Line(warning, "yellow")
    orders = outcome.orders if is_current(outcome) else []
    is_large = len({order.market for order in orders}) > most_markets
    if is_large:
        yield from _largest_orders(orders, outcome.summary["last"])
    else:
        yield from map(order_line, orders)
    if is_large and (coming := on_coming_rolls(outcome)):
        yield Line(coming)
    if is_current(outcome) and (left_to_you := on_back_adjusted(outcome)):
        yield Line(left_to_you)
    if advice := on_starting(outcome):
        yield Line(
            "If you start now, trade to the holdings at the top of the report." if is_large else advice
        )


def _largest_orders(orders: Sequence[Order], today: str) -> Iterator[Line]:
    to_place = sorted((one for one in orders if one.quantity), key=lambda one: -(one.value or 0))
    largest = f" The {MOST_ORDERS} largest follow." if len(to_place) > MOST_ORDERS else ""
    yield Line(f"After the close of {today}: {on_the_holdings(orders)}{largest}", "bold")
    for order in to_place[:MOST_ORDERS]:
        yield Line(f"  {order}" if order.date == today else f"  From the close of {order.date}: {order}")


def order_line(order: Order) -> Line:
    """An order with its date."""
    return Line(f"Next order, from the close of {order.date}: {order}", "bold")


def execution_terms(summary: Mapping[str, Any]) -> list[str]:
    """The fill, the price mode and the cost, for each set of markets that share them."""
    markets: dict[str, list[str]] = {}
    for market, words in summary["execution"].items():
        markets.setdefault(words, []).append(market)
    if len(markets) > MOST_TERMS:
        return ["Each market's fill and costs are in the report's section on data."]
    if summary["execution"].keys() == {UNIVERSE}:
        return list(markets)
    return [f"{', '.join(names)}: {words}" for words, names in markets.items()]


def _terms(outcome: Outcome) -> Iterator[str]:
    """The period, the fills and costs, and what the account made."""
    summary, account = outcome.summary, outcome.summary["account"]
    how = "Out of sample" if outcome.first_walk.plan.is_trained else "Traded as it is, with nothing trained,"
    yield (
        f"{how} from {summary['first']} to {summary['last']}: "
        f"{summary['bars']:,} bars, {summary['bars_per_year']:,.0f} a year."
    )
    yield from execution_terms(summary)
    yield on_the_money(outcome)
    if (rate := account["cash_rate"]) is not None:
        yield f"Returns include interest. Sharpe ratios are over the cash rate, which averaged {rate:.2%}."
    if parts := summary["attribution"]:
        yield (
            f"Of a mean return of {parts['total']:z.2%} a year, the base made {parts['base']:z.2%} "
            f"and the tilt {parts['tilt']:z.2%}. The verdict judges the tilt alone."
        )


def _margins(summary: Mapping[str, Any]) -> Iterator[str]:
    """How much room the result has: for chance, for slow fills and for costs."""
    if summary["trades"]["trades"]:
        if interval := summary["intervals"]["sharpe"]:
            yield "The Sharpe ratio's 95% interval is {:z.2f} to {:z.2f}.".format(*interval)
        yield f"With fills one bar later, the Sharpe ratio is {summary['one_bar_later']['sharpe']:z.2f}."
    if cost := tables.break_even(summary):
        yield f"Break-even cost: {cost}."
