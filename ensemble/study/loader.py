"""The sections of a study, declared, and the reading of those that stand before its hierarchy.

Files, markets, plug-ins and plain settings are read here. Components, blocks and supervisors stay as they
were given, since their types are known only once the plug-ins have run; `StudyConfig` reads those.
"""

import os
from collections.abc import Collection, Mapping, Sequence
from difflib import get_close_matches
from pathlib import Path
from typing import Any, Self

import pandas as pd
from pydantic import Field, model_validator

from ensemble.core.catalog import Catalog
from ensemble.core.config_errors import Place, unknown_key
from ensemble.core.errors import EnsembleError, suggest
from ensemble.core.spec import Bars, Spec
from ensemble.core.text import printable
from ensemble.core.window import WalkForward
from ensemble.data.universe import Members, Universe, is_pattern
from ensemble.engine.plan import Relative
from ensemble.hierarchy import CollaborationSupervisor, ComponentSupervisor, KnowledgeSupervisor, Supervisor
from ensemble.hierarchy.collaboration import MetaGoal
from ensemble.runtime.plugins import Code
from ensemble.study.errors import ErrorCollector
from ensemble.study.leads import StatedLeads
from ensemble.study.source import BACKSLASH, as_text, is_name
from ensemble.trading.execution import Execution, Listing

MOST_MARKETS = 500
FILE_KEYS = ("path", "contracts")
"""A market's keys that lead to its files."""
PARTS = ("components", "extra_components", "knowledge", "collaboration")
IGNORED = ("x-", "$schema")
"""The starts of keys that only hold anchors, or are meant for an editor."""
SUPERVISORS: dict[str, type[Supervisor]] = {
    "component": ComponentSupervisor,
    "knowledge": KnowledgeSupervisor,
    "collaboration": CollaborationSupervisor,
}


class MarketEntry(Listing):
    """A market's prices, how it relates to the traded market, and any trading costs of its own."""


class UniverseEntry(MarketEntry):
    """Markets to choose from. Each is traded, and takes every key here but `members` as its own."""

    path: Path | None = None
    """A folder with a file for each market, a pattern such as `prices/*.csv`, or one file of them all."""
    members: Members = Field(default=None, union_mode="left_to_right")
    """A file with the columns `market`, `start` and `end`, which says who was a member and when; or `all`,
    which vouches for a fixed list."""

    @model_validator(mode="before")
    @classmethod
    def _frame_as_path(cls, given: Any) -> Any:
        if isinstance(given, Mapping) and isinstance(given.get("path"), pd.DataFrame):
            return {**given, "path": None, "frame": given["path"]}
        return given

    @model_validator(mode="after")
    def _of_many(self) -> Self:
        for key in ("dataset", "contracts", "symbol", "ticker", "relation"):
            if getattr(self, key) not in (None, "unknown"):
                raise ValueError(f"'{key}' is for one market, and cannot apply to all. Remove it")
        return self

    def as_market(self) -> MarketEntry:
        """The keys that apply to each of its markets."""
        keys = self.model_fields_set - {"members"}
        return MarketEntry.model_construct(keys, **{key: getattr(self, key) for key in keys})


class LabelTarget(Spec):
    """What the blocks learn to predict."""

    horizon: Bars = 1
    """Bars over which the label is earned, from the fill on."""
    relative: Relative | None = None
    """Measure the label against that date's other members: its `excess` over their mean, or its `rank`."""


class Sections(Spec):
    """A study. It needs `markets` and `trade`, or a `universe`. Other sections have standard values."""

    plugins: tuple[Path, ...] = ()
    """Python files whose classes the study may name as a `type`. They are run, so trust them."""
    markets: dict[str, MarketEntry] = Field(default_factory=dict)
    """Each market's name, with its file or its settings; or a CSV file with a row for each."""
    universe: UniverseEntry | None = None
    """Many markets to choose from, all of them traded. `markets` then lists only related ones."""
    trade: tuple[str, ...] = ()
    """The market to trade, a list of them for a portfolio, or `all`."""
    seed: int = Field(default=0, ge=0)
    """Every random choice derives from it."""
    walk_forward: WalkForward = WalkForward()
    """The windows."""
    target: LabelTarget = LabelTarget()
    """The label."""
    execution: Execution = Execution()
    """Fills, costs, sizing and stops."""
    components: dict[str, Any] | None = None
    """The experts by name, in place of the standard ones. A list for a parameter makes a variant of each."""
    extra_components: dict[str, Any] | None = None
    """Experts to add to the standard ones. A run then says whether they helped."""
    leads: StatedLeads | None = None
    """How asset classes lead others, as in `{bond: {equity: positive}}`, on top of the textbook's relations.
    `unknown` drops one of those, and `leads: unknown` all of them, with the beliefs in month-end flows."""
    knowledge: dict[str, Any] | None = None
    """The knowledge blocks by name: each a learner, with its candidate components."""
    collaboration: dict[str, Any] | None = None
    """The collaboration blocks by name."""
    meta_goal: MetaGoal = MetaGoal()
    """Which collaborations make the score, and the signal levels."""
    supervisors: dict[str, Any] | bool = True
    """Settings for `component`, `knowledge` and `collaboration`. Each, or the whole, may be false."""


SETTINGS: dict[str, type[Spec]] = {"walk_forward": WalkForward, "target": LabelTarget, "execution": Execution}
"""The sections whose keys people put at the top by mistake."""


def read_sections(given: Mapping[str, Any], folder: Path, errors: ErrorCollector) -> Sections:
    """Each section is read alone, so that an error in one hides none in the others.

    A section that is refused takes its standard value, and is marked as unread. Paths come back whole, from
    `folder`. Components, blocks and supervisors stay as they were given.
    """
    stated = _known_sections(given, errors)
    has_universe = "universe" in stated or ("universe",) in errors.unread
    values: dict[str, Any] = {
        "plugins": plugin_files(stated.pop("plugins", ()), folder, errors),
        "markets": _markets(stated.pop("markets", None), folder, errors, has_universe),
        "universe": _universe(stated.pop("universe", None), folder, errors),
        "supervisors": stated.pop("supervisors", True),
    }
    for key, value in stated.items():
        if key in PARTS and isinstance(value, Mapping) and value:
            values[key] = {str(name): entry for name, entry in value.items()}
        elif key in PARTS:
            errors.refuse((key,), "give each a line like `name: {type: ...}`, or leave the section out.")
        elif section := errors.read((), Sections, {key: value}):
            values[key] = getattr(section, key)
    errors.unread |= {(key,) for key in stated if key not in values}
    if execution := values.get("execution"):
        rates = execution.rate_files.items()
        files = {place: find_file(("execution", *place), path, folder, errors) for place, path in rates}
        values["execution"] = execution.with_rate_files(files)
    if not has_universe:
        values["trade"] = _trade(values.get("trade", ()), values["markets"], errors)
    elif values.get("trade", ()) not in ((), ("all",)):
        errors.refuse(("trade",), "a universe trades all its markets, and no others. Remove `trade`.")
    return Sections.model_construct(**values)


def open_universe(sections: Sections, errors: ErrorCollector) -> Universe | None:
    """The study's universe with the names of its markets, if it has one that can be read."""
    if (entry := sections.universe) is None:
        return None
    files = [entry.members, *sections.execution.rate_files.values()]
    files += [related.path for related in sections.markets.values()]
    others: list[str | Path] = [*sections.markets, *(file for file in files if isinstance(file, Path))]
    try:
        return Universe(entry.as_market(), entry.members, others)
    except EnsembleError as error:
        errors.refuse(("universe",), str(error))
        errors.unread.add(("universe",))
        return None


def with_universe(sections: Sections, universe: Universe | None, errors: ErrorCollector) -> Sections:
    """With the universe's markets among `markets` and as `trade`, and its standard selection."""
    if ("universe",) in errors.unread:
        errors.unread.add(("trade",))
        return sections.model_copy(update={"trade": ("",)})
    if universe is None:
        return sections
    traded = {name: universe.source.model_copy(update=place) for name, place in universe.places.items()}
    markets = sections.markets | traded
    for name, entry in sections.markets.items():
        _refuse_unknown_followers(("markets", name), entry.relation, markets, errors)
    execution = sections.execution
    try:
        execution = execution.for_universe()
    except EnsembleError as error:
        errors.refuse(("execution",), str(error))
    return sections.model_copy(update={"markets": markets, "trade": tuple(traded), "execution": execution})


def plugin_files(given: Any, folder: Path, errors: ErrorCollector) -> tuple[Path, ...]:
    """Those of the `plugins` section that are there."""
    section = errors.read((), Sections, {"plugins": given or ()})
    typed = section.plugins if section else ()
    found = [
        path for n, name in enumerate(typed) if (path := find_file(("plugins", n), name, folder, errors))
    ]
    if not section or len(found) < len(typed):
        errors.unread.add(("plugins",))
    return tuple(found)


def load_plugins(paths: Sequence[Path], errors: ErrorCollector) -> Code:
    """Run them, and add their classes to the catalog."""
    try:
        code = Code.read(paths)
        errors.catalog = Catalog(code.plugins())
    except EnsembleError as error:
        errors.refuse(("plugins",), str(error))
        errors.unread.add(("plugins",))
        return Code()
    return code


def _known_sections(given: Mapping[str, Any], errors: ErrorCollector) -> dict[str, Any]:
    """An empty section counts as left out."""
    known = list(Sections.model_fields)
    for key in given:
        if key in known or key.startswith(IGNORED):
            continue
        if section := next((name for name, model in SETTINGS.items() if key in model.model_fields), None):
            errors.refuse((), f"'{key}' belongs in a section. Write `{section}: {{{key}: ...}}`.", key)
        else:
            error = unknown_key((), key, known)
            errors.add([error])
            if error.meant and error.meant not in given:
                errors.unread.add((error.meant,))
    return {key: value for key, value in given.items() if key in known and value is not None}


def _markets(given: Any, folder: Path, errors: ErrorCollector, has_universe: bool) -> dict[str, MarketEntry]:
    """Each market's entry by its name, which is always text."""
    if has_universe and given in (None, {}):
        return {}
    if not isinstance(given, Mapping) or not given:
        if ("markets",) not in errors.unread:
            errors.refuse(("markets",), "give each market a line like `sp500: sp500.csv`.")
        return {}
    if len(given) > MOST_MARKETS:
        errors.stop(
            ("markets",), f"there are {len(given):,}, past the limit of {MOST_MARKETS}. Use a `universe`."
        )
    entries = {str(name): entry for name, entry in given.items()}
    known = None if has_universe else entries
    return {name: _market(name, entry, known, folder, errors) for name, entry in entries.items()}


def _market(
    name: str, given: Any, known: Collection[str] | None, folder: Path, errors: ErrorCollector
) -> MarketEntry:
    """One market, with its path made whole. One that is refused comes back empty.

    Its relations are held to the `known` markets, where those are known yet.
    """
    place = ("markets", name)
    given = as_text(given) if is_name(given) else given
    entry = errors.read(place, MarketEntry, given)
    # Looked at apart from the entry, so that its other errors do not hide these.
    stated = vars(entry) if entry else errors.as_meant(given, [MarketEntry])
    stated = stated if isinstance(stated, Mapping) else {}
    paths = {}
    for key in FILE_KEYS:
        if isinstance(typed := stated.get(key), str | Path):
            paths[key] = find_file((*place, key), Path(typed), folder, errors, may_be_many=key == "contracts")
    if known is not None:
        _refuse_unknown_followers(place, stated.get("relation"), known, errors)
    if not entry:
        errors.unread.add(place)
        return MarketEntry.model_construct()
    return entry.model_copy(update=paths)


def _refuse_unknown_followers(
    place: Place, relation: Any, known: Collection[str], errors: ErrorCollector
) -> None:
    for other in relation if isinstance(relation, Mapping) else ():
        if str(other) not in known:
            errors.refuse((*place, "relation"), f"unknown market '{other}'. {suggest(other, known)}", other)


def _universe(given: Any, folder: Path, errors: ErrorCollector) -> UniverseEntry | None:
    """The entry, with its paths made whole."""
    if given is None:
        return None
    entry = errors.read(("universe",), UniverseEntry, as_text(given) if is_name(given) else given)
    paths = {}
    if entry and entry.path:
        paths["path"] = find_file(("universe", "path"), entry.path, folder, errors, may_be_many=True)
    if entry and isinstance(entry.members, Path):
        paths["members"] = find_file(("universe", "members"), entry.members, folder, errors)
    if entry is None or None in paths.values():
        errors.unread.add(("universe",))
        return None
    return entry.model_copy(update=paths)


def find_file(
    place: Place, typed: Path, folder: Path, errors: ErrorCollector, may_be_many: bool = False
) -> Path | None:
    """Where a path leads, whichever system it was typed on. Unlike pathlib, os.path raises on no name.

    With `may_be_many`, a folder or a pattern will do too.
    """
    if printable(str(typed)) != str(typed):
        errors.refuse(place, f"{str(typed)!r} is no file name. {BACKSLASH}")
        return None
    path = Path(os.path.abspath(folder / os.path.expanduser(str(typed).replace("\\", "/"))))  # noqa: PTH100, PTH111
    if os.path.isfile(path):  # noqa: PTH113
        return path
    if may_be_many and (os.path.isdir(path) or is_pattern(typed)):  # noqa: PTH112
        return path
    beside = path.parent.glob("*.*") if os.path.isdir(path.parent) else ()  # noqa: PTH112
    near = get_close_matches(path.name, [file.name for file in beside], 1, 0.7)
    remedy = f"Did you mean '{near[0]}'?" if near else f"Relative paths start at {folder}."
    errors.refuse(place, f"there is no file {path}. {remedy}")
    return None


def _trade(trade: tuple[str, ...], markets: Collection[str], errors: ErrorCollector) -> tuple[str, ...]:
    """The traded markets. Where they are unclear, the first stands in, so that the rest can be checked."""
    if trade == ("all",) and "all" not in markets:
        trade = tuple(markets)
    if not trade and len(markets) > 1 and ("trade",) not in errors.unread:
        errors.refuse(("trade",), f"say which market to trade, such as `trade: {next(iter(markets))}`.")
    for number, name in enumerate(trade):
        if markets and name not in markets:
            remedy = f"Put a list in brackets: [{name}]." if "," in name else suggest(name, markets)
            errors.refuse(("trade",), f"unknown market '{name}'. {remedy}", number)
    known = tuple(dict.fromkeys(name for name in trade if name in markets))
    if not known and len(markets) != 1:
        errors.unread.add(("trade",))
    return known or (next(iter(markets), ""),)
