"""The standard study: the value of each section that a study leaves out.

Each section is plain data, as a study file would write it, and is read as a user's own would be. An output
folder saves the sections that it ran with, so changing these does not disturb its updates.
"""

import fnmatch
from collections.abc import Collection, Mapping
from typing import Any

from ensemble.core.component import Component
from ensemble.study.leads import Leads

Section = dict[str, Any]

# Each length is about half as long again as the one before: closer ones would be near copies.
AVERAGES = [5, 8, 12, 18, 27, 40]
TRENDS = [3, 6, 12, 25, 50, 100, 200]
# A faint edge cannot be picked out of hundreds by its record, so only a few broad experts may carry one.
BROAD = ["divergence_sum", "lead_*_50", "trend_6", "trend_50", "trend_200", "carry"]
TWO_YEARS = 504
# A lead that lasts only weeks is mostly lost in the slower blend. No textbook vouches for these.
QUICK_LEAD = {"lengths": [2, 4, 8], "weights": [1, 1, 1]}


def standard_components(has_related: bool, is_portfolio: bool, taken: Collection[str] = ()) -> Section:
    """One market gets many intermarket experts to search among; a portfolio, the styles that pool well.

    They give way to the names that the study's own blocks and votes have `taken`.
    """
    if is_portfolio:
        styles: Section = {
            "trend": {"type": "Crossover", "length": [4, 8, 16, 32, 64]},
            "breakout": {"type": "Breakout", "length": [80, 160, 320]},
            "carry": {"type": "Carry", "length": [20, 120]},
            "relative_carry": {"type": "RelativeCarry"},
            "skew": {"type": "Skew", "length": [120, 250]},
            "peer_trend": {"type": "PeerTrend", "length": [16, 64]},
            "relative_trend": {"type": "RelativeTrend", "length": 64},
            "network_trend": {"type": "Crossover", "market": "partners", "length": [4, 16, 64]},
            "risk_premium": {"type": "RiskPremium"},
            "divergence_sum": {"type": "DivergenceSum", "market": "*"},
            "lead": {"type": "Lead", "market": "*", "length": [6, 50], "measure": "average"},
        }
        return free_names(styles, taken)
    own: Section = {
        "trend": {"type": "Trend", "length": TRENDS},
        "strength": {"type": "TrendStrength", "length": 20},
        **free_names({"carry": {"type": "Carry"}}, taken),
    }
    related: Section = {
        "divergence": {
            "type": "IntermarketDivergence",
            "market": "*",
            "length": AVERAGES,
            "market_length": AVERAGES,
        },
        "divergence_sum": {"type": "DivergenceSum", "market": "*"},
        "lead": {"type": "Lead", "market": "*", "length": TRENDS, "measure": "average"},
        "correlation": {"type": "Correlation", "market": "*", "length": 60},
        "correlated_lead": {
            "type": "CorrelatedLead",
            "market": "*",
            "length": TRENDS[1:-1],
            "measure": "average",
        },
        # An expert that works in one state and backfires in the other is invisible when judged alone.
        "gated": {"type": "Gated", "component": "divergence", "gate": "trend_200"},
    }
    return own | related if has_related else own


def class_components(leads: Leads, taken: Collection[str] = ()) -> Section:
    """A portfolio's bets on its asset classes: each class as a lead for the others, and month-end flows."""
    section: Section = {}
    if leads.leaders:
        section["class_lead"] = {"type": "ClassLead", "market": leads.leaders}
        section["quick_lead"] = {"type": "ClassLead", "market": leads.leaders, **QUICK_LEAD}
    flow = {"relation": "positive" if leads.has_beliefs else "unknown"}
    equities = leads.largest_of_kind("equity")
    bonds = leads.largest_of_kind("bond")
    if equities:
        section["turn_of_month"] = {
            "type": "MonthEnd",
            "asset_class": "equity",
            "last": 1,
            "first": 3,
            **flow,
        }
    if bonds:
        section["month_end"] = {"type": "MonthEnd", "asset_class": "bond", "last": 5, "first": 0, **flow}
    if equities and bonds:
        section["rebalancing"] = {"type": "Rebalancing", "asset_class": "equity", "market": bonds, **flow}
    return free_names(section, taken)


def with_class_block(
    blocks: Section, families: Mapping[str, Mapping[str, Component]], taken: Collection[str]
) -> Section:
    """The blocks, with `leads` for the `families` that are bets on classes. `belief` leaves those to it."""
    by_class = [name for name, own in families.items() if any(one.by_class for one in own.values())]
    others = [name for name in families if name not in by_class]
    if not by_class:
        return blocks
    shared_out = {}
    for name, block in blocks.items():
        if block["type"] != "BeliefWeighted":
            shared_out[name] = block
        elif others:
            shared_out[name] = block | {"components": others}
    return shared_out | free_names({"leads": {"type": "ClassWeighted", "components": by_class}}, taken)


def standard_knowledge(
    taken: Collection[str], on_standard_components: bool, is_portfolio: bool, extras: Collection[str] = ()
) -> Section:
    """The blocks, under names that no component has `taken`.

    One market trains each kind of learner on its own bars. A portfolio pools the rows of all its markets and
    learns horizons of two to four weeks; its three costliest blocks are refitted every two years.
    """
    if is_portfolio:
        pooled = {"pooled": True, "scale_with_bars": True}
        slow = {**pooled, "refit": TWO_YEARS}
        blocks: Section = {
            "kernel": {"type": "KernelRegression", **slow, "horizon": 20},
            "network": {"type": "NeuralNetwork", **slow, "horizon": 10, "hidden": 8, "restarts": 3},
            "rules": {"type": "EvolvedRules", **slow, "horizon": 10, "max_conditions": 3},
            "belief": {"type": "BeliefWeighted", **pooled, "horizon": 10, "doubt": 0.2},
        }
        blocks["network"] |= {"epochs": 30, "learning_rate": 0.005}
        blocks["rules"] |= {"population": 60, "generations": 4, "committee": 16}
        return free_names(blocks, taken)
    broad = [pattern for pattern in BROAD if fnmatch.filter(taken, pattern)] + list(extras)
    blocks = {
        "kernel": {"type": "KernelRegression"},
        "network": {"type": "NeuralNetwork"},
        "rules": {"type": "EvolvedRules"},
        "evidence": {"type": "EvidenceWeighted"},
        "belief": {"type": "BeliefWeighted", "components": broad if on_standard_components else ["*"]},
    }
    return free_names(blocks, taken)


def standard_collaboration(taken: Collection[str]) -> Section:
    """One vote of all blocks, weighted by their records."""
    return free_names({"vote": {"type": "RecordVote"}}, taken)


def free_names(section: Section, taken: Collection[str]) -> Section:
    """With `standard_` before any name that the study has taken for a part of its own."""
    names = {name: f"standard_{name}" for name in section if name in taken}
    return {names.get(name, name): entry for name, entry in section.items()}
