"""How well each asset class leads each other one, beyond what the follower's own trend and drift tell."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np

from ensemble.core.arrays import Floats, shift
from ensemble.core.component import Component
from ensemble.core.markets import Markets
from ensemble.core.risk import trailing_volatility
from ensemble.data.baskets import PEERS, Baskets
from ensemble.engine.plan import Plan
from ensemble.research.leads import LeadReturns, Rule
from ensemble.trading.cost_model import costs_in_volatility
from ensemble.trading.moves import LIMIT, Fills, close_changes
from ensemble.trading.profit import profit_after_costs

FAMILY = "class_lead"
OWN_LENGTHS = (4, 16, 64)
"""The follower's own trends, which a lead must add to."""


def class_leads(baskets: Baskets, plans: Mapping[str, Plan]) -> Iterator[tuple[str, str, LeadReturns]]:
    """Each leader and follower, with what the lead earned on each of the panel's dates.

    A pair is one bet: the standard study's `ClassLead`, on the follower's markets in equal risk. Nothing is
    fitted but its sign, which a two-sided test allows for. Stated relations are set aside.
    """
    panel = replace(baskets, relations={}).added()
    leaders = {
        name: Component.model_validate({"type": "ClassLead", "market": basket})
        for name, basket in baskets.basket_of_class.items()
    }
    trends = [
        Component.model_validate({"type": "Crossover", "market": PEERS, "length": n}) for n in OWN_LENGTHS
    ]
    for follower, columns in baskets.classes.items():
        others = {name: lead for name, lead in leaders.items() if name != follower}
        experts = [*others.values(), *trends]
        # For each lead, each own trend and always long: the gains, those of a bar later, and the costs.
        totals = np.zeros((3, len(experts) + 1, len(panel)))
        members = np.zeros((len(experts) + 1, len(panel)))
        for column in columns:
            name = panel.names[column]
            markets = panel.views[name].cut(0, len(panel.views[name]))
            positions = np.vstack([markets.outputs(experts), np.ones(len(markets))])
            earnings = _earnings(positions, markets, plans[name])
            totals[:, :, panel.rows[name]] += np.nan_to_num(earnings)
            members[:, panel.rows[name]] += ~np.isnan(earnings[0])
        gains, delayed, costs = totals / np.where(members > 0, members, np.nan)
        controls = np.nan_to_num(gains[len(others) :])
        for row, leader in enumerate(others):
            yield leader, follower, _beyond(gains[row], delayed[row], costs[row], controls)


def _earnings(positions: Floats, markets: Markets, plan: Plan) -> Floats:
    """(3, positions, bars): the gain, the gain with fills one bar later, and the cost, in usual moves."""
    traded = markets.traded
    earned = Fills.of(traded, plan.execution.fill).earned(1) / trailing_volatility(close_changes(traded))
    earned = np.clip(earned, -LIMIT, LIMIT)
    trading, holding = costs_in_volatility(traded, plan.execution, markets.bars_per_year)
    held = np.nan_to_num(positions)
    costs = -profit_after_costs(held, np.zeros(len(earned)), trading, holding)
    late = np.array([shift(row, first=0.0) for row in held])
    return np.array([positions * earned, late * earned, costs])


def _beyond(gains: Floats, delayed: Floats, costs: Floats, controls: Floats) -> LeadReturns:
    """The bet on its better side, with and without the part that the `controls`' gains account for."""
    is_known = ~np.isnan(gains)
    if not is_known.any():
        return LeadReturns(gains, gains, gains, best=None)
    slopes = np.linalg.lstsq(controls[:, is_known].T, gains[is_known])[0]
    hedge = slopes @ controls
    side = 1 if np.nansum(gains - hedge) >= 0 else -1
    return LeadReturns(
        returns=side * gains - costs,
        excess=side * (gains - hedge) - costs,
        delayed=side * (delayed - hedge) - costs,
        best=Rule(FAMILY, {}, mirrored=False, direction=side),
    )
