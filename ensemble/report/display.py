"""A result's summary, as the terminal, a notebook and the Python prompt show it."""

from collections.abc import Iterator, Mapping
from html import escape
from typing import Any

import pandas as pd

from ensemble.core.text import printable
from ensemble.evidence.outcome import Outcome
from ensemble.report.remarks import data_warnings, on_starting, remarks
from ensemble.report.tables import HEADLINE, performance_table
from ensemble.trading.orders import Order


def as_text(outcome: Outcome, summary: Mapping[str, Any]) -> str:
    lines = [outcome.verdict, *terms(summary), _figures(summary).to_string(), *_closing(outcome)]
    return printable("\n".join(lines))


def as_html(outcome: Outcome, summary: Mapping[str, Any]) -> str:
    opening, closing = (
        "<br>".join(escape(printable(line)) for line in lines)
        for lines in (terms(summary), _closing(outcome))
    )
    heading = f"<p><b>{escape(outcome.verdict)}</b><br>{opening}</p>"
    # The classes keep a notebook from reading a pair of dollar signs in a name as mathematics.
    plain = 'class="tex2jax_ignore mathjax_ignore"'
    return f"<div {plain}>{heading}{_figures(summary).to_html(border=0)}<p>{closing}</p></div>"


def terms(summary: Mapping[str, Any]) -> Iterator[str]:
    """The period, and each market's fill, price mode and cost."""
    yield (
        f"Out of sample from {summary['first']} to {summary['last']}: "
        f"{summary['bars']:,} bars, {summary['bars_per_year']:,.0f} a year."
    )
    by_market = summary["execution"]
    for words in dict.fromkeys(by_market.values()):
        yield f"{', '.join(name for name, own in by_market.items() if own == words)}: {words}"
    account = summary["account"]
    money = f"{account['profit']:+z,.0f} {account['currency'] or ''}".strip()
    yield f"Following the orders made {money}, always sized on capital of {account['capital']:,.0f}."
    if (rate := account["cash_rate"]) is not None:
        yield f"Returns include interest. Sharpe ratios are over the cash rate, which averaged {rate:.2%}."
    if parts := summary["attribution"]:
        yield (
            f"Of a mean return of {parts['total']:z.2%} a year, the base made {parts['base']:z.2%} "
            f"and the tilt {parts['tilt']:z.2%}. The verdict judges the tilt alone."
        )


def show_order(order: Order) -> str:
    return f"Next order, from the close of {order.date}: {order}"


def _figures(summary: Mapping[str, Any]) -> pd.DataFrame:
    headings, rows = performance_table(summary, HEADLINE)
    return pd.DataFrame([row[1:] for row in rows], [row[0] for row in rows], list(headings))


def _closing(outcome: Outcome) -> Iterator[str]:
    yield from filter(None, [*data_warnings(outcome), *remarks(outcome), on_starting(outcome)])
    yield from map(show_order, outcome.orders)
