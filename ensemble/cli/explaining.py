"""`explain` and `export`."""

from pathlib import Path
from typing import Annotated

import typer


def explain(
    folder: Annotated[Path, typer.Argument(metavar="FOLDER", help="The output folder of a run.")],
    date: Annotated[str, typer.Argument(metavar="DATE", help="Such as 2024-03-15, or 2024-03-15T09:30.")],
    market: Annotated[
        str | None, typer.Option(metavar="NAME", help="Only this market of a portfolio.")
    ] = None,
) -> None:
    """Trace a signal from the meta-goal down to the components."""
    from ensemble.cli.terminal import say
    from ensemble.report import explanation

    say(str(explanation.explain(folder, date, market)))


def export(
    folder: Annotated[Path, typer.Argument(metavar="FOLDER", help="The output folder of a run.")],
    table: Annotated[str, typer.Argument(metavar="TABLE", help="Such as outputs or decisions.")],
    file: Annotated[Path, typer.Argument(metavar="FILE", help="The CSV file to write.")],
    market: Annotated[
        str | None, typer.Option(metavar="NAME", help="Only this market of a portfolio.")
    ] = None,
) -> None:
    """Write a table that is too large to be kept as CSV."""
    from ensemble.cli.terminal import say
    from ensemble.store import published

    say(f"Saved {published.export(folder, table, file, market)}")
