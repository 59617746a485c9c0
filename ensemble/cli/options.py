"""Arguments and options that several commands share."""

from pathlib import Path
from typing import Annotated, Any

import typer


def argument(placeholder: str, words: str) -> Any:
    """A positional argument, with its name and its line in the help."""
    return typer.Argument(metavar=placeholder, help=words)


def option(placeholder: str, words: str, *flags: str) -> Any:
    """An option that takes a value. Unless `flags` are given, it is named after its parameter."""
    return typer.Option(*flags, metavar=placeholder, help=words)


def switch(flag: str, words: str) -> Any:
    """An option that is off unless it is given."""
    return typer.Option(flag, help=words)


StudyFile = Annotated[Path, argument("STUDY", "The study file.")]
Out = Annotated[
    Path | None, option("FOLDER", "The output folder. By default results/<study's name>, beside the study.")
]
Jobs = Annotated[int | None, typer.Option(min=1, metavar="N", help="Processes to use. By default all cores.")]
ClusterAddress = Annotated[str | None, option("ADDRESS", "Send the work to this Dask scheduler.")]
Quiet = Annotated[bool, switch("--quiet", "Print nothing but errors.")]
