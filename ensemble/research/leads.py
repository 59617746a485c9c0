"""How well one related market leads the traded one, out of sample and beyond what its own prices tell."""

from dataclasses import dataclass, replace
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from ensemble.core.arrays import Flags, Floats, shift
from ensemble.core.component import Component
from ensemble.core.markets import Market, Markets, Relation
from ensemble.core.risk import trailing_volatility
from ensemble.engine.plan import Plan
from ensemble.study.standard import AVERAGES, TRENDS
from ensemble.trading.cost_model import costs_in_volatility
from ensemble.trading.moves import Fills, close_changes, column, in_usual_moves
from ensemble.trading.profit import profit_after_costs

LEADS = [2, *TRENDS]
"""The distance from an average of two bars is the last bar's change."""
GATE: dict[str, Any] = {"type": "Trend", "length": 200}
FAMILIES: dict[str, dict[str, Any]] = {
    "divergence": {"type": "IntermarketDivergence", "length": AVERAGES, "market_length": AVERAGES},
    "lead": {"type": "Lead", "length": LEADS, "measure": "average"},
    "correlated_lead": {"type": "CorrelatedLead", "length": TRENDS[1:-1], "measure": "average"},
    "gated": {"type": "IntermarketDivergence", "length": AVERAGES, "market_length": AVERAGES},
}
"""What is tried on each market, as a study file would write it. The last is reversed while `GATE` is down."""
OWN_LENGTHS = sorted({*LEADS, *AVERAGES, 70, 140})
"""The traded market's own trends, which a lead must add to."""
MOST_REFITS = 100
RIDGE = 0.03
"""Added to each control's mean square. Trends of like lengths would otherwise get opposite slopes."""
LEAST_NOVELTY = 0.01
"""The share of a rule's variance that is always taken to be its own, so that a copy of a control scores 0."""


class Rule(NamedTuple):
    """One way in which a related market might lead.

    >>> rule = Rule("lead", {"length": 20}, mirrored=False, direction=-1)
    >>> str(rule), rule.sign
    ('lead 20, faded', 'negative')
    """

    family: str
    lengths: dict[str, int]
    mirrored: bool
    """Whether the related market is turned upside down, as `relation: negative` does."""
    direction: int = 1
    """1 to follow the signal, and -1 to fade it."""

    @property
    def sign(self) -> str:
        """Which way a rise in the related market points: `varies` where that depends on a state."""
        if self.family in ("correlated_lead", "gated"):
            return "varies"
        return "negative" if self.mirrored != (self.direction < 0) else "positive"

    def __str__(self) -> str:
        lengths = "/".join(map(str, self.lengths.values()))
        name = f"{self.family} {lengths}".strip()
        return f"{name}{', mirrored' * self.mirrored}{', faded' * (self.direction < 0)}"


def _rules() -> list[Rule]:
    """Mirroring changes when a divergence occurs. For the other families it is the same as fading."""
    rules = []
    for family, settings in FAMILIES.items():
        grid = {key: values for key, values in settings.items() if isinstance(values, list)}
        mirrorings = (False, True) if settings["type"] == "IntermarketDivergence" else (False,)
        for mirrored, lengths in product(mirrorings, product(*grid.values())):
            rules.append(Rule(family, dict(zip(grid, lengths, strict=True)), mirrored))
    return rules


RULES = _rules()


@dataclass(frozen=True, eq=False)
class LeadReturns:
    """What each bar's decision earned after costs, in usual moves of one bar. NaN where none was taken."""

    returns: Floats
    excess: Floats
    """The same without the part that the traded market's drift and own trends account for."""
    delayed: Floats
    """The excess, had every order filled one bar later."""
    best: Rule | None
    """The best rule of the best family over all the bars, if any pays its costs."""


class LeadTester:
    """Walks forward with each related market in turn, on the study's own fills and costs.

    A divergence is partly a bet on the traded market's reversal, and a correlated market's trend is partly
    the traded market's own. So signals and returns are both regressed on *controls*, which are a constant
    and the traded market's trends, and only the residuals count (Frisch and Waugh). Every regression and
    every choice of rules uses only bars whose return was known by then.
    """

    def __init__(self, markets: Markets, plan: Plan) -> None:
        traded, bars = markets.traded, len(markets)
        self._markets = markets
        fills = Fills.of(traded, plan.execution.fill)
        volatility = trailing_volatility(close_changes(traded))
        earned = fills.earned(1) / volatility
        costs = costs_in_volatility(traded, plan.execution, markets.bars_per_year)
        self._finished = np.isfinite(earned + costs[0] + costs[1])
        self._earned, self._trading, self._holding = np.where(self._finished, [earned, *costs], 0.0)
        self._labels = np.where(self._finished, in_usual_moves(fills, volatility, 1), 0.0)

        trends = [Component.model_validate({"type": "Trend", "length": n}) for n in OWN_LENGTHS]
        strengths = np.nan_to_num(markets.outputs(trends))
        self._gate = np.sign(strengths[OWN_LENGTHS.index(GATE["length"])])
        gated_sides = np.sign(strengths[np.isin(OWN_LENGTHS, AVERAGES)]) * self._gate
        self._controls = np.vstack([np.ones(bars), strengths, np.sign(strengths), gated_sides])

        windows = plan.walk_forward.sized(markets.bars_per_year)
        self.start, self._least_history = windows.train, windows.train // 2
        step = max(windows.test, (bars - self.start) // MOST_REFITS + 1)
        self._refits = [*range(self.start, bars, step), bars]
        self._purge = 1 + fills.wait

    def test(self, name: str) -> LeadReturns:
        """Trade on this market alone, with the rules that its record had favoured at each refit."""
        related = self._markets[name]
        usable = self._finished & np.isfinite(column(related, "close"))
        signals = self._signals(related)
        costs = self._costs(signals)
        labels = self._labels
        record = _Record(len(self._controls))

        # What is held, the part of it that the controls account for, and the return that they predict.
        position, hedge, expected = np.zeros((3, len(labels)))
        scored, learned = np.zeros(len(labels), bool), 0
        for start, stop in zip(self._refits, [*self._refits[1:], None], strict=True):
            past = slice(learned, learned := max(start - self._purge, 0))
            record.add(self._controls[:, past], signals[:, past], labels[past], costs[:, past], usable[past])
            if stop is None or record.bars < self._least_history:
                continue
            weights, hedging, predicting = record.fit()
            position[start:stop] = (weights[0] - weights[1]) @ signals[:, start:stop]
            hedge[start:stop] = hedging @ self._controls[:, start:stop]
            expected[start:stop] = predicting @ self._controls[:, start:stop]
            scored[start:stop] = usable[start:stop]

        paid = self._costs(position)
        bet, surprise = np.where(scored, position - hedge, 0.0), self._earned - expected
        earnings = [position * self._earned, bet * surprise, shift(bet, first=0.0) * surprise]
        returns, excess, delayed = np.where(scored, earnings - paid, np.nan)
        return LeadReturns(returns, excess, delayed, _best(record.fit()[0]) if scored.any() else None)

    def _costs(self, positions: Floats) -> Floats:
        return -profit_after_costs(positions, np.zeros(len(self._earned)), self._trading, self._holding)

    def _signals(self, related: Market) -> Floats:
        """(rules, bars), with 0 for no opinion. A stated relation is set aside, as both signs are tried."""
        traded = self._markets.traded
        signals: dict[str, Floats] = {}
        relations: dict[bool, Relation] = {False: "unknown", True: "negative"}
        for mirrored, relation in relations.items():
            pair = {traded.name: traded, related.name: replace(related, relation=relation)}
            rules = [rule for rule in RULES if rule.mirrored == mirrored and rule.family != "gated"]
            entries = [FAMILIES[rule.family] | rule.lengths | {"market": related.name} for rule in rules]
            markets = Markets(pair, traded.name, self._markets.bars_per_year)
            outputs = markets.outputs([Component.model_validate(entry) for entry in entries])
            outputs[np.isnan(outputs)] = 0.0
            signals |= dict(zip(map(str, rules), outputs, strict=True))
        for rule in RULES:
            if rule.family == "gated":
                signals[str(rule)] = signals[str(rule._replace(family="divergence"))] * self._gate
        return np.array([signals[str(rule)] for rule in RULES])


class _Record:
    """The running sums from which every rule's excess return and its t statistic follow."""

    def __init__(self, controls: int) -> None:
        self.bars = 0
        self._gram = np.zeros((controls, controls))
        self._by_control = np.zeros((controls, len(RULES) + 1))
        self._squares, self._gains = np.zeros((2, len(RULES) + 1))
        self._costs = np.zeros(len(RULES))

    def add(self, controls: Floats, signals: Floats, labels: Floats, costs: Floats, usable: Flags) -> None:
        """Count in the `usable` ones of these bars. The labels ride along as a last signal."""
        series = np.vstack([signals, labels]) * usable
        self.bars += int(usable.sum())
        self._gram += (controls * usable) @ controls.T
        self._by_control += controls @ series.T
        self._squares += np.einsum("rb,rb->r", series, series)
        self._gains += series @ labels
        self._costs += costs @ usable

    def fit(self) -> tuple[Floats, Floats, Floats]:
        """The rules' weights, and the controls' slopes for the weighted signal and for the labels.

        The weights have a row for following each rule and one for fading it.
        A weight is the rule's prior times exp(t^2 / 2) - 1: how much likelier its record is with an edge than
        without. So a clear winner takes all, near equals share, and a rule that does not pay gets none.
        """
        ridge = RIDGE * self.bars * np.eye(len(self._gram))
        slopes = np.linalg.inv(self._gram + ridge) @ self._by_control
        variances = np.maximum(
            self._squares - (slopes * self._by_control).sum(axis=0), LEAST_NOVELTY * self._squares
        )
        gains = self._gains[:-1] - slopes[:, -1] @ self._by_control[:, :-1]
        errors = np.sqrt(variances[:-1] * variances[-1] / self.bars)
        profits = np.array([gains, -gains]) - self._costs
        t = np.divide(
            profits, errors, out=np.zeros_like(profits), where=(profits > 0) & (errors > 0) & (PRIOR > 0)
        )
        evidence = t**2 / 2
        weights = PRIOR * (np.exp(evidence - evidence.max()) - np.exp(-evidence.max()))
        weights /= weights.sum() or 1.0
        return weights, slopes[:, :-1] @ (weights[0] - weights[1]), slopes[:, -1]


def _prior() -> Floats:
    """(2, rules): each family is as likely as the others. A mirrored rule is never faded as well."""
    allowed = np.array([[True] * len(RULES), [not rule.mirrored for rule in RULES]])
    prior = np.zeros(allowed.shape)
    for family in FAMILIES:
        own = allowed & [rule.family == family for rule in RULES]
        prior += own / own.sum()
    return prior


PRIOR = _prior()


def _best(weights: Floats) -> Rule | None:
    if not weights.any():
        return None
    families = np.array([rule.family for rule in RULES])
    family = max(FAMILIES, key=lambda name: weights[:, families == name].sum())
    faded, number = divmod(int(np.argmax(weights * (families == family))), len(RULES))
    return RULES[number]._replace(direction=-1 if faded else 1)
