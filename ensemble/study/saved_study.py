"""The study as it is saved with its results, and as the report shows it."""

import os
import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from ensemble.core.errors import EnsembleError
from ensemble.core.spec import stated
from ensemble.store.folder import Manifest, is_ours
from ensemble.study.config import StudyConfig
from ensemble.study.identity import loose_classes
from ensemble.study.source import StudySource, to_yaml

STUDY, STUDY_IN_FULL = "study.yaml", "study-in-full.yaml"


def study_name(config: StudyConfig, folder: Path, manifest: Manifest) -> str:
    """What to save it as. A study.yaml of the user's that is being run in its own folder stays theirs."""
    if config.folder.resolve() == folder.resolve() and not is_ours(folder, STUDY, manifest):
        with suppress(EnsembleError):
            if StudySource.read(folder / STUDY).content == config.given:
                return STUDY_IN_FULL
    return STUDY


def frame_files(config: StudyConfig) -> dict[str, str]:
    """For each market that came as a DataFrame, its file. The number keeps `spy` from `SPY` on any disk."""
    return {
        name: f"frames/{number}-{re.sub('[^A-Za-z0-9_-]', '_', name)[:60]}.csv"
        for number, (name, entry) in enumerate(config.sections.markets.items(), 1)
        if entry.frame is not None
    }


def study_texts(config: StudyConfig, folder: Path) -> tuple[str, str]:
    """The study to save in `folder`, and one with bare file names, since a report gets sent to others."""
    settings = _writable(config.settings())
    del settings["plugins"]
    markets, comment = settings.pop("markets"), _comment(config)
    rest = to_yaml(settings)
    saved, shown = (
        comment + to_yaml({"plugins": plugins, "markets": _located(config, markets, paths)}) + rest
        for paths, plugins in (_routes(config, folder), _file_names(config))
    )
    return saved, shown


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
    if loose := ", ".join(kind.__name__ for kind in loose_classes(config)):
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
    if value is None or type(value) in (str, int, float, bool) or type(value).__module__ == "datetime":
        return value
    if hasattr(value, "tolist"):
        return value.tolist()
    return str(value) if isinstance(value, str) else f"<a {type(value).__name__}, given from Python>"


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
