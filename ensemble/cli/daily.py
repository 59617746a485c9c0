"""`update` and `fetch`."""

import json
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, redirect_stdout
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from ensemble.cli.options import ClusterAddress, Jobs, Out, StudyFile, output_folder, read_study

if TYPE_CHECKING:
    from ensemble.live.update import Update

AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON object with a status, for scripts.")]


def update(
    study: StudyFile,
    out: Out = None,
    as_json: AsJson = False,
    holdings: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE", help="What the account really holds, in the columns market and holding."
        ),
    ] = None,
    capital: Annotated[
        float | None, typer.Option(metavar="MONEY", help="Size orders on this capital from now on.")
    ] = None,
    accept: Annotated[
        list[str] | None,
        typer.Option(
            metavar="DATE", help="The suspect bars and orders of this date are right. Repeat for more."
        ),
    ] = None,
    accept_stale: Annotated[
        bool, typer.Option("--accept-stale", help="Do not wait for a market's newest bar, as on its holiday.")
    ] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Show the orders, and change nothing.")] = False,
    undo: Annotated[bool, typer.Option("--undo", help="Withdraw the last update, keeping a copy.")] = False,
    jobs: Jobs = None,
    cluster: ClusterAddress = None,
) -> None:
    """Add signals for new bars, and print the next order."""
    with for_scripts(as_json):
        loaded = read_study(study)
    from ensemble.cli.terminal import progress_bar
    from ensemble.live.update import Request, updating
    from ensemble.runtime.runner import Runtime

    # The orders count as delivered as this block ends, and so only once they have been printed.
    with ExitStack() as delivery:
        with for_scripts(as_json), progress_bar("Updating", as_json) as progress:
            request = Request(accept_stale, tuple(accept or ()), holdings, capital, dry_run, undo)
            runtime = Runtime(jobs, cluster, progress)
            done = delivery.enter_context(updating(loaded, output_folder(study, out), request, runtime))
        if as_json:
            print_json(done, dry_run=dry_run)
        else:
            with _printing():
                _show(done, dry_run)


def fetch(
    symbols: Annotated[list[str], typer.Argument(metavar="SYMBOL...", help="Such as SPY TLT.")],
    out: Annotated[Path, typer.Option(metavar="FOLDER", help="Where to save SYMBOL.csv.")] = Path("data"),
) -> None:
    """Save daily prices from Yahoo Finance."""
    from ensemble.cli.terminal import say
    from ensemble.data.fetch import fetch as download

    for path in download(symbols, out):
        say(f"Saved {path}")


@contextmanager
def for_scripts(as_json: bool) -> Iterator[None]:
    """Keep what a plug-in prints out of the JSON, and give an error as JSON too."""
    from ensemble.core.errors import EnsembleError

    try:
        with redirect_stdout(sys.stderr if as_json else sys.stdout):
            yield
    except EnsembleError as error:
        if as_json:
            print(json.dumps({"status": "error", "error": str(error), "added": [], "orders": []}, indent=2))
        raise


def print_json(done: "Update", **more: Any) -> None:
    """The one object that a script reads."""
    from ensemble.core.window import show_date

    fields = {
        "status": done.status,
        "added": done.added.assign(date=done.added["date"].map(show_date)).to_dict("records"),
        "orders": [asdict(order) for order in done.orders],
        "held_back": done.held_back,
        "suspects": [asdict(suspect) for suspect in done.suspects],
        "revisions": [asdict(revision) for revision in done.revisions],
        "notes": done.notes,
    }
    with _printing():
        print(json.dumps(fields | more, indent=2))


@contextmanager
def _printing() -> Iterator[None]:
    """Fail unless everything printed has really left this process."""
    from ensemble.core.errors import EnsembleError

    try:
        if sys.stdout is None:
            raise OSError("there is no standard output")
        yield
        sys.stdout.flush()
    except OSError as error:
        raise EnsembleError(
            f"the orders could not be printed ({error}). The next update gives them."
        ) from error


def _show(done: "Update", dry_run: bool) -> None:
    from ensemble.cli.terminal import say
    from ensemble.core.text import counted
    from ensemble.core.window import show_date
    from ensemble.report.display import show_order

    for warning in done.warnings():
        say(warning, "yellow")
    last, verb = show_date(done.signals["date"].iloc[-1]), "Would add" if dry_run else "Added"
    say(f"{verb} {counted(len(done.added), 'row')}, to {last}." if len(done.added) else "No new rows.")
    for order in done.orders:
        if order.new:
            say(show_order(order), "bold")
        else:
            say(f"Published before, from the close of {order.date}: {order}")
    if dry_run:
        say("This was a dry run, and nothing was changed.")
