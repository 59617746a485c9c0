"""A result's summary, as the terminal, a notebook and the Python prompt show it."""

from collections.abc import Iterator, Mapping
from html import escape
from typing import Any

import pandas as pd

from ensemble.core.text import printable
from ensemble.evidence.outcome import Outcome
from ensemble.report.remarks import data_warnings, on_starting, on_the_order, remarks
from ensemble.report.tables import Table, headline, holdout_table, performance_table
from ensemble.trading.orders import Order

MOST_TERMS = 3


def as_text(outcome: Outcome, summary: Mapping[str, Any]) -> str:
    """For the Python prompt."""
    tables = [table.to_string() for table in _tables(outcome, summary)]
    return printable("\n".join([outcome.verdict, *terms(summary), *tables, *_closing(outcome, summary)]))


def as_html(outcome: Outcome, summary: Mapping[str, Any]) -> str:
    """For a notebook."""
    opening, closing = (
        "<br>".join(escape(printable(line)) for line in lines)
        for lines in (terms(summary), _closing(outcome, summary))
    )
    heading = f"<p><b>{escape(printable(outcome.verdict))}</b><br>{opening}</p>"
    tables = "".join(table.to_html(border=0) for table in _tables(outcome, summary))
    # The classes keep a notebook from reading a pair of dollar signs in a name as mathematics.
    return f'<div class="tex2jax_ignore mathjax_ignore">{heading}{tables}<p>{closing}</p></div>'


def terms(summary: Mapping[str, Any]) -> Iterator[str]:
    """The period, the fills and costs, and what the account made."""
    yield (
        f"Out of sample from {summary['first']} to {summary['last']}: "
        f"{summary['bars']:,} bars, {summary['bars_per_year']:,.0f} a year."
    )
    yield from execution_terms(summary)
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


def execution_terms(summary: Mapping[str, Any]) -> list[str]:
    """The fill, the price mode and the cost, for each set of markets that share them."""
    markets: dict[str, list[str]] = {}
    for market, words in summary["execution"].items():
        markets.setdefault(words, []).append(market)
    if len(markets) > MOST_TERMS:
        return ["Each market's fill and costs are in the report, under Data."]
    return [f"{', '.join(names)}: {words}" for words, names in markets.items()]


def show_order(order: Order) -> str:
    """An order with its date."""
    return f"Next order, from the close of {order.date}: {order}"


def _tables(outcome: Outcome, summary: Mapping[str, Any]) -> Iterator[pd.DataFrame]:
    tables: list[Table] = [performance_table(summary, headline(outcome.book))]
    if summary["holdout"] and not summary["holdout"]["sealed"]:
        tables.append(holdout_table(summary["holdout"]))
    for headings, rows in tables:
        yield pd.DataFrame([row[1:] for row in rows], [row[0] for row in rows], list(headings))


def _closing(outcome: Outcome, summary: Mapping[str, Any]) -> Iterator[str]:
    if summary["trades"]["trades"]:
        yield f"With fills one bar later, the Sharpe ratio is {summary['one_bar_later']['sharpe']:z.2f}."
    yield from (test.sentence for test in (outcome.alone, outcome.live) if test)
    yield from filter(None, [*data_warnings(outcome), *remarks(outcome), on_starting(outcome)])
    yield from map(show_order, outcome.orders)
    yield from on_the_order(outcome)
