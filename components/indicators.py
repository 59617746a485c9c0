"""Classic technical indicators, as context for a model."""

from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Annotated, ClassVar, Literal, Self

import numpy as np
import pandas as pd
from pydantic import Field, Strict, StrictInt, model_validator

from components.series import Span, skipping_gaps, volatility
from ensemble import Bars, Component, EnsembleError, Floats, Markets, suggest

LONGEST_LOOKBACK = 100_000
TRIAL_BARS, TRIAL_CUTS = 200, 30
"""The bars after its warm-up on which a function is tried, and how many of them are cut off in turn."""
FORGETTING_BARS = 3000
"""After this many bars, a function with its default parameters must have forgotten where they began."""


class Indicator(Component):
    """Any causal TA-Lib function, by name. Blank bars are skipped, where TA-Lib alone would freeze.

    A running total such as OBV depends on where the file starts, so it is accepted only with `change`.

    >>> from ensemble.testing import markets_of
    >>> average = Indicator(name="SMA", parameters={"timeperiod": 2}, minus_close=True)
    >>> average.compute(markets_of(stocks=[10, 12, np.nan, 11])).tolist()
    [nan, -1.0, nan, 0.5]
    """

    directional: ClassVar[bool] = False

    name: str = "RSI"
    """TA-Lib's name for it, such as RSI, ADX, ATR, STOCHF or MACD."""
    parameters: dict[str, StrictInt | Annotated[float, Strict()]] = Field(default={})
    """TA-Lib's own, such as {timeperiod: 14}. Those left out keep its defaults."""
    output: str | None = None
    """Which of several outputs to use, such as macdhist; the first if left out."""
    market: str | None = None
    """The market to measure; the traded one if left out. CORREL and BETA pair the traded one with it."""
    change: Bars | None = None
    """Take its change over this many bars, as a running total such as OBV or AD needs."""
    minus_close: bool = False
    """Subtract the close, for an indicator that is itself a price, such as an average or a band."""
    scaled: bool = False
    """Divide by volatility, for an indicator in points, so that its values compare across the years."""

    @model_validator(mode="after")
    def _is_known(self) -> Self:
        if self._function().pairs and self.market is None:
            raise ValueError(f"{self.name} compares the traded market's closes with another's. Set market")
        return self

    def compute(self, markets: Markets) -> pd.Series:
        """In TA-Lib's own units, unless `scaled`. NaN during the function's look-back."""
        function, market = self._function(), markets[self.market]
        if function.pairs:
            inputs = [markets.traded.close, market.close]
        else:
            inputs = [market[column] for column in function.columns]
        if function.needs_positive and any((s <= 0).any() for s in inputs if s.name != "volume"):
            raise EnsembleError(
                f"{function.name} works on ratios, but '{market.name}' has prices of 0 or less. "
                "Use an indicator of differences, such as MOM, ATR or APO, with scaled: true."
            )
        values = skipping_gaps(lambda *known: function(*(series.to_numpy() for series in known)), *inputs)
        if self.minus_close:
            values -= market.close
        return values / volatility(market.close) if self.scaled else values

    def _function(self) -> "_Function":
        return _look_up(self.name, tuple(self.parameters.items()), self.output, self.change)


class Price(Component):
    """A market's price as it stands. A model can only misread levels that it has never seen.

    >>> from ensemble.testing import markets_of
    >>> Price(market="vix").compute(markets_of(stocks=[100, 97], vix=[15, 22])).tolist()
    [15.0, 22.0]
    """

    directional: ClassVar[bool] = False

    column: Literal["open", "high", "low", "close", "volume"] = "close"
    """Which of the bar's values."""
    market: str | None = None
    """The market; the traded one if left out."""

    def compute(self, markets: Markets) -> pd.Series:
        """The column itself."""
        return markets[self.market][self.column]


class RelativeVolume(Component):
    """Volume against its average: -1 with none, 0 at the average, and toward 1 far above it.

    >>> from ensemble import Market
    >>> stocks = Market("stocks", pd.DataFrame({"volume": [100.0, 100.0, 300.0, 0.0]}))
    >>> RelativeVolume(length=2).compute(Markets({"stocks": stocks}, trade="stocks")).tolist()
    [nan, 0.0, 0.2, -1.0]
    """

    directional: ClassVar[bool] = False

    length: Span = 20
    """Bars in the average: a month of daily bars."""
    market: str | None = None
    """The market to measure; the traded one if left out."""

    def compute(self, markets: Markets) -> pd.Series:
        """`(volume - average) / (volume + average)`."""
        return skipping_gaps(self._against_average, markets[self.market].volume)

    def _against_average(self, volume: pd.Series) -> pd.Series:
        average = volume.rolling(self.length).mean()
        return (volume - average) / (volume + average)


@dataclass(frozen=True)
class _Function:
    """One output of a TA-Lib function."""

    name: str
    parameters: dict[str, float]
    output: int
    columns: list[str]
    pairs: bool
    """Whether it compares two series, as CORREL does."""
    needs_positive: bool
    lookback: int
    change: int | None

    def __call__(self, *inputs: Floats) -> Floats:
        import talib

        if len(inputs[0]) <= self.lookback:
            return np.full(len(inputs[0]), np.nan)
        outputs = getattr(talib, self.name)(*inputs, **self.parameters)
        values = np.array(outputs[self.output] if isinstance(outputs, tuple) else outputs, float)
        values[: self.lookback] = np.nan  # whole-number outputs are 0 there
        return pd.Series(values).diff(self.change).to_numpy() if self.change else values


@lru_cache(maxsize=1024)
def _look_up(
    name: str, parameters: tuple[tuple[str, float], ...], output: str | None, change: int | None
) -> _Function:
    """The function, once it has proved causal with these parameters. Raises ValueError with a remedy."""
    import talib
    from talib.abstract import Function as About  # type: ignore[attr-defined]

    if name.upper() not in talib.get_functions():
        raise ValueError(f"TA-Lib has no function '{name}'. {suggest(name, talib.get_functions())}")
    name, about = name.upper(), About(name)
    if "periods" in about.input_names:
        raise ValueError(f"{name} needs a period for each bar, which no market has. Use MA or KAMA")
    chosen = {key: _parameter(name, key, value, about.parameters) for key, value in parameters}
    about.set_parameters(dict(chosen))
    if not 0 <= about.lookback <= LONGEST_LOOKBACK:
        raise ValueError(
            f"{name} does not accept {chosen}. Try values nearer its defaults, {dict(About(name).parameters)}"
        )
    if output is not None and output not in about.output_names:
        raise ValueError(f"{name} has no output '{output}'. {suggest(output, about.output_names)}")
    function = _Function(
        name,
        chosen,
        output=about.output_names.index(output) if output else 0,
        columns=np.hstack(list(about.input_names.values())).tolist(),  # Each is a name, or a list of them.
        pairs="price1" in about.input_names,
        needs_positive="Input must be positive" in (about.function_flags or ()),
        lookback=about.lookback,
        change=change,
    )
    _refuse_look_ahead(function)
    _refuse_endless_memory(replace(function, parameters={}, lookback=0, change=change and 1))
    return function


def _parameter(name: str, key: str, value: float, defaults: dict[str, float]) -> float:
    if key not in defaults:
        raise ValueError(f"{name} has no parameter '{key}'. {suggest(key, defaults)}")
    if isinstance(defaults[key], float):
        return float(value)
    if value != int(value) or not 0 <= value <= LONGEST_LOOKBACK:
        raise ValueError(f"{key} of {name} should be a whole number up to {LONGEST_LOOKBACK:,}, not {value}")
    return int(value)


def _refuse_look_ahead(function: _Function) -> None:
    """Replay the end of a random walk, as TA-Lib gains functions and does not say which are causal."""
    bars = function.lookback + TRIAL_BARS
    inputs = _random_walk(bars, function.columns)
    whole = function(*inputs)
    for cut in range(bars - TRIAL_CUTS, bars):
        if not np.array_equal(function(*(series[:cut] for series in inputs)), whole[:cut], equal_nan=True):
            raise ValueError(f"{function.name} changes its past values as bars are added. Choose another")


def _refuse_endless_memory(function: _Function) -> None:
    """Replay a random walk from a later start, as a vendor's rolling download gives it."""
    inputs = _random_walk(FORGETTING_BARS + TRIAL_BARS, function.columns)
    whole = function(*inputs)[-TRIAL_BARS:]
    shorter = function(*(series[TRIAL_BARS:] for series in inputs))[-TRIAL_BARS:]
    if not np.allclose(shorter, whole, rtol=1e-7, atol=1e-7, equal_nan=True):
        raise ValueError(
            f"{function.name} never forgets where the data start, so a longer or shorter file would change "
            "today's signal. Set change, such as change: 20, for a running total like OBV; or use a function "
            "of the last bars alone, such as VWMA for VWAP, MFI for NVI and PVI, or AROON for a bar's number"
        )


def _random_walk(bars: int, columns: list[str]) -> list[Floats]:
    random = np.random.default_rng(0)
    opens, closes = 100 * np.exp(random.normal(0, 0.02, 2 * bars).cumsum().reshape(bars, 2).T)
    walk = {
        "open": opens,
        "high": np.maximum(opens, closes) * random.uniform(1, 1.01, bars),
        "low": np.minimum(opens, closes) * random.uniform(0.99, 1, bars),
        "close": closes,
        "volume": random.uniform(1, 1000, bars),
    }
    return [walk[column] for column in columns]
