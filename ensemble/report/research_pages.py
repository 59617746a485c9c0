"""The pages and tables of `sweep`, `compare` and `scan`, in the report's look."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from ensemble.evidence.rivals import CLEAR_LEAD
from ensemble.evidence.verdict import show_deflated
from ensemble.report import look
from ensemble.report.account_charts import equity_chart
from ensemble.report.look import Chart, chart, heatmap, label, named_axis
from ensemble.report.markup import whole_page
from ensemble.report.tables import BRIEF, DETRENDED, tabulate

MOST_WRITTEN = 16
MOST_LEADS_DRAWN, MOST_SHADED, MOST_POINTS = 5, 20, 6000
IN_SAMPLE = "Values picked here have seen every bar, so a run that uses them is no longer out of sample."
SWEPT = "Detrended Sharpe ratio, in sample"
PLATEAU = (
    "After costs, and less what the market's drift gave. The best is outlined. Trust a broad plateau more "
    "than a lone peak. sweep.csv also has the plain Sharpe ratios."
)
SCANNED = {
    "Sharpe": ("sharpe", ".2f"),
    "Lead": ("lead_sharpe", ".2f"),
    "Bar later": ("delayed_sharpe", ".2f"),
    "Stability": ("stability", ".0%"),
    "p": ("p_value", ".3f"),
}
LEGEND = (
    "Sharpe is that of trading on the leader alone, after costs. Lead is the part of it that the "
    "follower's own trends and drift do not explain, and Bar later the same with every fill one bar late. "
    "Stability is the share of its periods, four at most, in which the lead paid. p allows for the number "
    "scanned."
)


def sweep_page(surface: pd.DataFrame, **words: str) -> bytes:
    """`surface` holds detrended Sharpe ratios: the first parameter down, and any second one across.

    `words` are the `title`, the `verdict` and the `terms`, as for the other pages.
    """
    drawn = _surface(surface) if surface.shape[1] > 1 else _profile(surface.iloc[:, 0])
    return whole_page("research.html", charts=[drawn], warning=IN_SAMPLE, **words)


def compare_page(
    returns: pd.DataFrame,
    runs: pd.DataFrame,
    differences: Mapping[str, list[str]],
    compound: bool,
    skill: bool,
    **words: str,
) -> bytes:
    """`returns` has a column for each run, and `runs` a row, the best first.

    The `differences` are from the run in the first column.
    """
    curves = {run: (returns[run], colour) for run, colour in zip(runs.index, look.SERIES, strict=False)}
    fewer = f"It shows the first {len(curves)} of the table." if len(runs) > len(curves) else ""
    charts, table = [equity_chart(curves, compound, fewer)], runs_table(runs)
    origin = returns.columns[0]
    changes = {run: (what_it_did(row), differences[str(run)]) for run, row in runs.drop(origin).iterrows()}
    return whole_page(
        "research.html", charts=charts, table=table, origin=origin, changes=changes, skill=skill, **words
    )


def what_it_did(run: pd.Series) -> str:
    """What a run's differences from the first did to the Sharpe ratio."""
    difference, error = run["difference"], run["difference_error"]
    noise = "" if abs(difference) > CLEAR_LEAD * error or not error else ", which may be noise"
    return f"{difference:+z.2f} ± {error:.2f} in Sharpe ratio{noise}"


def runs_table(runs: pd.DataFrame) -> pd.DataFrame:
    """The rows of a comparison, as text."""
    figures = BRIEF | DETRENDED | {"p, alone": ("p_value", ".3f")}
    table = tabulate(figures, runs.to_dict("index")).T
    return table.assign(**{"Deflated Sharpe ratio": runs["deflated_sharpe"].map(show_deflated)})


def scan_page(
    scanned: pd.DataFrame, returns: pd.DataFrame, periods: list[str], advice: Sequence[str], **words: str
) -> bytes:
    """`scanned` has a row for each market, the best first, and `returns` a column. `words` has `paste`."""
    worded = scanned.assign(leads=np.where(scanned["leads"], "yes", "no"))
    table = scan_table(worded, {"Leads": "leads", "Sign": "sign", "Best rule": "rule"})
    table["Bars"] = scanned["bars"].map("{:,}".format).to_numpy()
    charts = [_leads(returns), _by_period(scanned.set_index("market").head(MOST_SHADED), periods)]
    skill = scanned["leads"].any()
    return whole_page(
        "research.html", charts=charts, table=table, legend=LEGEND, skill=skill, advice=advice, **words
    )


def scan_table(scanned: pd.DataFrame, texts: dict[str, str]) -> pd.DataFrame:
    """The rows of a scan as text: these columns under their headings, and then the figures."""
    if "leader" in scanned:  # All pairs of classes have the one rule.
        texts = {heading: key for heading, key in texts.items() if key not in ("family", "rule")}
    figures = {heading: (key, "") for heading, key in texts.items()} | SCANNED
    table = tabulate(figures, scanned.set_index("market").to_dict("index")).T
    return table.assign(p=np.where(scanned["p_value"] < 0.001, "<0.001", table["p"]))


def _surface(surface: pd.DataFrame) -> Chart:
    written = ".2f" if max(surface.shape) <= MOST_WRITTEN else ""
    cells, outlines = heatmap(surface, "%{y}, %{x}: %{z:.2f}", written=written), []
    if surface.notna().any(axis=None):
        y, x = divmod(int(np.nanargmax(surface.to_numpy())), surface.shape[1])
        corners = {"x0": x - 0.5, "x1": x + 0.5, "y0": y - 0.5, "y1": y + 0.5}
        outlines.append({"type": "rect", **corners, "line": {"color": look.INK, "width": 3}})
    across, down, height = _axis(surface.columns), _axis(surface.index), min(140 + 36 * len(surface), 700)
    return chart(SWEPT, [cells], PLATEAU, height, shapes=outlines, xaxis=across, yaxis=down)


def _profile(ratios: pd.Series) -> Chart:
    outline = {"color": look.INK, "width": np.where(ratios == ratios.max(), 3, 0).tolist()}
    marker = {"color": look.SKY, "line": outline}
    bars = look.bars(look.labels(ratios.index), ratios.to_numpy(float), "%{x}: %{y:.2f}", marker=marker)
    return chart(SWEPT, [bars], PLATEAU, 380, xaxis=_axis(ratios.index))


def _axis(parameter: pd.Index) -> dict[str, object]:
    return named_axis(parameter, title={"text": label(parameter.name or "")})


def _leads(returns: pd.DataFrame) -> Chart:
    return look.time_chart(
        "What the best leads earned",
        look.running_totals(returns.iloc[:, :MOST_LEADS_DRAWN].fillna(0.0), MOST_POINTS),
        "After costs and beyond the follower's own trends, in usual moves of one bar. The best of many "
        f"rises by luck alone, so go by p. {look.thinning_note(len(returns), MOST_POINTS)}",
        height=360,
        hovermode="x unified",
        showlegend=True,
        yaxis={"hoverformat": ".1f"},
    )


def _by_period(scanned: pd.DataFrame, periods: list[str]) -> Chart:
    ratios = scanned.filter(like="period_").set_axis(periods, axis=1)
    return chart(
        "The lead's Sharpe ratio by period",
        [heatmap(ratios, "%{y}, %{x}: %{z:.2f}", written=".2f")],
        "Trust a lead that paid in every period, and above all in the last.",
        height=90 + 28 * len(ratios),
        xaxis=named_axis(periods),
        yaxis=named_axis(ratios.index, autorange="reversed"),
    )
