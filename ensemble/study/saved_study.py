"""The study as it is saved with its results, shown in the report, and carried on by an update."""

import os
import re
from collections.abc import Mapping
from contextlib import suppress
from hashlib import sha256
from pathlib import Path
from types import FunctionType
from typing import Any

from ensemble.core.catalog import Part
from ensemble.core.errors import EnsembleError
from ensemble.core.spec import Spec, stated
from ensemble.runtime.versions import code_digest
from ensemble.store.folder import Folder
from ensemble.store.identity import FREE, Identity, Settings, meaning
from ensemble.study.config import StudyConfig
from ensemble.study.source import StudySource, to_yaml

STUDY, STUDY_IN_FULL = "study.yaml", "study-in-full.yaml"


def identity_of(config: StudyConfig) -> Identity:
    """The study's settings and the user's code, as a folder keeps them."""
    classes = _classes(config)
    text = repr([file.source.splitlines() for file in config.code.files.values()])
    return Identity(
        settings=_settings(config),
        stated=_stated_keys(config.given),
        related={trade: config.related_to(trade) for trade in config.plans},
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
        carried_on = StudyConfig(_given_again(config, settings), config.folder, related=saved.related)
        settings = _settings(carried_on)  # Today's specs add the fields that are new since.
    except EnsembleError as error:
        unreadable = [f"this version cannot read the saved settings: {error}"]
    standard = {name: now.settings[name] for name in saved.left_standard(now)}
    differences = saved.model_copy(update={"settings": settings | standard}).changed_settings(now)
    # A section that takes the standard one's place removes many parts, which must not hide what was typed.
    differences.sort(key=lambda difference: difference.new is None)
    return carried_on, [*changed_code, *map(str, differences)] or unreadable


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
        for number, (name, entry) in enumerate(config.sections.markets.items(), 1)
        if entry.frame is not None
    }


def study_text(config: StudyConfig, folder: Path | None = None) -> str:
    """The study to save in `folder`. Without one it has bare file names, as a report gets sent to others."""
    settings = _settings(config, folder)
    paths, plugins = _routes(config, folder) if folder else _file_names(config)
    files = {"plugins": plugins, "markets": _located(config, settings["markets"], paths)}
    return _comment(config) + to_yaml(settings | files)


def _settings(config: StudyConfig, folder: Path | None = None) -> Settings:
    """With the routes from `folder` to the files of rates, or else their bare names."""
    execution = config.sections.execution
    files = {
        place: Path(_route(file, file, config.folder, folder) if folder else file.name)
        for place, file in execution.rate_files.items()
    }
    settings: Settings = _writable(
        config.settings() | {"execution": execution.with_rate_files(files).settings()}
    )
    return settings


def _classes(config: StudyConfig) -> list[type]:
    parts: list[Part] = []
    for plan in config.plans.values():
        parts += [*plan.components.values(), *plan.blocks.values(), *plan.collaborations.values()]
        parts += plan.supervisors.values()
    return list(dict.fromkeys(kind for part in parts for kind in part.classes()))


def _stated_keys(given: Any) -> Settings:
    if isinstance(given, Spec):
        given = {name: getattr(given, name) for name in sorted(given.model_fields_set)}
    if not isinstance(given, Mapping):
        return {}
    return {str(key): _stated_keys(value) for key, value in given.items() if value is not None}


def _in_order(settings: Settings) -> Settings:
    return meaning(settings) | {"trade": settings["trade"]}


def _given_again(config: StudyConfig, saved: Settings) -> dict[str, Any]:
    """The saved settings as a study, with today's files and the objects that no file can hold."""
    if saved["markets"].keys() != config.sections.markets.keys():
        raise EnsembleError("the markets differ")
    typed = {str(name): _typed_path(entry) for name, entry in config.given["markets"].items()}
    markets = {}
    for name, meant in meaning(saved)["markets"].items():
        entry = config.sections.markets[name]
        own = {key: getattr(entry, key) for key in (*FREE, "frame") if key in entry.model_fields_set}
        markets[name] = meant | own | {"path": typed[name] if entry.path else None}
    settings: dict[str, Any] = _with_objects(saved, config.settings())
    execution, todays = settings["execution"], config.sections.execution.settings()
    if _settings(config)["execution"].items() >= {key: execution.get(key) for key in ("cash", "fx")}.items():
        settings["execution"] = execution | {key: todays[key] for key in ("cash", "fx")}
    walk_forward = settings["walk_forward"] | {"end": config.sections.walk_forward.end}
    return settings | {
        "plugins": config.given.get("plugins"),
        "markets": markets,
        "walk_forward": walk_forward,
    }


def _with_objects(saved: Any, live: Any) -> Any:
    if isinstance(saved, dict) and isinstance(live, dict):
        return {key: _with_objects(value, live.get(key)) for key, value in saved.items()}
    return live if _writable(live) == saved else saved


def _routes(config: StudyConfig, folder: Path) -> tuple[dict[str, str], list[str]]:
    """The paths that lead from `folder` to the markets' files, and to the plug-ins."""
    given, plugins = config.given["markets"], config.given.get("plugins")
    typed = {str(name): _typed_path(entry) for name, entry in given.items()}
    markets = {
        name: _route(entry.path, typed[name], config.folder, folder)
        for name, entry in config.sections.markets.items()
        if entry.path
    }
    listed = plugins if isinstance(plugins, list | tuple) else [plugins]
    pairs = zip(config.sections.plugins, listed, strict=False)
    return markets, [_route(path, own, config.folder, folder) for path, own in pairs]


def _file_names(config: StudyConfig) -> tuple[dict[str, str], list[str]]:
    markets = {name: entry.path.name for name, entry in config.sections.markets.items() if entry.path}
    return markets, [path.name for path in config.sections.plugins]


def _located(config: StudyConfig, markets: dict[str, Any], paths: Mapping[str, str]) -> dict[str, Any]:
    located = markets | {name: markets[name] | {"path": path} for name, path in paths.items()}
    for name, path in frame_files(config).items():
        located[name] = stated(config.sections.markets[name].saved_as(Path(path)).settings())
    return located


def _comment(config: StudyConfig) -> str:
    if loose := ", ".join(kind.__name__ for kind in config.code.unsaved(_classes(config))):
        return (
            f"# Defined in a script or a notebook, and not saved here: {loose}.\n"
            "# To run this file, copy that code into a .py file and list it under `plugins`.\n"
        )
    return ""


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
    content = sha256(_content(value).encode()).hexdigest()[:12]
    return f"<a {type(value).__name__}, given from Python: {content}>"


def _content(value: Any) -> str:
    """Text that tells it from others of its type, and is the same in every process."""
    if isinstance(value, FunctionType):
        return value.__name__ + code_digest(value)
    if hasattr(value, "to_csv"):
        return str(value.to_csv())
    return re.sub(" at 0x[0-9a-fA-F]+", "", repr(value))


def _typed_path(entry: Any) -> Any:
    if isinstance(entry, str | os.PathLike):
        return entry
    return entry.get("path") if isinstance(entry, Mapping) else vars(entry).get("path")


def _route(file: Path, typed: Any, home: Path, folder: Path) -> str:
    """Relative where moving the study's own folder, `home`, would take the file and the results along."""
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
