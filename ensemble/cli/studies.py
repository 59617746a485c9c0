"""From a first study to the daily order: `init`, `check`, `run` and `update`."""

import gc
import json
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, redirect_stdout
from dataclasses import asdict
from importlib.resources import files
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import ensemble
from ensemble.cli.options import ClusterAddress, Jobs, Out, Quiet, StudyFile, argument, option, switch
from ensemble.cli.terminal import progress_bar, say, show
from ensemble.core.text import counted

if TYPE_CHECKING:
    from ensemble.live.reply import Update

STARTER = ("study.yaml", "my_components.py")
AsJson = Annotated[bool, switch("--json", "Print one JSON object with a status, for scripts.")]


def init(
    folder: Annotated[Path, argument("FOLDER", "Where to write them.")],
    prices: Annotated[
        Path | None, option("PRICES", "Draft a table of markets from this folder of price files.", "--from")
    ] = None,
) -> None:
    """Write a first study, or draft one from your own files."""
    from ensemble.core.files import write_atomically

    templates = files(__package__) / "starter"
    starter = {folder / name: (templates / f"{name}.txt").read_bytes() for name in STARTER}
    step = "Next"
    if prices is not None:
        from ensemble.study.drafting import Draft

        draft = Draft.of(prices, folder)
        starter = {
            folder / "study.yaml": (templates / "drafted.yaml.txt").read_bytes(),
            folder / "instruments.csv": draft.text.encode(),
        }
        for reason in draft.skipped:
            say(f"Left out {reason}", "yellow")
        step = f"It lists {counted(len(draft.rows), 'market')}. Fill in its blanks as study.yaml says, then"
    for path, content in starter.items():
        if path.exists() and not (path.is_file() and path.read_bytes() == content):
            raise ensemble.EnsembleError(
                f"{path} already exists, and is left as it is. Choose another folder."
            )
    for path, content in starter.items():
        write_atomically(path, content)
    say(f"Wrote {' and '.join(map(str, starter))}. {step}:\n  ensemble run {folder / 'study.yaml'}")


def check(
    study: StudyFile,
    strict: Annotated[bool, switch("--strict", "Replay every bar, not a sample of them.")] = False,
    every_market: Annotated[bool, switch("--all", "Describe each market, however many there are.")] = False,
) -> None:
    """Check a study, its data and its causality, without training."""
    from ensemble.cli.survey import MOST_IN_FULL, classes_in_brief, in_brief, in_full

    checked = read_study(study)
    markets = checked.check(strict)
    is_brief = not every_market and len(markets) > MOST_IN_FULL
    lines = list(in_brief(markets) if is_brief else in_full(markets))
    if is_brief and checked.config.is_portfolio and not checked.config.is_universe:
        sections = checked.config.sections
        classes = {name: sections.markets[name].asset_class for name in sections.trade}
        lines += classes_in_brief(classes, checked.config.leads)
    for line in lines:
        say(*line)
    counts = [len(plan.components) for plan in checked.config.plans.values()]
    count = max(counts) if checked.config.is_universe else sum(counts)
    faults = "known fault of timing" if checked.config.is_universe else "bad bar or known fault of timing"
    how = "at every bar" if strict else "at a sample of bars; --strict replays them all"
    say(f"Removing later bars changed no value of its {counted(count, 'component')}, probed {how}.", "green")
    say(
        f"No {faults} was found. Not tested: whether each value was really known on "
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
        bool, switch("--ablate", "Also run it without each supervisor, and beside simpler models.")
    ] = False,
    reveal: Annotated[
        bool, switch("--reveal", "Go on through the holdout, and show it beside development.")
    ] = False,
) -> None:
    """Run the walk-forward study, and write its signals and report."""
    if ablate and reveal:
        raise typer.BadParameter(
            "a holdout tests one study, and not its rivals. Run --ablate without --reveal."
        )
    folder = output_folder(study, out)
    with ExitStack() as delivery:
        with _for_scripts(as_json), progress_bar("Walking forward", quiet or as_json) as progress:
            loaded = read_study(study)
            if ablate:
                from ensemble.research.ablation import run_ablated
                from ensemble.runtime.runner import Runtime

                result = run_ablated(loaded, folder, Runtime(jobs, cluster, progress))
            else:
                result = loaded.run(folder, jobs=jobs, cluster=cluster, progress=progress, reveal=reveal)
            if as_json:
                from ensemble.live.delivery import delivering

                done = delivery.enter_context(delivering(result, folder))
        if as_json:
            _print_json(done, skill=result.outcome.skill, verdict=result.outcome.verdict)
    if not quiet and not as_json:
        show_result(result, folder, ablate)


def show_result(result: "ensemble.Result", folder: Path, with_ablation: bool) -> None:
    """What to do today, whether the record is luck, what it earned, and what to beware of."""
    from ensemble.live.arrivals import harmless_notes, suspect_last_bars
    from ensemble.report import display

    show(display.next_orders(result.outcome))
    for suspect in suspect_last_bars(result.prices.readings.values()):
        say(f"Check this before you trade: {suspect}", "yellow")
    for note in harmless_notes(result.prices, after=result.prices.panel.dates[-2:][0]):
        say(note, "yellow")
    show(display.findings(result.outcome, with_ablation))
    for note in (*result.notes, *result.prices.latest_rates):
        say(note)
    say(f"Open the report: {folder / 'report.html'}")


def update(
    study: StudyFile,
    out: Out = None,
    as_json: AsJson = False,
    holdings: Annotated[
        Path | None,
        option("FILE", "What the account really holds: a broker's export, or market and holding."),
    ] = None,
    capital: Annotated[float | None, option("MONEY", "Size orders on this capital from now on.")] = None,
    fills: Annotated[
        Path | None,
        option("FILE", "Real fills to keep: a broker's export, or date, market, quantity and price."),
    ] = None,
    change: Annotated[bool, switch("--change", "Go on under the changed study, from the next bar.")] = False,
    accept: Annotated[
        list[str] | None,
        option(
            "NAME:DATE",
            "What is suspect there is right; a bare date covers every name. Repeat for more. For a folder "
            "of version 0.1.0, --accept plug-ins says that edited plug-ins do just what they did.",
        ),
    ] = None,
    accept_stale: Annotated[
        bool, switch("--accept-stale", "Do not wait for a market's newest bar, as on its holiday.")
    ] = False,
    dry_run: Annotated[bool, switch("--dry-run", "Show the orders, and change nothing.")] = False,
    undo: Annotated[bool, switch("--undo", "Withdraw the last update, keeping a copy.")] = False,
    jobs: Jobs = None,
    cluster: ClusterAddress = None,
) -> None:
    """Add signals for new bars, and print the next order."""
    from ensemble.live.request import Request
    from ensemble.live.update import updating
    from ensemble.runtime.runner import Runtime

    # The orders count as delivered as this block ends, and so only once they have been printed.
    with ExitStack() as delivery:
        with _for_scripts(as_json), progress_bar("Updating", as_json) as progress:
            request = Request(
                accept_stale, tuple(accept or ()), holdings, capital, dry_run, undo, change, fills
            )
            config = read_study(study).config
            runtime = Runtime(jobs, cluster, progress)
            done = delivery.enter_context(updating(config, output_folder(study, out), request, runtime))
        if as_json:
            _print_json(done, dry_run=dry_run)
        else:
            _show_update(done, dry_run)


def output_folder(study: Path, out: Path | None) -> Path:
    """The folder that --out names, or the study's own under results/."""
    return out or study.parent / "results" / study.stem


def read_study(path: Path) -> "ensemble.Study":
    """The study in a file. The libraries are loaded by then, so the collector is set to work past them."""
    study = ensemble.Study.from_yaml(path)
    gc.freeze()
    gc.set_threshold(50_000)
    return study


@contextmanager
def _for_scripts(as_json: bool) -> Iterator[None]:
    """Keep what a plug-in prints out of the JSON, and give an error as JSON too."""
    try:
        with redirect_stdout(sys.stderr if as_json else sys.stdout):
            yield
    except ensemble.EnsembleError as error:
        if as_json:
            print(json.dumps({"status": "error", "error": str(error), "added": [], "orders": []}, indent=2))
        raise


@contextmanager
def _printing() -> Iterator[None]:
    """Fail unless everything printed has really left this process."""
    try:
        if sys.stdout is None:
            raise OSError("there is no standard output")
        yield
        sys.stdout.flush()
    except OSError as error:
        raise ensemble.EnsembleError(
            f"the orders could not be printed ({error}). The next update gives them."
        ) from error


@_printing()
def _print_json(done: "Update", **more: Any) -> None:
    """The one object that a script reads."""
    from ensemble.core.window import show_date

    fields = {
        "status": done.status,
        "added": done.added.assign(date=done.added["date"].map(show_date)).to_dict("records"),
        "orders": [asdict(order) | {"legs": list(map(asdict, order.legs))} for order in done.orders],
        "held_back": done.held_back,
        "suspects": list(map(asdict, done.suspects)),
        "revisions": list(map(asdict, done.revisions)),
        "notes": done.notes,
        "change": done.change and asdict(done.change),
        "real": done.real and asdict(done.real),
    }
    print(json.dumps(fields | more, indent=2))


@_printing()
def _show_update(done: "Update", dry_run: bool) -> None:
    from ensemble.core.window import show_date
    from ensemble.report.display import order_line
    from ensemble.report.remarks import on_the_holdings

    for warning in done.warnings():
        say(warning, "yellow")
    if len(done.added):
        last, verb = show_date(done.added["date"].iloc[-1]), "Would add" if dry_run else "Added"
        say(f"{verb} {counted(len(done.added), 'row')}, to {last}.")
    else:
        say("No new rows.")
    if len(done.orders_to_show) < len(done.orders):
        say(on_the_holdings(done.orders))
    for order in done.orders_to_show:
        if order.new:
            say(*order_line(order))
        else:
            say(f"Published before, from the close of {order.date}: {order}")
    if dry_run:
        say("This was a dry run, and nothing was changed.")
