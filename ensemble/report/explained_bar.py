"""One market's hierarchy on one bar, from the signal down to the components."""

import math
from collections import Counter
from collections.abc import Iterator
from typing import Any

from ensemble.report.tree import Explanation

MOST_LEFT_OUT = 5
SIZINGS = {
    "proportional": "The position follows the score, and small changes are not traded.",
    "unit": "The position follows the signal.",
    "volatility": "The position is sized to the volatility target.",
    "tilt": "The position is the base weight, tilted by the score at the last rebalancing.",
}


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
        heading = (
            f"{signal['market']} on {signal['written']}: {signal['signal']}, "
            f"score {score:+z.3f}, position {signal['position']:+z.2f}"
        )
        if not math.isnan(signal["holding"]):  # Format 1 kept none.
            heading += f", holding {signal['holding']:,.12g}"
        notes = list(self._circumstances(alone))
        return Explanation(signal["market"], heading, score, None, notes, [goal, *self._left_out()])

    def _circumstances(self, alone: bool) -> Iterator[str]:
        if self.signal["bars"] > 1:
            yield f"This is the last of that day's {self.signal['bars']} bars. Add a time for another."
        levels = ", ".join(f"{name} {level:+.2f}" for name, level in self.hierarchy["levels"].items())
        yield f"Window {self.signal['window']}, with the levels {levels}."
        if stop := self.signal["stopped_on"]:
            yield f"The stop was reached on {stop}, and that side waits for a fresh call."
        else:
            sizing = self.hierarchy["sizing"]
            yield SIZINGS[sizing if alone or sizing == "tilt" else "volatility"]

    def _collaboration(self, name: str, weight: float) -> Explanation:
        declared, weights = self.hierarchy["collaborations"][name], self._weights(name)
        blocks = sorted(declared["blocks"], key=lambda block: -abs(weights.get(block, 0.0)))
        parts = [self._block(block, weights.get(block, 0.0)) for block in blocks]
        return self._node(name, declared["type"], weight, parts)

    def _block(self, name: str, weight: float) -> Explanation:
        weights = sorted(self._weights(name).items(), key=lambda weighted: -abs(weighted[1]))
        parts = [self._component(name, *weighted) for weighted in weights]
        return self._node(name, self.hierarchy["blocks"][name], weight, parts)

    def _node(self, name: str, kind: str, weight: float, parts: list[Explanation]) -> Explanation:
        value = self.values.get(name)
        heading = f"{name} ({kind}) = {_number(value)}, weight {weight:z.2f}"
        notes = [*self._reason("collaboration", name), *self._details(name)]
        if name in self.hierarchy.get("pooled", ()):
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
        out = [d for status in ("failed", "benched") for d in judged if d["status"] == status]
        notes = [f"{d['name']} [{d['status']}] {d['reason']}" for d in out[:MOST_LEFT_OUT]]
        if len(out) > MOST_LEFT_OUT:
            notes.append(f"decisions.csv has the other {len(out) - MOST_LEFT_OUT:,} that were left out.")
        if counts := Counter(decision["status"] for decision in judged).most_common():
            heading = f"All components: {', '.join(f'{count:,} {status}' for status, count in counts)}"
            yield Explanation("components", heading, notes=notes)

    def _reason(self, level: str, name: str) -> Iterator[str]:
        if decision := self.decisions.get((level, name)):
            yield f"[{decision['status']}] {decision['reason']}"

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


def _number(value: float | None) -> str:
    if value is None:
        return "no opinion"
    return f"{value:+z.3f}" if abs(value) >= 0.01 or not value else f"{value:+.2g}"
