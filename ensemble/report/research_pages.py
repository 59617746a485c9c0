"""The pages of `sweep` and `compare`, in the report's look."""

from itertools import cycle

import numpy as np
import pandas as pd

from ensemble.evidence.verdict import show_deflated
from ensemble.report import look
from ensemble.report.account_charts import equity_chart
from ensemble.report.look import Chart, chart, heatmap, label, labels, named_axis
from ensemble.report.markup import shown, whole_page
from ensemble.report.tables import Table

MOST_WRITTEN, MOST_CURVES = 16, 8
IN_SAMPLE = "Values picked here have seen every bar, so a run that uses them is no longer out of sample."
SWEPT = "Detrended Sharpe ratio, in sample"
PLATEAU = (
    "After costs, and less what the market's drift gave. The best is outlined. Trust a broad plateau more "
    "than a lone peak. sweep.csv also has the plain Sharpe ratios."
)
COMPARED = {
    "sharpe": ("Sharpe ratio", ".2f"),
    "annual_return": ("Annual return", ".1%"),
    "max_drawdown": ("Worst drawdown", ".1%"),
    "detrended_sharpe": ("Detrended Sharpe ratio", ".2f"),
    "p_value": ("p, alone", ".3f"),
}


def sweep_page(surface: pd.DataFrame, title: str, verdict: str, terms: str) -> bytes:
    """`surface` holds detrended Sharpe ratios: the first parameter down, and any second one across."""
    drawn = _surface(surface) if surface.shape[1] > 1 else _profile(surface.iloc[:, 0])
    return whole_page(
        "research.html", title=title, verdict=verdict, warning=IN_SAMPLE, terms=terms, chart=drawn
    )


def compare_page(
    returns: pd.DataFrame, table: pd.DataFrame, origin: str, verdict: str, terms: str, compound: bool
) -> bytes:
    """`returns` has a column for each run, and `table` a row, the best first. Changes are from `origin`."""
    drawn = zip(table.index[:MOST_CURVES], cycle(look.SERIES))
    curves = {str(run): (returns[run], colour) for run, colour in drawn}
    fewer = f"It shows the first {MOST_CURVES} of the table." if len(table) > MOST_CURVES else ""
    rows = [
        [
            str(run),
            *(shown(row[key], form) for key, (_, form) in COMPARED.items()),
            show_deflated(row["deflated_sharpe"]),
        ]
        for run, row in table.to_dict("index").items()
    ]
    return whole_page(
        "research.html",
        title="Runs compared",
        verdict=verdict,
        terms=terms,
        chart=equity_chart(curves, compound, fewer),
        table=Table([*(heading for heading, _ in COMPARED.values()), "Deflated Sharpe ratio"], rows),
        origin=origin,
        changes=table["changes"].drop(origin).to_dict(),
    )


def _surface(surface: pd.DataFrame) -> Chart:
    down, across, values = list(surface.index), list(surface.columns), surface.to_numpy(dtype=float)
    cells = heatmap(
        values,
        float(np.abs(np.nan_to_num(values)).max()),
        x=labels(across),
        y=labels(down),
        hovertemplate="%{y}, %{x}: %{z:.2f}<extra></extra>",
    )
    if max(surface.shape) <= MOST_WRITTEN:
        cells |= {"text": [[shown(v, ".2f") for v in row] for row in values], "texttemplate": "%{text}"}
    outlines = []
    if not np.isnan(values).all():
        y, x = divmod(int(np.nanargmax(values)), len(across))
        corners = {"x0": x - 0.5, "x1": x + 0.5, "y0": y - 0.5, "y1": y + 0.5}
        outlines.append({"type": "rect", **corners, "line": {"color": look.INK, "width": 3}})
    return chart(
        SWEPT,
        [cells],
        PLATEAU,
        height=min(140 + 36 * len(down), 700),
        shapes=outlines,
        xaxis=named_axis(across, title={"text": _name(surface.columns)}),
        yaxis=named_axis(down, title={"text": _name(surface.index)}),
    )


def _profile(ratios: pd.Series) -> Chart:
    values, heights = list(ratios.index), ratios.to_numpy(dtype=float)
    outline = {"color": look.INK, "width": np.where(heights == ratios.max(), 3, 0).tolist()}
    bars = {"type": "bar", "x": labels(values), "y": heights, "marker": {"color": look.SKY, "line": outline}}
    return chart(
        SWEPT,
        [bars | {"hovertemplate": "%{x}: %{y:.2f}<extra></extra>"}],
        PLATEAU,
        height=380,
        xaxis=named_axis(values, title={"text": _name(ratios.index)}),
    )


def _name(parameter: pd.Index) -> str:
    return label(parameter.name or "")
