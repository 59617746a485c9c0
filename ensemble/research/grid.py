"""The candidates of a sweep: one component, with one or two of its parameters varied."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from decimal import Decimal, DecimalException
from itertools import islice, product
from math import isqrt, prod
from typing import Any

from pydantic import ValidationError

from ensemble.core.component import Component
from ensemble.core.config_errors import config_errors_in
from ensemble.core.errors import EnsembleError, suggest
from ensemble.study.variants import Variants

MOST_CANDIDATES = 250_000
EXAMPLE = "Write a range such as 5:100:5 (from, to, step), or a list such as 10,20,40."
Cell = tuple[int, ...]


class Grid:
    """Candidates are made when asked for, so that a large grid takes no memory."""

    def __init__(self, variants: Variants, name: str, vary: Mapping[str, str | Iterable[Any]]) -> None:
        if len(vary) not in (1, 2):
            raise EnsembleError(f"a sweep varies one or two parameters, not {len(vary)}.")
        self.name, self.base = name, _base(variants, name, list(vary))
        self.axes = {key: self._axis(key, values) for key, values in vary.items()}
        self.shape = tuple(map(len, self.axes.values()))
        if prod(self.shape) > MOST_CANDIDATES:
            raise _too_many()

    def tiles(self, size: int) -> Iterator[list[Cell]]:
        """All cells, about `size` at a time. Square tiles have the fewest distinct values to work out."""
        down = min(self.shape[0], max(isqrt(size), size // prod(self.shape[1:])))
        steps = zip(self.shape, (down, size // down), strict=False)
        spans = [[range(start, min(start + step, n)) for start in range(0, n, step)] for n, step in steps]
        return (list(product(*tile)) for tile in product(*spans))

    def parameters(self, cell: Cell) -> dict[str, Any]:
        return {key: values[place] for (key, values), place in zip(self.axes.items(), cell, strict=True)}

    def label(self, cell: Cell) -> str:
        return f"{self.name} with {show_parameters(self.parameters(cell))}"

    def candidate(self, cell: Cell) -> Component | None:
        """None where the two values are valid alone but not together, as a fast length above a slow one."""
        kind = type(self.base)
        try:
            return kind.model_validate(vars(self.base) | self.parameters(cell))
        except ValidationError as error:
            for mistake in config_errors_in(error, kind):
                if mistake.place:
                    raise EnsembleError(f"{self.name}: {mistake}") from None
            return None

    def _axis(self, key: str, given: str | Iterable[Any]) -> list[Any]:
        if not isinstance(given, Iterable):
            raise EnsembleError(f"{key}: give the values to try, such as range(5, 101, 5), not {given!r}.")
        values = list(
            islice(parse_values(key, given) if isinstance(given, str) else given, MOST_CANDIDATES + 1)
        )
        if not values:
            raise EnsembleError(f"{key}: there are no values to try. {EXAMPLE}")
        plain = (value.item() if hasattr(value, "item") else value for value in values)
        return list({repr(value): value for value in plain}.values())


def show_parameters(parameters: Mapping[str, Any]) -> str:
    return ", ".join(f"{key}={value}" for key, value in parameters.items())


def parse_values(key: str, text: str) -> list[Any]:
    """A range, which includes its end, or a list.

    >>> parse_values("length", "5:20:5"), parse_values("gain", "0.1:0.3:0.1"), parse_values("measure", "a, 2")
    ([5, 10, 15, 20], [0.1, 0.2, 0.3], ['a', 2])
    """
    if ":" not in text:
        return [_value(item.strip()) for item in text.split(",") if item.strip()]
    try:
        first, last, step = map(Decimal, (text if text.count(":") > 1 else f"{text}:1").split(":"))
        if not (step > 0 and first <= last and (first + last + step).is_finite()):
            raise ValueError(text)
        if (steps := (last - first) / step) >= MOST_CANDIDATES:
            raise _too_many()
        return [_number(float(first + n * step)) for n in range(int(steps) + 1)]
    except (ValueError, DecimalException):
        raise EnsembleError(f"{key}: '{text}' is not a rising range. {EXAMPLE}") from None


def _value(text: str) -> Any:
    try:
        # A leading zero marks a name, such as the ticker 0700.
        return text if text.startswith("0") and text[1:2].isdigit() else _number(float(text))
    except ValueError:
        return text


def _number(value: float) -> float:
    return int(value) if value.is_integer() else value


def _base(variants: Variants, name: str, keys: Sequence[str]) -> Component:
    """The named component. A family will do if its variants differ only in what is varied."""
    if name not in variants.families and name not in variants.components:
        known = [*variants.families, *variants.components]
        raise EnsembleError(f"the study has no component '{name}'. {suggest(name, known)}")
    family = variants.families.get(name) or {name: variants.components[name]}
    first, base = next(iter(family.items()))
    for key in keys:
        if key not in type(base).model_fields:
            raise EnsembleError(f"{name} has no parameter '{key}'. {suggest(key, type(base).model_fields)}")
    for key, value in vars(base).items():
        if key not in keys and any(vars(other)[key] != value for other in family.values()):
            raise EnsembleError(
                f"'{name}' is a family whose variants differ in '{key}'. Vary that too, or name one of "
                f"them, such as '{first}'."
            )
    if base.needs_fitting():
        raise EnsembleError(
            f"'{name}' is fitted in each window, so it has no in-sample surface. Run its variants into one "
            "folder, then use `ensemble compare`."
        )
    if not base.directional:
        raise EnsembleError(f"'{name}' gives context, not a call, so it cannot be traded. Sweep another.")
    return base


def _too_many() -> EnsembleError:
    return EnsembleError(f"that is past the limit of {MOST_CANDIDATES:,} candidates. Take larger steps.")
