"""The page of `scan`, in the report's look."""

import pandas as pd

from ensemble.report.look import SERIES, Chart, chart, heatmap, label, labels, named_axis
from ensemble.report.markup import shown, whole_page
from ensemble.report.thinning import line, thinning_note

MOST_CURVES, MOST_SHADED, MOST_POINTS = 5, 20, 6000
FIGURES = {
    "sharpe": ("Sharpe", ".2f"),
    "lead_sharpe": ("Lead", ".2f"),
    "delayed_sharpe": ("Bar later", ".2f"),
    "stability": ("Stability", ".0%"),
    "p_value": ("p", ".3f"),
}
"""The columns that the page and the terminal show, with their headings and formats."""
LEGEND = (
    "Sharpe is that of trading on the market alone, after costs. Lead is the part of it that the traded "
    "market's own trends and drift do not explain, and Bar later the same with every fill one bar late. "
    "Stability is the share of its periods, four at most, in which the lead paid. p allows for the number "
    "scanned."
)


def scan_page(
    trade: str,
    table: pd.DataFrame,
    returns: pd.DataFrame,
    periods: list[str],
    verdict: str,
    paste: str,
    terms: str,
) -> bytes:
    """`table` has a row for each market, the best first, and `returns` a column."""
    rows = [
        [
            row["market"],
            "yes" if row["leads"] else "no",
            row["sign"],
            row["rule"],
            *figures(row),
            f"{row['bars']:,}",
        ]
        for _, row in table.iterrows()
    ]
    headings = ["Leads", "Sign", "Best rule", *(heading for heading, _ in FIGURES.values()), "Bars"]
    return whole_page(
        "scan.html",
        title=f"Which markets lead {trade}",
        verdict=verdict,
        found=bool(table["leads"].any()),
        terms=terms,
        charts=[_curves(returns.iloc[:, :MOST_CURVES]), _by_period(table.head(MOST_SHADED), periods)],
        table={"headings": headings, "rows": rows},
        legend=LEGEND,
        paste=paste,
    )


def figures(row: pd.Series) -> list[str]:
    """One market's `FIGURES`, as text."""
    *others, p_value = (shown(row[column], form) for column, (_, form) in FIGURES.items())
    return [*others, "<0.001" if row["p_value"] < 0.001 else p_value]


def _curves(returns: pd.DataFrame) -> Chart:
    totals = returns.fillna(0.0).cumsum()
    traces = [
        line(totals[name], label(name), colour, MOST_POINTS, 1.6)
        for name, colour in zip(totals.columns, SERIES, strict=False)
    ]
    return chart(
        "What the best leads earned",
        traces,
        "After costs and beyond the traded market's own trends, in usual moves of one bar. The best of many "
        f"rises by luck alone, so go by p. {thinning_note(len(returns), MOST_POINTS)}",
        height=360,
        hovermode="x unified",
        showlegend=True,
        xaxis={"type": "date"},
        yaxis={"hoverformat": ".1f"},
    )


def _by_period(table: pd.DataFrame, periods: list[str]) -> Chart:
    ratios, markets = table.filter(like="period_"), list(table["market"])
    cells = heatmap(
        ratios,
        float(ratios.abs().fillna(0.0).to_numpy().max()),
        x=labels(periods),
        y=labels(markets),
        text=[[shown(ratio, ".2f") for ratio in row] for row in ratios.to_numpy()],
        texttemplate="%{text}",
        hovertemplate="%{y}, %{x}: %{z:.2f}<extra></extra>",
    )
    return chart(
        "The lead's Sharpe ratio by period",
        [cells],
        "Trust a lead that paid in every period, and above all in the last.",
        height=90 + 28 * len(markets),
        xaxis=named_axis(periods),
        yaxis=named_axis(markets, autorange="reversed"),
    )
