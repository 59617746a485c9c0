"""Trading rules that can be read: conditions on components, joined by `and` and `or`."""

from dataclasses import dataclass
from itertools import count
from typing import Literal, NamedTuple

import numpy as np

from ensemble.core.arrays import Flags, Floats
from ensemble.learners.base import Context

LEVELS = 6
"""The most levels that a rule may compare one component with."""


@dataclass(frozen=True)
class Condition:
    """One column against one level."""

    column: int
    above: bool
    level: float
    text: str

    def holds(self, x: Floats) -> Flags:
        """Whether it is true of each row."""
        return np.equal(x[:, self.column] > self.level, self.above)

    def __str__(self) -> str:
        return self.text


@dataclass(frozen=True)
class Junction:
    """Several rules, of which all or any must hold."""

    word: Literal["and", "or"]
    parts: tuple["Rule", ...]

    def holds(self, x: Floats) -> Flags:
        """Whether it is true of each row."""
        combine = np.logical_and if self.word == "and" else np.logical_or
        return np.asarray(combine.reduce([part.holds(x) for part in self.parts]))

    def __str__(self) -> str:
        return f" {self.word} ".join(f"({p})" if isinstance(p, Junction) else str(p) for p in self.parts)


Rule = Condition | Junction


def join(word: Literal["and", "or"], *rules: Rule) -> Rule:
    """The rules joined, without needless brackets or repeats."""
    flat: list[Rule] = []
    for rule in rules:
        flat += rule.parts if isinstance(rule, Junction) and rule.word == word else [rule]
    parts = tuple(dict.fromkeys(flat))
    return Junction(word, parts) if len(parts) > 1 else parts[0]


class Cut(NamedTuple):
    """A gap between two neighbouring values of a column. Any level inside it splits the bars alike."""

    column: int
    low: float
    high: float

    def condition(self, above: bool, context: Context) -> Condition:
        """The condition at the level that is shortest to write in the component's own units."""
        name = context.names[self.column] if context.names else f"x{self.column + 1}"
        centre = context.centres[self.column] if context.centres else 0.0
        scale = context.scales[self.column] if context.scales else 1.0
        middle = centre + scale * (self.low + self.high) / 2
        leeway = abs(scale) * (self.high - self.low) / 4
        roundings = (round(middle, digits) for digits in count())
        level = next(rounded for rounded in roundings if abs(rounded - middle) <= leeway) + 0.0  # never -0
        comparison = ">" if above == (scale > 0) else "<="
        text = f"{name} {comparison} {level:.15g}"
        return Condition(self.column, above, (level - centre) / scale, text)


def cuts_of(x: Floats, column: int) -> list[Cut]:
    """Every gap of a column with few values, such as a -1/0/1 signal, or else gaps at even quantiles."""
    values = np.sort(x[:, column])
    gaps = (np.diff(values) > 1e-9).nonzero()[0]
    if len(gaps) > LEVELS:
        ranks = np.arange(1, LEVELS + 1) * len(values) // (LEVELS + 1)
        gaps = np.unique(gaps[np.searchsorted(gaps, ranks).clip(max=len(gaps) - 1)])
    return [Cut(column, float(values[gap]), float(values[gap + 1])) for gap in gaps]
