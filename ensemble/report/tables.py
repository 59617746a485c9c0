"""A result's tables, as text that is ready to set."""

from collections.abc import Mapping, Sequence
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ensemble.evidence.assessment import Assessment
from ensemble.evidence.outcome import Outcome
from ensemble.evidence.rivals import Ablation, Rival
from ensemble.report.account_charts import VISIBLE_ROUNDING, by_market
from ensemble.report.attribution import Attribution, Split
from ensemble.report.markup import shown
from ensemble.report.model_charts import folded
from ensemble.trading.account import Book
from ensemble.trading.fills import FILL_WORDS

MOST_PARTS = 25
HEADLINE = {
    "Sharpe ratio": ("sharpe", ".2f"),
    "Annual return": ("annual_return", ".1%"),
    "Volatility": ("volatility", ".1%"),
    "Worst drawdown": ("max_drawdown", ".1%"),
}
DEEPEST_LOSS = {"Deepest loss, of capital": ("deepest_loss", ".1%")}
PERFORMANCE = HEADLINE | {
    **DEEPEST_LOSS,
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
HOLDOUT = {
    "Bars": ("bars", ",.0f"),
    **{name: HEADLINE[name] for name in ("Sharpe ratio", "Annual return", "Worst drawdown")},
    "Detrended Sharpe ratio": ("detrended_sharpe", ".2f"),
    "p-value": ("p_value", ".3f"),
}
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
    "Type I: falls called up": ("confusion.type_1", ".1%"),
    "Type II: rises called down": ("confusion.type_2", ".1%"),
    "Bias toward up": ("confusion.bias", "+.1%"),
    "RMS error": ("rms_error", ".3f"),
    "RMS error of saying 0": ("flat_rms_error", ".3f"),
}

Rows = Mapping[str, tuple[str, str]]
"""Each row's heading, with the key of its figure and the format."""


class Table(NamedTuple):
    """Text in rows, each of which starts with its own heading."""

    headings: Sequence[str]
    rows: Sequence[Sequence[str]]


def headline(book: Book) -> Rows:
    """The main figures. Where profits pile up unused they dilute the drawdown, so the loss is added."""
    return HEADLINE if book.compound else HEADLINE | DEEPEST_LOSS


def figures_table(rows: Rows, columns: Mapping[str, Mapping[str, Any]]) -> Table:
    """A column for each set of figures."""
    cells = [
        [name, *(shown(own[key], form) for own in columns.values())] for name, (key, form) in rows.items()
    ]
    return Table(list(filter(None, columns)), cells)


def performance_table(summary: Mapping[str, Any], rows: Rows = PERFORMANCE) -> Table:
    """The account beside its variants and its benchmark."""
    _, *others = summary["by_sizing"]
    columns = {"Net": summary["net"], "Gross": summary["gross"]}
    if (summary["ideal"]["tracking_error"] or 0.0) >= VISIBLE_ROUNDING:
        columns["Net, in fractions"] = summary["ideal"]
    columns |= {f"Net, {sizing} sizing": summary["by_sizing"][sizing] for sizing in others}
    if summary["base"]:
        columns["Base"] = summary["base"]
    columns["Benchmark" if summary["account"]["benchmark"] else "Buy and hold"] = summary["benchmark"]
    return figures_table(rows, columns)


def trading_table(summary: Mapping[str, Any]) -> Table:
    """How it traded, and what that cost."""
    rows = [*figures_table(TRADING, {"": summary["trades"] | summary["exposure"]}).rows]
    if cost := break_even(summary):
        rows.append(["Break-even cost", cost])
    return Table([], rows)


def holdout_table(holdout: Mapping[str, Any]) -> Table:
    """Development beside a revealed holdout, from the summary's `holdout`."""
    periods = {name.title(): holdout[name] for name in ("development", "holdout")}
    headings, rows = figures_table(HOLDOUT, periods)
    dates = [
        [name, *(one[key] for one in periods.values())] for name, key in (("From", "first"), ("To", "last"))
    ]
    return Table(headings, [*dates, *rows])


def break_even(summary: Mapping[str, Any]) -> str:
    """Empty where it made nothing even before costs."""
    even = summary["break_even_cost"]
    if not even or not even["cost"]:
        return ""
    decimals = 0 if even["cost"] >= 100 else 2 if even["cost"] >= 0.1 else 5
    return f"{even['cost']:,.{decimals}f} {even['unit']}"


def orders_table(outcome: Outcome, stale: Mapping[str, str]) -> Table:
    """Each market's next order and holding: the largest orders first, then the largest holdings."""
    ledgers, has_stops = outcome.book.ledgers, any(order.stop for order in outcome.orders)
    exposure = {
        o.market: np.nan_to_num(o.holding * ledgers[o.market].unit_exposure[-1]) for o in outcome.orders
    }
    rows = []
    for order in sorted(outcome.orders, key=lambda o: (-(o.value or 0.0), -abs(exposure[o.market]))):
        ledger = ledgers[order.market]
        words = (
            f"{order.action.title()} {order.quantity:,} at {FILL_WORDS[order.fill]}"
            if order.quantity
            else "None"
        )
        note = "Closed out" if ledger.last_row is not None else stale.get(order.market, "")
        rows.append(
            [
                order.market + (f" ({order.ticker})" if order.ticker not in (None, order.market) else ""),
                words,
                f"{order.holding:+,}" if order.holding else "0",
                shown(ledger.fraction[-1], "+,.2f"),
                shown(exposure[order.market], "+.0%"),
                shown(ledger.forecast.score.iloc[-1], "+.2f"),
                shown(order.reference_price, ",.7g"),
                *([shown(order.stop, ",.7g")] if has_stops else []),
                f"{note}: {order.date}" if note else order.date,
            ]
        )
    stop = ["Stop"] if has_stops else []
    return Table(
        ["Order", "Holding", "Unrounded", "Exposure", "Score", "Last close", *stop, "Decided on"], rows
    )


def by_class(table: pd.DataFrame, classes: Mapping[str, str]) -> pd.DataFrame:
    """The markets' columns, added up by asset class."""
    return table @ pd.get_dummies(pd.Series(classes), dtype=float)


def profit_tables(book: Book, classes: Mapping[str, str]) -> dict[str, Table]:
    """Profit, risk and costs by `market`, and by `asset class` where any is stated."""
    gross = by_market(book, lambda profit: profit.gross)
    trading = by_market(book, lambda profit: profit.traded * profit.rate)
    holding = by_market(book, lambda profit: profit.carrying)
    tables = {"market": _profit_table(gross, trading, holding, book.bars_per_year)}
    if classes:
        gross, trading, holding = (by_class(table, classes) for table in (gross, trading, holding))
        tables["asset class"] = _profit_table(gross, trading, holding, book.bars_per_year)
    return tables


def _profit_table(gross: pd.DataFrame, trading: pd.DataFrame, holding: pd.DataFrame, year: float) -> Table:
    net = gross - trading - holding
    profit, since_first = net.mean() * year, net.where((net != 0).cummax())
    columns = {
        "Net a year": (profit, "+.2%"),
        "Volatility": (net.std() * np.sqrt(year), ".1%"),
        "Sharpe ratio": (since_first.mean() / since_first.std() * np.sqrt(year), ".2f"),
        "Share of risk": (_risk_shares(net), ".1%"),
        "Gross a year": (gross.mean() * year, "+.2%"),
        "Trading costs": (trading.mean() * year, ".3%"),
        "Rolls and loans": (holding.mean() * year, ".3%"),
    }
    return _table(columns, profit.sort_values(ascending=False).index)


def split_table(attribution: Attribution, split: Split) -> Table:
    """Each block's or family's share of the vote and what it earned, down to the account's own return."""
    book = attribution.outcome.book
    shares, earned = (folded(table, MOST_PARTS) for table in split)
    gross, net = book.total([ledger.profit.gross for ledger in book.ordered]), book.net
    if base := book.base:
        gross, net = gross - base.total([ledger.profit.gross for ledger in base.ordered]), net - base.net
    rest = {
        "Not assigned": gross - earned.sum(axis=1),
        "Costs" if book.execution.cash is None else "Costs and interest": net - gross,
        "The tilt, net" if base else "The account, net": net,
    }
    returns = pd.concat([earned, pd.DataFrame(rest, book.dates)], axis=1, ignore_index=True)
    by_part = {
        "Vote now": (shares.iloc[-1], ".1%"),
        "Mean vote": (shares.mean(), ".1%"),
        "Share of risk": (_risk_shares(earned), ".1%"),
    }
    columns = {heading: (values.reset_index(drop=True), form) for heading, (values, form) in by_part.items()}
    columns["Earned a year"] = (returns.mean() * book.bars_per_year, "+.2%")
    is_recent = book.dates > book.dates[-1] - pd.DateOffset(years=1)
    columns["In the last year"] = (returns[is_recent].sum(), "+.2%")
    headings, rows = _table(columns, returns.columns)
    return Table(headings, [[name, *row[1:]] for name, row in zip([*earned, *rest], rows, strict=True)])


def _risk_shares(returns: pd.DataFrame) -> pd.Series:
    """Each column's covariance with their sum, over the sum's variance. They add up to 1."""
    centred = returns.to_numpy() - returns.to_numpy().mean(axis=0)
    covariances = pd.Series(centred.sum(axis=1) @ centred, returns.columns)
    return covariances / covariances.sum()


def _table(columns: Mapping[str, tuple[pd.Series, str]], names: pd.Index) -> Table:
    cells = [[shown(value, form) for value in values.reindex(names)] for values, form in columns.values()]
    return Table(list(columns), list(zip(map(str, names), *cells, strict=True)))


def ablation_table(ablation: Ablation) -> Table:
    """The study, then its simpler versions."""
    return rivals_table(ablation.rivals)


def rivals_table(rivals: Sequence[Rival]) -> Table:
    """The study comes first, and each other row has the study's lead over it."""
    rows = [
        [
            rival.name,
            shown(rival.sharpe, ".2f"),
            shown(rival.annual_return, ".1%"),
            shown(rival.max_drawdown, ".1%"),
            f"{rival.shortfall:+z.2f} ± {rival.shortfall_error:.2f}" if number else "",
        ]
        for number, rival in enumerate(rivals)
    ]
    return Table(["Sharpe ratio", "Annual return", "Worst drawdown", "The study's lead"], rows)


def fit_metrics_table(assessment: Assessment) -> Table:
    """A column for each sample."""
    columns = {
        sample.title(): {key: attrgetter(key)(metrics) for key, _ in FIT_METRICS.values()}
        for sample, metrics in assessment.samples.items()
    }
    return figures_table(FIT_METRICS, columns)
