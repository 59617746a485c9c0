"""Arguments and options that several commands share."""

import gc
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from ensemble.study.study import Study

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


def read_study(path: Path) -> "Study":
    """The study in a file. Call it before importing anything heavy.

    Loading the libraries makes many objects and no garbage, so the collector neither runs meanwhile nor
    looks at them later.
    """
    gc.disable()
    try:
        from ensemble.study.study import Study

        return Study.from_yaml(path)
    finally:
        gc.freeze()
        gc.enable()
