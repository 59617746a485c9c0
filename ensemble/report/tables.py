"""A result's tables, as text that is ready to set."""

from collections.abc import Mapping, Sequence
from operator import attrgetter
from typing import Any, NamedTuple

from ensemble.evidence.assessment import Assessment
from ensemble.evidence.matrices import KINDS
from ensemble.evidence.outcome import Outcome
from ensemble.evidence.trials import Ablation
from ensemble.report.markup import shown
from ensemble.trading.metrics import performance

# Below this tracking error, the fractional ideal has the same figures as the account.
VISIBLE_ROUNDING = 0.02
HEADLINE = {
    "Sharpe ratio": ("sharpe", ".2f"),
    "Annual return": ("annual_return", ".1%"),
    "Volatility": ("volatility", ".1%"),
    "Worst drawdown": ("max_drawdown", ".1%"),
}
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
MARKS = {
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
    headings: Sequence[str]
    rows: Sequence[Sequence[str]]
    """Each starts with its own heading."""


def performance_table(summary: Mapping[str, Any], rows: Rows = PERFORMANCE) -> Table:
    _, *others = summary["by_sizing"]
    columns = {"Net": summary["net"], "Gross": summary["gross"]}
    if (summary["ideal"]["tracking_error"] or 0.0) >= VISIBLE_ROUNDING:
        columns |= {"Net, in fractions": summary["ideal"]}
    columns |= {f"Net, {sizing} sizing": summary["by_sizing"][sizing] for sizing in others}
    if summary["base"]:
        columns |= {"Base": summary["base"]}
    columns |= {"Benchmark" if summary["account"]["benchmark"] else "Buy and hold": summary["benchmark"]}
    return Table(list(columns), _rows(rows, list(columns.values())))


def trading_table(summary: Mapping[str, Any]) -> Table:
    rows = _rows(TRADING, [summary["trades"] | summary["exposure"]])
    if cost := break_even(summary):
        rows.append(["Break-even cost", cost])
    return Table([], rows)


def break_even(summary: Mapping[str, Any]) -> str:
    """Empty where it made nothing even before costs."""
    even = summary["break_even_cost"]
    if not even or not even["cost"]:
        return ""
    return f"{even['cost']:,.{2 if even['cost'] >= 0.1 else 5}f} {even['unit']}"


def markets_table(outcome: Outcome) -> Table:
    """What each market of a portfolio contributed."""
    rows = []
    for market, ledger in outcome.book.ledgers.items():
        net, held = (
            performance(ledger.returns[column], ledger.forecast.bars_per_year, outcome.book.compound)
            for column in ("net", "benchmark")
        )
        figures = [
            shown(net["sharpe"], ".2f"),
            shown(held["sharpe"], ".2f"),
            shown(net["annual_return"], ".1%"),
        ]
        rows.append([market, *figures, f"{len(ledger.trades):,}", shown(ledger.position.iloc[-1], "+.2f")])
    return Table(["Sharpe ratio", "Buy and hold's", "Annual return", "Trades", "Position now"], rows)


def ablation_table(ablation: Ablation) -> Table:
    rows = [
        [
            rival.name,
            shown(rival.sharpe, ".2f"),
            shown(rival.annual_return, ".1%"),
            shown(rival.max_drawdown, ".1%"),
            f"{rival.shortfall:+z.2f} ± {rival.shortfall_error:.2f}" if number else "",
        ]
        for number, rival in enumerate(ablation.rivals)
    ]
    return Table(["Sharpe ratio", "Annual return", "Worst drawdown", "The study's lead"], rows)


def marks_table(assessment: Assessment) -> Table:
    columns = [
        {key: attrgetter(key)(marks) for key, _ in MARKS.values()} for marks in assessment.samples.values()
    ]
    return Table([sample.title() for sample in assessment.samples], _rows(MARKS, columns))


def matrix_cells(row: int, percents: Sequence[float]) -> str:
    """A row of a prediction matrix, as HTML. A portfolio has thousands, too many for a template's pace."""
    cells = (
        f'<td class="{kind.replace(" ", "-")}{" never" * (not percent)}">{percent:.1f}</td>'
        for kind, percent in zip(KINDS[row].tolist(), percents, strict=True)
    )
    return f"{''.join(cells)}<td>{sum(percents):.1f}</td>"


def _rows(rows: Rows, columns: Sequence[Mapping[str, Any]]) -> list[list[str]]:
    return [[name, *(shown(column[key], form) for column in columns)] for name, (key, form) in rows.items()]
