"""`compare`, `permute`, `sweep` and `scan`."""

import json
import os
from pathlib import Path
from typing import Annotated

import typer

from ensemble.cli.options import ClusterAddress, Jobs, Out, Quiet, StudyFile, output_folder

MOST_RUNS_SHOWN, MOST_CANDIDATES_SHOWN, MOST_MARKETS_SHOWN = 20, 5, 15
COMPARED = {
    "sharpe": ("Sharpe", ".2f"),
    "annual_return": ("return", ".1%"),
    "max_drawdown": ("drawdown", ".1%"),
    "detrended_sharpe": ("detrended", ".2f"),
    "p_value": ("p", ".3f"),
}


def compare(
    folders: Annotated[list[Path], typer.Argument(metavar="FOLDER...", help="Output folders of runs.")],
    out: Annotated[
        Path | None,
        typer.Option(metavar="FOLDER", help="Where to write the page. By default the first folder."),
    ] = None,
) -> None:
    """Put runs side by side, allowing for the number tried. One folder compares its own tries."""
    from ensemble.cli.terminal import say, show_table, show_verdict
    from ensemble.evidence.verdict import show_deflated
    from ensemble.report.markup import shown
    from ensemble.research import comparison

    found = comparison.compare(*folders)
    best = found.ranked().head(MOST_RUNS_SHOWN).to_dict("index")
    say(found.terms)
    rows = [
        [
            str(run),
            *(shown(row[key], form) for key, (_, form) in COMPARED.items()),
            show_deflated(row["deflated_sharpe"]),
        ]
        for run, row in best.items()
    ]
    show_table(["", *(heading for heading, _ in COMPARED.values()), "deflated"], rows)
    if len(found.table) > len(best):
        say(f"... and {len(found.table) - len(best):,} more.")
    for run, row in best.items():
        if row["changes"]:
            say(f"{run} differs from {found.table.index[0]} in {row['changes']}", "dim")
    say()
    show_verdict(found.verdict, found.skill)
    if out or os.access(folders[0], os.W_OK):
        say(f"Wrote {found.save(out or folders[0])}")
    else:
        say(f"{folders[0]} is read-only, so the page is not written. Use --out FOLDER to get it.")


def permute(
    study: StudyFile,
    runs: Annotated[int, typer.Option(metavar="N", help="Permuted markets. Skill needs at least 19.")] = 99,
    out: Out = None,
    jobs: Jobs = None,
    cluster: ClusterAddress = None,
    quiet: Quiet = False,
) -> None:
    """Rerun the whole study on permuted markets. If stopped, it resumes where it left off."""
    from ensemble.cli.terminal import progress_bar, say, show_verdict
    from ensemble.research import permutation
    from ensemble.study.study import Study

    folder = output_folder(study, out)
    copies = set(folder.glob("replaced/*.csv"))
    with progress_bar("Permuting", quiet) as progress:
        test = permutation.permute(
            Study.from_yaml(study), runs, folder, jobs=jobs, cluster=cluster, progress=progress
        )
    if not quiet:
        spread = f"from {min(test.null):z.2f} to {max(test.null):z.2f}"
        say(f"Detrended Sharpe ratio: {test.sharpe:z.2f} on the real markets, and {spread} when permuted.")
        summary = json.loads((folder / "summary.json").read_bytes())
        show_verdict(summary["verdict"], summary["skill"])
        say(f"Saved in {folder}: permutation.json and report.html")
        for copy in set(folder.glob("replaced/*.csv")) - copies:
            say(f"The folder held other signals. They are kept in {copy}")


def sweep(
    study: StudyFile,
    component: Annotated[str, typer.Argument(metavar="COMPONENT", help="Its name in the study.")],
    vary: Annotated[
        list[str],
        typer.Option(metavar="NAME=VALUES", help="Once or twice: length=5:100:5, or length=10,20,40."),
    ],
    trade: Annotated[str | None, typer.Option(metavar="MARKET", help="Which market of a portfolio.")] = None,
    out: Out = None,
    quiet: Quiet = False,
) -> None:
    """Map a component's in-sample Sharpe ratio over its parameters."""
    from ensemble.cli.terminal import progress_bar, say, show_table, show_verdict
    from ensemble.core.errors import EnsembleError
    from ensemble.report.markup import shown
    from ensemble.report.research_pages import IN_SAMPLE
    from ensemble.research import sweeping
    from ensemble.study.study import Study

    ranges = {key.strip(): values for key, _, values in (text.partition("=") for text in vary)}
    if len(ranges) < len(vary) or not all(ranges.values()):
        raise EnsembleError("give each parameter once, with its values, as in --vary length=5:100:5.")
    with progress_bar("Sweeping", quiet) as progress:
        found = sweeping.sweep(Study.from_yaml(study), component, ranges, trade=trade, progress=progress)
    page = found.save(output_folder(study, out))
    if quiet:
        return
    say(found.terms)
    best = found.table.dropna(subset="detrended_sharpe").nlargest(MOST_CANDIDATES_SHOWN, "detrended_sharpe")
    rows = [
        [*map(str, values), shown(net, ".2f"), shown(detrended, ".2f")]
        for *values, net, detrended in best.itertuples(index=False)
    ]
    show_table([*ranges, "Sharpe", "detrended"], rows, text_columns=len(ranges))
    say()
    show_verdict(found.verdict, skill=False)
    say(IN_SAMPLE)
    say(f"Wrote {page} and {page.with_suffix('.csv').name}")


def scan(
    study: StudyFile,
    trade: Annotated[str | None, typer.Option(metavar="MARKET", help="Which market of a portfolio.")] = None,
    out: Out = None,
    quiet: Quiet = False,
) -> None:
    """Rank the related markets by how well they lead the traded one."""
    from ensemble.cli.terminal import progress_bar, say, show_table, show_verdict
    from ensemble.report.scan_page import FIGURES, LEGEND, figures
    from ensemble.research import scanning
    from ensemble.study.study import Study

    with progress_bar("Scanning", quiet) as progress:
        found = scanning.scan(Study.from_yaml(study), trade=trade, progress=progress)
    page = found.save(output_folder(study, out))
    if quiet:
        return
    say(found.terms)
    best = found.table.head(max(MOST_MARKETS_SHOWN, len(found.leads)))
    rows = [[row["market"], row["sign"], row["family"], *figures(row)] for _, row in best.iterrows()]
    show_table(["", "Sign", "Family", *(heading for heading, _ in FIGURES.values())], rows, text_columns=3)
    if len(found.table) > len(best):
        say(f"... and {len(found.table) - len(best):,} more.")
    say(LEGEND, "dim")
    say(f"Wrote {page} and {page.with_suffix('.csv').name}")
    say()
    show_verdict(found.verdict, skill=bool(found.leads))
    if found.paste:
        say(
            "The leads were picked on these dates, so only later bars test them afresh. To study them, paste:"
        )
        say(f"\n{found.paste.rstrip()}")
