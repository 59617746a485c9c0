"""The figures of a finished study, as the plain data of summary.json."""

from dataclasses import asdict
from typing import Any

from ensemble.core.window import show_date
from ensemble.evidence.assessment import MOST_ASSESSED, Assessment
from ensemble.evidence.fit_metrics import FitMetrics
from ensemble.evidence.outcome import Outcome
from ensemble.evidence.rivals import Alone
from ensemble.evidence.trials import Permutation, Tries
from ensemble.runtime.versions import library_versions
from ensemble.trading.account import Book
from ensemble.trading.metrics import (
    attribution,
    book_performance,
    break_even_cost,
    by_year,
    exposure,
    intervals,
    performance,
    tracking,
    trade_statistics,
)


def summarise(outcome: Outcome) -> dict[str, Any]:
    """Everything in summary.json but its format."""
    book, plan = outcome.book, outcome.first_walk.plan
    net, dates, break_even = book_performance(book, "net"), book.returns.index, break_even_cost(book)
    solvent = book.is_solvent
    assessments = outcome.assessments if len(outcome.walks) <= MOST_ASSESSED else {}
    return {
        "sharpe": net["sharpe"],
        "p_value": outcome.luck.p_value,
        "verdict": outcome.verdict,
        "skill": outcome.skill,
        "doubts": [asdict(doubt) for doubt in outcome.doubts],
        "one_bar_later": performance(outcome.delayed_returns[solvent], book.bars_per_year, book.compound),
        "holdout": _holdout(outcome),
        "tries": outcome.tries and _tries(outcome.tries),
        "permutation": outcome.permutation and _permutation(outcome.permutation),
        "ablation": outcome.ablation and asdict(outcome.ablation),
        "alone": outcome.alone and _alone(outcome.alone),
        "first": show_date(dates[0]),
        "last": show_date(dates[-1]),
        "bars": len(dates),
        "bars_per_year": book.bars_per_year,
        "net": net,
        "gross": book_performance(book, "gross"),
        "benchmark": book_performance(book, "benchmark"),
        "ideal": book_performance(book.ideal) | tracking(book),
        "base": book.base and book_performance(book.base),
        "attribution": attribution(book),
        "account": _account(book),
        "intervals": intervals(
            book.net[solvent], book.bars_per_year, plan.seed, book.compound, book.cash[solvent]
        ),
        "sizing": outcome.sizing,
        "by_sizing": {
            sizing: book_performance(other, "net") for sizing, other in outcome.books_by_sizing.items()
        },
        "by_year": _by_year(book),
        "exposure": exposure(book),
        "trades": trade_statistics(book.trades),
        "break_even_cost": break_even and {"cost": break_even[0], "unit": break_even[1]},
        "execution": {n: w.plan.execution.describe(w.markets.traded) for n, w in outcome.walks.items()},
        "orders": [order.plain() for order in outcome.orders],
        "live": outcome.live and asdict(outcome.live),
        "assessments": {
            market: {name: _assessment(part) for name, part in parts.items()}
            for market, parts in assessments.items()
        },
        "data": [asdict(quality) for quality in outcome.qualities],
        "seed": plan.seed,
        "versions": library_versions(),
    }


def _alone(alone: Alone) -> dict[str, Any]:
    return {"hierarchy_won": alone.hierarchy_won, "sentence": alone.sentence, **asdict(alone)}


def _account(book: Book) -> dict[str, Any]:
    execution, years = book.execution, len(book.dates) / book.bars_per_year
    return {
        "capital": execution.capital,
        "currency": execution.currency,
        "profit": float(book.net.sum() * execution.capital),
        "cash_rate": None if execution.cash is None else float(book.cash.sum() / years),
        "benchmark": execution.benchmark_weights or None,
        "joined_late": {name: show_date(date) for name, date in book.joined_late.items()},
        "ruin": book.ruin and show_date(book.ruin),
    }


def _by_year(book: Book) -> Any:
    return by_year(book.returns, book.bars_per_year, book.compound).reset_index().to_dict("records")


def _holdout(outcome: Outcome) -> dict[str, Any] | None:
    if not (date := outcome.first_walk.plan.walk_forward.holdout):
        return None
    periods = asdict(outcome.revealed) if outcome.revealed else {"development": None, "holdout": None}
    reveals = outcome.tries.reveals if outcome.tries else None
    return {"from": str(date), "sealed": not outcome.revealed, "reveals": reveals, **periods}


def _tries(tries: Tries) -> dict[str, Any]:
    return {
        "count": tries.count,
        "independent": tries.deflated.independent,
        "elsewhere": tries.elsewhere,
        "number": tries.number,
        "deflated_sharpe": tries.deflated.probability,
        "detrended_sharpe": tries.deflated.sharpe,
        "hurdle": tries.deflated.hurdle,
    }


def _permutation(test: Permutation) -> dict[str, Any]:
    return {"p_value": test.p_value, "runs": test.runs, "last": test.last}


def _assessment(part: Assessment) -> dict[str, Any]:
    return {
        "level": part.level,
        "windows": part.windows,
        "failed_windows": sum(part.failures.values()),
        **{sample: _fit_metrics(metrics) for sample, metrics in part.samples.items()},
        "findings": dict(part.findings),
    }


def _fit_metrics(metrics: FitMetrics) -> dict[str, Any]:
    confusion, matrix = metrics.confusion, metrics.matrix
    return {
        "hit_rate": confusion.hit_rate,
        "chance_hit_rate": confusion.chance,
        "type_1": confusion.type_1,
        "type_2": confusion.type_2,
        "bias": confusion.bias,
        "rms_error": metrics.rms_error,
        "directional_accuracy": matrix.accuracy,
        "chance_accuracy": matrix.chance,
        "grade": matrix.grade,
    }
