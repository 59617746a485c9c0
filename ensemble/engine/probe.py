"""The causality probe: a component's past must not change when later bars are taken away.

A component is computed on all the bars, and again on the first so many of them, a *cut*. Any value that
differs by more than rounding leaned on a later bar. `cuts` chooses where to cut.
"""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from math import ceil

import numpy as np

from ensemble.core.arrays import Floats
from ensemble.core.component import Component
from ensemble.core.errors import EnsembleError, LookAheadError, blame
from ensemble.core.markets import Markets
from ensemble.core.panel import Panel
from ensemble.core.window import show_date
from ensemble.engine.cuts import Cuts, same

CUTS_PER_COMPONENT = 160
CUTS_PER_CLASS = 480
FEWEST_CUTS = 6
# Their own package's tests probe certified parts in full, so a run only takes a few samples of them.
CERTIFIED_CUTS = 2
SHORT_DATA = 500
PANEL_CELLS = 20_000_000
"""A panel component gets as many cuts as come to this many cells. A leak in any market shows at each."""
ROUNDING, SINGLE_ROUNDING = 1e-9, 1e-5

REMEDY = (
    "Use only each bar and earlier ones: look for shift(-n), center=True, bfill or interpolate, a turning "
    "point marked before it is confirmed, or a statistic of the whole series such as mean() or rank(). "
    "Take those over a rolling or expanding window, or learn them in fit(past)."
)


def probe(
    components: Mapping[str, Component],
    markets: Markets,
    edges: Sequence[int] = (),
    *,
    strict: bool = False,
    first: int = 0,
    share: float = 1.0,
) -> None:
    """Recompute plain components on truncated data, and raise at the first value that differs.

    `edges` are the bars on which windows start, and bars before `first` are not compared. `share` scales
    the budget of cuts; `strict` ignores the budget and replays every bar.
    """
    if not components or first >= len(markets):
        return
    short = min(edges, default=min(SHORT_DATA, len(markets) // 2))
    unseen = {} if first else _before_seeing_all(components, _first(markets, short))
    probed = _Probe(components, markets, _outputs(components, markets), first, short)
    probed.repeat([name for name, c in components.items() if strict or not c.is_certified()])
    probed.compare(unseen, short)
    if strict:
        plan = dict.fromkeys(range(first + 1, len(markets)), list(components))  # noqa: RUF024
    else:
        plan = _plan(probed, markets, edges, share)
    for cut in sorted(plan):
        probed.replay(plan[cut], cut)


class PanelProbe:
    """The same for panel components. A cut ends all markets on one date."""

    def __init__(self, panel: Panel, *, strict: bool = False) -> None:
        self._panel = panel
        self._strict = strict
        self._short = min(SHORT_DATA, len(panel) // 2)

    def output(self, name: str, component: Component) -> Floats:
        """The component's table, once it has passed."""
        panel = self._panel
        components = {name: component}
        if component.is_certified() and not self._strict:
            probed = _Probe(components, panel, _outputs(components, panel), 0, self._short)
            probed.compare(probed.on_cut([name], self._early), len(self._early))
            return probed.outputs[name]

        unseen = _before_seeing_all(components, panel.until(self._short)) if self._short else {}
        probed = _Probe(components, panel, _outputs(components, panel), 0, self._short)
        output = probed.outputs[name]
        probed.repeat([name])
        probed.compare(unseen, self._short)
        for cut in range(1, len(panel)) if self._strict else sorted(_panel_cuts(panel, output)):
            probed.replay([name], cut)
        return output

    @cached_property
    def _early(self) -> Panel:
        """The one cut that all certified components share."""
        return self._panel.until(ceil(len(self._panel) / 4**CERTIFIED_CUTS))


def _panel_cuts(panel: Panel, output: Floats) -> list[int]:
    """Where the market with the most opinions would be cut, and where any market joins or leaves."""
    busiest = int((~np.isnan(output)).sum(axis=0).argmax())
    closes = panel.close.where(panel.member).to_numpy().T
    budget = np.clip(PANEL_CELLS // output.size, 2 * FEWEST_CUTS, CUTS_PER_COMPONENT)
    return Cuts(panel.dates, np.roll(closes, -busiest, axis=0), (), 0).choose(output[:, busiest], int(budget))


def _first(data: Markets | Panel, length: int) -> Markets | Panel:
    """The data as they stood after so many bars or dates, with no output remembered."""
    return data.until(length) if isinstance(data, Panel) else data.cut(0, length)


@dataclass(frozen=True)
class _Probe:
    """Components, and what they gave on all the bars."""

    components: Mapping[str, Component]
    markets: Markets | Panel
    outputs: Mapping[str, Floats]
    """A value for each bar, or on a panel a row for each date."""
    first: int
    short: int
    """On this many bars or fewer, a component may refuse to compute."""

    def repeat(self, names: Sequence[str]) -> None:
        for name, output in self._compute(names, _first(self.markets, len(self.markets))).items():
            if (place := self._first_difference(name, output)) is not None:
                raise EnsembleError(
                    f"{name}: it is random, or remembers earlier calls: on the same data its value for "
                    f"{self._where(place)} was {self.outputs[name][place]:.10g} and then "
                    f"{output[place]:.10g}. Seed any generator inside compute, as in "
                    "np.random.default_rng(0), and keep no state."
                )

    def replay(self, names: Sequence[str], cut: int) -> None:
        self.compare(self.on_cut(names, _first(self.markets, cut)), cut)

    def compare(self, outputs: Mapping[str, Floats], cut: int) -> None:
        for name, output in outputs.items():
            if (place := self._first_difference(name, output)) is not None:
                self.repeat([name])
                raise LookAheadError(
                    f"{name}: it looks into the future. Its value for {self._where(place)} is "
                    f"{output[place]:.10g} when the data end on {self._date(cut - 1)}, but "
                    f"{self.outputs[name][place]:.10g} once later bars are added. {REMEDY}"
                )

    def on_cut(self, names: Sequence[str], markets: Markets | Panel) -> dict[str, Floats]:
        """The outputs of those components that can be computed on so few bars."""
        try:
            return self._compute(names, markets)
        except EnsembleError as error:
            if len(names) > 1:
                outputs: dict[str, Floats] = {}
                for name in names:
                    outputs |= self.on_cut([name], markets)
                return outputs
            cut = len(markets)
            if cut <= self.short or not _ever_changes(self.outputs[names[0]][:cut]):
                return {}
            raise LookAheadError(
                f"{error}\nThat happens only when the data end on {self._date(cut - 1)}, so its values up to "
                "then rely on later bars. Use only each bar and earlier ones, and give NaN until there are "
                "enough."
            ) from error

    def _compute(self, names: Sequence[str], markets: Markets | Panel) -> dict[str, Floats]:
        return _outputs({name: self.components[name] for name in names}, markets)

    def _first_difference(self, name: str, output: Floats) -> tuple[int, ...] | None:
        whole = self.outputs[name][self.first :]
        new, old = output[self.first :], whole[: len(output) - self.first]
        if new.tobytes() == old.tobytes():
            return None
        differs = ~(same(new, old) | (np.abs(new - old) <= _rounding(whole)[: len(old)]))
        if not differs.any():
            return None
        bar, *market = np.argwhere(differs)[0].tolist()
        return self.first + bar, *market

    def _where(self, place: tuple[int, ...]) -> str:
        if isinstance(self.markets, Panel):
            return f"'{self.markets.names[place[1]]}' on {self._date(place[0])}"
        return self._date(place[0])

    def _date(self, bar: int) -> str:
        return show_date((self.markets.dates if isinstance(self.markets, Panel) else self.markets.index)[bar])


def _before_seeing_all(components: Mapping[str, Component], early: Markets | Panel) -> dict[str, Floats]:
    """Users' outputs on the first bars. One that remembers the whole file would pass every later cut."""
    outputs: dict[str, Floats] = {}
    for name, component in components.items():
        if len(early) and not component.is_certified():
            with suppress(EnsembleError):  # It may need more bars. A real bug shows on the whole file.
                outputs |= _outputs({name: component}, early)
    return outputs


def _plan(probed: _Probe, markets: Markets, edges: Sequence[int], share: float) -> dict[int, list[str]]:
    """For each cut, the components to recompute on it."""
    plan: dict[int, list[str]] = defaultdict(list)
    users = {name: type(c) for name, c in probed.components.items() if not c.is_certified()}
    if certified := [name for name in probed.components if name not in users]:
        span = len(probed.markets) - probed.first
        # Early cuts cost little, and are the ones that move a whole-sample statistic most.
        for step in range(1, ceil(CERTIFIED_CUTS * share) + 1):
            plan[probed.first + ceil(span / 4**step)] = list(certified)
    if users:
        read = dict.fromkeys([markets.trade, *markets.in_use()])
        closes = np.array([markets[name].close.to_numpy(float) for name in read])
        cuts = Cuts(markets.index, closes, edges, probed.first)
        variants = Counter(users.values())
        for name, kind in users.items():
            budget = min(CUTS_PER_COMPONENT, CUTS_PER_CLASS / variants[kind]) * share
            for cut in cuts.choose(probed.outputs[name], max(FEWEST_CUTS, ceil(budget))):
                plan[cut].append(name)
    return plan


def _ever_changes(output: Floats) -> bool:
    return not same(output[1:], output[:-1]).all()


def _outputs(components: Mapping[str, Component], markets: Markets | Panel) -> dict[str, Floats]:
    """Each component's output. If the batch fails, they are computed alone to find the one to blame."""
    if isinstance(markets, Panel):
        [(name, component)] = components.items()
        with blame(name):
            return {name: component.evaluate_panel(markets)}
    try:
        with blame(", ".join(list(components)[:3])):
            return dict(zip(components, markets.outputs(list(components.values())), strict=True))
    except EnsembleError:
        for name, component in components.items():
            with blame(name):
                markets.output(component)
        raise


def _rounding(output: Floats) -> Floats:
    """How far each value may move because BLAS and FFTs add in an order that depends on the length.

    It is relative to the output's own size, so that a leak cannot hide in small numbers.
    """
    sizes = np.abs(output)
    known = sizes[sizes > 0]
    if not known.size:
        return np.zeros_like(output)
    single = known.max() < np.finfo(np.float32).max and (known.astype(np.float32) == known).all()
    return np.asarray((SINGLE_ROUNDING if single else ROUNDING) * np.fmax(sizes, np.quantile(known, 0.95)))
