"""What the fitted experts share: the rows to learn from, and the words for their inputs."""

from collections.abc import Sequence
from itertools import compress
from typing import Annotated

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from ensemble import Component, FitFailure, Floats, Past

Population = Annotated[int, Field(ge=4, le=100_000)]
Generations = Annotated[int, Field(ge=1, le=10_000)]

FEWEST_ROWS = 50


def labelled_rows(past: Past, inputs: Floats) -> NDArray[np.intp]:
    """The bars with a finished label on which every row of `inputs` is known."""
    known = np.isfinite(np.atleast_2d(inputs)).all(axis=0) & past.labels.notna().to_numpy()
    if known.sum() < FEWEST_ROWS:
        raise FitFailure(f"only {known.sum()} bars have its inputs and a label, and it needs {FEWEST_ROWS}")
    return np.flatnonzero(known)


def with_opinions(past: Past, components: Sequence[Component]) -> tuple[Component, ...]:
    """Those that are known on most labelled bars. One that starts late would blank the rows of the rest."""
    labelled = past.labels.notna().to_numpy()
    known_bars = np.isfinite(past.markets.outputs(components)[:, labelled]).sum(axis=1)
    return tuple(compress(components, 2 * known_bars >= known_bars.max()))


def short_name(component: Component) -> str:
    """A component in few words: its own description, or else its settings."""
    if type(component).describe is not Component.describe:
        return f"[{component.describe().rstrip('.')}]"
    settings = []
    for name, value in component:
        if value is not False and value not in (None, {}):
            settings.append(f"{name}={short_name(value) if isinstance(value, Component) else value}")
    return f"{type(component).__name__}({', '.join(settings)})"
