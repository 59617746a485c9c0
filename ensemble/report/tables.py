"""A result's tables, for the page, the terminal and the prompt alike.

A table is a DataFrame of text that is ready to set, whose index heads the rows.
"""

from collections.abc import Mapping, Sequence
from operator import attrgetter
from typing import Any

import pandas as pd

from ensemble.evidence.assessment import Assessment
from ensemble.evidence.decay import RECENT_YEARS
from ensemble.evidence.outcome import Outcome
from ensemble.evidence.rivals import Rival
from ensemble.report.markup import shown
from ensemble.trading.account import Book

Figures = Mapping[str, tuple[str, str]]
"""Each figure's heading, with its key and its format."""

RECENT = f"Last {RECENT_YEARS} years"
VISIBLE_ROUNDING = 0.02
"""Below this tracking error, the fractional ideal has the same figures as the account."""
HEADLINE = {
    "Sharpe ratio": ("sharpe", ".2f"),
    "Annual return": ("annual_return", ".1%"),
    "Volatility": ("volatility", ".1%"),
    "Worst drawdown": ("max_drawdown", ".1%"),
}
BRIEF = {heading: figure for heading, figure in HEADLINE.items() if heading != "Volatility"}
PERFORMANCE = HEADLINE | {
    "Total return": ("total_return", ",.1%"),
    "Sortino ratio": ("sortino", ".2f"),
}
TRADING = {
    "Trades": ("trades", ",.0f"),
    "Winning trades": ("win_rate", ".0%"),
    "Profit factor": ("profit_factor", ".2f"),
    "Bars in a trade": ("average_bars", ",.1f"),
    "Time in the market": ("time_in_market", ".0%"),
    "Average exposure": ("average_exposure", ".0%"),
    "Orders a year": ("annual_orders", ",.0f"),
    "Costs a year": ("annual_cost", ".2%"),
}
DETRENDED = {"Detrended Sharpe ratio": ("detrended_sharpe", ".2f")}
TILT = {
    "Mean return a year": ("total", ".2%"),
    "From the base": ("base", ".2%"),
    "From the tilt": ("tilt", ".2%"),
    "Tracking error": ("tracking_error", ".2%"),
    "Information ratio": ("information_ratio", ".2f"),
}
PICKS = {
    "Excess a year": ("excess", "+.1%"),
    "Before costs": ("gross_excess", "+.1%"),
    "Tracking error": ("tracking_error", ".1%"),
    "Information ratio": ("information_ratio", ".2f"),
    "Beta": ("beta", ".2f"),
    "Net exposure": ("net_exposure", ".0%"),
    "Markets held": ("markets_held", ",.0f"),
}
PROFIT = {
    "Net a year": ("net", "+.2%"),
    "Volatility": ("volatility", ".1%"),
    "Sharpe ratio": ("sharpe", ".2f"),
    "Share of risk": ("risk_share", ".1%"),
    "Costs a year": ("costs", ".2%"),
}
FIT_METRICS = {
    "Outputs judged": ("bars", ",.0f"),
    "Perfect": ("matrix.perfect", ".1%"),
    "Perfect or correct": ("matrix.correct", ".1%"),
    "Those or neutral": ("matrix.neutral", ".1%"),
    "Hit rate": ("confusion.hit_rate", ".1%"),
    "Hit rate by chance": ("confusion.chance", ".1%"),
    "Type I: falls forecast up": ("confusion.type_1", ".1%"),
    "Type II: rises forecast down": ("confusion.type_2", ".1%"),
    "Bias toward up": ("confusion.bias", "+.1%"),
    "RMS error": ("rms_error", ".3f"),
    "RMS error of saying 0": ("flat_rms_error", ".3f"),
}


def tabulate(figures: Figures, records: Mapping[Any, Mapping[Any, Any]]) -> pd.DataFrame:
    """A column for each of these records, and a row for each figure.

    >>> tabulate({"Volatility": ("volatility", ".1%")}, {"Net": {"volatility": 0.125}})
                  Net
    Volatility  12.5%
    """
    rows = []
    for key, form in figures.values():
        rows.append([shown(record[key], form) for record in records.values()])
    return pd.DataFrame(rows, list(figures), list(records), object)


def benchmark_name(book: Book) -> str:
    """What the `benchmark` column is called."""
    if book.execution.benchmark_weights:
        return "Benchmark"
    chooses = book.execution.select or not book.quotes.panel.is_member.all()
    return "Equal weights" if chooses else "Buy and hold"


def rounding_shows(outcome: Outcome) -> bool:
    """Whether whole lots took the account far enough from the fractional ideal to show both."""
    return bool((outcome.summary["ideal"]["tracking_error"] or 0.0) >= VISIBLE_ROUNDING)


def brief_performance(outcome: Outcome) -> pd.DataFrame:
    """The headline figures, in few enough columns for a terminal."""
    summary = outcome.summary
    columns = {
        "After costs": summary["net"],
        RECENT: summary["recent"],
        "Before costs": summary["gross"],
        "Base alone": summary["base"],
        benchmark_name(outcome.book): summary["benchmark"],
    }
    return tabulate(HEADLINE, {name: own for name, own in columns.items() if own})


def break_even(summary: Mapping[str, Any]) -> str:
    """Empty where it made nothing even before costs."""
    even = summary["break_even_cost"]
    if not even or not even["cost"]:
        return ""
    cost, unit = even["cost"], even["unit"]
    if cost >= 100:
        return f"{cost:,.0f} {unit}"
    return f"{cost:.{2 if cost >= 0.1 else 5}f} {unit}"


def holdout_table(outcome: Outcome) -> pd.DataFrame:
    """Development beside a revealed holdout."""
    periods = {name.title(): outcome.summary["holdout"][name] for name in ("development", "holdout")}
    figures = {"From": ("first", ""), "To": ("last", ""), "Bars": ("bars", ",.0f")}
    figures |= BRIEF | DETRENDED | {"p-value": ("p_value", ".3f")}
    return tabulate(figures, periods)


def rivals_table(rivals: Sequence[Rival]) -> pd.DataFrame:
    """The study comes first, and each other row has the study's lead over it."""
    table = tabulate(BRIEF, {rival.name: vars(rival) for rival in rivals}).T
    leads = [f"{rival.shortfall:+z.2f} ± {rival.shortfall_error:.2f}" for rival in rivals[1:]]
    return table.assign(**{"The study's lead": ["", *leads]})


def fit_metrics_table(assessment: Assessment) -> pd.DataFrame:
    """A column for each sample."""
    columns = {}
    for sample, metrics in assessment.samples.items():
        columns[sample.title()] = {key: attrgetter(key)(metrics) for key, _ in FIT_METRICS.values()}
    return tabulate(FIT_METRICS, columns)
