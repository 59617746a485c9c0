"""A kit for testing components: the checks that every built-in one passes, and markets to try one on."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from types import FunctionType

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from ensemble.core.arrays import Floats
from ensemble.core.component import Component
from ensemble.core.errors import NUMERICAL_FAILURES, EnsembleError, LookAheadError, blame, suggest
from ensemble.core.markets import PRICE_COLUMNS, Market, Markets
from ensemble.core.panel import Panel
from ensemble.core.panel_component import PanelComponent
from ensemble.core.past import Past
from ensemble.core.seeds import derive_seed
from ensemble.core.window import show_date
from ensemble.engine.cuts import changed, same
from ensemble.engine.probe import PanelProbe, probe
from ensemble.trading.moves import Labeller

TRADED, FIRST_DATE = "traded", "2000-01-03"
HORIZON = 5
PANEL_MARKETS = 8
FEWEST_BARS, MOST_BARS = 100, 100_000
MORE_BARS = "If it only needs a longer history, raise `bars`."


class ConformanceError(EnsembleError, AssertionError):
    """A component failed the checks that `failed` names. Test runners show it as a failed test."""

    def __init__(self, message: str, failed: tuple[str, ...] = ()) -> None:
        super().__init__(message)
        self.failed = failed


def check_component(
    component: Component | type[Component] | Callable[..., object],
    *,
    bars: int = 1500,
    seed: int = 0,
    strict: bool = False,
    skip: tuple[str, ...] = (),
) -> None:
    """Check a component, or a function that serves as one, on generated markets.

    Whichever markets it names are generated for it. One that has `fit` learns on the first two thirds of
    the `bars`, and what it returns is checked on them all. `strict` replays every bar for causality, and
    `skip` names any of the `CHECKS` that do not apply. A `ConformanceError` lists what failed.

    A `PanelComponent` is checked for determinism and causality, on markets that start, pause and end apart.

    >>> def momentum(markets):
    ...     return markets.traded.close.pct_change(20)
    >>> try:
    ...     check_component(momentum)
    ... except ConformanceError as error:
    ...     print(error.failed)
    ('negative prices',)
    """
    if isinstance(component, FunctionType):
        component = Component.from_function(component, component.__name__)
    component = component() if isinstance(component, type) else component
    if not isinstance(component, Component):
        raise EnsembleError(f"check_component needs a Component, not {type(component).__name__}.")
    if not FEWEST_BARS <= bars <= MOST_BARS:
        raise EnsembleError(f"cannot check on {bars} bars. Ask for {FEWEST_BARS} to {MOST_BARS:,}.")
    for name in set(skip) - set(CHECKS):
        raise EnsembleError(f"unknown check '{name}'. {suggest(name, CHECKS)}")
    if isinstance(component, PanelComponent):
        _check_on_panel(component, bars, seed, strict)
        return
    with blame(type(component).__name__):
        case = _Case.of(component, _markets_for(component, bars, seed), strict)
    failures = {}
    for name, check in CHECKS.items():
        if name in skip:
            continue
        try:
            with blame(name):
                check(case)
        except EnsembleError as error:
            failures[name] = str(error)
            if name == "determinism":
                break  # the other checks compare outputs, and would only repeat the news
    if failures:
        lines = [f"{type(component).__name__} failed these checks:", *failures.values()]
        raise ConformanceError("\n- ".join(lines), tuple(failures))


def _check_on_panel(component: PanelComponent, bars: int, seed: int, strict: bool) -> None:
    related: dict[str, Market] = {}
    for source in component.sources():
        if not isinstance(source, PanelComponent):
            related |= _markets_for(source, bars, seed).by_name
    views = []
    for number in range(PANEL_MARKETS):
        market = _generated(f"m{number}", bars, seed)
        lifetime = market.bars.iloc[bars * (number % 3) // 10 : bars - bars * (number % 4 // 3) // 10]
        has_bar = np.random.default_rng([seed, number]).random(len(lifetime)) > 0.02
        dates = lifetime.index[has_bar]
        aligned = {one.name: replace(one, bars=one.bars.loc[dates]) for one in (market, *related.values())}
        views.append(Markets(aligned, market.name))
    try:
        PanelProbe(Panel.of(views), strict=strict).output(type(component).__name__, component)
    except LookAheadError as error:
        raise ConformanceError(str(error), ("causality",)) from error
    except EnsembleError as error:
        raise ConformanceError(str(error), ("determinism",)) from error


@dataclass(frozen=True)
class _Case:
    """A component on some markets: as given, as fitted there, and what it then computed."""

    component: Component
    markets: Markets
    plain: Component
    output: Floats
    strict: bool

    @classmethod
    def of(cls, component: Component, markets: Markets, strict: bool) -> "_Case":
        try:
            plain = component.fitted(past_of(markets))
        except NUMERICAL_FAILURES as error:
            raise EnsembleError(f"fit gave up: {error}. {MORE_BARS}") from error
        return cls(component, markets, plain, markets.output(plain).to_numpy(), strict)

    def on(self, markets: Markets) -> "_Case":
        return self.of(self.component, markets, self.strict)

    def date(self, bar: int | np.integer) -> str:
        return show_date(self.markets.index[int(bar)])


def _determinism(case: _Case) -> None:
    """The same data give the same output, after a new fit too."""
    again = case.on(case.markets.cut(0, len(case.markets)))
    if (differs := ~same(case.output, again.output)).any():
        raise EnsembleError(
            f"the same data gave two values for {case.date(differs.argmax())}. Keep no state between calls, "
            "and seed any generator: from past.seed in fit, or with a constant in compute."
        )


def _causality(case: _Case) -> None:
    """No output changes when later bars are cut off."""
    # The probe spends little on built-ins, unless they stand behind another component.
    probed = {type(case.component).__name__: _Output(source=case.plain)}
    probe(probed, case.markets, [len(past_of(case.markets).markets)], strict=case.strict)


class _Output(Component):
    source: Component

    def compute(self, markets: Markets) -> pd.Series:
        return markets.output(self.source)


def _warm_up(case: _Case) -> None:
    """It has an opinion in the end, none before the data begin, and copes with a short history."""
    if np.isnan(case.output).all():
        raise EnsembleError(f"it has no opinion on any of {len(case.output)} bars. {MORE_BARS}")
    for bars in (1, 2, 5, 20):
        with blame(f"it should give NaN until it has enough bars, but with only {bars} it fails"):
            case.markets.cut(0, bars).output(case.plain)

    def starting_at(bar: int) -> Floats:
        started = pd.Series(np.arange(len(case.markets)) >= bar, case.markets.index)
        markets = _altered(case.markets, lambda m: replace(m, bars=m.bars.where(started, axis=0)))
        return markets.output(case.plain).to_numpy()

    late = len(case.markets) // 10
    output = starting_at(late)
    # A component of the calendar alone gives the same without any prices, and is right to.
    if np.isfinite(output[:late]).any() and not same(starting_at(len(output)), case.output).all():
        raise EnsembleError(
            "it has an opinion before the markets' first bar. NaN means no opinion and 0 means flat, so do "
            "not fill the warm-up. Comparisons turn NaN into False: mask their result, as in "
            "signal.where(average.notna())."
        )
    _require_recovery(case, output, "when the markets start late")


def _gaps(case: _Case) -> None:
    """One blank close, in each market in turn, neither silences nor freezes it."""
    bar = len(case.markets) // 3
    for name, market in case.markets.by_name.items():
        bars = market.bars.assign(close=market.close.mask(market.index == market.index[bar]))
        markets = replace(case.markets, by_name={**case.markets.by_name, name: replace(market, bars=bars)})
        situation = f"after one blank close in '{name}' on {case.date(bar)}"
        with blame(situation):
            refitted, output = case.on(markets).output, markets.output(case.plain).to_numpy()
        _require_recovery(case, output, situation)
        # A refit may rightly learn something else, but not nothing.
        if np.isnan(refitted).all() and not np.isnan(output).all():
            raise EnsembleError(f"{situation}, what fit returns has no opinion. Drop blank rows in fit.")


def _require_recovery(case: _Case, output: Floats, situation: str) -> None:
    tail = slice(-len(output) // 4, None)
    for fault, lively in (("stays NaN", np.isfinite), ("freezes", changed)):
        # Rounding down spares a signal that changes only now and then.
        if lively(output[tail]).sum() < lively(case.output[tail]).sum() // 4:
            raise EnsembleError(
                f"{situation}, its output {fault}. Recursive formulas, TA-Lib's among them, never get over a "
                f"NaN: compute on close.dropna(), which leaves the blank bars NaN. {MORE_BARS}"
            )


def _negative_prices(case: _Case) -> None:
    """Back-adjusted futures cross zero. Lowering every price must not turn its calls around."""
    for situation, share in (("when prices cross zero", 0.5), ("when prices are below zero", 1.0)):
        markets = _altered(case.markets, partial(_lowered, share=share))
        with blame(situation), np.errstate(all="ignore"):
            # A refit may learn something else, and the old fit may remember a price level: one must agree.
            outputs = case.on(markets).output, markets.output(case.plain).to_numpy()
        if not any(_alike(case.output, output) for output in outputs):
            raise EnsembleError(
                f"it falls silent or changes sides {situation}, as back-adjusted futures and spreads can. "
                "Use differences, scaled by volatility, in place of ratios, pct_change or log."
            )


def _alike(expected: Floats, output: Floats) -> bool:
    """Whether the output is as often known, and ranks the bars in much the same order."""
    if np.isfinite(output).sum() < 0.9 * np.isfinite(expected).sum():
        return False
    ranks = pd.DataFrame({"expected": expected, "output": output}).dropna().rank()
    return ranks["expected"].nunique() < 2 or bool(ranks.corr().to_numpy()[0, 1] > 0.5)


CHECKS: Mapping[str, Callable[[_Case], None]] = {
    "determinism": _determinism,
    "causality": _causality,
    "warm-up": _warm_up,
    "gaps": _gaps,
    "negative prices": _negative_prices,
}


def _altered(markets: Markets, change: Callable[[Market], Market]) -> Markets:
    return replace(markets, by_name={name: change(market) for name, market in markets.by_name.items()})


def _lowered(market: Market, share: float) -> Market:
    """The market in points, with this share of its closes at or below zero."""
    drop = float(market.close.quantile(share))
    prices = {column: market[column] - drop for column in PRICE_COLUMNS}
    prices["carry"] = market["carry"] * market.close if market.name == TRADED else market["carry"]
    return replace(market, bars=market.bars.assign(**prices), prices="points")


def markets_of(**closes: ArrayLike) -> Markets:
    """Markets with these closes, on consecutive weekdays. The first is the traded one.

    >>> markets = markets_of(stocks=[100, 101, 103], bonds=[50, 49, 47])
    >>> markets.trade, markets["bonds"].close.diff().tolist()
    ('stocks', [nan, -1.0, -2.0])
    """
    table = pd.DataFrame({name: np.asarray(values, float) for name, values in closes.items()})
    table.index = pd.bdate_range(FIRST_DATE, periods=len(table), name="date")
    return Markets({name: Market(name, table[name].to_frame("close")) for name in closes}, next(iter(closes)))


def panel_of(**closes: ArrayLike) -> Panel:
    """A panel of traded markets with these closes, on consecutive weekdays.

    >>> panel_of(stocks=[100, 101], bonds=[50, 49]).close.iloc[-1].to_dict()
    {'bonds': 49.0, 'stocks': 101.0}
    """
    markets = markets_of(**closes)
    return Panel.of(replace(markets, trade=name) for name in markets.by_name)


def generated_markets(*related: str, bars: int = 1500, seed: int = 0) -> Markets:
    """A market named `traded`, and related ones that lead it by two bars, so a fit has something to find.

    Each is an equity with whole daily bars, volume and a `carry` field.

    >>> list(generated_markets("bonds").by_name)
    ['traded', 'bonds']
    """
    return Markets({name: _generated(name, bars, seed) for name in (TRADED, *related)}, TRADED)


def past_of(markets: Markets) -> Past:
    """What a component's `fit` is given: the first two thirds of the bars, with labels that span five.

    >>> past = past_of(generated_markets(bars=300))
    >>> len(past.markets), int(past.labels.iloc[-6:].count())
    (200, 0)
    """
    known = markets.cut(0, 2 * len(markets) // 3)
    labeller = Labeller(known.traded, "next_open")
    labels, returns = (pd.Series(labeller.labels(0, len(known), n), known.index) for n in (HORIZON, 1))
    return Past(known, labels, returns, HORIZON, window=0, seed=0)


class _Wanted(Exception):
    """A component asked for a market that has not been generated yet."""


class _OnRequest(Markets):
    def __getitem__(self, name: str | None) -> Market:
        if name is not None and name not in self:
            raise _Wanted(name)
        return super().__getitem__(name)


def _markets_for(component: Component, bars: int, seed: int) -> Markets:
    """The traded market, a related one, and any others that the component asks for."""
    related = ["related"]
    while True:
        markets = generated_markets(*related, bars=bars, seed=seed)
        try:
            _Case.of(component, _OnRequest(markets.by_name, TRADED), strict=False)
        except _Wanted as wanted:
            related.append(str(wanted))
        else:
            return markets


def _generated(name: str, bars: int, seed: int) -> Market:
    """Daily bars on a shared tide that reaches the traded market last."""
    tide = np.convolve(np.random.default_rng(derive_seed(seed)).normal(size=bars + 11), np.ones(10), "valid")
    random = np.random.default_rng(derive_seed(seed, name))
    moves = 0.2 * (tide[:-2] if name == TRADED else tide[2:]) + random.normal(size=bars)
    close = 100 * np.exp(np.cumsum(0.005 * moves))
    opening = close * np.exp(0.005 * (random.normal(0, 0.3, bars) - moves))
    above, below = 1 + np.abs(random.normal(0, 0.003, (2, bars)))
    columns = {
        "open": opening,
        "high": np.maximum(opening, close) * above,
        "low": np.minimum(opening, close) / below,
        "close": close,
        "volume": random.lognormal(13, 0.4, bars).round(),
        "carry": 0.05 * np.sin(np.arange(bars) / 90 + random.uniform(0, 6)),
    }
    dates = pd.bdate_range(FIRST_DATE, periods=bars, name="date")
    return Market(name, pd.DataFrame(columns, dates), asset_class="equity")
