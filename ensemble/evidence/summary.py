"""The figures of a finished study, as the plain data of summary.json."""

from dataclasses import asdict
from typing import Any

from ensemble.core.window import show_date
from ensemble.evidence.assessment import Assessment
from ensemble.evidence.fit_metrics import FitMetrics
from ensemble.evidence.outcome import Outcome
from ensemble.evidence.trials import Permutation, Tries
from ensemble.runtime.versions import library_versions
from ensemble.trading.book import Book
from ensemble.trading.metrics import (
    Figures,
    break_even_cost,
    by_year,
    exposure,
    intervals,
    performance,
    trade_statistics,
)


def summarise(outcome: Outcome) -> dict[str, Any]:
    book, plan = outcome.book, outcome.first_walk.plan
    net, dates, break_even = _figures(book, "net"), book.returns.index, break_even_cost(book)
    return {
        "sharpe": net["sharpe"],
        "p_value": outcome.luck.p_value,
        "verdict": outcome.verdict,
        "skill": outcome.skill,
        "tries": outcome.tries and _tries(outcome.tries),
        "permutation": outcome.permutation and _permutation(outcome.permutation),
        "ablation": outcome.ablation and asdict(outcome.ablation),
        "first": show_date(dates[0]),
        "last": show_date(dates[-1]),
        "bars": len(dates),
        "bars_per_year": book.bars_per_year,
        "net": net,
        "gross": _figures(book, "gross"),
        "benchmark": _figures(book, "benchmark"),
        "intervals": intervals(book.returns["net"], book.bars_per_year, plan.seed, book.compound),
        "sizing": outcome.sizing,
        "by_sizing": {sizing: _figures(other, "net") for sizing, other in outcome.books_by_sizing.items()},
        "by_year": _by_year(book),
        "exposure": exposure(book),
        "trades": trade_statistics(book.trades),
        "break_even_cost": break_even and {"cost": break_even[0], "unit": break_even[1]},
        "execution": {n: w.plan.execution.describe(w.markets.traded) for n, w in outcome.walks.items()},
        "orders": [asdict(order) for order in outcome.orders],
        "assessments": {
            market: {name: _assessment(part) for name, part in parts.items()}
            for market, parts in outcome.assessments.items()
        },
        "data": [asdict(survey) for survey in outcome.qualities],
        "seed": plan.seed,
        "versions": library_versions(),
    }


def _figures(book: Book, column: str) -> Figures:
    return performance(book.returns[column], book.bars_per_year, book.compound)


def _by_year(book: Book) -> Any:
    return by_year(book.returns, book.bars_per_year, book.compound).reset_index().to_dict("records")


def _tries(tries: Tries) -> dict[str, Any]:
    return {
        "count": tries.count,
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
        **{sample: _marks(marks) for sample, marks in part.samples.items()},
        "findings": dict(part.findings),
    }


def _marks(marks: FitMetrics) -> dict[str, Any]:
    confusion, matrix = marks.confusion, marks.matrix
    return {
        "hit_rate": confusion.hit_rate,
        "chance_hit_rate": confusion.chance,
        "type_1": confusion.type_1,
        "type_2": confusion.type_2,
        "bias": confusion.bias,
        "rms_error": marks.rms_error,
        "directional_accuracy": matrix.accuracy,
        "chance_accuracy": matrix.chance,
        "grade": matrix.grade,
    }
