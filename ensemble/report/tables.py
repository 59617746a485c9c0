"""A result's tables, for the page, the terminal and the prompt alike.

A table is a DataFrame of text that is ready to set, whose index heads the rows.
"""

from collections.abc import Mapping, Sequence
from operator import attrgetter
from typing import Any

import numpy as np
import pandas as pd

from ensemble.evidence.assessment import Assessment
from ensemble.evidence.decay import RECENT_YEARS
from ensemble.evidence.outcome import Outcome
from ensemble.evidence.rivals import Rival
from ensemble.report.attribution import Attribution, Split, folded
from ensemble.report.markup import shown
from ensemble.trading.account import Book
from ensemble.trading.lots import real_units
from ensemble.trading.moves import FILL_WORDS
from ensemble.trading.profit import sharpe_ratios

Figures = Mapping[str, tuple[str, str]]
"""Each figure's heading, with its key and its format."""

RECENT = f"Last {RECENT_YEARS} years"
MOST_PARTS = 25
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
    "Longest drawdown, bars": ("longest_drawdown_bars", ",.0f"),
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
LOTS = {
    "Correlation with fractions": ("correlation", ".3f"),
    "Share of their volatility": ("volatility_ratio", ".0%"),
    "Capital to track them closely": ("capital_needed", ",.0f"),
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


def performance_table(outcome: Outcome, figures: Figures = PERFORMANCE) -> pd.DataFrame:
    """The account beside its variants and its benchmark."""
    summary = outcome.summary
    columns = {"Net": summary["net"]}
    if summary["recent"]:
        columns[f"Net, {RECENT.lower()}"] = summary["recent"]
    columns["Gross"] = summary["gross"]
    if rounding_shows(outcome):
        columns["Net, in fractions"] = summary["ideal"]
    for sizing, own in list(summary["by_sizing"].items())[1:]:
        columns[f"Net, {sizing} sizing"] = own
    if summary["base"]:
        columns["Base"] = summary["base"]
    return tabulate(figures, columns | {benchmark_name(outcome.book): summary["benchmark"]})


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


def trading_table(summary: Mapping[str, Any]) -> pd.DataFrame:
    """How it traded, and what that cost."""
    table = tabulate(TRADING, {"": summary["trades"] | summary["exposure"]})
    if cost := break_even(summary):
        table.loc["Break-even cost"] = cost
    return table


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


def orders_table(outcome: Outcome, stale: Mapping[str, str]) -> pd.DataFrame:
    """Each market's next order and holding: the largest orders first, then the largest holdings."""
    rows, sizes = {}, {}
    for order in outcome.orders:
        ledger = outcome.book.ledgers[order.market]
        name = order.market if order.ticker in (None, order.market) else f"{order.market} ({order.ticker})"
        words = f"{order.action.title()} {order.quantity:,} at {FILL_WORDS[order.fill]}"
        multiple = real_units(ledger.forecast.market)
        exposure = np.nan_to_num(order.holding / multiple * ledger.unit_exposure[-1])
        note = "Closed out" if ledger.last_row is not None else stale.get(order.market, "")
        sizes[name] = (order.value or 0.0, abs(exposure))
        rows[name] = {
            "Order": words if order.quantity else "None",
            "Holding": f"{order.holding:+,}" if order.holding else "0",
            "Unrounded": shown(ledger.fraction[-1] * multiple, "+,.2f"),
            "Exposure": shown(exposure, "+.0%"),
            "Score": shown(ledger.forecast.score.iloc[-1], "+.2f"),
            "Last close": shown(order.reference_price, ",.7g"),
            "Stop": shown(order.stop, ",.7g"),
            "Decided on": f"{note}: {order.date}" if note else order.date,
        }
    table = pd.DataFrame(rows).T.loc[sorted(sizes, key=sizes.__getitem__, reverse=True)]
    return table if any(order.stop for order in outcome.orders) else table.drop(columns="Stop")


def profit_tables(attribution: Attribution) -> dict[str, pd.DataFrame]:
    """Profit, risk and costs by `market`, and by `asset class` where any is stated."""
    gross = attribution.by_market(lambda profit: profit.gross)
    trading = attribution.by_market(lambda profit: profit.trading_costs)
    holding = attribution.by_market(lambda profit: profit.holding_costs)
    year, classes = attribution.book.bars_per_year, attribution.classes
    tables = {"market": _profit_table(gross, trading, holding, year)}
    if classes is not None:
        tables["asset class"] = _profit_table(gross @ classes, trading @ classes, holding @ classes, year)
    return tables


def _profit_table(
    gross: pd.DataFrame, trading: pd.DataFrame, holding: pd.DataFrame, year: float
) -> pd.DataFrame:
    net = gross - trading - holding
    profit = net.mean() * year
    since_first_trade = [own[(own != 0).cummax()].to_numpy() for _, own in net.items()]
    sharpes = pd.Series([sharpe_ratios(own[None], year)[0] for own in since_first_trade])
    columns = {
        "Net a year": _shown(profit, "+.2%"),
        "Volatility": _shown(net.std() * np.sqrt(year), ".1%"),
        "Sharpe ratio": _shown(sharpes, ".2f"),
        "Share of risk": _shown(_risk_shares(net), ".1%"),
        "Gross a year": _shown(gross.mean() * year, "+.2%"),
        "Trading costs": _shown(trading.mean() * year, ".3%"),
        "Rolls and loans": _shown(holding.mean() * year, ".3%"),
    }
    return pd.DataFrame(columns, net.columns).loc[profit.sort_values(ascending=False).index]


def split_table(book: Book, split: Split) -> pd.DataFrame:
    """Each block's or family's share of the vote and what it earned, down to the account's own return."""
    shares, earned = folded(split.shares, MOST_PARTS), folded(split.earned, MOST_PARTS)
    gross, net = book.total([ledger.profit.gross for ledger in book.ordered]), book.net
    if base := book.base:
        gross, net = gross - base.total([ledger.profit.gross for ledger in base.ordered]), net - base.net
    rest = {
        "Not assigned": gross - earned.sum(axis=1),
        "Costs" if book.execution.cash is None else "Costs and interest": net - gross,
        "The tilt, net" if base else "The account, net": net,
    }
    returns = pd.concat([earned, pd.DataFrame(rest, book.dates)], axis=1)
    is_recent, no_part = book.dates > book.dates[-1] - pd.DateOffset(years=1), ["-"] * len(rest)
    columns = {
        "Vote now": _shown(shares.iloc[-1], ".1%") + no_part,
        "Mean vote": _shown(shares.mean(), ".1%") + no_part,
        "Share of risk": _shown(_risk_shares(earned), ".1%") + no_part,
        "Earned a year": _shown(returns.mean() * book.bars_per_year, "+.2%"),
        "In the last year": _shown(returns[is_recent].sum(), "+.2%"),
    }
    return pd.DataFrame(columns, returns.columns)


def _risk_shares(returns: pd.DataFrame) -> pd.Series:
    """Each column's covariance with their sum, over the sum's variance. They add up to 1."""
    centred = returns.to_numpy() - returns.to_numpy().mean(axis=0)
    covariances = pd.Series(centred.sum(axis=1) @ centred, returns.columns)
    return covariances / covariances.sum()


def _shown(values: pd.Series, form: str) -> list[str]:
    return [shown(value, form) for value in values]
