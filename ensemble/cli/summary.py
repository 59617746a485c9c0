"""A run's result, in a few lines that end with the next order. The report has the rest."""

from pathlib import Path
from typing import Any

from ensemble.cli.terminal import say, show_table, show_verdict
from ensemble.core.text import counted
from ensemble.evidence.outcome import Outcome
from ensemble.evidence.rivals import Ablation
from ensemble.report.display import show_order, terms
from ensemble.report.remarks import data_warnings, on_starting, on_the_order, remarks
from ensemble.report.tables import ablation_table, break_even, figures_table, headline, holdout_table
from ensemble.study.result import Result

MOST_MARKETS = 6
"""With more, a market that needs no order is only counted."""
MOST_ORDERS = 10


def show_result(result: Result, folder: Path, with_ablation: bool) -> None:
    """What it earned, what to beware of, whether that was luck, and what to do next."""
    show_summary(result.outcome, result.summary, with_ablation)
    say(f"\nOpen the report: {folder / 'report.html'}")
    for note in result.notes:
        say(note)
    show_orders(result.outcome)


def show_summary(outcome: Outcome, summary: dict[str, Any], with_ablation: bool = False) -> None:
    """The figures, any warnings, and the verdict."""
    say("\n".join(terms(summary)) + "\n")
    _show_performance(outcome, summary)
    if summary["holdout"]:
        _show_holdout(summary["holdout"])
    if with_ablation and outcome.ablation:
        _show_ablation(outcome.ablation)

    for remark in (*data_warnings(outcome), *remarks(outcome)):
        say(remark, "yellow")
    if outcome.alone:
        say(outcome.alone.sentence)
    show_verdict(outcome.verdict, outcome.skill)


def _show_performance(outcome: Outcome, summary: dict[str, Any]) -> None:
    columns = {"After costs": summary["net"], "Before costs": summary["gross"]}
    if summary["base"]:
        columns["Base alone"] = summary["base"]
    columns["Benchmark" if summary["account"]["benchmark"] else "Buy and hold"] = summary["benchmark"]
    headings, rows = figures_table(headline(outcome.book), columns)
    show_table(["", *headings], rows)

    sentences = []
    if summary["trades"]["trades"]:
        if interval := summary["intervals"]["sharpe"]:
            sentences.append("The Sharpe ratio's 95% interval is {:z.2f} to {:z.2f}.".format(*interval))
        if (later := summary["one_bar_later"]["sharpe"]) is not None:
            sentences.append(f"With fills one bar later, the Sharpe ratio is {later:z.2f}.")
    if cost := break_even(summary):
        sentences.append(f"Break-even cost: {cost}.")
    say(" ".join(sentences) + "\n" if sentences else "")


def _show_holdout(holdout: dict[str, Any]) -> None:
    if not holdout["sealed"]:
        headings, rows = holdout_table(holdout)
        show_table(["", *headings], rows)
    if reveals := holdout["reveals"]:
        spent = " It is no longer a fresh test." if reveals > 1 or holdout["sealed"] else ""
        say(f"This holdout has been revealed {counted(reveals, 'time')}.{spent}\n")


def _show_ablation(ablation: Ablation) -> None:
    show_table(["Ablation", "Sharpe", "return", "drawdown", "study's lead"], ablation_table(ablation).rows)
    say("A lead of less than twice its standard error may be noise.\n")


def show_orders(outcome: Outcome) -> None:
    """Each market's next order, or in a large portfolio only the largest of those to place."""
    for warning in on_the_order(outcome):
        say(warning, "yellow")
    orders, walk_forward = outcome.orders, outcome.first_walk.plan.walk_forward
    is_current = not walk_forward.end and (not walk_forward.holdout or outcome.revealed)
    if is_current and (advice := on_starting(outcome)):
        is_large = len(orders) > MOST_MARKETS
        say("If you start now, trade to the holdings at the top of the report." if is_large else advice)
    if len(orders) > MOST_MARKETS:
        to_place = sorted((one for one in orders if one.quantity), key=lambda one: -(one.value or 0))
        held = f"It holds {sum(order.holding != 0 for order in orders)} of its {len(orders)} markets"
        largest = f" The {MOST_ORDERS} largest follow." if len(to_place) > MOST_ORDERS else ""
        say(f"{held}, with {counted(len(to_place), 'order')} to place.{largest}", "bold")
        orders = to_place[:MOST_ORDERS]
    for order in orders:
        say(show_order(order), "bold")
