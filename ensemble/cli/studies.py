"""`init`, `check` and `run`."""

from contextlib import ExitStack
from importlib.resources import files
from pathlib import Path
from typing import Annotated

import typer

from ensemble.cli.daily import AsJson, for_scripts, print_json
from ensemble.cli.options import ClusterAddress, Jobs, Out, Quiet, StudyFile, output_folder, read_study

STARTER = ("study.yaml", "my_components.py")


def init(folder: Annotated[Path, typer.Argument(metavar="FOLDER", help="Where to write them.")]) -> None:
    """Write a study and a plug-in that run as they are."""
    from ensemble.cli.terminal import say
    from ensemble.core.errors import EnsembleError
    from ensemble.core.files import write_atomically

    starter = {
        folder / name: (files(__package__) / "starter" / f"{name}.txt").read_bytes() for name in STARTER
    }
    for path, content in starter.items():
        if path.exists() and not (path.is_file() and path.read_bytes() == content):
            raise EnsembleError(f"{path} already exists, and is left as it is. Choose another folder.")
    for path, content in starter.items():
        write_atomically(path, content)
    say(f"Wrote {' and '.join(map(str, starter))}. Next:\n  ensemble run {folder / 'study.yaml'}")


def check(
    study: StudyFile,
    strict: Annotated[bool, typer.Option("--strict", help="Replay every bar, not a sample of them.")] = False,
) -> None:
    """Check a study, its data and its causality, without training."""
    from ensemble.cli.terminal import say
    from ensemble.core.text import counted

    checked = read_study(study)
    for market in checked.check(strict):
        say(f"{market.name} ({market.origin})", "bold")
        span = f"{market.bars:,} bars, {market.bar_size}, {market.first} to {market.last}"
        say(f"  {span}; close from '{market.close_column}'")
        for note in market.notes:
            say(f"  note: {note}")
        for warning in market.warnings:
            say(f"  warning: {warning}", "yellow")
    count = sum(len(plan.components) for plan in checked.config.plans.values())
    how = "at every bar" if strict else "at a sample of bars; --strict replays them all"
    say(f"Removing later bars changed no value of its {counted(count, 'component')}, probed {how}.", "green")
    say(
        "No bad bar or known fault of timing was found. Not tested: whether each value was really known on "
        "its date, whether the prices could be dealt at, and code that reads data from elsewhere. "
        "`ensemble run` also scores the study with its fills one bar later."
    )


def run(
    study: StudyFile,
    out: Out = None,
    jobs: Jobs = None,
    cluster: ClusterAddress = None,
    quiet: Quiet = False,
    as_json: AsJson = False,
    ablate: Annotated[
        bool, typer.Option("--ablate", help="Also run it without each supervisor, and beside simpler models.")
    ] = False,
    reveal: Annotated[
        bool, typer.Option("--reveal", help="Go on through the holdout, and show it beside development.")
    ] = False,
) -> None:
    """Run the walk-forward study, and write its signals and report."""
    from ensemble.cli.terminal import progress_bar, say

    if ablate and reveal:
        raise typer.BadParameter(
            "a holdout tests one study, and not its rivals. Run --ablate without --reveal."
        )
    with for_scripts(as_json):
        loaded, folder = read_study(study), output_folder(study, out)
    from ensemble.cli.summary import show_result
    from ensemble.live.suspects import suspect_last_bars

    with ExitStack() as delivery:
        with for_scripts(as_json), progress_bar("Walking forward", quiet or as_json) as progress:
            if ablate:
                from ensemble.research.ablation import run_ablated
                from ensemble.runtime.runner import Runtime

                result = run_ablated(loaded, folder, Runtime(jobs, cluster, progress))
            else:
                result = loaded.run(folder, jobs=jobs, cluster=cluster, progress=progress, reveal=reveal)
            if as_json:
                from ensemble.live.update import delivering

                done = delivery.enter_context(delivering(result, folder))
        if as_json:
            print_json(done, skill=result.outcome.skill, verdict=result.outcome.verdict)
    if not quiet and not as_json:
        show_result(result, folder, ablate)
        for suspect in suspect_last_bars(result.prices.readings.values()):
            say(f"Check this before you trade: {suspect}", "yellow")
