"""report.html."""

from collections.abc import Mapping
from typing import Any

from ensemble.evidence.assessment import MOST_ASSESSED
from ensemble.evidence.fit_metrics import KINDS
from ensemble.evidence.outcome import Outcome
from ensemble.evidence.summary import summarise
from ensemble.report import account_charts, diagram, display, model_charts, price_charts, remarks, tables
from ensemble.report.figures import Charts
from ensemble.report.look import as_text, dates
from ensemble.report.markup import whole_page
from ensemble.report.thinning import MOST_POINTS
from ensemble.trading.signals import SIGNALS

POINTS_IN_ALL_MARKETS = 350_000
"""Thirty markets' daily histories fit whole."""
MOST_BYTES, FEWEST_POINTS = 9_900_000, 200
ZOOMS = {"10 years": 3653, "3 years": 1096, "1 year": 365, "3 months": 92, "1 week": 7, "1 day": 1}
FEWEST_BARS_IN_VIEW = 15


def render(outcome: Outcome, study_text: str, title: str, summary: Mapping[str, Any] | None = None) -> bytes:
    """The whole report, as one page that needs no network. Give the `summary` if it is already made."""
    book, summary, markets = outcome.book, summary or summarise(outcome), len(outcome.walks)
    days = (book.dates[-1] - book.dates[0]).days
    shortest = FEWEST_BARS_IN_VIEW * 365 / book.bars_per_year
    values = {
        "title": f"A portfolio of {markets} markets" if markets > MOST_ASSESSED else title,
        "is_large": markets > MOST_ASSESSED,
        "study_text": study_text,
        "outcome": outcome,
        "summary": summary,
        "source": Charts(outcome),
        "ends": as_text(dates(book.dates[[0, -1]])),
        "zooms": {name: span for name, span in ZOOMS.items() if shortest < span < days},
        "drawdown": account_charts.worst_drawdown(book),
        "benchmark": account_charts.benchmark_name(book),
        "execution_terms": display.execution_terms(summary),
        "signals": [signal.replace("_", " ") for signal in SIGNALS],
        "kinds": KINDS.tolist(),
        "tables": tables,
        "remarks": remarks,
        "models": model_charts,
        "hierarchy_chart": diagram.hierarchy_chart,
        "price_chart": price_charts.price_chart,
    }
    most = max(min(MOST_POINTS, POINTS_IN_ALL_MARKETS // markets), FEWEST_POINTS)
    # How well the markets' charts pack is only known afterwards. Stops and busy holdings take more room.
    while len(page := whole_page("report.html", most_points=most, **values)) > MOST_BYTES:
        if (most := most // 2) < FEWEST_POINTS:
            break
    return page
