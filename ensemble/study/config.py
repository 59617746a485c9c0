"""From what the user wrote to a checked plan for each traded market.

The hierarchy is read from the bottom up, because each level names the one below: components, knowledge
blocks, collaborations and the meta-goal. A level that the study leaves out is the standard study's.
"""

from collections.abc import Collection, Mapping
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

from ensemble.core.catalog import Kind
from ensemble.core.config_errors import unknown_key
from ensemble.core.errors import EnsembleError
from ensemble.core.markets import Relation
from ensemble.core.spec import as_list, plain, stated
from ensemble.data.baskets import BASKETS, PARTNERS
from ensemble.data.universe import Universe
from ensemble.engine.plan import META_GOAL, Plan
from ensemble.hierarchy.collaboration import Collaboration, MetaGoal
from ensemble.hierarchy.supervisor import Supervisor, Unsupervised
from ensemble.learners import ClassWeighted, Learner
from ensemble.study.errors import ErrorCollector, Families
from ensemble.study.leads import Leads
from ensemble.study.loader import (
    PARTS,
    SUPERVISORS,
    MarketEntry,
    load_plugins,
    open_universe,
    read_sections,
    with_universe,
)
from ensemble.study.market_table import with_market_table
from ensemble.study.source import StudySource, as_text, is_name
from ensemble.study.standard import (
    class_components,
    standard_collaboration,
    standard_components,
    standard_knowledge,
    with_class_block,
)
from ensemble.study.standard_universe import SUPERVISION, universe_components, universe_knowledge
from ensemble.study.universe_parts import as_pooled, refuse_unpooled
from ensemble.study.variants import MOST_ITEMS, Variants
from ensemble.trading.execution import Execution

MOST_BLOCKS = 200
MOST_IN_PORTFOLIO = 100_000
MOST_FOR_UNIVERSE = 1_000_000
"""Components times markets."""
RESERVED = ("date", "market", META_GOAL)
"""Columns of the output, which no part may be named."""
SWITCH = {"true": True, "on": True, "yes": True, "false": False, "off": False, "no": False}
"""What turns a supervisor on or off. YAML 1.2 leaves all but true and false as text."""


class StudyConfig:
    """A study, checked. Making one raises all of the study's errors together.

    `given` is what the user wrote, and `folder` is where its relative paths start. With the `source` that it
    came from, each error has its line. `sections` holds the markets and the plain settings, `code` the
    plug-ins, and `plans` what the engine needs for each traded market, with every variant made and every
    pattern turned into names. A `universe` is opened for the names of its markets, unless it is given, and
    they stand in `sections` among the `markets` and as `trade`.

    >>> config = StudyConfig({"markets": {"oil": {"dataset": "wti"}}}, Path.cwd())
    >>> list(config.plans["oil"].collaborations)
    ['vote']
    """

    def __init__(
        self,
        given: Mapping[str, Any],
        folder: Path,
        source: StudySource | None = None,
        related: Mapping[str, list[str]] | None = None,
        universe: Universe | None = None,
    ) -> None:
        self._saved_related = related or {}  # What "*" stood for in an output folder that is carried on.
        self.given, self.folder = dict(given), folder.absolute()
        self.name = source.name if source else ""
        """That of its file, if it came from one."""
        self._errors = errors = ErrorCollector(source)
        self.spelt_out = with_market_table(given, self.folder, errors)
        """What was given, with the rows of any table of markets in place of its name."""
        sections = read_sections(self.spelt_out, self.folder, errors)
        self.universe = universe or open_universe(sections, errors)
        self.sections = with_universe(sections, self.universe, errors)
        if sections.target.relative and not self.is_portfolio and ("trade",) not in errors.unread:
            errors.refuse(("target",), "a relative label needs other markets. Trade several.", "relative")
        self.code = load_plugins(self.sections.plugins, errors)
        self.leads = self._leads()
        self.variants = self._components()
        taken: set[str] = set()
        for variants in self.variants.values():
            taken.update(variants.components, variants.families)
        self.blocks = self._parts("knowledge", Learner, self._standard_knowledge(taken), taken)  # type: ignore[type-abstract]
        if self.is_universe:
            self._refuse_class_blocks()
        taken.update(self.blocks)
        self._horizons = {name: self._by_horizon(name, taken) for name in self.blocks}
        taken.update(*self._horizons.values())
        standard = standard_collaboration(taken) if self.blocks else {}
        self.collaborations = self._parts("collaboration", Collaboration, standard, taken)
        if self.is_universe:
            refuse_unpooled(self.blocks, self.collaborations, errors)
        self.supervisors = self._supervisors()
        self.plans = self._plans()
        errors.raise_all()

    def settings(self) -> dict[str, Any]:
        """The study as plain data, with every default written out.

        Read back, it gives the same plans, even in a later version whose defaults or standard study have
        moved.
        """
        sections, variants = self.sections, next(iter(self.variants.values()))
        supervising = {key: one for key, one in self.supervisors.items() if not isinstance(one, Unsupervised)}
        written_apart = dict.fromkeys((*PARTS, "supervisors", "markets", "universe"))
        settings = sections.model_copy(update=written_apart).settings() | {
            # Unset keys stay unset: stating `delay`, even as 0, switches off a guard.
            "markets": {name: stated(entry.settings()) for name, entry in self.stated_markets.items()},
            "trade": list(sections.trade) if self.is_portfolio else sections.trade[0],
            **_written_components(variants),
            "knowledge": plain(self.blocks) or None,
            "collaboration": plain(self.collaborations) or None,
            "supervisors": {level: plain(supervising.get(level, False)) for level in SUPERVISORS},
        }
        if sections.universe is None:
            del settings["universe"]
            return settings
        return settings | {"universe": stated(sections.universe.settings()), "trade": None}

    def related_to(self, trade: str) -> list[str]:
        """What `market: "*"` stands for, in the components of one traded market.

        That is every market that is not traded, and every traded one with a stated relation to it. In a
        portfolio, a market with none of those gets the basket `partners`.
        """
        if trade in self._saved_related:
            return self._saved_related[trade]
        if not self.is_portfolio:
            return [name for name in self.sections.markets if name != trade]
        to_all, to_some = self._leaders
        return sorted(name for name in (*to_all, *to_some.get(trade, ())) if name != trade) or [PARTNERS]

    def current(self) -> "StudyConfig":
        """The same study, with the markets that its universe has now."""
        if self.universe is None or self.universe.is_current:
            return self
        return StudyConfig(self.given, self.folder, self._errors.source, self._saved_related)

    @property
    def stated_markets(self) -> dict[str, MarketEntry]:
        """Those of the section `markets`, without any universe's."""
        of_universe = self.universe.places if self.universe else {}
        return {name: entry for name, entry in self.sections.markets.items() if name not in of_universe}

    @property
    def is_universe(self) -> bool:
        """Whether it chooses among the markets of a universe."""
        return self.sections.universe is not None

    @property
    def is_portfolio(self) -> bool:
        """Whether it trades more than one market."""
        return len(self.sections.trade) > 1

    @cached_property
    def _leaders(self) -> tuple[list[str], dict[str, list[str]]]:
        """In a portfolio: the markets related to every traded one, and by traded market any others."""
        traded = set(self.sections.trade)
        to_all = []
        to_some: dict[str, list[str]] = {}
        for name, entry in self.sections.markets.items():
            if isinstance(entry.relation, dict):
                for follower in entry.relation:
                    to_some.setdefault(follower, []).append(name)
            elif name not in traded or entry.relation != "unknown":
                to_all.append(name)
        return to_all, to_some

    def _standard_components(self, trade: str) -> dict[str, Any]:
        taken = {*(self.sections.knowledge or ()), *(self.sections.collaboration or ())}
        if self.is_universe:
            return universe_components(taken)
        standard = standard_components(bool(self.related_to(trade)), self.is_portfolio, taken)
        return standard | class_components(self.leads, taken)

    def _leads(self) -> Leads:
        """The traded markets' classes. One market alone makes no basket."""
        sections = self.sections
        traded = [sections.markets[name] for name in sections.trade] if self.is_portfolio else []
        leads = Leads(sections.leads or {}, [entry.asset_class for entry in traded], sections.markets)
        if not any(place[0] in ("markets", "trade", "universe") for place in self._errors.unread):
            for place, problem, key in leads.mistakes():
                self._errors.refuse(place, problem, key)
        return leads

    def _variants(self, trade: str, markets: Collection[str]) -> Variants:
        """The study's own components or else the standard ones, and then the extra ones."""
        declared = self.sections.components or self._standard_components(trade)
        extras = {}
        for name, entry in (self.sections.extra_components or {}).items():
            if name in declared:
                problem = f"'{name}' already names one of the study's components. Rename it."
                self._errors.refuse(("extra_components",), problem, name)
            else:
                extras[name] = entry
        return Variants(declared | extras, markets, self.related_to(trade), self._errors, tuple(extras))

    def _standard_knowledge(self, taken: set[str]) -> dict[str, Any]:
        """None where the meta-goal trades components, unless it or the study also asks for a vote."""
        sections, goal = self.sections, self.sections.meta_goal
        if goal.components and not (goal.collaborations or sections.collaboration):
            return {}
        if self.is_universe:
            return universe_knowledge(taken)
        variants = next(iter(self.variants.values()))
        blocks = standard_knowledge(taken, not sections.components, self.is_portfolio, variants.extras)
        if not self.is_portfolio:
            return blocks
        return with_class_block(blocks, variants.families, taken)

    def _by_horizon(self, family: str, taken: set[str]) -> dict[str, Learner | None]:
        """The block by name, or where it lists horizons, a block for each of those: `kernel_5`."""
        block = self.blocks[family]
        if not block or not isinstance(block.horizon, tuple):
            return {family: block}
        variants: dict[str, Learner | None] = {}
        for bars in block.horizon:
            if (name := f"{family}_{bars}") in taken:
                problem = f"its horizon makes a block '{name}', and that name is taken. Rename one."
                self._errors.refuse(("knowledge", family), problem)
            variants[name] = block.model_copy(update={"horizon": bars})
        return variants

    def _components(self) -> dict[str, Variants]:
        """Each traded market's. Those with the same related markets share theirs."""
        self._refuse_names("components", set())
        self._refuse_names("extra_components", set())
        baskets = [*BASKETS, *self.leads.baskets.values()] if self.is_portfolio else []
        markets = dict.fromkeys([*self.sections.markets, *baskets])
        most = MOST_FOR_UNIVERSE if self.is_universe else MOST_IN_PORTFOLIO
        made: dict[tuple[str, ...], Variants] = {}
        variants = {}
        tried = items = 0
        for trade in self.sections.trade:
            related = tuple(self.related_to(trade))
            is_new = related not in made
            if is_new:
                made[related] = self._variants(trade, markets)
            variants[trade] = made[related]
            tried += made[related].tried
            if is_new or not self.is_universe:
                items += made[related].items
            if tried > most or items > MOST_ITEMS:
                limits = f"{most:,} components or {MOST_ITEMS:,} inputs and list items"
                place = ("universe" if self.is_universe else "trade",)
                self._errors.stop(place, f"together, these markets are past the limit of {limits}.")
        return variants

    def _parts(
        self, section: str, kind: type[Kind], standard: dict[str, Any], taken: set[str]
    ) -> dict[str, Kind | None]:
        """A section's parts, or the standard ones if it is left out. A part that was refused is None."""
        entries = getattr(self.sections, section) or standard
        if len(entries) > MOST_BLOCKS:
            self._errors.stop((section,), f"there are {len(entries):,}, past the limit of {MOST_BLOCKS}.")
        self._refuse_names(section, taken)
        if self.is_universe and section == "knowledge":
            entries = {name: as_pooled(entry) for name, entry in entries.items()}
        return {name: self._errors.part((section, name), kind, entry) for name, entry in entries.items()}

    def _refuse_class_blocks(self) -> None:
        for name, block in self.blocks.items():
            if isinstance(block, ClassWeighted):
                self._errors.refuse(
                    ("knowledge", name), "a universe ranks markets, and has no bets on classes."
                )

    def _refuse_names(self, section: str, taken: set[str]) -> None:
        for name in getattr(self.sections, section) or ():
            if name in taken or name in RESERVED:
                problem = f"'{name}' already names another part, or a column of the output. Rename it."
                self._errors.refuse((section,), problem, name)

    def _supervisors(self) -> dict[str, Supervisor]:
        """Each level's supervisor. A lone switch in place of the section sets all three."""
        section: Any = self.sections.supervisors
        if not isinstance(section, Mapping):
            if as_text(section).lower() not in SWITCH:
                self._errors.refuse(("supervisors",), "write false, or a mapping such as {component: false}.")
            section = dict.fromkeys(SUPERVISORS, SWITCH.get(as_text(section).lower()))
        unknown = (str(key) for key in section if key not in SUPERVISORS)
        self._errors.add(unknown_key(("supervisors",), key, list(SUPERVISORS)) for key in unknown)
        return {level: self._supervisor(level, section.get(level)) for level in SUPERVISORS}

    def _supervisor(self, level: str, entry: Any) -> Supervisor:
        """One level's supervisor, from a switch, its settings or an object."""
        place, switch = ("supervisors", level), SWITCH.get(as_text(entry).lower())
        if switch is False:
            return Unsupervised()
        if switch or entry is None or isinstance(entry, Mapping):
            own = entry if isinstance(entry, Mapping) else {}
            standard = SUPERVISION.get(level, {}) if self.is_universe and "type" not in own else {}
            entry = {"type": SUPERVISORS[level], **standard, **own}
        supervisor = self._errors.part(place, Supervisor, entry)  # type: ignore[type-abstract]
        for other, kind in SUPERVISORS.items():
            if other != level and isinstance(supervisor, kind):
                self._errors.refuse(place, f"that is a {other} supervisor. Move it under '{other}'.")
        return supervisor or Unsupervised()

    def _executions(self) -> dict[str, Execution]:
        """The execution settings with each traded market's own costs and contract terms."""
        execution, markets, unread = self.sections.execution, self.sections.markets, self._errors.unread
        executions = dict.fromkeys(self.variants, execution)
        if ("trade",) in unread or not markets:
            return executions
        readable = [name for name in self.variants if ("markets", name) not in unread]
        try:
            executions |= execution.for_markets(markets, readable)
        except EnsembleError as error:
            self._errors.refuse(("execution",), str(error))
        return executions

    def _plans(self) -> dict[str, Plan]:
        """Markets with the same components share what is resolved, and one plan if nothing else differs."""
        plans = {}
        latest: dict[int, Plan] = {}
        for trade, execution in self._executions().items():
            shared = id(self.variants[trade])
            plan = latest.get(shared) or self._plan(trade, execution)
            relations = self._relations(trade)
            if relations != plan.relations or execution != plan.execution:
                plan = replace(plan, execution=execution, relations=relations)
            plans[trade] = latest[shared] = plan
        return plans

    def _relations(self, trade: str) -> dict[str, Relation]:
        """How the traded markets and the classes are stated to lead this one."""
        to_all, to_some = self._leaders
        relations = {}
        for name in sorted([*to_all, *to_some.get(trade, ())]):
            relation = self.sections.markets[name].relation_to(trade)
            if name in self.variants and relation != "unknown":
                relations[name] = relation
        entry = self.sections.markets.get(trade)
        return relations | self.leads.relations_to(entry.asset_class if entry else None)

    def _plan(self, trade: str, execution: Execution) -> Plan:
        """One traded market's plan, with the names that each pattern matches among its own components."""
        sections, variants = self.sections, self.variants[trade]
        blocks, collaborations = {}, {}
        for family, members in self._horizons.items():
            place = ("knowledge", family, "components")
            for name, block in members.items():
                blocks[name] = self._resolved(place, block, "components", variants.families)
        for name, vote in self.collaborations.items():
            place = ("collaboration", name, "blocks")
            collaborations[name] = self._resolved(place, vote, "knowledge", self._horizons)
        return Plan(
            components=variants.components,
            blocks=blocks,
            collaborations=collaborations,
            meta_goal=self._meta_goal(variants),
            supervisors=self.supervisors,
            walk_forward=sections.walk_forward,
            horizon=sections.target.horizon,
            execution=execution,
            seed=sections.seed,
            families=variants.family_of,
            has_standard_components=self._are_standard(variants, trade),
            extras=tuple(variants.extras),
            is_universe=self.is_universe,
            relative=sections.target.relative,
        )

    def _are_standard(self, variants: Variants, trade: str) -> bool:
        """Whether they are the standard families, but for extra ones. Those on classes may be absent."""
        standard = self._standard_components(trade).keys()
        declared = variants.declared.keys() - set(variants.extras)
        return declared <= standard and standard - declared <= class_components(self.leads).keys()

    def _meta_goal(self, variants: Variants) -> MetaGoal:
        """With exact names. Unless it names components, it takes every collaboration by default."""
        goal: MetaGoal = self.sections.meta_goal
        if goal.components:
            goal = self._resolved(("meta_goal", "components"), goal, "components", variants.families)
        if self.sections.meta_goal.components and not goal.collaborations:
            return goal
        if goal.collaborations is None:
            goal = goal.model_copy(update={"collaborations": ("*",)})
        votes = {name: [name] for name in self.collaborations}
        resolved: MetaGoal = self._resolved(("meta_goal", "collaborations"), goal, "collaboration", votes)
        return resolved

    def _resolved(self, place: tuple[str, ...], part: Any, below: str, families: Families) -> Any:
        """The part, with exact names from the section below in place of its patterns."""
        key = place[-1]
        patterns = getattr(part, key) if part and place[:1] not in self._errors.unread else self._typed(place)
        if (below,) in self._errors.unread or (f"extra_{below}",) in self._errors.unread:
            return part
        if part and not getattr(part, key):
            self._errors.refuse(place, 'the list is empty. Name some, or write "*" for all.')
        names = self._errors.select(place, patterns, families, key.removesuffix("s"))
        return part and part.model_copy(update={key: names})

    def _typed(self, place: tuple[str, ...]) -> list[str]:
        """The patterns of a part that was refused, since they may hold an error of their own."""
        given: Any = self.given
        for key in place:
            given = given.get(key) if isinstance(given, Mapping) else None
        return list(map(as_text, filter(is_name, as_list(given))))


def _written_components(variants: Variants) -> dict[str, Any]:
    """The two sections of components, as a study file would write them."""
    sections: dict[str, Any] = {}
    for family in variants.declared:
        sections.setdefault(variants.section_of(family), {})[family] = variants.written_out(family)
    return sections
