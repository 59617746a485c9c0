"""`compare`, `permute`, `sweep` and `scan`."""

import json
import os
from pathlib import Path
from typing import Annotated

import ensemble
from ensemble.cli.options import ClusterAddress, Jobs, Out, Quiet, StudyFile, argument, option, switch
from ensemble.cli.studies import output_folder, read_study
from ensemble.cli.terminal import progress_bar, say, show_frame, show_table, show_verdict

MOST_RUNS_SHOWN, MOST_CANDIDATES_SHOWN, MOST_MARKETS_SHOWN = 20, 5, 15
MOST_CHANGES_SHOWN = 8
Trade = Annotated[str | None, option("MARKET", "Which market of a portfolio.")]


def compare(
    folders: Annotated[list[Path], argument("FOLDER...", "Output folders of runs.")],
    out: Annotated[
        Path | None, option("FOLDER", "Where to write the page. By default the first folder.")
    ] = None,
) -> None:
    """Put runs side by side, allowing for the number tried. One folder compares its own tries."""
    from ensemble.report.display import SHORT
    from ensemble.report.research_pages import runs_table, what_it_did

    found = ensemble.compare(*folders)
    best = found.ranked().head(MOST_RUNS_SHOWN)
    say(found.terms)
    show_frame(runs_table(best).rename(columns=SHORT))
    _count_the_rest(len(found.table) - len(best))
    first = found.table.index[0]
    for run, row in best.drop(first, errors="ignore").iterrows():
        say(f"\n{run} against {first}: {what_it_did(row)}")
        lines = found.differences[str(run)]
        for line in lines[:MOST_CHANGES_SHOWN] or ["No setting differs."]:
            say(f"  {line}")
        _count_the_rest(len(lines[MOST_CHANGES_SHOWN:]))
    say()
    show_verdict(found.verdict, found.skill)
    if out or os.access(folders[0], os.W_OK):
        say(f"Wrote {found.save(out or folders[0])}")
    else:
        say(f"{folders[0]} is read-only, so the page is not written. Use --out FOLDER to get it.")


def permute(
    study: StudyFile,
    runs: Annotated[int, option("N", "Permuted markets. Skill needs at least 19.")] = 99,
    out: Out = None,
    jobs: Jobs = None,
    cluster: ClusterAddress = None,
    quiet: Quiet = False,
) -> None:
    """Rerun the whole study on permuted markets. If stopped, it resumes where it left off."""
    folder = output_folder(study, out)
    copies = set(folder.glob("replaced/*"))
    with progress_bar("Permuting", quiet) as progress:
        test = ensemble.permute(
            read_study(study), runs, folder, jobs=jobs, cluster=cluster, progress=progress
        )
    if not quiet:
        spread = f"from {min(test.null):z.2f} to {max(test.null):z.2f}"
        say(f"Detrended Sharpe ratio: {test.sharpe:z.2f} on the real markets, and {spread} when permuted.")
        summary = json.loads((folder / "summary.json").read_bytes())
        show_verdict(summary["verdict"], summary["skill"])
        say(f"Saved in {folder}: permutation.json and report.html")
        for copy in set(folder.glob("replaced/*")) - copies:
            say(f"The folder held other results. They are kept in {copy}")


def sweep(
    study: StudyFile,
    component: Annotated[str, argument("COMPONENT", "Its name in the study.")],
    vary: Annotated[list[str], option("NAME=VALUES", "Once or twice: length=5:100:5, or length=10,20,40.")],
    trade: Trade = None,
    out: Out = None,
    quiet: Quiet = False,
) -> None:
    """Map a component's in-sample Sharpe ratio over its parameters."""
    from ensemble.report.markup import shown
    from ensemble.report.research_pages import IN_SAMPLE

    stated = [text.partition("=") for text in vary]
    ranges = {key.strip(): values for key, _, values in stated}
    if len(ranges) < len(vary) or not all(ranges.values()):
        raise ensemble.EnsembleError(
            "give each parameter once, with its values, as in --vary length=5:100:5."
        )
    with progress_bar("Sweeping", quiet) as progress:
        found = ensemble.sweep(read_study(study), component, ranges, trade=trade, progress=progress)
    page = found.save(output_folder(study, out))
    if quiet:
        return
    say(found.terms)
    best = found.table.dropna(subset="detrended_sharpe").nlargest(MOST_CANDIDATES_SHOWN, "detrended_sharpe")
    ratios = best[["sharpe", "detrended_sharpe"]].map(shown, form=".2f")
    rows = best[list(ranges)].map(str).join(ratios).to_numpy().tolist()
    show_table([*ranges, "Sharpe", "detrended"], rows, text_columns=len(ranges))
    say()
    show_verdict(found.verdict, skill=False)
    say(IN_SAMPLE)
    say(f"Wrote {page} and {page.with_suffix('.csv').name}")


def scan(
    study: StudyFile,
    trade: Trade = None,
    classes: Annotated[bool, switch("--classes", "Rank every pair of a portfolio's asset classes.")] = False,
    out: Out = None,
    quiet: Quiet = False,
) -> None:
    """Rank the related markets by how well they lead the traded one."""
    from ensemble.report.research_pages import LEGEND, scan_table

    with progress_bar("Scanning", quiet) as progress:
        found = ensemble.scan(read_study(study), trade=trade, classes=classes, progress=progress)
    page = found.save(output_folder(study, out))
    if quiet:
        return
    say(found.terms)
    best = found.table.head(max(MOST_MARKETS_SHOWN, len(found.leads)))
    show_frame(scan_table(best, {"Sign": "sign", "Family": "family"}), text_columns=2 if classes else 3)
    _count_the_rest(len(found.table) - len(best))
    say(LEGEND, "dim")
    say(f"Wrote {page} and {page.with_suffix('.csv').name}")
    say()
    show_verdict(found.verdict, skill=bool(found.leads))
    for step in found.advice:
        say(f"- {step}")
    if found.paste:
        caution = "The leads were picked on these dates, so only later bars test them afresh."
        say(f"{caution} To study them, paste:\n\n{found.paste.rstrip()}")


def _count_the_rest(count: int) -> None:
    if count:
        say(f"... and {count:,} more.")
