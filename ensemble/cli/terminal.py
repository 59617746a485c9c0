"""All printing goes through here, so that names from users are never read as markup or escape codes."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from textwrap import fill
from time import monotonic
from typing import TYPE_CHECKING, Any

from ensemble.core.text import printable

if TYPE_CHECKING:
    import pandas as pd

    from ensemble.report.display import Piece

SECONDS_BETWEEN_LINES = 10
LOG_WIDTH = 200
"""A file or a pipe has no edge, so a table's cells need not be folded at 80 columns."""
COMPILING = "Compiling the code that this needs. That takes a few seconds, and is kept for next time."

Progress = Callable[[int, int], None]


def say(text: str = "", style: str = "", stderr: bool = False) -> None:
    """Print a line as it is, in a rich style such as "bold"."""
    _console(stderr).print(printable(text), style=style, soft_wrap=True)


def show_verdict(verdict: str, skill: bool) -> None:
    """Green for skill, and yellow for anything less."""
    say(verdict, "bold green" if skill else "bold yellow")


def show(pieces: Iterable["Piece"]) -> None:
    """Print lines and tables."""
    for piece in pieces:
        if isinstance(piece, tuple):
            say(*piece)
        else:
            show_frame(piece)


def show_frame(table: "pd.DataFrame", text_columns: int = 1) -> None:
    """Print a table of text, with its index as the first column."""
    show_table([str(table.index.name or ""), *table.columns], table.itertuples(name=None), text_columns)


def show_table(headings: Sequence[str], rows: Iterable[Sequence[str]], text_columns: int = 1) -> None:
    """The first `text_columns` are set left, and the figures after them right."""
    from rich.table import Table

    table = Table(box=None, pad_edge=False)
    for number, heading in enumerate(headings):
        justify: Any = "left" if number < text_columns else "right"
        table.add_column(printable(heading), justify=justify, overflow="fold")
    for row in rows:
        table.add_row(*map(printable, row))
    console = _console()
    if not console.is_terminal:
        console.width = LOG_WIDTH
    if console.measure(table, options=console.options.update_width(LOG_WIDTH)).maximum > console.width:
        # The figures' headings and gaps give way first, so that each row's name keeps to its line.
        for column in table.columns[text_columns:]:
            heading = str(column.header)
            widest = max(len(str(text)) for text in (*column.cells, *heading.split()))
            column.header, table.collapse_padding = fill(heading, widest), True
    console.print(table)


@contextmanager
def progress_bar(label: str, quiet: bool) -> Iterator[Progress | None]:
    """On standard error: a bar in a terminal, and in a log a line now and then."""
    import rich.progress

    from ensemble.core.jit import on_first_compilation

    console = _console(stderr=True)
    with on_first_compilation(lambda: None if quiet else console.print(COMPILING, soft_wrap=True)):
        if quiet or not console.is_interactive:
            yield None if quiet else _progress_lines(label)
            return
        with rich.progress.Progress(console=console, transient=True, refresh_per_second=4) as bar:
            task = bar.add_task(label, total=None)
            yield lambda done, total: bar.update(task, completed=done, total=total)


def _progress_lines(label: str) -> Progress:
    started = last = monotonic()

    def tell(done: int, total: int) -> None:
        nonlocal last
        if (now := monotonic()) - last >= SECONDS_BETWEEN_LINES:
            last = now
            say(f"{label}: {done / max(total, done, 1):.0%} after {now - started:,.0f} s", stderr=True)

    return tell


def _console(stderr: bool = False) -> Any:
    from rich.console import Console

    return Console(stderr=stderr, markup=False, emoji=False, highlight=False)
