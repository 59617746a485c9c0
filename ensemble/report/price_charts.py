"""A market's price, with the trades made in it and the regimes seen in it."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd

from ensemble.engine.walk import Walk
from ensemble.report.look import BLUE, INK, MUTED, ORANGE, PINK, RED, Chart, Trace, chart, dates, label
from ensemble.report.thinning import line, thinning_note
from ensemble.trading.ledger import Ledger

LATEST_BARS = 500
BAND_COLOURS = np.array([[232, 133, 61], [238, 240, 242], [74, 159, 212]])


def price_chart(ledger: Ledger, most: int) -> Chart:
    """It opens on the latest bars, since years of trades at once would hide the price."""
    close = pd.Series(ledger.forecast.close, ledger.position.index)
    trades = ledger.trades.tail(most // 3)
    held: Trace = {"yaxis": "y2", "fill": "tozeroy", "line": {"shape": "hv"}, "showlegend": False}
    traces = [line(close, "Close", MUTED, most, 1.2, LATEST_BARS, showlegend=False)]
    if ledger.stop.count():
        traces.append(line(ledger.stop, "Stop level", PINK, most, 1.2, LATEST_BARS, line={"shape": "hv"}))
    traces += [*_marks(trades), line(ledger.position, "Position", BLUE, most, 0.8, LATEST_BARS, **held)]

    ranges, notes = _latest_ranges(close, ledger.stop), ["The position, below, is decided at each close."]
    if thinned := thinning_note(len(close) - LATEST_BARS, most):
        notes.append(f"{thinned} The latest {LATEST_BARS} are whole.")
    if len(trades) < len(ledger.trades):
        notes.append(f"The last {len(trades):,} of {len(ledger.trades):,} trades are marked.")
    return chart(
        "Price and trades",
        traces,
        " ".join(notes if len(trades) else ["No trade was made."]),
        height=480,
        legend={"orientation": "h", "x": 0, "y": -0.12, "yanchor": "top"},
        xaxis={"type": "date", "anchor": "y2", "range": ranges["xaxis"]},
        yaxis={"domain": [0.26, 1], "hoverformat": ",.6~r", "range": ranges["yaxis"]},
        yaxis2={"domain": [0, 0.2], "hoverformat": ".2f"},
        updatemenus=[_range_buttons(ranges)] if len(close) > LATEST_BARS else [],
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
            line(close, "Close", INK, most, 1, yaxis="y2", showlegend=False),
        ],
        f"The regime nearest to the component's output. {commonest} {thinning_note(len(close), most)}",
        xaxis={"type": "date", "showgrid": False},
        yaxis={"visible": False, "range": [0, 1], "fixedrange": True},
        yaxis2={"overlaying": "y", "showgrid": False, "tickmode": "auto"},
    )


def _bands(states: Mapping[str, float], bands: Any, edges: list[str]) -> Iterator[Trace]:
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
    kinds = (
        ("Long", "entry", trades["side"] == "long", "triangle-up", BLUE),
        ("Short", "entry", trades["side"] == "short", "triangle-down", ORANGE),
        ("Exit", "exit", trades["exit_reason"] == "signal", "circle-open", INK),
        ("Stopped", "exit", trades["exit_reason"] == "stop", "x", RED),
    )
    for name, end, chosen, symbol, colour in kinds:
        if chosen.any():
            yield {
                "type": "scatter",
                "mode": "markers",
                "name": name,
                "x": dates(trades[f"{end}_date"][chosen]),
                "y": trades[f"{end}_price"][chosen].to_numpy(),
                "customdata": trades["net"][chosen].to_numpy(),
                "marker": {"symbol": symbol, "color": colour, "size": 8 if end == "entry" else 7},
                "hovertemplate": "%{x} at %{y}<br>The trade made %{customdata:+,.0f}",
            }


def _latest_ranges(close: pd.Series, stop: pd.Series) -> dict[str, list[Any]]:
    seen = np.concatenate([close.to_numpy()[-LATEST_BARS:], stop.to_numpy()[-LATEST_BARS:]])
    low, high = float(np.nanmin(seen)), float(np.nanmax(seen))
    first, last = close.index[-LATEST_BARS:][0], close.index[-1]
    room = 0.06 * (high - low) or 1.0
    return {"xaxis": dates([first, last + (last - first) / 100]), "yaxis": [low - room, high + room]}


def _range_buttons(latest: dict[str, list[Any]]) -> dict[str, Any]:
    views = {
        f"Last {LATEST_BARS} bars": {f"{axis}.range": list(limits) for axis, limits in latest.items()},
        "All": {f"{axis}.autorange": True for axis in latest},
    }
    return {
        "type": "buttons",
        "direction": "right",
        "buttons": [{"label": words, "method": "relayout", "args": [view]} for words, view in views.items()],
        "x": 0,
        "xanchor": "left",
        "y": 1.02,
        "yanchor": "bottom",
        "font": {"size": 11},
    }
