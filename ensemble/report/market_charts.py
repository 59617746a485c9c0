"""One market: its price and trades, the regimes seen in it, and what each of its models chose and weighs."""

from collections.abc import Iterator
from itertools import chain, groupby
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from ensemble.core.arrays import Floats, forward_fill
from ensemble.engine.walk import Walk
from ensemble.report import look
from ensemble.report.attribution import Influence
from ensemble.report.explanation import input_weights
from ensemble.report.look import Chart, Trace, caption, chart, dates, label, line, named_axis, time_chart
from ensemble.trading.ledger import EXIT_REASONS, Ledger

MOST_TRADES, MOST_REGIMES = 2000, 3
MOST_COMPARED, COMPARED_BARS = 30, 2500
MOST_INPUTS, MOST_UNITS = 30, 40
MOST_CHOSEN, MOST_WINDOWS = 8, 1000
BAND_COLOURS = np.array([[232, 133, 61], [238, 240, 242], [74, 159, 212]])
WEIGHTS = {"weights": "Weights", "rbm_weights": "Pre-trained RBM weights"}


def price_chart(ledger: Ledger, most: int, with_position: bool = False) -> Chart:
    """The price and its trades, over the score and the holding as signals.csv has them.

    Each series has about `most` points. The position before rounding is a further panel, if asked for.
    """
    forecast, trades = ledger.forecast, len(ledger.trade_columns["net"])
    marked = min(trades, most // 15, MOST_TRADES)
    to_last_month = float(forecast.rolls.gaps[-1]) if forecast.rolls else 0.0
    close = pd.Series(forecast.close + to_last_month, forecast.dates, copy=False)
    marks = _marks(ledger, slice(trades - marked, None), close.to_numpy() if forecast.rolls else None)
    traces = [line(close, "Close", look.MUTED, most, 1.2, showlegend=False), *marks]
    if (stop := ledger.stop).count():
        traces += look.steps(stop + to_last_month, "Stop level", look.PINK, most // 2, meta="steps")
    # Two decimals are all that a chart can show, and take far less room.
    panels = {"Score": (forecast.score.round(2), "Score", ".2f")}
    panels["Holding"] = (ledger.holding, f"Holding, in {forecast.instrument.unit}s", ",.6~r")
    if with_position:
        measure = "in contracts" if forecast.in_points else "as a share of equity"
        panels["Position"] = (ledger.position, f"Position before rounding, {measure}", ".2f")
    notes = ["What is decided at each close is held once its order fills."]
    if forecast.rolls:
        notes.append("The line is back-adjusted to the month held now. Point at a trade for its real price.")
    notes.append(look.thinning_note(len(close), most))
    axes, headings = {}, []
    for number, (name, (series, heading, form)) in enumerate(panels.items(), 2):
        if len(ledger.closeout_places):
            series = series.reindex(series.index.union(ledger.closeouts), fill_value=0.0)
        panel = {"yaxis": f"y{number}", "fill": "tozeroy", "showlegend": False, "meta": "steps"}
        drawn = look.steps(series, name, look.GREEN if name == "Score" else look.BLUE, most, **panel)
        if len(drawn) > 1:
            notes.append(f"Dots are the earlier highs and lows of the {name.lower()}, each on its own date.")
        bottom = 0.24 * (len(panels) + 1 - number)
        axes[f"yaxis{number}"] = {
            "domain": [bottom, bottom + 0.18],
            "rangemode": "tozero",
            "hoverformat": form,
        }
        headings.append(caption(heading, 0, bottom + 0.18, xref="paper"))
        traces += drawn
    if marked:
        notes.append("Trades are marked when no more than 200 are in view.")
    if marked < trades:
        notes.append(f"The page has the last {marked:,} of {trades:,}.")
    axes["yaxis"] = {"domain": [0.24 * len(panels) + 0.02, 1], "hoverformat": ",.6~r"}
    layout = {"annotations": headings, "hovermode": "x unified", "hoversubplots": "axis", **axes}
    return time_chart("Price and trades", traces, " ".join(notes), 380 + 70 * len(panels), **layout)


def _marks(ledger: Ledger, latest: slice, adjusted: Floats | None) -> Iterator[Trace]:
    """Each trade at its price, or on the `adjusted` closes, from which an earlier month's may lie far."""
    trades = {name: values[latest] for name, values in ledger.trade_columns.items()}
    # An exit by reversal is where the next entry is marked.
    is_long, reason = trades["side"] == 1, np.take(EXIT_REASONS, trades["exit_reason"])
    kinds = (
        ("Long", "entry", is_long, "triangle-up", look.BLUE),
        ("Short", "entry", ~is_long, "triangle-down", look.ORANGE),
        ("Exit", "exit", (reason == "signal") | (reason == "closed out"), "circle-open", look.INK),
        ("Stopped", "exit", reason == "stop", "x", look.RED),
    )
    days = dates(ledger.forecast.dates)
    closes = None if adjusted is None else forward_fill(adjusted)
    marks = {"type": "scatter", "mode": "markers", "meta": "trades"}
    marks["hovertemplate"] = "%{x} at %{customdata[0]}<br>The trade made %{customdata[1]:+,.0f}"
    for name, end, chosen, symbol, colour in kinds:
        if chosen.any():
            rows = ledger.places.searchsorted(trades[f"{end}_date"][chosen])
            told = np.column_stack([trades[f"{end}_price"], trades["net"]])[chosen]
            heights = told[:, 0] if closes is None else closes[rows]
            marker = {"symbol": symbol, "color": colour, "size": 8 if end == "entry" else 7}
            yield dict(marks, name=name, x=days[rows], y=heights, customdata=told, marker=marker)


def component_charts(influence: Influence, most: int = look.MOST_POINTS) -> dict[str, Chart]:
    """The correlations, and the regimes of the classifiers with the most say, in about `most` points."""
    walk, families = influence.walk, influence.families
    ranks = pd.concat([pd.Series(range(len(names)), names) for names in families.values()])
    charts = dict(_correlations(walk, ranks))
    classifiers = [name for name in ranks.index if walk.plan.components[name].regime_outputs]
    return charts | {f"{name}/regimes": _regimes(walk, name, most) for name in classifiers[:MOST_REGIMES]}


def _correlations(walk: Walk, ranks: pd.Series) -> Iterator[tuple[str, Chart]]:
    """Of the first component of each family, then the second, and so on. Relatives stay side by side."""
    names = ranks.index[np.sort(np.argsort(ranks.to_numpy(), kind="stable")[:MOST_COMPARED])]
    outputs = walk.outputs[names].tail(COMPARED_BARS)
    correlations, whole = outputs.corr(), look.labels(names)
    if correlations.count().max() < 2:
        return
    pairs = [[f"{down}<br>{across}" for across in whole] for down in whole]
    cells = look.heatmap(correlations, "%{customdata}<br>%{z:.2f}", customdata=pairs, zmin=-1, zmax=1)
    note = f"Over the last {len(outputs):,} bars."
    if len(names) < len(ranks):
        note += f" Of {len(ranks):,} components, it shows those with the most say in each family."
    rows = [f"{label(name, 26)}  {number}" for number, name in enumerate(names, 1)]
    across = named_axis(names, ticktext=look.labels(range(1, len(names) + 1)), tickfont={"size": 9})
    down, height = named_axis(names, ticktext=rows, autorange="reversed"), max(60 + 17 * len(names), 220)
    yield "correlations", chart("Component correlations", [cells], note, height, xaxis=across, yaxis=down)


def _regimes(walk: Walk, name: str, most: int) -> Chart:
    """Bands behind the price, for the regime nearest to each of the component's outputs."""
    component, output = walk.plan.components[name], walk.outputs[name]
    states = pd.Series(component.regime_outputs).sort_values(kind="stable")
    nearest = np.abs(output.to_numpy()[:, None] - states.to_numpy()).argmin(axis=1)
    is_in = (nearest[:, None] == np.arange(len(states))) & output.notna().to_numpy()[:, None]
    width = -(-len(output) // most)
    votes = np.add.reduceat(is_in, np.arange(0, len(output), width), dtype=int)
    bands = np.where(votes.any(axis=1), votes.argmax(axis=1), -1)
    changes = np.flatnonzero(np.diff(bands, prepend=-2))

    edges, traces = dates(output.index[np.append(changes * width, len(output) - 1)]), []
    band: Trace = {"type": "scatter", "mode": "none", "x": edges, "hoverinfo": "skip"}
    band |= {"line": {"shape": "hv"}, "fill": "tozeroy"}
    for number, state in enumerate(states.index):
        place = 2 * number / max(len(states) - 1, 1)
        red, green, blue = (int(np.interp(place, range(3), channel)) for channel in BAND_COLOURS.T)
        own = {"name": label(state.replace("_", " ")), "fillcolor": f"rgba({red},{green},{blue},0.75)"}
        traces.append(band | own | {"y": np.append(bands[changes] == number, 0).astype(np.uint8)})
    close = walk.markets[getattr(component, "market", None)].close.iloc[-len(output) :]
    thinned = look.thinning_note(len(close), most)
    commonest = f"Each band is the commonest regime in {width:,} bars." if width > 1 else ""
    return chart(
        f"Regimes: {name}",
        [*traces, line(close, "Close", look.INK, most, 1, yaxis="y2", showlegend=False)],
        f"The regime nearest to the component's output. {commonest} {thinned}",
        xaxis={"type": "date", "showgrid": False},
        yaxis={"visible": False, "range": [0, 1], "fixedrange": True},
        yaxis2={"overlaying": "y", "showgrid": False, "tickmode": "auto"},
    )


def model_charts(walk: Walk, name: str) -> dict[str, Chart]:
    """Those that a block's or a collaboration's recorded details allow."""
    charts = {"chosen": _chosen(walk, name)} | {key: _weights(walk, name, key) for key in WEIGHTS}
    return {key: drawn for key, drawn in charts.items() if drawn}


def rules_over_time(walk: Walk, name: str) -> list[tuple[str, list[str]]]:
    """Each new set of rules with the date that it took effect, the latest first."""
    rules = [list(map(str, fit.details.get("rules", ()))) for fit in walk.fits[name]]
    runs = groupby(zip(_starts(walk), rules, strict=True), key=lambda dated: dated[1])
    return [next(run) for sentences, run in runs if sentences][::-1]


def _chosen(walk: Walk, name: str) -> Chart | None:
    choices = [fit.details.get("chosen", {}) for fit in walk.fits[name][-MOST_WINDOWS:]]
    keys = list(dict.fromkeys(chain.from_iterable(choices)))[:MOST_CHOSEN]
    if not keys:
        return None
    style: Trace = {"type": "scatter", "mode": "lines+markers", "x": _starts(walk)[-MOST_WINDOWS:]}
    style |= {"line": {"shape": "hv", "color": look.BLUE, "width": 1}, "marker": {"size": 4}}
    traces, axes, headings = [], {}, []
    for row, key in enumerate(keys):
        suffix, top = str(row + 1) if row else "", 1 - row / len(keys)
        values, scale = _scaled([chosen.get(key) for chosen in choices])
        traces.append(style | {"name": label(key), "y": values, "yaxis": f"y{suffix}"})
        axes[f"yaxis{suffix}"] = {"domain": [top - 0.76 / len(keys), top], **scale}
        headings.append(caption(label(key), 0, top, xref="paper"))
    note = "Tuned anew in each window. If they keep jumping, the data cannot tell the values apart."
    if len(walk.windows) > MOST_WINDOWS:
        note += f" The last {MOST_WINDOWS:,} windows are shown."
    title, height = "Chosen hyperparameters", 40 + 110 * len(keys)
    return time_chart(title, traces, note, height, showlegend=False, annotations=headings, **axes)


def _scaled(values: list[Any]) -> tuple[Any, dict[str, Any]]:
    """The values and an axis for them: a grid of costs spans powers of ten, and some choices are words."""
    known = [value for value in values if value is not None]
    if not known or not all(isinstance(value, Real) and not isinstance(value, bool) for value in known):
        return [None if value is None else label(value, 30) for value in values], {"type": "category"}
    is_wide = min(known) > 0 and max(known) >= 20 * min(known)
    return np.array(values, dtype=float), {"type": "log", "dtick": 1} if is_wide else {}


def _weights(walk: Walk, name: str, key: str) -> Chart | None:
    """The latest that were recorded under `key`: bars for a linear model, and a grid for hidden units."""
    recorded = [place for place, fit in enumerate(walk.fits[name]) if len(fit.details.get(key, ()))]
    if not recorded:
        return None
    fit = walk.fits[name][recorded[-1]]
    inputs, weights = input_weights(fit, key)
    names = [f"factor {number + 1}" for number in range(len(weights))]
    if inputs:
        names = [name + " (inv.)" * (fit.inputs[name] < 0) for name in inputs]
    rows = np.argsort(-np.abs(weights).sum(axis=1), kind="stable")[:MOST_INPUTS]
    shown = pd.DataFrame(weights, names).iloc[rows, :MOST_UNITS]
    units = shown.shape[1]

    note = f"From the window that starts on {_starts(walk)[recorded[-1]]}, on standardised inputs."
    if len(rows) < len(weights):
        note += f" The {len(rows)} weightiest of {len(weights):,} inputs."
    if units < weights.shape[1]:
        note += f" The first {MOST_UNITS} of {weights.shape[1]:,} units."
    trace, across = look.named_bars(weights[rows, 0], shown.index, ".3g"), {}
    if units > 1:
        hover, whole = "%{customdata}, unit %{x}: %{z:.3g}", [[name] * units for name in trace["y"]]
        trace = look.heatmap(shown, hover, x=list(range(1, units + 1)), customdata=whole)
        across = {"title": {"text": "Hidden unit"}, "showgrid": False, "dtick": -(-units // 10)}
    down = named_axis(shown.index, autorange="reversed")
    return chart(WEIGHTS[key], [trace], note, 100 + 18 * len(rows), xaxis=across, yaxis=down)


def _starts(walk: Walk) -> list[str]:
    return look.written_dates(walk.markets.index[[window.start for window in walk.windows]])
