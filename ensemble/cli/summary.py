"""A run's result, in a few lines that end with the next order."""

from typing import Any

from ensemble.cli.terminal import say, show_table, show_verdict
from ensemble.core.text import counted
from ensemble.evidence.outcome import Outcome
from ensemble.evidence.trials import Ablation
from ensemble.report.display import show_order, terms
from ensemble.report.remarks import data_warnings, on_starting, remarks
from ensemble.report.tables import HEADLINE, ablation_table, break_even, performance_table

HOLDOUT_ROWS = (
    ("From", "first", ""),
    ("To", "last", ""),
    ("Sharpe ratio", "sharpe", "z.2f"),
    ("Annual return", "annual_return", "z.1%"),
    ("Largest drawdown", "max_drawdown", "z.1%"),
    ("Detrended Sharpe ratio", "detrended_sharpe", "z.2f"),
    ("p-value", "p_value", ".3f"),
)


def show_summary(outcome: Outcome, summary: dict[str, Any]) -> None:
    say("\n".join(terms(summary)) + "\n")
    headings, rows = performance_table(summary, HEADLINE)
    show_table([f"{summary['sizing'].title()} sizing", *headings], rows)
    _show_margins(summary)
    _show_holdout(summary["holdout"])
    say()
    for remark in (*data_warnings(outcome), *remarks(outcome)):
        say(remark, "yellow")
    if outcome.alone:
        say(outcome.alone.sentence)
    show_verdict(outcome.verdict, outcome.skill)


def show_ablation(ablation: Ablation) -> None:
    say()
    show_table(["Ablation", "Sharpe", "return", "drawdown", "study's lead"], ablation_table(ablation).rows)
    say("A lead of less than twice its standard error may be noise.\n")


def show_orders(outcome: Outcome) -> None:
    if advice := on_starting(outcome):
        say(advice)
    for order in outcome.orders:
        say(show_order(order), "bold")


def _show_holdout(holdout: dict[str, Any] | None) -> None:
    if not holdout:
        return
    say()
    if holdout["sealed"]:
        say(
            f"Bars from {holdout['from']} are sealed, so the order below is not today's. "
            "`ensemble run --reveal` opens them."
        )
    else:
        periods = (holdout["development"], holdout["holdout"])
        rows = [
            [label, *("" if one[key] is None else format(one[key], style) for one in periods)]
            for label, key, style in HOLDOUT_ROWS
        ]
        show_table(["", "development", "holdout"], rows)
    if reveals := holdout["reveals"]:
        spent = " It is no longer a fresh test." if reveals > 1 or holdout["sealed"] else ""
        say(f"This holdout has been revealed {counted(reveals, 'time')}.{spent}")


def _show_margins(summary: dict[str, Any]) -> None:
    sentences = []
    if summary["trades"]["trades"] and (interval := summary["intervals"]["sharpe"]):
        sentences.append("Net Sharpe ratio, 95% interval: {:z.2f} to {:z.2f}.".format(*interval))
    if (later := summary["one_bar_later"]["sharpe"]) is not None:
        sentences.append(f"With fills one bar later, the Sharpe ratio is {later:z.2f}.")
    if cost := break_even(summary):
        sentences.append(f"Break-even cost: {cost}.")
    if sentences:
        say(" ".join(sentences))
