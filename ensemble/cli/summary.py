"""A run's result, in a few lines that end with the next order."""

from typing import Any

from ensemble.cli.terminal import say, show_table, show_verdict
from ensemble.evidence.outcome import Outcome
from ensemble.evidence.trials import Ablation
from ensemble.report.display import show_order, terms
from ensemble.report.remarks import data_warnings, on_starting, remarks
from ensemble.report.tables import HEADLINE, ablation_table, break_even, performance_table


def show_summary(outcome: Outcome, summary: dict[str, Any]) -> None:
    say("\n".join(terms(summary)) + "\n")
    headings, rows = performance_table(summary, HEADLINE)
    show_table([f"{summary['sizing'].title()} sizing", *headings], rows)
    _show_margins(summary)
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


def _show_margins(summary: dict[str, Any]) -> None:
    sentences = []
    if summary["trades"]["trades"] and (interval := summary["intervals"]["sharpe"]):
        sentences.append("Net Sharpe ratio, 95% interval: {:z.2f} to {:z.2f}.".format(*interval))
    if cost := break_even(summary):
        sentences.append(f"Break-even cost: {cost}.")
    if sentences:
        say(" ".join(sentences))
