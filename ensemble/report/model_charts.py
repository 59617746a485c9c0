"""Inside the hierarchy: who had the vote, what each model chose and weighs, and how alike the experts are."""

from collections.abc import Mapping
from itertools import groupby
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from ensemble.core.arrays import Floats
from ensemble.engine.walk import Walk
from ensemble.report import look
from ensemble.report.attribution import Split
from ensemble.report.look import Chart, Trace, caption, chart, dates, heatmap, label, labels, named_axis
from ensemble.report.structure import input_weights
from ensemble.report.thinning import line, thinning_note

MOST_COMPARED, LATEST_BARS = 30, 2500
MOST_INPUTS, MOST_UNITS = 30, 40
MOST_CHOSEN, MOST_WINDOWS = 8, 1000
POINTS_IN_A_PART = 12_000
WEIGHTS = {"weights": "Weights", "rbm_weights": "Pre-trained RBM weights"}


def split_chart(title: str, split: Split) -> Chart:
    """Each part's share of the vote, over what it earned."""
    shares, earned = (folded(table, len(look.SERIES)) for table in split)
    edges = dates(shares.index.append(earned.index[-1:]))
    traces = _running_totals(earned, yaxis="y2", showlegend=False)
    for name, colour in zip(shares.columns, look.SERIES, strict=False):
        area = {"type": "scatter", "mode": "lines", "stackgroup": "vote", "fillcolor": colour}
        area |= {"name": label(name), "legendgroup": label(name)}
        values = np.pad(shares[name].to_numpy(), (0, 1), mode="edge")
        traces.append(area | {"x": edges, "y": values, "line": {"shape": "hv", "width": 0, "color": colour}})
    return chart(
        title,
        traces,
        thinning_note(len(earned), POINTS_IN_A_PART),
        height=420,
        hovermode="x unified",
        legend={"orientation": "h", "x": 0, "y": 1.05, "yanchor": "bottom", "traceorder": "normal"},
        annotations=[
            caption("Share of the vote", 0, xref="paper"),
            caption("Earned before costs, added up, as a share of capital", 0, 0.52, xref="paper"),
        ],
        xaxis={"type": "date", "anchor": "y2"},
        yaxis={"domain": [0.62, 1], "range": [0, 1], "fixedrange": True, "tickformat": ".0%"},
        yaxis2={"domain": [0, 0.52], "tickformat": ".1~%", "hoverformat": ".1%"},
    )


def profits_chart(title: str, returns: pd.DataFrame) -> Chart:
    """The running total of each column."""
    return chart(
        title,
        _running_totals(folded(returns, len(look.SERIES))),
        f"Net, added up, as a share of capital. {thinning_note(len(returns), POINTS_IN_A_PART)}",
        height=400,
        hovermode="x unified",
        xaxis={"type": "date"},
        yaxis={"tickformat": ".1~%", "hoverformat": ".1%"},
    )


def folded(table: pd.DataFrame, most: int) -> pd.DataFrame:
    """With at most so many columns, the last of them the sum of the rest."""
    if table.shape[1] <= most:
        return table
    rest = table.iloc[:, most - 1 :]
    return table.iloc[:, : most - 1].assign(**{f"{rest.shape[1]:,} others": rest.sum(axis=1)})


def _running_totals(returns: pd.DataFrame, **settings: Any) -> list[Trace]:
    totals = returns.cumsum()
    return [
        line(totals[name], label(name), colour, POINTS_IN_A_PART, 1.4, legendgroup=label(name), **settings)
        for name, colour in zip(totals.columns, look.SERIES, strict=False)
    ]


def leans_chart(leans: pd.DataFrame, last: pd.Timestamp) -> Chart:
    """Each expert's signed share of the vote in each window."""
    shown = 100 * leans.iloc[:, :MOST_INPUTS].T
    names = list(shown.index)
    cells = heatmap(
        shown,
        float(np.quantile(shown.abs(), 0.99)),
        x=dates(leans.index.append(pd.DatetimeIndex([last]))),
        y=labels(names),
        xgap=0,
        hovertemplate="%{y}: %{z:+.1f}% of the vote<extra></extra>",
    )
    fewer = f"It shows the {len(names)} with the most say, of {leans.shape[1]:,}."
    return chart(
        "Each expert's share of the vote",
        [cells],
        "In percent, through all blocks, as the mean over the markets. Blue is followed, and orange is "
        f"traded against. {fewer if len(names) < leans.shape[1] else ''}",
        height=80 + 17 * len(names),
        xaxis={"type": "date"},
        yaxis=named_axis(names, autorange="reversed", fixedrange=True),
    )


def model_charts(walk: Walk, name: str) -> dict[str, Chart]:
    """Those that the part's recorded details allow."""
    charts = {"chosen": _chosen(walk, name)} | {key: _weights(walk, name, key) for key in WEIGHTS}
    return {key: drawn for key, drawn in charts.items() if drawn}


def rules_over_time(walk: Walk, name: str) -> list[tuple[str, list[str]]]:
    """Each new set of rules with the date that it took effect, the latest first."""
    rules = [[str(rule) for rule in fit.details.get("rules", ())] for fit in walk.fits[name]]
    if not any(rules):
        return []
    runs = groupby(zip(_starts(walk), rules, strict=True), key=lambda dated: dated[1])
    return [next(run) for sentences, run in runs if sentences][::-1]


def correlation_chart(walk: Walk, members: dict[str, list[str]]) -> Chart | None:
    """Of the first of each family's `members`, then the second, and so on. Relatives stay side by side."""
    ranks = pd.Series({name: rank for names in members.values() for rank, name in enumerate(names)})
    names = list(ranks.index[np.sort(np.argsort(ranks.to_numpy(), kind="stable")[:MOST_COMPARED])])
    outputs, count = walk.outputs[names].tail(LATEST_BARS), len(walk.plan.components)
    correlations, whole = outputs.corr(), labels(names)
    if correlations.count().max() < 2:
        return None
    pairs = [[f"{down}<br>{across}" for across in whole] for down in whole]
    hover = "%{customdata}<br>%{z:.2f}<extra></extra>"
    cells = heatmap(correlations, 1, x=whole, y=whole, customdata=pairs, hovertemplate=hover)
    fewer = f"Of {count:,} components, it shows those with the most say in each family."
    numbers = [str(number) for number in range(1, len(names) + 1)]
    rows = [f"{label(name, 26)}  {number}" for name, number in zip(names, numbers, strict=True)]
    return chart(
        "Component correlations",
        [cells],
        f"Over the last {len(outputs):,} bars. {fewer * (len(names) < count)}",
        height=max(60 + 17 * len(names), 220),
        xaxis=named_axis(names, ticktext=numbers, tickfont={"size": 9}),
        yaxis=named_axis(names, ticktext=rows, autorange="reversed"),
    )


def _chosen(walk: Walk, name: str) -> Chart | None:
    choices: list[Mapping[str, Any]] = [fit.details.get("chosen", {}) for fit in walk.fits[name]]
    choices = choices[-MOST_WINDOWS:]
    keys = list(dict.fromkeys(key for chosen in choices for key in chosen))[:MOST_CHOSEN]
    if not keys:
        return None
    starts, traces, axes, headings = _starts(walk)[-MOST_WINDOWS:], [], {}, []
    for row, key in enumerate(keys):
        suffix, top = str(row + 1) if row else "", 1 - row / len(keys)
        values, scale = _scaled([chosen.get(key) for chosen in choices])
        steps = {
            "mode": "lines+markers",
            "line": {"shape": "hv", "color": look.BLUE, "width": 1},
            "marker": {"size": 4},
        }
        traces.append(
            {"type": "scatter", "name": label(key), "x": starts, "y": values, "yaxis": f"y{suffix}"} | steps
        )
        axes[f"yaxis{suffix}"] = {"domain": [top - 0.76 / len(keys), top], **scale}
        headings.append(caption(label(key), 0, top, xref="paper"))
    cut = f"The last {MOST_WINDOWS:,} windows are shown." * (len(walk.windows) > MOST_WINDOWS)
    return chart(
        "Chosen hyperparameters",
        traces,
        f"Tuned anew in each window. If they keep jumping, the data cannot tell the values apart. {cut}",
        height=40 + 110 * len(keys),
        showlegend=False,
        annotations=headings,
        xaxis={"type": "date", "anchor": traces[-1]["yaxis"]},
        **axes,
    )


def _scaled(values: list[Any]) -> tuple[Any, dict[str, Any]]:
    """The values and an axis for them: a grid of costs spans powers of ten, and some choices are words."""
    known = [value for value in values if value is not None]
    if not known or not all(isinstance(value, Real) and not isinstance(value, bool) for value in known):
        return [None if value is None else label(value, 30) for value in values], {"type": "category"}
    is_wide = min(known) > 0 and max(known) >= 20 * min(known)
    return np.array(values, dtype=float), {"type": "log", "dtick": 1} if is_wide else {}


def _weights(walk: Walk, name: str, key: str) -> Chart | None:
    fits = walk.fits[name]
    window = next((n for n in reversed(range(len(fits))) if len(fits[n].details.get(key, ()))), None)
    if window is None:
        return None
    inputs, weights = input_weights(fits[window], key)
    names = [f"factor {number + 1}" for number in range(len(weights))]
    if inputs:
        names = [name + " (inv.)" * (fits[window].inputs[name] < 0) for name in inputs]
    rows = np.argsort(-np.abs(weights).sum(axis=1), kind="stable")[:MOST_INPUTS]
    names, shown = [names[row] for row in rows], weights[rows, :MOST_UNITS]
    notes = [f"From the window that starts on {_starts(walk)[window]}, on standardised inputs."]
    if len(rows) < len(weights):
        notes.append(f"The {len(rows)} weightiest of {len(weights):,} inputs.")
    if shown.shape[1] < weights.shape[1]:
        notes.append(f"The first {MOST_UNITS} of {weights.shape[1]:,} units.")
    trace, across = _bars(shown[:, 0], labels(names)) if shown.shape[1] == 1 else _grid(shown, labels(names))
    return chart(
        WEIGHTS[key],
        [trace],
        " ".join(notes),
        height=100 + 18 * len(names),
        xaxis=across,
        yaxis=named_axis(names, autorange="reversed"),
    )


def _bars(weights: Floats, names: list[str]) -> tuple[Trace, dict[str, Any]]:
    hover = {"customdata": names, "hovertemplate": "%{customdata}: %{x:.3g}<extra></extra>"}
    return {"type": "bar", "orientation": "h", "x": weights, "y": names, **hover}, {}


def _grid(weights: Floats, names: list[str]) -> tuple[Trace, dict[str, Any]]:
    units, hover = weights.shape[1], "%{customdata}, unit %{x}: %{z:.3g}<extra></extra>"
    cells = heatmap(weights, float(np.abs(weights).max()), x0=1, y=names, hovertemplate=hover)
    across = {"title": {"text": "Hidden unit"}, "showgrid": False, "dtick": -(-units // 10)}
    return cells | {"customdata": [[name] * units for name in names]}, across


def _starts(walk: Walk) -> list[str]:
    return look.as_text(dates(walk.markets.index[[window.start for window in walk.windows]]))
