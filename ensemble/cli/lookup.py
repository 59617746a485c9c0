"""The commands that run no study: `explain`, `export`, `fetch`, `list` and `schema`."""

import ast
import inspect
import json
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import ensemble
from ensemble.cli.options import argument, option
from ensemble.cli.terminal import say, show_table

if TYPE_CHECKING:
    from ensemble.core.catalog import Catalog
    from ensemble.study.errors import ErrorCollector

NEARBY_STUDY = Path("study.yaml")
MOST_IN_FULL = 3
"""With more markets, `explain` gives a line to each. A market's tree may have 150."""

RunFolder = Annotated[Path, argument("FOLDER", "The output folder of a run.")]
OneMarket = Annotated[str | None, option("NAME", "Only this market of a portfolio.")]
OfStudy = Annotated[Path | None, option("STUDY", "Run this study's plug-ins, to include their types.")]
Plugins = Annotated[
    list[Path] | None, option("FILE", "Run this Python file, to include its types.", "--plugin")
]


def explain(
    folder: RunFolder,
    date: Annotated[str, argument("DATE", "Such as 2024-03-15, or 2024-03-15T09:30.")],
    market: OneMarket = None,
) -> None:
    """Trace a signal from the meta-goal down to the components."""
    tree = ensemble.explain(folder, date, market)
    if tree.name == "portfolio" and market is None and len(tree.parts) > MOST_IN_FULL:
        say(f"{tree.in_outline()}\nFor one market's reasons, add --market NAME.")
    else:
        say(str(tree))


def export(
    folder: RunFolder,
    table: Annotated[str, argument("TABLE", "Such as outputs or decisions.")],
    file: Annotated[Path, argument("FILE", "The CSV file to write.")],
    market: OneMarket = None,
) -> None:
    """Write a table that is too large to be kept as CSV."""
    say(f"Saved {ensemble.export(folder, table, file, market)}")


def fetch(
    symbols: Annotated[list[str], argument("SYMBOL...", "Such as SPY TLT.")],
    out: Annotated[Path, option("FOLDER", "Where to save SYMBOL.csv.")] = Path("data"),
) -> None:
    """Save daily prices from Yahoo Finance."""
    from ensemble.data.fetch import fetch as download

    for path in download(symbols, out):
        say(f"Saved {path}")


def list_types(
    name: Annotated[str | None, argument("[NAME]", "A type, to see its settings.")] = None,
    study: OfStudy = None,
    plugins: Plugins = None,
) -> None:
    """Show the types that a study can name, or one's settings."""
    catalog = _catalog(study, plugins)
    unrun = {} if study or plugins else _nearby_classes()
    to_run = f"`ensemble list {name or 'NAME'} --study {NEARBY_STUDY}` runs them, and shows the settings."
    if name is None:
        _show_all(catalog)
        if unrun:
            show_table([f"Plug-ins of {NEARBY_STUDY}", ""], unrun.items(), text_columns=2)
            say(f"They were read, not run. {to_run}\n")
        say("`ensemble list NAME` shows a type's settings.")
    elif found := {known.lower(): known for known in catalog.parts}.get(name.lower()):
        _show_one(catalog, name if name in catalog.parts else found)
    elif name.lower() in map(str.lower, unrun):
        say(f"{name} is in the plug-ins of {NEARBY_STUDY}. {to_run}")
    else:
        remedy = "" if study or plugins else " For one of your own, add --study STUDY or --plugin FILE."
        nearest = ensemble.suggest(name, [*catalog.parts, *unrun])
        raise ensemble.EnsembleError(f"unknown type '{name}'. {nearest}{remedy}")


def schema(study: OfStudy = None, plugins: Plugins = None) -> None:
    """Print a study file's JSON Schema, for completion in an editor."""
    from ensemble.study.schema import study_schema

    say(json.dumps(study_schema(_catalog(study, plugins)), indent=2))


def _show_all(catalog: "Catalog") -> None:
    from ensemble.study.reference import KINDS, summary_of

    for heading, kind in KINDS.items():
        parts = sorted(catalog.of_kind(kind).items())
        rows = [(name, summary_of(part) + " (plug-in)" * (name in catalog.plugged)) for name, part in parts]
        show_table([heading, ""], rows, text_columns=2)
        say()


def _show_one(catalog: "Catalog", name: str) -> None:
    from ensemble.core.errors import blame
    from ensemble.study.reference import keys_of

    part = catalog.parts[name]
    with blame(name):
        keys = keys_of(part)
    say(name, "bold")
    say(f"{inspect.cleandoc(part.__doc__ or '')}\n")
    for key in keys:
        default = key.default if key.default in ("", "required") else f"default {key.default}"
        say(f"{key.key}: {'; '.join(filter(None, (key.takes, default)))}".replace("`", ""), "bold")
        if key.meaning:
            say(f"    {key.meaning}")


def _catalog(study: Path | None, plugins: list[Path] | None) -> "Catalog":
    """Of the study, only `plugins` is read: the catalog is most wanted while the rest is still wrong."""
    from ensemble.study.errors import ErrorCollector
    from ensemble.study.loader import load_plugins, plugin_files

    errors, files = _plugins_of(study) if study else (ErrorCollector(), ())
    load_plugins([*files, *plugin_files(plugins, Path.cwd(), errors)], errors)
    errors.raise_all()
    for name in errors.catalog.rules():
        with suppress(ValueError):
            errors.catalog.find(name, ensemble.Component)
    return errors.catalog


def _plugins_of(study: Path) -> tuple["ErrorCollector", tuple[Path, ...]]:
    from ensemble.study.errors import ErrorCollector
    from ensemble.study.loader import plugin_files
    from ensemble.study.source import StudySource

    source = StudySource.read(study)
    errors = ErrorCollector(source)
    return errors, plugin_files(source.content.get("plugins"), study.absolute().parent, errors)


def _nearby_classes() -> dict[str, str]:
    """The subclasses in the plug-ins of this folder's study. The user named no code, so none is run."""
    found = {}
    with suppress(ensemble.EnsembleError, OSError, SyntaxError, ValueError):
        for file in _plugins_of(NEARBY_STUDY)[1]:
            for node in ast.parse(file.read_bytes()).body:
                if isinstance(node, ast.ClassDef) and node.bases and not node.name.startswith("_"):
                    found[node.name] = (ast.get_docstring(node) or "").partition("\n")[0]
    return found
