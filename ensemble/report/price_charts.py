"""A market's price, with the trades made in it and the regimes seen in it."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd

from ensemble.engine.walk import Walk
from ensemble.report import look
from ensemble.report.look import Chart, Trace, caption, chart, dates, label
from ensemble.report.thinning import line, steps, thinning_note
from ensemble.trading.ledger import Ledger

MOST_TRADES = 2000
BAND_COLOURS = np.array([[232, 133, 61], [238, 240, 242], [74, 159, 212]])


def price_chart(ledger: Ledger, most: int, with_position: bool = True) -> Chart:
    """The price and its trades, over the holding and the position as signals.csv has them."""
    forecast, trades = ledger.forecast, ledger.trades.tail(min(most // 15, MOST_TRADES))
    close = pd.Series(forecast.close, forecast.dates)
    traces = [line(close, "Close", look.MUTED, most, 1.2, showlegend=False), *_marks(trades)]
    if ledger.stop.count():
        traces += steps(ledger.stop, "Stop level", look.PINK, most // 2)
    units = "contracts" if forecast.is_contract else "shares"
    panels = {"Holding": (ledger.holding, f"Holding, in {units}")}
    if with_position:
        measure = "in contracts" if forecast.in_points else "as a share of capital"
        panels["Position"] = (ledger.position, f"Position before rounding, {measure}")
    notes = ["What is decided at each close is held once its order fills.", thinning_note(len(close), most)]
    axes, headings = {}, []
    for number, (name, (series, heading)) in enumerate(panels.items(), 2):
        if len(ledger.closeouts):
            series = series.reindex(series.index.union(ledger.closeouts), fill_value=0.0)
        drawn = steps(series, name, look.BLUE, most, yaxis=f"y{number}", fill="tozeroy", showlegend=False)
        if len(drawn) > 1:
            notes.append(f"Dots are the earlier highs and lows of the {name.lower()}, each on its own date.")
        bottom = 0.22 * (len(panels) + 1 - number)
        axes[f"yaxis{number}"] = {"domain": [bottom, bottom + 0.16], "rangemode": "tozero"}
        headings.append(caption(heading, 0, bottom + 0.16, xref="paper"))
        traces += drawn
    if len(trades):
        notes.append("Trades are marked when no more than 200 are in view.")
    if len(trades) < len(ledger.trades):
        notes.append(f"The page has the last {len(trades):,} of {len(ledger.trades):,}.")
    return chart(
        "Price and trades",
        traces,
        " ".join(notes),
        height=400 + 70 * len(panels),
        annotations=headings,
        xaxis={"type": "date", "anchor": f"y{len(panels) + 1}"},
        yaxis={"domain": [0.22 * len(panels), 1], "hoverformat": ",.6~r"},
        **axes,
    )


def regime_chart(walk: Walk, name: str, most: int) -> Chart:
    """Bands behind the price, for the regime nearest to each of the component's outputs."""
    component, output = walk.plan.components[name], walk.outputs[name]
    states = dict(sorted(component.regime_outputs.items(), key=lambda state: state[1]))
    close = walk.markets[getattr(component, "market", None)].close.iloc[-len(output) :]
    width = -(-len(output) // most)
    nearest = np.abs(output.to_numpy()[:, None] - np.array([*states.values()])).argmin(axis=1)
    votes = np.add.reduceat(
        (nearest[:, None] == np.arange(len(states))) & output.notna().to_numpy()[:, None],
        np.arange(0, len(output), width),
        dtype=int,
    )
    bands = np.where(votes.any(axis=1), votes.argmax(axis=1), -1)
    changes = np.flatnonzero(np.diff(bands, prepend=-2))
    edges = dates(output.index[np.append(changes * width, len(output) - 1)])
    commonest = f"Each band is the commonest regime in {width:,} bars." if width > 1 else ""
    return chart(
        f"Regimes: {name}",
        [
            *_bands(states, bands[changes], edges),
            line(close, "Close", look.INK, most, 1, yaxis="y2", showlegend=False),
        ],
        f"The regime nearest to the component's output. {commonest} {thinning_note(len(close), most)}",
        xaxis={"type": "date", "showgrid": False},
        yaxis={"visible": False, "range": [0, 1], "fixedrange": True},
        yaxis2={"overlaying": "y", "showgrid": False, "tickmode": "auto"},
    )


def _bands(states: Mapping[str, float], bands: Any, edges: np.ndarray) -> Iterator[Trace]:
    for number, state in enumerate(states):
        place = 2 * number / max(len(states) - 1, 1)
        red, green, blue = (int(np.interp(place, range(3), channel)) for channel in BAND_COLOURS.T)
        yield {
            "type": "scatter",
            "mode": "none",
            "name": label(state.replace("_", " ")),
            "x": edges,
            "y": np.append(bands == number, False).astype(np.uint8),
            "line": {"shape": "hv"},
            "fill": "tozeroy",
            "fillcolor": f"rgba({red},{green},{blue},0.75)",
            "hoverinfo": "skip",
        }


def _marks(trades: pd.DataFrame) -> Iterator[Trace]:
    # An exit by reversal is where the next entry is marked.
    side, reason = trades["side"].to_numpy(), trades["exit_reason"].to_numpy()
    kinds = (
        ("Long", "entry", side == "long", "triangle-up", look.BLUE),
        ("Short", "entry", side == "short", "triangle-down", look.ORANGE),
        ("Exit", "exit", (reason == "signal") | (reason == "closed out"), "circle-open", look.INK),
        ("Stopped", "exit", reason == "stop", "x", look.RED),
    )
    for name, end, chosen, symbol, colour in kinds:
        if chosen.any():
            yield {
                "type": "scatter",
                "mode": "markers",
                "meta": "trades",
                "name": name,
                "x": dates(trades[f"{end}_date"])[chosen],
                "y": trades[f"{end}_price"].to_numpy()[chosen],
                "customdata": trades["net"].to_numpy()[chosen],
                "marker": {"symbol": symbol, "color": colour, "size": 8 if end == "entry" else 7},
                "hovertemplate": "%{x} at %{y}<br>The trade made %{customdata:+,.0f}",
            }
