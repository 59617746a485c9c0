"""The study as it is saved with its results, shown in the report, and carried on by an update.

A folder keeps an `Identity`, with every default written out. An update loads those settings through today's
specs and goes on with them, so a release that moves a default or the standard study moves no live account.
"""

import os
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from hashlib import sha256
from pathlib import Path
from types import FunctionType
from typing import Any

import pandas as pd

from ensemble.core.catalog import Part
from ensemble.core.errors import EnsembleError
from ensemble.core.spec import Spec, stated
from ensemble.runtime.versions import has_changed, object_digest
from ensemble.store.folder import Folder
from ensemble.store.identity import FREE, Identity, Settings, meaning
from ensemble.study.config import StudyConfig
from ensemble.study.loader import FILE_KEYS, UniverseEntry
from ensemble.study.source import StudySource, to_yaml

STUDY, STUDY_IN_FULL = "study.yaml", "study-in-full.yaml"
UNIVERSE_FRAME, MEMBERS_FRAME = "frames/universe.parquet", "frames/members.csv"
LISTED = "a list"
"""What an identity keeps of a file of members, which grows as time goes on."""
GIVEN_FUNCTION = "<a function, given from Python: "


def identity_of(config: StudyConfig) -> Identity:
    """The study's settings and the user's code, as a folder keeps them."""
    classes = _classes(config)
    text = repr([file.source.splitlines() for file in config.code.files.values()])
    return Identity(
        settings=_settings(config),
        stated=_stated_keys(config.spelt_out),
        related={} if config.is_universe else {trade: config.related_to(trade) for trade in config.plans},
        code=config.code.digests(classes),
        plugin_text=None if config.code.unsaved(classes) else sha256(text.encode()).hexdigest(),
    )


def as_saved(config: StudyConfig, saved: Identity) -> tuple[StudyConfig, list[str]]:
    """The study to carry on with, and a phrase for each thing that the user has changed since `saved`.

    It has the saved order, defaults and composition, with today's files and plug-ins.
    """
    now = identity_of(config)
    changed_code = [f"the code of {name} has changed" for name in saved.changed_code(now)]
    if repr(_in_order(saved.settings)) == repr(_in_order(now.settings)) and saved.related == now.related:
        return config, changed_code
    carried_on, settings, unreadable = config, saved.settings, []
    try:
        carried_on = StudyConfig(
            _given_again(config, settings), config.folder, None, saved.related, config.universe
        )
        settings = _settings(carried_on)  # Today's specs add the fields that are new since.
    except EnsembleError as error:
        unreadable = [f"this version cannot read the saved settings: {error}"]
    standard = {name: now.settings[name] for name in saved.left_standard(now)}
    differences = saved.model_copy(update={"settings": settings | standard}).changed_settings(now)
    # A section that takes the standard one's place removes many parts, which must not hide what was typed.
    differences.sort(key=lambda difference: difference.new is None)
    return carried_on, [*changed_code, *map(str, differences)] or unreadable


def with_dropped_markets(config: StudyConfig, published: Iterable[str]) -> StudyConfig:
    """With the `published` markets still in its universe, where a vendor has dropped them from the files."""
    universe = config.universe and config.universe.keeping(published)
    if universe is config.universe:
        return config
    return StudyConfig(config.given, config.folder, universe=universe)


def study_name(config: StudyConfig, folder: Folder) -> str:
    """What to save it as. A study.yaml of the user's that is being run in its own folder stays theirs."""
    if config.folder.resolve() == folder.origin.resolve() and not folder.is_ours(STUDY):
        with suppress(EnsembleError):
            if StudySource.read(folder.path / STUDY).content == config.given:
                return STUDY_IN_FULL
    return STUDY


def frame_files(config: StudyConfig) -> dict[str, str]:
    """For each market that came as a DataFrame, its file. The number keeps `spy` from `SPY` on any disk."""
    return {
        name: f"frames/{number}-{re.sub('[^A-Za-z0-9_-]', '_', name)[:60]}.csv"
        for number, (name, entry) in enumerate(config.stated_markets.items(), 1)
        if entry.frame is not None
    }


def study_text(config: StudyConfig, folder: Path | None = None) -> str:
    """The study to save in `folder`. Without one it has bare file names, as a report gets sent to others."""
    settings, frames = _settings(config, folder), frame_files(config)
    for name, typed in _typed_paths(config).items():
        entry = config.sections.markets[name]
        if name in frames:
            settings["markets"][name] = stated(entry.saved_as(Path(frames[name])).settings())
        for key, path in typed.items():
            settings["markets"][name][key] = _route(getattr(entry, key), path, config.folder, folder)
    if config.sections.universe:
        settings["universe"] = _universe_as_saved(config, config.sections.universe, folder)
    given = config.given.get("plugins")
    listed = given if isinstance(given, list | tuple) else [given]
    plugins = zip(config.sections.plugins, listed, strict=False)
    settings["plugins"] = [_route(path, typed, config.folder, folder) for path, typed in plugins]
    comment = ""
    if loose := ", ".join(kind.__name__ for kind in config.code.unsaved(_classes(config))):
        comment = (
            f"# Defined in a script or a notebook, and not saved here: {loose}.\n"
            "# To run this file, copy that code into a .py file and list it under `plugins`.\n"
        )
    return comment + to_yaml(settings)


def _settings(config: StudyConfig, folder: Path | None = None) -> Settings:
    """Every setting as plain data, with the routes from `folder` to the files of rates."""
    execution, files = config.sections.execution, {}
    for place, file in execution.rate_files.items():
        files[place] = Path(_route(file, file, config.folder, folder))
    settings = config.settings() | {"execution": execution.with_rate_files(files).settings()}
    if universe := settings.get("universe"):
        # Where its files are, and who is in them, is no part of the study.
        settings["universe"] = {key: value for key, value in universe.items() if key not in FREE}
        if not isinstance(members := universe.get("members", "all"), str) or members != "all":
            settings["universe"]["members"] = LISTED
    return dict(_writable(settings))


def _universe_as_saved(config: StudyConfig, entry: UniverseEntry, folder: Path | None) -> Settings:
    """The entry, with the routes to its files. What came as a DataFrame is saved as a file."""
    typed = _as_mapping(config.given["universe"])
    routes = {}
    if entry.path:
        routes["path"] = _route(entry.path, typed.get("path"), config.folder, folder)
    else:
        entry = entry.saved_as(Path(UNIVERSE_FRAME))
    if isinstance(entry.members, Path):
        routes["members"] = _route(entry.members, typed.get("members"), config.folder, folder)
    elif isinstance(entry.members, pd.DataFrame):
        routes["members"] = MEMBERS_FRAME
    return stated(entry.settings() | routes)


def _classes(config: StudyConfig) -> list[type]:
    """The classes of all the study's parts, each once."""
    parts: list[Part] = []
    for plan in {id(plan.components): plan for plan in config.plans.values()}.values():
        parts += [*plan.components.values(), *plan.blocks.values(), *plan.collaborations.values()]
        parts += plan.supervisors.values()
    return list(dict.fromkeys(kind for part in parts for kind in part.classes()))


def _stated_keys(given: Any) -> Settings:
    """The keys that the user wrote, as nested dictionaries."""
    if isinstance(given, Spec):
        given = {name: getattr(given, name) for name in sorted(given.model_fields_set)}
    if not isinstance(given, Mapping):
        return {}
    return {str(key): _stated_keys(value) for key, value in given.items() if value is not None}


def _in_order(settings: Settings) -> Settings:
    return meaning(settings) | {"trade": settings["trade"]}


def _given_again(config: StudyConfig, saved: Settings) -> dict[str, Any]:
    """The saved settings as a study, with today's files and the objects that no file can hold."""
    if saved["markets"].keys() != config.stated_markets.keys() or ("universe" in saved) != config.is_universe:
        raise EnsembleError("the markets differ")
    typed, markets = _typed_paths(config), {}
    for name, meant in meaning(saved)["markets"].items():
        entry = config.sections.markets[name]
        own = {key: getattr(entry, key) for key in (*FREE, "frame") if key in entry.model_fields_set}
        markets[name] = meant | own | typed[name]
    settings: dict[str, Any] = _with_objects(saved, config.settings())
    execution, todays = settings["execution"], config.sections.execution.settings()
    if _settings(config)["execution"].items() >= {key: execution.get(key) for key in ("cash", "fx")}.items():
        settings["execution"] = execution | {key: todays[key] for key in ("cash", "fx")}
    settings["walk_forward"]["end"] = config.sections.walk_forward.end
    if universe := config.sections.universe:
        settings["universe"] = _universe_again(saved["universe"], universe, config.given["universe"])
    return settings | {"plugins": config.given.get("plugins"), "markets": markets}


def _universe_again(saved: Settings, entry: UniverseEntry, given: Any) -> Settings:
    """The saved entry, with today's files as they were typed. Another kind of `members` is a change."""
    keys = entry.model_fields_set.intersection((*FREE, "frame", "members"))
    todays = {key: getattr(entry, key) for key in keys}
    for key, value in todays.items():
        if isinstance(value, Path):
            todays[key] = _as_mapping(given)[key]
    if saved.get("members") != LISTED:
        return saved | todays | {"members": saved.get("members")}
    if not isinstance(entry.members, Path | pd.DataFrame):
        raise EnsembleError("the universe had a list of members")
    return saved | todays


def _with_objects(saved: Any, live: Any) -> Any:
    """A copy of `saved`, with today's objects in place of the words that `_writable` made of them."""
    if isinstance(saved, dict) and isinstance(live, dict):
        return {key: _with_objects(value, live.get(key)) for key, value in saved.items()}
    if isinstance(saved, list) and isinstance(live, list) and len(saved) == len(live):
        return list(map(_with_objects, saved, live))
    if isinstance(live, FunctionType) and str(saved).startswith(GIVEN_FUNCTION):
        before = saved.removeprefix(GIVEN_FUNCTION).removesuffix(">")
        return saved if has_changed(before, object_digest(live)) else live
    return live if _writable(live) == saved else saved


def _writable(value: Any) -> Any:
    """From Python, a user's part may hold what YAML cannot. It is named, and the run is still saved."""
    if isinstance(value, dict):
        return {key: _writable(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_writable(item) for item in value]
    if value is None or type(value) in (str, int, float, bool):
        return value
    if hasattr(value, "tolist"):
        return _writable(value.tolist())
    if isinstance(value, str) or type(value).__module__ == "datetime":
        return str(value)
    if isinstance(value, FunctionType):
        return f"{GIVEN_FUNCTION}{object_digest(value)}>"
    content = sha256(_content(value).encode()).hexdigest()[:12]
    return f"<a {type(value).__name__}, given from Python: {content}>"


def _content(value: Any) -> str:
    """Text that tells it from others of its type, and is the same in every process."""
    if hasattr(value, "to_csv"):
        return str(value.to_csv())
    return re.sub(" at 0x[0-9a-fA-F]+", "", repr(value))


def _typed_paths(config: StudyConfig) -> dict[str, dict[str, Any]]:
    """Each market's `path` or `contracts` as the user wrote it, before it was resolved."""
    paths = {}
    for name, entry in (config.spelt_out.get("markets") or {}).items():
        typed = _as_mapping(entry)
        keys = [key for key in FILE_KEYS if getattr(config.sections.markets[str(name)], key)]
        paths[str(name)] = {key: typed.get(key) for key in keys}
    return paths


def _as_mapping(entry: Any) -> Mapping[str, Any]:
    """The keys of an entry that may be a bare path, or an object."""
    if isinstance(entry, str | os.PathLike):
        return {"path": entry}
    return entry if isinstance(entry, Mapping) else vars(entry)


def _route(file: Path, typed: Any, home: Path, folder: Path | None) -> str:
    """The path from `folder` to the file, or without a folder its bare name.

    It is relative where moving the study's own folder, `home`, would take the file and the results along.
    """
    if folder is None:
        return file.name
    real = folder.resolve()
    located = file.parent.resolve() / file.name
    follows_home = file.is_relative_to(home) or not Path(str(typed)).expanduser().is_absolute()
    if located.is_relative_to(real) or (follows_home and real.is_relative_to(home.resolve())):
        with suppress(ValueError):  # On Windows, no relative path leads to another drive.
            route = os.path.relpath(file, folder)
            # Through a symbolic link, `..` leads to two places.
            if Path(os.path.normpath(real / route)).resolve() == file.resolve():
                return Path(route).as_posix()
    return file.as_posix()
