"""Which related markets lead the traded one, or which classes lead which, allowing for the number scanned."""

import os
from dataclasses import dataclass
from itertools import pairwise
from math import erfc, sqrt
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ensemble.api import Study
from ensemble.core.arrays import Flags, Floats
from ensemble.core.errors import EnsembleError
from ensemble.core.markets import Market
from ensemble.core.spec import stated
from ensemble.core.text import a_few, counted
from ensemble.core.window import show_date
from ensemble.data.leaks import stale_prices
from ensemble.evidence.verdict import FROM_STALE_PRICES, LOST_BY_WAITING, SIGNIFICANT, LeakSign, show_p
from ensemble.report.research_pages import scan_page
from ensemble.research.class_leads import class_leads
from ensemble.research.leads import FAMILIES, GATE, LeadReturns, LeadTester, Rule
from ensemble.research.sweeping import chosen_market
from ensemble.runtime.runner import Progress
from ensemble.runtime.workers import one_thread
from ensemble.store.opening import save_files
from ensemble.store.tables import as_csv
from ensemble.study.config import StudyConfig
from ensemble.study.prices import Prices
from ensemble.study.source import to_yaml
from ensemble.trading.profit import sharpe_ratios

MOST_MARKETS, MOST_BARS = 200, 200_000
MOST_CLASSES, MOST_IN_TITLE = 30, 6
FEWEST_BARS = 30
"""Out-of-sample bars below which a market gets no figures."""
BLOCK = 40
"""Bars over which a slow rule holds much the same position."""
PERIODS = [f"period_{number}" for number in (1, 2, 3, 4)]
FADED = 1 / 3
"""A lead whose last period has less than this share of its Sharpe ratio may be over."""


@dataclass(frozen=True, eq=False, repr=False)
class Scan:
    """Related markets, ranked by how surely they led. Sharpe ratios are annual, net and out of sample."""

    trade: str
    """The market that was scanned for. It is empty in a scan of classes."""
    table: pd.DataFrame
    """A row for each related `market`, the best first, as in scan.csv. For classes that is a pair, as in
    `bond -> equity`, and `leader` and `follower` have its halves."""
    returns: pd.DataFrame
    """(dates, markets): the returns behind `lead_sharpe`, in usual moves of one bar."""
    periods: list[str]
    """The dates of `period_1` to `period_4`."""
    verdict: str
    paste: str
    """Lines for a study file that uses the leads. Empty if there is none."""
    terms: str
    """The market, the dates, the fill and the costs."""

    def __repr__(self) -> str:
        main = self.table.set_index("market")[["sign", "family", "sharpe", "lead_sharpe", "p_value"]]
        advice = "\n".join(self.advice)
        return f"{main.round(3)}\n\n{self.verdict}\n\n{self.paste or advice}".rstrip()

    @property
    def leads(self) -> list[str]:
        """The markets whose lead is more than luck, the best first."""
        return list(self.table["market"][self.table["leads"]])

    @property
    def advice(self) -> list[str]:
        """What to try next, where no lead was found."""
        if self.leads:
            return []
        if not self.trade:
            return [
                "Run the study as it is. It starts from the textbook's leads, and drops any that fail.",
                "Add markets with longer histories, since a faint lead takes decades to show.",
            ]
        return [
            f"Test {self.trade} on its own trends: leave only it under `markets`, and use `ensemble run`.",
            "Scan markets of another kind, such as bonds, currencies or commodities for a stock index.",
            "See `ensemble check`: a market that waits a bar loses a quick lead, until its hours are stated.",
            "A lead too faint for one market may show in a portfolio: use `ensemble scan --classes` on one.",
        ]

    def save(self, folder: str | Path) -> Path:
        """Write scan.csv and scan.html, and give the page's path."""
        title = f"Which markets lead {self.trade}"
        if not self.trade:
            title = f"Leads among {a_few(sorted(set(self.table['leader'])), MOST_IN_TITLE)}"
        words = {"title": title, "verdict": self.verdict, "terms": self.terms}
        page = scan_page(self.table, self.returns, self.periods, self.advice, paste=self.paste, **words)
        save_files(Path(folder), {"scan.csv": as_csv(self.table), "scan.html": page})
        return Path(folder, "scan.html")


def scan(
    study: Study, *, trade: str | None = None, classes: bool = False, progress: Progress | None = None
) -> Scan:
    """Rank the study's other markets by how well each, taken alone, leads the traded one.

    The study gives the prices, their timing, the windows, the fill and the costs. Its components and its
    stated relations play no part. `trade` says which market of a portfolio to scan for. With `classes`, every
    ordered pair of a portfolio's asset classes is ranked instead.

    A market leads if its p-value is 0.05 or less after Holm's correction for the number scanned, it pays its
    costs, and it shows no sign of a leak or of stale prices.
    """
    config = study.config
    if classes and trade:
        raise EnsembleError("a scan is for one market or for the classes. Leave out trade, or classes.")
    if classes:
        return _scan_classes(config, progress)
    trade = chosen_market(list(config.plans), trade)
    names = [name for name in config.sections.markets if name != trade]
    if not names:
        raise EnsembleError(f"the study has no market but '{trade}'. List those to scan under markets.")
    if len(names) > MOST_MARKETS:
        raise EnsembleError(
            f"there are {len(names):,} related markets, past the limit of {MOST_MARKETS} for a scan."
        )
    markets, plan = study.markets(trade), config.plans[trade]
    if len(markets) > MOST_BARS:
        raise EnsembleError(
            f"'{trade}' has {len(markets):,} bars, past the limit of {MOST_BARS:,} for a scan. "
            "Set walk_forward.start, or use longer bars."
        )
    leads: dict[str, LeadReturns] = {}
    with one_thread():
        tester = LeadTester(markets, plan)
        if len(markets) < (needed := tester.start + 2 * FEWEST_BARS):
            raise EnsembleError(
                f"a scan needs at least {needed:,} bars ({tester.start:,} to learn from), but '{trade}' has "
                f"{len(markets):,}. Use a longer file, or lower walk_forward.train."
            )
        for name in names:
            leads[name] = tester.test(name)
            if progress:
                progress(len(leads), len(names))

    periods, spans = _periods(markets.index, tester.start)
    stale = _stale_dates([markets.traded], markets.index)
    leak_signs = {}
    for name, lead in leads.items():
        entry = config.sections.markets[name]
        is_timed = plan.execution.fill != "auto" and (entry.delay is not None or entry.is_timed)
        leak_signs[name] = _leak_sign(lead, trade, stale, is_timed)
    table = _ranked(leads, leak_signs, periods, markets.bars_per_year)
    rules = {name: rule for name in table["market"][table["leads"]] if (rule := leads[name].best)}
    returns = pd.DataFrame({name: leads[name].excess for name in table["market"]}, markets.index)
    dates = _span(markets.index[tester.start :])
    terms = f"Out of sample on {trade}, {dates}. {plan.execution.describe(markets.traded)}"
    verdict, paste = _verdict(table, leak_signs, trade), _paste(config, trade, rules)
    return Scan(trade, table, returns.iloc[tester.start :], spans, verdict, paste, terms)


def _scan_classes(config: StudyConfig, progress: Progress | None) -> Scan:
    """Each ordered pair of classes as one bet, on the follower's basket."""
    baskets = Prices.read(config).baskets
    panel, count = baskets.panel, len(baskets.classes)
    if not 2 <= count <= MOST_CLASSES:
        raise EnsembleError(
            f"a scan of classes needs from 2 to {MOST_CLASSES} of them, but the traded markets have {count}. "
            "Give each an asset_class, such as equity or bond."
        )
    stale = {}
    for name, columns in baskets.classes.items():
        stale[name] = _stale_dates([panel.markets[panel.names[column]] for column in columns], panel.dates)
    leads, leak_signs, pairs = {}, {}, {}
    with one_thread():
        for leader, follower, lead in class_leads(baskets, config.plans):
            name = f"{leader} -> {follower}"
            leads[name] = lead
            pairs[name] = {"leader": leader, "follower": follower}
            leak_signs[name] = _leak_sign(lead, follower, stale[follower], is_timed=False)
            if progress:
                progress(len(leads), count * (count - 1))

    periods, spans = _periods(panel.dates, 0)
    table = _ranked(leads, leak_signs, periods, panel.bars_per_year)
    table = table.join(pd.DataFrame(pairs).T, on="market")
    returns = pd.DataFrame({name: leads[name].excess for name in table["market"]}, panel.dates)
    stated: dict[str, dict[str, str]] = {}
    for leader, follower, sign in table.loc[table["leads"], ["leader", "follower", "sign"]].to_numpy():
        stated.setdefault(leader, {})[follower] = sign
    paste = to_yaml({"leads": stated}) if stated else ""
    terms = f"Each class's trend, traded on another's markets in equal risk, {_span(panel.dates)}."
    return Scan("", table, returns, spans, _class_verdict(table), paste, terms)


def _periods(dates: pd.Index, start: int) -> tuple[list[slice], list[str]]:
    """Equal stretches of the rows from `start` on, and their dates."""
    edges = np.linspace(start, len(dates), len(PERIODS) + 1).astype(int)
    periods = [slice(first, stop) for first, stop in pairwise(edges)]
    return periods, [_span(dates[period]) for period in periods]


def _span(dates: pd.Index) -> str:
    return f"{show_date(dates[0])} to {show_date(dates[-1])}"


def _stale_dates(markets: list[Market], dates: pd.Index) -> Flags:
    """Where any of these markets has stale prices."""
    stale = pd.Series(False, dates)
    for market in markets:
        for problem in stale_prices(market):
            first, last = problem.dates
            stale.loc[first:last] = True
    return stale.to_numpy()


def _leak_sign(lead: LeadReturns, trade: str, stale: Flags, is_timed: bool) -> LeakSign | None:
    """The same signs of a leak as in a run. A study that states its timing vouches for a quick lead."""
    if (edge := np.nansum(lead.excess)) <= 0:
        return None
    if (share := np.nansum(lead.excess[stale]) / edge) > FROM_STALE_PRICES:
        return LeakSign("stale_prices", float(share), (trade,))
    if not is_timed and (share := 1 - np.nansum(lead.delayed) / edge) > LOST_BY_WAITING:
        return LeakSign("fades", float(share))
    return None


def _ranked(
    leads: dict[str, LeadReturns],
    leak_signs: dict[str, LeakSign | None],
    periods: list[slice],
    bars_per_year: float,
) -> pd.DataFrame:
    """The table of scan.csv."""
    annual, rows = sqrt(bars_per_year), []
    for name, lead in leads.items():
        by_period = np.array([_sharpe(lead.excess[period]) * annual for period in periods])
        known = by_period[~np.isnan(by_period)]
        rows.append(
            {
                "market": name,
                "leads": False,
                "sign": lead.best.sign if lead.best else "",
                "family": lead.best.family if lead.best else "",
                "rule": str(lead.best or ""),
                "sharpe": _sharpe(lead.returns) * annual,
                "lead_sharpe": _sharpe(lead.excess) * annual,
                "delayed_sharpe": _sharpe(lead.delayed) * annual,
                **dict(zip(PERIODS, by_period, strict=True)),
                "stability": (known > 0).mean() if len(known) else np.nan,
                "bars": int(np.isfinite(lead.excess).sum()),
                "t": _t_statistic(lead.excess),
            }
        )
    table = pd.DataFrame(rows).sort_values(["t", "market"], ascending=[False, True], ignore_index=True)
    # Two-sided, which leaves room for the skew of a self-normalised t. A loss is never a lead.
    table["p_alone"] = [erfc(t / sqrt(2)) if t > 0 else 1.0 for t in table["t"]]
    table["p_value"] = holm(table["p_alone"].to_numpy())
    is_significant = table["p_value"] <= SIGNIFICANT
    table["doubt"] = table["market"].map(lambda name: str(leak_signs[name] or "")).where(is_significant, "")
    pays = (table["sharpe"] > 0) & (table["rule"] != "")
    table["leads"] = is_significant & pays & (table["doubt"] == "")
    return table


def holm(ascending: Floats) -> Floats:
    """Holm's correction of sorted p-values. It bounds the chance of any false lead, however they correlate.

    >>> holm(np.array([0.01, 0.02, 0.03])).tolist()
    [0.03, 0.04, 0.04]
    """
    remaining = np.arange(len(ascending), 0, -1)
    return np.minimum(np.maximum.accumulate(ascending * remaining), 1.0)


def _sharpe(returns: Floats) -> float:
    """For one bar. NaN with too few bars, or no trade."""
    known = returns[~np.isnan(returns)]
    return float(sharpe_ratios(known[None], 1.0)[0]) if len(known) >= FEWEST_BARS else np.nan


def _t_statistic(returns: Floats) -> float:
    """The sum over the root of the sum of squares, which no single wild bar can lift above about 1.

    Where the returns of neighbouring bars go together, the squares are those of whole blocks.
    """
    if np.isnan(_sharpe(returns)):
        return np.nan
    known = returns[~np.isnan(returns)]
    blocks = np.add.reduceat(known - known.mean(), np.arange(0, len(known), BLOCK))
    return float(known.sum() / np.sqrt(max(known @ known, blocks @ blocks)))


def _verdict(table: pd.DataFrame, leak_signs: dict[str, LeakSign | None], trade: str) -> str:
    scanned, leads = counted(len(table), "market"), table[table["leads"]]
    best = (leads if len(leads) else table).iloc[0]
    if np.isnan(best["t"]):
        return f"No market leads {trade}: none had enough bars and a rule that paid its costs."
    figures = (
        f"a Sharpe ratio of {best['lead_sharpe']:z.2f} beyond {trade}'s own trends "
        f"({show_p(best['p_value'])}, allowing for the {scanned} scanned)."
    )
    doubted = table[table["doubt"] != ""]
    sentences = []
    if len(leads):
        sentences.append(f"{best['market']} leads {trade}, with {figures}")
    elif doubted.empty:
        sentences.append(
            f"Could be luck: no market clearly leads {trade}. The best, {best['market']}, has {figures}"
        )
    if others := ", ".join(leads["market"][1:]):
        sentences.append(f"So do {others}." if len(leads) > 2 else f"So does {others}.")
    sentences += _on_fading(leads) + _on_leak_signs(doubted)
    if len(doubted) and (sign := leak_signs[doubted["market"].iloc[0]]) and sign.kind == "fades":
        sentences.append("If its bars are known before orders fill, state its delay and execution.fill.")
    return " ".join(sentences)


def _class_verdict(table: pd.DataFrame) -> str:
    leads, doubted = table[table["leads"]], table[table["doubt"] != ""]
    best = (leads if len(leads) else table).iloc[0]
    if np.isnan(best["t"]):
        return "No class leads another: no two had enough bars together."
    figures = (
        f"a Sharpe ratio of {best['lead_sharpe']:z.2f} beyond {best['follower']}'s own trends "
        f"({show_p(best['p_value'])}, allowing for the {len(table)} pairs scanned)."
    )
    sentences = []
    if len(leads):
        sentences.append(f"{best['leader']} leads {best['follower']} ({best['sign']}), with {figures}")
    elif doubted.empty:
        sentences.append(f"Could be luck: no class clearly leads. The best, {best['market']}, has {figures}")
    if others := ", ".join(leads["market"][1:]):
        sentences.append(f"Also more than luck: {others}.")
    sentences += _on_fading(leads) + _on_leak_signs(doubted)
    return " ".join(sentences)


def _on_fading(leads: pd.DataFrame) -> list[str]:
    faded = ", ".join(leads["market"][leads[PERIODS[-1]] < leads["lead_sharpe"] * FADED])
    return [f"In the latest period little was left of the lead of {faded}."] if faded else []


def _on_leak_signs(doubted: pd.DataFrame) -> list[str]:
    if doubted.empty:
        return []
    first, more = doubted.iloc[0], f" (and {len(doubted) - 1} more)" * (len(doubted) > 1)
    return [f"Not to be trusted: {first['market']}{more} seems to lead, but {first['doubt']}."]


def _paste(config: StudyConfig, trade: str, rules: dict[str, Rule]) -> str:
    """The markets of a study of the leads. One with components of its own also gets the leads' families."""
    if not rules:
        return ""
    markets = {name: _as_written(config, name) for name in (trade, *rules)}
    components: dict[str, Any] = {}
    comments = []
    for name, rule in rules.items():
        is_divergence = FAMILIES[rule.family]["type"] == "IntermarketDivergence"
        if is_divergence and rule.direction < 0:
            comments.append(
                f"# {name!r} works with its divergence faded, which the supervisors learn. "
                "Stating relation: negative would mirror it instead.\n"
            )
        elif rule.mirrored:
            markets[name]["relation"] = "negative"
        elif rule.sign != "varies":
            markets[name]["relation"] = rule.sign
        family = FAMILIES[rule.family] | {"market": name}
        if rule.family == "gated":
            components[f"{name}_divergence"] = family
            family = {"type": "Gated", "component": f"{name}_divergence", "gate": GATE}
        components[f"{name}_{rule.family}"] = family
    lines = "".join(comments) + to_yaml({"markets": markets, "trade": trade})
    if config.sections.components:
        lines += "# Add these to your own components.\n" + to_yaml({"components": components})
    return lines


def _as_written(config: StudyConfig, name: str) -> dict[str, Any]:
    """The settings that the study states for a market, but for its relation, with a relative path."""
    entry = config.sections.markets[name]
    written = {key: value for key, value in entry.settings().items() if key in entry.model_fields_set}
    written.pop("relation", None)
    for key, path in (("path", entry.path), ("contracts", entry.contracts)):
        if path and path.anchor == config.folder.anchor:
            written[key] = Path(os.path.relpath(path, config.folder)).as_posix()
    return stated(written)
