"""Arguments and options that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

StudyFile = Annotated[Path, typer.Argument(metavar="STUDY", help="The study file.")]
Out = Annotated[
    Path | None,
    typer.Option(
        metavar="FOLDER", help="The output folder. By default results/<study's name>, beside the study."
    ),
]
Jobs = Annotated[int | None, typer.Option(min=1, metavar="N", help="Processes to use. By default all cores.")]
ClusterAddress = Annotated[
    str | None, typer.Option("--cluster", metavar="ADDRESS", help="Send the work to this Dask scheduler.")
]
Quiet = Annotated[bool, typer.Option("--quiet", help="Print nothing but errors.")]


def output_folder(study: Path, out: Path | None) -> Path:
    """The folder that --out names, or the study's own under results/."""
    return out or study.parent / "results" / study.stem
