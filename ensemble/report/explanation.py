"""Why a signal was what it was, as a tree down to the components, from the output folder alone.

A run records `hierarchy_of` each window and the `stop_rows`, which its tables do not hold, and `explain`
reads them back. It must answer at once, so this module loads nothing of the engine.
"""

import datetime as dt
import json
import math
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from ensemble.core.arrays import Ints
from ensemble.core.errors import EnsembleError, suggest
from ensemble.core.text import counted, printable, show_contract
from ensemble.report.day_ranks import DayRanks
from ensemble.store.folder import Folder
from ensemble.store.opening import reading
from ensemble.store.packing import unpacked
from ensemble.store.parts import Parts
from ensemble.store.prices import read_bars
from ensemble.store.published import Published
from ensemble.store.tables import read_table

if TYPE_CHECKING:
    from ensemble.engine.walk import Walk
    from ensemble.hierarchy.block import Fit
    from ensemble.trading.ledger import Ledger

MOST_LEFT_OUT, MOST_INPUTS = 5, 5
SIZINGS = {
    "proportional": "The position follows the score, and small changes are not traded.",
    "unit": "The position follows the signal.",
    "volatility": "The position is sized to the volatility target.",
    "tilt": "The position is the base weight, tilted by the score at the last rebalancing.",
    "select": "The best by score have equal places, and a holding stays while it is near them.",
    "weights": "The score is the share of equity.",
}
AS_IT_IS = ("select", "weights")


@dataclass(frozen=True, repr=False)
class Explanation:
    """One part of the hierarchy on one bar, with what it stood on. Print it to see the tree.

    >>> Explanation("vote", "vote = +0.400", parts=[Explanation("trend", "trend = +0.400")])
    vote = +0.400
    `- trend = +0.400
    """

    name: str
    heading: str
    value: float | None = None
    """Its output, before any inversion. None is no opinion."""
    weight: float | None = None
    """How it counted in the part above: negative if against itself, and only a sign in a non-linear block."""
    notes: list[str] = field(default_factory=list)
    parts: list["Explanation"] = field(default_factory=list)

    def __repr__(self) -> str:
        return "\n".join(self._lines())

    def in_outline(self) -> "Explanation":
        """With only the headings of its parts."""
        return replace(self, parts=[replace(part, notes=[], parts=[]) for part in self.parts])

    def _lines(self) -> Iterator[str]:
        yield _one_line(self.heading)
        for note in self.notes:
            yield f"{'|' if self.parts else ' '}  {_one_line(note)}"
        for part in self.parts:
            first, *rest = part._lines()
            branch, trunk = ("`- ", "   ") if part is self.parts[-1] else ("|- ", "|  ")
            yield branch + first
            yield from (trunk + line for line in rest)


def _one_line(text: str) -> str:
    return printable(text).replace("\n", r"\n")


class ExplainedBar:
    """A row of signals, with its window's `hierarchy` and `decisions`, and each part's output on that bar."""

    def __init__(self, signal: Any, hierarchy: Any, decisions: list[Any], values: dict[Any, Any]) -> None:
        self.signal, self.hierarchy, self.values = signal, hierarchy, values
        self.decisions = {(decision["supervisor"], decision["name"]): decision for decision in decisions}
        self.introduced: set[str] = set()

    def tree(self, alone: bool) -> Explanation:
        """`alone` is whether this is the only traded market."""
        signal, score = self.signal, float(self.signal["score"])
        weights = self._recorded("meta_goal", "inputs")
        votes = [self._collaboration(name, weights.get(name, 0.0)) for name in self.hierarchy["meta_goal"]]
        traded = [name for name in weights if name not in self.hierarchy["meta_goal"]]
        votes += [self._component("meta_goal", name, weights[name]) for name in traded]
        notes = list(self._details("meta_goal"))
        goal = Explanation("meta_goal", f"meta_goal = {_number(score)}", score, None, notes, votes)
        # Ranks and weights make no use of the signal's levels.
        level = "" if self.hierarchy["sizing"] in AS_IT_IS else f"{signal['signal']}, "
        heading = (
            f"{signal['market']} on {signal['written']}: {level}"
            f"score {score:+z.3f}, position {signal['position']:+z.2f}"
        )
        if not math.isnan(signal["holding"]):  # Format 1 kept none.
            heading += f", holding {signal['holding']:,.12g}"
        if isinstance(contract := signal.get("contract"), str) and contract:
            heading += f" of {contract}"
        notes = [*self._circumstances(alone), *signal.get("on_rolls", ())]
        return Explanation(signal["market"], heading, score, None, notes, [goal, *self._left_out()])

    def shared_parts(self) -> list[Explanation]:
        """What served all of a universe's markets alike: the votes, with their blocks' weights."""
        votes = []
        for name in self.hierarchy["meta_goal"]:
            declared, weights = self.hierarchy["collaborations"][name], self._weights(name)
            blocks = []
            for block in sorted(declared["blocks"], key=lambda block: -abs(weights.get(block, 0.0))):
                weight = weights.get(block, 0.0)
                heading = f"{block} ({self.hierarchy['blocks'][block]}), weight {weight:z.2f}"
                heading += f", on {counted(len(self._recorded(block, 'inputs')), 'component')}"
                blocks.append(
                    Explanation(block, heading, None, weight, [*self._reason("collaboration", block)])
                )
            votes.append(Explanation(name, f"{name} ({declared['type']})", parts=blocks))
        return [*votes, *self._left_out()]

    def _circumstances(self, alone: bool) -> Iterator[str]:
        if self.signal["bars"] > 1:
            yield f"This is the last of that day's {self.signal['bars']} bars. Add a time for another."
        levels = ", ".join(f"{name} {level:+.2f}" for name, level in self.hierarchy["levels"].items())
        sizing = self.hierarchy["sizing"]
        yield f"Window {self.signal['window']}{'' if sizing in AS_IT_IS else f', with the levels {levels}'}."
        if stop := self.signal["stopped_on"]:
            yield f"The stop was reached on {stop}, and that side waits for a fresh signal."
        else:
            yield SIZINGS[sizing if alone or sizing in ("tilt", *AS_IT_IS) else "volatility"]

    def _collaboration(self, name: str, weight: float) -> Explanation:
        declared, weights = self.hierarchy["collaborations"][name], self._weights(name)
        blocks = sorted(declared["blocks"], key=lambda block: -abs(weights.get(block, 0.0)))
        parts = [self._block(block, weights.get(block, 0.0)) for block in blocks]
        return self._node(name, declared["type"], weight, parts)

    def _block(self, name: str, weight: float) -> Explanation:
        weights = sorted(self._weights(name).items(), key=lambda weighted: -abs(weighted[1]))
        if self._recorded(name, "line") and len(weights) > MOST_INPUTS:
            return self._wide_block(name, weight)
        parts = [self._component(name, *weighted) for weighted in weights]
        return self._node(name, self.hierarchy["blocks"][name], weight, parts)

    def _wide_block(self, name: str, weight: float) -> Explanation:
        """With only the inputs that moved it most on this bar, by its nearest straight line."""
        added = {}
        for component, (slope, centre) in self._recorded(name, "line").items():
            added[component] = slope * (self.values.get(component, centre) - centre)
        largest = sorted(added, key=lambda component: -abs(added[component]))[: MOST_INPUTS if weight else 0]
        weights, parts = self._weights(name), []
        for component in largest:
            heading = (
                f"{component} = {_number(self.values.get(component))}, adds about {added[component]:+z.2f}"
            )
            parts.append(Explanation(component, heading, self.values.get(component), weights[component]))
        node = self._node(name, self.hierarchy["blocks"][name], weight, parts)
        if parts:
            node.notes.append(f"Of its {len(weights):,} inputs, these moved it most:")
        return replace(node, notes=node.notes if weight else [*self._reason("collaboration", name)])

    def _node(self, name: str, kind: str, weight: float, parts: list[Explanation]) -> Explanation:
        value = self.values.get(name)
        heading = f"{name} ({kind}) = {_number(value)}, weight {weight:z.2f}"
        notes = [*self._reason("collaboration", name), *self._details(name)]
        if name in self.hierarchy.get("pooled", ()) and "line" not in self.hierarchy["parts"].get(name, {}):
            notes.append("Pooled: one model, trained on the rows of all traded markets.")
        return Explanation(name, heading, value, weight, notes, parts)

    def _component(self, block: str, name: str, weight: float) -> Explanation:
        value = self.values.get(name)
        heading = f"{name} = {_number(value)}{', inverted' * (self._recorded(block, 'inputs')[name] < 0)}"
        if self._recorded(block, "weights"):
            heading += f", weight {_number(weight)}"
        if picked := self.decisions.get(("knowledge", f"{block}/{name}")):
            heading += f" ({picked['reason']})"
        # What holds for every block is said once.
        notes = [] if name in self.introduced else [*self._reason("component", name), *self._details(name)]
        self.introduced.add(name)
        return Explanation(name, heading, value, weight, notes)

    def _left_out(self) -> Iterator[Explanation]:
        judged = [decision for (level, _), decision in self.decisions.items() if level == "component"]
        out = [decision for decision in judged if decision["status"] in ("failed", "benched")]
        out.sort(key=lambda decision: decision["status"] != "failed")
        notes = [f"{d['name']} [{d['status']}] {d['reason']}" for d in out[:MOST_LEFT_OUT]]
        if len(out) > MOST_LEFT_OUT:
            notes.append(f"decisions.csv has the other {len(out) - MOST_LEFT_OUT:,} that were left out.")
        if counts := Counter(decision["status"] for decision in judged).most_common():
            heading = f"All components: {', '.join(f'{count:,} {status}' for status, count in counts)}"
            yield Explanation("components", heading, notes=notes)

    def _reason(self, level: str, name: str) -> Iterator[str]:
        if decision := self.decisions.get((level, name)):
            had_no_input = level == "collaboration" and not self._recorded(name, "inputs")
            status = "no input" if decision["status"] == "failed" and had_no_input else decision["status"]
            yield f"[{status}] {decision['reason']}"

    def _details(self, name: str) -> Iterator[str]:
        if ("collaboration", name) not in self.decisions and (failure := self._recorded(name, "failure")):
            yield failure
        for key, value in self._recorded(name, "chosen").items():
            yield f"chose {key} = {format(value, '.4g') if isinstance(value, float) else value}"
        yield from map(str, self._recorded(name, "rules"))

    def _weights(self, name: str) -> dict[str, float]:
        """A linear model's weights apply to inputs that are already inverted."""
        linear = self._recorded(name, "weights")
        return {part: sign * linear.get(part, 1.0) for part, sign in self._recorded(name, "inputs").items()}

    def _recorded(self, name: str, key: str) -> Any:
        return self.hierarchy["parts"].get(name, {}).get(key, {})


def explain(folder: str | Path, date: str | dt.date, market: str | None = None) -> Explanation:
    """The signal of that date as a tree, from the meta-goal down to the components' values.

    A day alone means the day's last bar. For a portfolio it covers the whole and every market, unless
    `market` names one. For a universe it gives the best, the worst and the vote instead.
    """
    with reading(Path(folder)) as opened:
        published = Published.of(opened)
        traded = published.record.markets
        if market is not None and market not in traded:
            raise EnsembleError(f"{folder}: '{market}' was not traded. {suggest(market, traded)}")
        signals = _signals_at(published, folder, date, market)
        if published.record.judged_as:
            return _of_universe(opened, published, folder, signals, market)
        trees = [bar.tree(alone=len(traded) == 1) for bar in _bars(published, folder, signals)]
        if market is not None or len(traded) == 1:
            return trees[0]
        notes = _about_the_whole(opened, signals, traded)
    return Explanation("portfolio", f"The portfolio on {signals[-1]['written']}", notes=notes, parts=trees)


def _of_universe(
    opened: Folder, published: Published, folder: str | Path, signals: list[Any], market: str | None
) -> Explanation:
    """One market's tree with its rank, or the whole in a few lines."""
    latest = max(signals, key=lambda signal: (signal["date"], signal["is_member"]))
    ranks = DayRanks(published, latest["date"])
    [bar] = _bars(published, folder, [latest])
    if market is None:
        notes = [
            *ranks.of_all(),
            *_return_on(opened, latest["date"]),
            "For one market's reasons, name it.",
        ]
        return Explanation(
            "universe", f"The universe on {latest['written']}", None, None, notes, bar.shared_parts()
        )
    heading = (
        f"{market} on {latest['written']}: score {latest['score']:+z.3f}, position {latest['position']:+z.1%}"
    )
    tree = replace(bar.tree(alone=False), heading=heading)
    if not latest["is_member"]:
        return replace(tree, notes=[ranks.of_market(market)], parts=[])
    return replace(tree, notes=[ranks.of_market(market), *tree.notes])


def _signals_at(
    published: Published, folder: str | Path, date: str | dt.date, market: str | None
) -> list[Any]:
    """Each market's signal at that time, with its date as `written` in the files, and how many `bars` fit."""
    table, only = published.table("signals"), {} if market is None else {"market": market}
    assert table is not None
    dates = pd.DatetimeIndex(table.frame(["date"], **only)["date"].unique()).sort_values()
    is_daily = dates.tz is None and dates.is_normalized

    def written(stamp: pd.Timestamp) -> str:
        return f"{stamp:%Y-%m-%d}" if is_daily else str(stamp)

    times, wanted = _comparable(dates, _parsed(date), is_daily)
    if (matching := dates[times == wanted]).empty:
        nearest = dates[int(np.abs((times - wanted).to_numpy()).argmin())]
        of_market = f" for '{market}'" if only else ""
        raise EnsembleError(
            f"{folder}: there is no signal{of_market} on {date}. The nearest is on {written(nearest)}. "
            f"Signals run from {written(dates[0])} to {written(dates[-1])}."
        )
    found = table.frame(date=(matching[0], matching[-1]), **only).sort_values("date", kind="stable")
    found["bars"] = found.groupby("market")["date"].transform("size")
    last = {row["market"]: row | {"written": written(row["date"])} for row in found.to_dict("records")}
    return [last[name] for name in published.record.markets if name in last]


def _parsed(date: str | dt.date) -> dt.date:
    text = str(date).strip()
    try:
        is_day = len(text) <= len("2024-03-15")
        return dt.date.fromisoformat(text) if is_day else dt.datetime.fromisoformat(text)
    except ValueError:
        raise EnsembleError(
            f"'{text}' is not a date. Write it as 2024-03-15, or for one bar of a day as 2024-03-15T09:30."
        ) from None


def _comparable(
    dates: pd.DatetimeIndex, wanted: dt.date, is_daily: bool
) -> tuple[pd.DatetimeIndex, pd.Timestamp]:
    """The signals' times and the wanted one, on the same clock and to the same precision."""
    stamp = pd.Timestamp(wanted)
    if stamp.tz and dates.tz:
        return dates, stamp
    if isinstance(wanted, dt.datetime) and not is_daily:
        return dates.tz_localize(None), stamp.tz_localize(None)
    return dates.tz_localize(None).normalize(), stamp.tz_localize(None).normalize()


def _bars(published: Published, folder: str | Path, signals: list[Any]) -> list[ExplainedBar]:
    windows, decisions, outputs = map(published.table, ("windows", "decisions", "outputs"))
    markets, dates = [signal["market"] for signal in signals], [signal["date"] for signal in signals]
    judged = {"market": list(map(published.judge_of, markets)), "window": [one["window"] for one in signals]}
    all_fitted, all_decided = _by_window(windows, judged), _by_window(decisions, judged)
    values: dict[tuple[str, Any], Any] = {}
    for piece in unpacked(outputs.read(market=markets, date=(min(dates), max(dates)))) if outputs else ():
        values |= {(piece.market, date): row.dropna().to_dict() for date, row in piece.frame().iterrows()}
    bars = []
    for signal in signals:
        own = published.judge_of(signal["market"]), signal["window"]
        fitted = [window for window in all_fitted[own] if window["date"] <= signal["date"]]
        if not fitted or outputs is None:
            raise EnsembleError(f"{folder} has no record of how that signal came about. Run the study again.")
        if isinstance(signal.get("contract"), str) and signal["contract"]:
            signal = signal | {"on_rolls": list(_on_rolls(published, signal))}
        own_values = values.get((signal["market"], signal["date"]), {})
        bars.append(ExplainedBar(signal, json.loads(fitted[-1]["hierarchy"]), all_decided[own], own_values))
    return bars


def _by_window(table: Parts | None, wanted: dict[str, Any]) -> dict[tuple[str, int], list[Any]]:
    """The `wanted` rows of a table, by their market and window."""
    rows = defaultdict(list)
    for row in table.read(**wanted).to_pylist() if table else ():
        rows[row["market"], row["window"]].append(row)
    return rows


def _on_rolls(published: Published, signal: Any) -> Iterator[str]:
    """Whether a future rolled on that bar, and the next roll as it was planned then."""
    prices = published.table("prices")
    bars = read_bars(prices, signal["market"]).get(signal["market"]) if prices else None
    if bars is None or "held_month" not in bars:
        return
    days = signal["date"] - pd.Timedelta(days=31), signal["date"] + pd.Timedelta(hours=23)
    bars = bars.tz_localize(None).loc[days[0].tz_localize(None) : days[1].tz_localize(None)]
    if bars.empty or bars.index[-1].date() != signal["date"].date():
        return
    months = bars["held_month"].tolist()
    if len(months) > 1 and months[-2] != months[-1]:
        yield f"At this close it rolls from {show_contract(months[-2])}."
    next_month, day = bars.reindex(columns=["next_month", "roll_day"]).iloc[-1]
    when = "when its file does" if math.isnan(day) else f"on {np.datetime64(int(day), 'D')}"
    yield f"It is to roll into {show_contract(next_month) or 'a later month'} {when}."


def _about_the_whole(folder: Folder, signals: list[Any], traded: list[str]) -> list[str]:
    held = {signal["market"]: signal["position"] for signal in signals}
    positions = ", ".join(f"{market} {position:+z.2f}" for market, position in held.items())
    notes = [f"Positions, sized together: {positions}."]
    if shut := [market for market in traded if market not in held]:
        notes.append(f"No signal, and so no change, for: {', '.join(shut)}.")
    return [*notes, *_return_on(folder, max(signal["date"] for signal in signals))]


def _return_on(folder: Folder, date: pd.Timestamp) -> Iterator[str]:
    if folder.is_ours("returns.csv"):
        returns = read_table(folder.path / "returns.csv")
        for net in returns["net"][returns["date"] == date]:
            yield f"The whole made {net:+z.2%} on this bar, after costs."


def _number(value: float | None) -> str:
    if value is None:
        return "no opinion"
    return f"{value:+z.3f}" if abs(value) >= 0.01 or not value else f"{value:+.2g}"


def input_weights(fit: "Fit", key: str) -> tuple[list[str] | None, Any]:
    """The weights recorded under `key`, a row each, and the rows' names if they are the inputs themselves."""
    given = fit.details[key]
    weights = np.array(given, dtype=float).reshape(len(given), -1)
    weights[~np.isfinite(weights)] = 0.0
    is_reduced = "pca" in fit.details.get("chosen", ())
    return None if is_reduced or len(weights) != len(fit.inputs) else list(fit.inputs), weights


def hierarchy_of(walk: "Walk", place: int) -> dict[str, Any]:
    """The hierarchy in the walk's window at this place, as plain data."""
    plan, votes = walk.plan, {}
    for name, vote in plan.collaborations.items():
        votes[name] = {"type": type(vote).__name__, "blocks": list(vote.blocks)}
    parts = {name: _part(fits[place]) for name, fits in walk.fits.items()}
    if plan.is_universe:
        for name in plan.blocks:
            parts[name]["line"] = _line(walk, walk.fits[name][place])
    sizing = "select" if plan.execution.select else plan.execution.sizing
    return {
        "sizing": sizing if plan.execution.base is None else "tilt",
        "blocks": {name: type(block).__name__ for name, block in plan.blocks.items()},
        "pooled": [name for name, block in plan.blocks.items() if getattr(block, "pooled", False)],
        "collaborations": votes,
        "meta_goal": list(plan.meta_goal.collaborations or ()),
        "levels": walk.levels[place].settings(),
        "parts": parts,
    }


def stop_rows(ledger: "Ledger") -> Ints:
    """For each row that a stop spoke for, until the next position, the row that reached it; or -1."""
    reached = np.full(len(ledger.positions), -1)
    if len(stops := np.flatnonzero(ledger.is_stopped)):
        held = np.append(np.flatnonzero(ledger.positions), len(reached))
        for row in reversed(stops):
            reached[row : max(held[held.searchsorted(row)], row + 1)] = row
    return reached


def _line(walk: "Walk", fit: "Fit") -> dict[str, list[float]]:
    """For each input that a block takes as it is, the `slope` and `centre` of `slope * (value - centre)`."""
    line = {}
    for (name, sign), (slope, centre, scale) in zip(
        fit.inputs.items(), fit.details.get("line", ()), strict=False
    ):
        if walk.plan.components[name].is_forecast:
            line[name] = [round(sign * slope / scale, 6), round(sign * centre, 6)]
    return line


def _part(fit: "Fit") -> dict[str, Any]:
    part: dict[str, Any] = {"inputs": fit.inputs, "failure": fit.failure}
    part |= {key: fit.details.get(key) for key in ("rules", "chosen")}
    if len(fit.details.get("weights", ())):
        names, weights = input_weights(fit, "weights")
        if names and weights.shape[1] == 1:
            part["weights"] = dict(zip(names, weights[:, 0].round(6).tolist(), strict=True))
    return {key: value for key, value in part.items() if value}
