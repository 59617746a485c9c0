"""The command line. Commands import what they need when they run, so that `--help` is instant."""

import atexit
import gc
import os
import sys
from collections.abc import Callable
from io import TextIOWrapper
from typing import Annotated

import typer

import ensemble
from ensemble.cli.lookup import explain, export, fetch, list_types, schema
from ensemble.cli.research import compare, permute, scan, sweep
from ensemble.cli.studies import check, init, run, update
from ensemble.cli.terminal import say

app = typer.Typer(
    help="Supervised walk-forward ensembles of trading experts. Start with: ensemble init demo",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
command: Callable[..., None]
for command in (init, check, run, update, explain, export, fetch):
    app.command()(command)
app.command("list")(list_types)
for command in (schema, compare, permute, sweep, scan):
    app.command()(command)


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"expert-ensemble {ensemble.__version__}")
        raise typer.Exit


VERSION = typer.Option("--version", callback=_show_version, help="Show the version.")


@app.callback()
def _options(version: Annotated[bool, VERSION] = False) -> None:
    pass


def main() -> None:
    """Run a command. An error that the user can mend is printed, and exits with status 2."""
    # Set before numpy loads, so that it starts no threads: the cores go to processes.
    os.environ.update(dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1"))
    # Arrow's own pool keeps freed memory from numpy, and every fresh page costs time.
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
    for stream in (sys.stdout, sys.stderr):
        # Windows writes redirected output in the ANSI code page, which lacks most of the world's letters.
        if isinstance(stream, TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    gc.set_threshold(500_000)  # Loading the libraries makes many objects, and no garbage.
    atexit.register(gc.freeze)  # Or a last search for garbage delays the exit.
    try:
        app(prog_name="ensemble")
    except Exception as error:
        if not isinstance(error, ensemble.EnsembleError):
            raise
        say(str(error), "red", stderr=True)
        sys.exit(2)
