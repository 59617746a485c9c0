"""The sections of a study, declared, and the reading of those that stand before its hierarchy.

Files, markets, plug-ins and plain settings are read here. Components, blocks and supervisors stay as they
were given, since their types are known only once the plug-ins have run; `StudyConfig` reads those.
"""

import os
from collections.abc import Collection, Mapping, Sequence
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from pydantic import Field

from ensemble.core.catalog import Catalog
from ensemble.core.config_errors import Place, unknown_key
from ensemble.core.errors import EnsembleError, suggest
from ensemble.core.spec import Bars, Spec
from ensemble.core.text import printable
from ensemble.core.window import WalkForward
from ensemble.hierarchy import CollaborationSupervisor, ComponentSupervisor, KnowledgeSupervisor, Supervisor
from ensemble.hierarchy.collaboration import MetaGoal
from ensemble.runtime.plugins import Code
from ensemble.study.errors import ErrorCollector
from ensemble.study.source import BACKSLASH, as_text, is_name
from ensemble.trading.execution import Execution, Listing

MOST_MARKETS = 500
PARTS = ("components", "knowledge", "collaboration")
IGNORED = ("x-", "$schema")
"""The starts of keys that only hold anchors, or are meant for an editor."""
SUPERVISORS: dict[str, type[Supervisor]] = {
    "component": ComponentSupervisor,
    "knowledge": KnowledgeSupervisor,
    "collaboration": CollaborationSupervisor,
}


class MarketEntry(Listing):
    """A market's prices, how it relates to the traded market, and any trading costs of its own."""


class Target(Spec):
    """What the blocks learn to predict."""

    horizon: Bars = 1
    """Bars over which the label is earned, from the fill on."""


class Sections(Spec):
    """A study. Only `markets` and `trade` are needed: a section left out takes its standard value."""

    plugins: tuple[Path, ...] = ()
    """Python files whose classes the study may name as a `type`. They are run, so trust them."""
    markets: dict[str, MarketEntry] = Field(default_factory=dict)
    """Each market's name, with its file or its settings."""
    trade: tuple[str, ...] = ()
    """The market to trade, or a list of them for a portfolio."""
    seed: int = Field(default=0, ge=0)
    """Every random choice derives from it."""
    walk_forward: WalkForward = WalkForward()
    """The windows."""
    target: Target = Target()
    """The label."""
    execution: Execution = Execution()
    """Fills, costs, sizing and stops."""
    components: dict[str, Any] | None = None
    """The experts by name. A list in place of a parameter makes a variant of each value."""
    knowledge: dict[str, Any] | None = None
    """The knowledge blocks by name: each a learner, with its candidate components."""
    collaboration: dict[str, Any] | None = None
    """The collaboration blocks by name."""
    meta_goal: MetaGoal = MetaGoal()
    """Which collaborations make the score, and the signal levels."""
    supervisors: dict[str, Any] | bool = True
    """Settings for `component`, `knowledge` and `collaboration`. Each, or the whole, may be false."""


SETTINGS: dict[str, type[Spec]] = {"walk_forward": WalkForward, "target": Target, "execution": Execution}
"""The sections whose keys people put at the top by mistake."""


def read_sections(given: Mapping[str, Any], folder: Path, errors: ErrorCollector) -> Sections:
    """Each section is read alone, so that an error in one hides none in the others.

    A section that is refused takes its standard value, and is marked as unread. Paths come back whole, from
    `folder`. Components, blocks and supervisors stay as they were given.
    """
    stated = _known_sections(given, errors)
    values: dict[str, Any] = {
        "plugins": plugin_files(stated.pop("plugins", ()), folder, errors),
        "markets": _markets(stated.pop("markets", None), folder, errors),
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
        files = {place: _file(("execution", *place), path, folder, errors) for place, path in rates}
        values["execution"] = execution.with_rate_files(files)
    values["trade"] = _trade(values.get("trade", ()), values["markets"], errors)
    return Sections.model_construct(**values)


def plugin_files(given: Any, folder: Path, errors: ErrorCollector) -> tuple[Path, ...]:
    """Those of the `plugins` section that are there."""
    section = errors.read((), Sections, {"plugins": given or ()})
    typed = section.plugins if section else ()
    found = [path for n, name in enumerate(typed) if (path := _file(("plugins", n), name, folder, errors))]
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


def _markets(given: Any, folder: Path, errors: ErrorCollector) -> dict[str, MarketEntry]:
    """Each market's entry by its name, which is always text."""
    if not isinstance(given, Mapping) or not given:
        if ("markets",) not in errors.unread:
            errors.refuse(("markets",), "give each market a line like `sp500: sp500.csv`.")
        return {}
    if len(given) > MOST_MARKETS:
        errors.stop(("markets",), f"there are {len(given):,}, past the limit of {MOST_MARKETS}.")
    entries = {str(name): entry for name, entry in given.items()}
    return {name: _market(name, entries, folder, errors) for name in entries}


def _market(name: str, entries: Mapping[str, Any], folder: Path, errors: ErrorCollector) -> MarketEntry:
    """One market, with its path made whole. One that is refused comes back empty."""
    place, given = ("markets", name), entries[name]
    given = as_text(given) if is_name(given) else given
    entry = errors.read(place, MarketEntry, given)
    # Looked at apart from the entry, so that its other errors do not hide these.
    stated = vars(entry) if entry else errors.as_meant(given, [MarketEntry])
    typed, relation = map(stated.get, ("path", "relation")) if isinstance(stated, Mapping) else (None, None)
    path = _file((*place, "path"), Path(typed), folder, errors) if isinstance(typed, str | Path) else None
    for other in relation if isinstance(relation, Mapping) else ():
        if str(other) not in entries:
            errors.refuse((*place, "relation"), f"unknown market '{other}'. {suggest(other, entries)}", other)
    if not entry:
        errors.unread.add(place)
        return MarketEntry.model_construct()
    return entry.model_copy(update={"path": path})


def _file(place: Place, typed: Path, folder: Path, errors: ErrorCollector) -> Path | None:
    """Where a path leads, whichever system it was typed on. Unlike pathlib, os.path raises on no name."""
    if printable(str(typed)) != str(typed):
        errors.refuse(place, f"{str(typed)!r} is no file name. {BACKSLASH}")
        return None
    path = Path(os.path.abspath(folder / os.path.expanduser(str(typed).replace("\\", "/"))))  # noqa: PTH100, PTH111
    if os.path.isfile(path):  # noqa: PTH113
        return path
    beside = path.parent.glob("*.*") if os.path.isdir(path.parent) else ()  # noqa: PTH112
    near = get_close_matches(path.name, [file.name for file in beside], 1, 0.7)
    remedy = f"Did you mean '{near[0]}'?" if near else f"Relative paths start at {folder}."
    errors.refuse(place, f"there is no file {path}. {remedy}")
    return None


def _trade(trade: tuple[str, ...], markets: Collection[str], errors: ErrorCollector) -> tuple[str, ...]:
    """The traded markets. Where they are unclear, the first stands in, so that the rest can be checked."""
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
