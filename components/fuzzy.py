"""Fuzzy divergence: one strength from a divergence's size, age and mode."""

from collections.abc import Iterator
from typing import Annotated, Self

import numpy as np
import pandas as pd
from pydantic import AfterValidator, Field, model_validator

from components.divergence import TwoSpeedDivergence, age_of, mode_of
from components.series import scaled_distance
from ensemble import Floats, Markets, Spec, suggest

VARIABLES = ("size", "age", "mode")


def _is_a_shape(corners: tuple[float, ...]) -> tuple[float, ...]:
    if len(corners) not in (3, 4) or list(corners) != sorted(corners):
        raise ValueError("a set is the 3 corners of a triangle or the 4 of a trapezoid, in rising order")
    return corners


Sets = Annotated[dict[str, Annotated[tuple[float, ...], AfterValidator(_is_a_shape)]], Field(min_length=1)]


class FuzzyRule(Spec):
    """If every named set holds, the signal has this strength. A variable that is left out does not matter.

    >>> FuzzyRule(size="large", mode="steady", strength=1).conditions()
    [('size', 'large'), ('mode', 'steady')]
    """

    size: str | None = None
    """The name of a set of sizes."""
    age: str | None = None
    """The name of a set of ages."""
    mode: str | None = None
    """The name of a set of modes."""
    strength: Annotated[float, Field(ge=-1, le=1)]
    """1 follows the divergence in full, 0 stands aside, and -1 fades it."""

    def conditions(self) -> list[tuple[str, str]]:
        """Each variable that the rule names, with the name of its set."""
        return [(variable, name) for variable in VARIABLES if (name := getattr(self, variable)) is not None]


class FuzzyDivergence(TwoSpeedDivergence):
    """The divergence's signal, at a strength that fuzzy rules draw from its size, age and mode.

    A rule fires as far as its weakest condition holds, and the strength is the rules' mean, weighted by how
    far each fires (Sugeno inference). Where none fires there is no opinion. A value beyond all of a
    variable's sets counts as their outermost corner.

    >>> sizes, young, steady = np.array([1.0, 0.5, -1.0]), np.zeros(3), np.zeros(3)
    >>> FuzzyDivergence(market="bonds").strength(size=sizes, age=young, mode=steady).tolist()
    [1.0, 0.875, 0.25]
    """

    size: Sets = Field(default={"closed": (-1, -1, 0), "small": (-1, 0, 1), "large": (0, 1, 1)})
    """Sets, by their corners, over how far the related market is ahead of the traded one in the signal's
    direction. Each is measured from its average, in standard deviations."""
    age: Sets = Field(default={"young": (0, 0, 5, 20), "old": (5, 20, 20)})
    """Sets over the bars since the signal reversed."""
    mode: Sets = Field(default={"steady": (0, 0, 1), "turning": (0, 1, 1)})
    """Sets over the mode: 1 while the faster divergence has already reversed, otherwise 0."""
    rules: Annotated[tuple[FuzzyRule, ...], Field(min_length=1)] = (
        FuzzyRule(size="large", mode="steady", strength=1.0),
        FuzzyRule(size="small", age="young", mode="steady", strength=0.75),
        FuzzyRule(size="small", age="old", mode="steady", strength=0.5),
        FuzzyRule(size="closed", mode="steady", strength=0.25),
        FuzzyRule(age="young", mode="turning", strength=0.25),
        FuzzyRule(age="old", mode="turning", strength=0.0),
    )
    """Each is written as {size: large, age: young, strength: 1}."""

    @model_validator(mode="after")
    def _rules_name_sets(self) -> Self:
        for number, rule in enumerate(self.rules, 1):
            for variable, name in rule.conditions():
                if name not in (sets := getattr(self, variable)):
                    raise ValueError(
                        f"rule {number} names '{name}', which is no set of {variable}. {suggest(name, sets)}"
                    )
        return self

    def compute(self, markets: Markets) -> pd.Series:
        """From -1 to 1: the slower divergence's signal, times its `strength`."""
        signal, fast = self.slow_and_fast(markets)
        own = scaled_distance(markets.traded.close, self.length)
        related = scaled_distance(markets[self.market].close, self.market_length) * markets.sign(self.market)
        size = signal * (related - own).to_numpy()
        strength = self.strength(size=size, age=age_of(signal), mode=mode_of(signal, fast))
        return pd.Series(signal * strength, markets.index, copy=False)

    def strength(self, size: Floats, age: Floats, mode: Floats) -> Floats:
        """`sum(firing * rule.strength) / sum(firing)` on each bar, given its size, age and mode."""
        memberships = {}
        for variable, values in zip(VARIABLES, (size, age, mode), strict=True):
            memberships[variable] = dict(_memberships(values, getattr(self, variable)))
        total, fired = np.zeros(len(size)), np.zeros(len(size))
        for rule in self.rules:
            firing = np.ones(len(size))
            for variable, name in rule.conditions():
                firing = np.minimum(firing, memberships[variable][name])
            total += firing * rule.strength
            fired += firing
        return total / np.where(fired > 0, fired, np.nan)


def _memberships(values: Floats, sets: Sets) -> Iterator[tuple[str, Floats]]:
    """Each set's name, and how far each value belongs to it, from 0 to 1."""
    from skfuzzy import trapmf, trimf

    all_corners = np.concatenate(list(sets.values()))
    inside = np.clip(values, all_corners.min(), all_corners.max())
    for name, corners in sets.items():
        shape = trimf if len(corners) == 3 else trapmf
        # scikit-fuzzy would count NaN as a full member of a trapezoid.
        yield name, np.where(np.isnan(values), np.nan, shape(inside, corners))
