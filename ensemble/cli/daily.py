"""`update` and `fetch`."""

import json
import sys
from contextlib import redirect_stdout
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from ensemble.cli.options import ClusterAddress, Jobs, Out, StudyFile, output_folder

if TYPE_CHECKING:
    from ensemble.live.update import Update

AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON object, for scripts.")]
AcceptStale = Annotated[
    bool, typer.Option("--accept-stale", help="Do not wait for a market's newest bar, as on its holiday.")
]


def update(
    study: StudyFile,
    out: Out = None,
    as_json: AsJson = False,
    accept_stale: AcceptStale = False,
    jobs: Jobs = None,
    cluster: ClusterAddress = None,
) -> None:
    """Add signals for new bars, and print the next order."""
    from ensemble.cli.terminal import progress_bar, say
    from ensemble.study.study import Study

    # Whatever a plug-in prints must not get into the JSON.
    with (
        redirect_stdout(sys.stderr if as_json else sys.stdout),
        progress_bar("Updating", as_json) as progress,
    ):
        done = Study.from_yaml(study).update(
            output_folder(study, out),
            accept_stale=accept_stale,
            jobs=jobs,
            cluster=cluster,
            progress=progress,
        )
    if as_json:
        say(json.dumps(_plain(done), indent=2))
    else:
        _show(done)


def fetch(
    symbols: Annotated[list[str], typer.Argument(metavar="SYMBOL...", help="Such as SPY TLT.")],
    out: Annotated[Path, typer.Option(metavar="FOLDER", help="Where to save SYMBOL.csv.")] = Path("data"),
) -> None:
    """Save daily prices from Yahoo Finance."""
    from ensemble.cli.terminal import say
    from ensemble.data.fetch import fetch as download

    for path in download(symbols, out):
        say(f"Saved {path}")


def _plain(done: "Update") -> dict[str, Any]:
    from ensemble.core.window import show_date

    moved = set(done.added["market"])
    return {
        "added": done.added.assign(date=done.added["date"].map(show_date)).to_dict("records"),
        "orders": [asdict(order) | {"new": order.market in moved} for order in done.orders],
        "held_back": done.held_back,
        "revisions": [asdict(revision) for revision in done.revisions],
        "notes": done.notes,
    }


def _show(done: "Update") -> None:
    from ensemble.cli.terminal import say
    from ensemble.core.text import counted
    from ensemble.core.window import show_date
    from ensemble.report.display import show_order

    for warning in (*map(str, done.revisions), *done.notes):
        say(warning, "yellow")
    for market, date in done.held_back.items():
        say(
            f"Held back from {date}: the bar of '{market}' has not arrived. Update its file, or use "
            "--accept-stale if it was shut.",
            "yellow",
        )
    last = show_date(done.signals["date"].iloc[-1])
    say(f"Added {counted(len(done.added), 'row')}, to {last}." if len(done.added) else "No new rows.")
    for order in done.orders:
        if order.market in set(done.added["market"]):
            say(show_order(order), "bold")
        else:
            say(f"Published before, from the close of {order.date}: {order}")
