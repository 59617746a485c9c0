"""What the real account holds, as the user or the broker states it."""

import csv
import math
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from ensemble.core.errors import EnsembleError, suggest
from ensemble.core.text import listed
from ensemble.study.config import StudyConfig

Holdings = str | Path | Mapping[str, float]
MOST_BYTES = 1_000_000
GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}(,\d{3})+(\.\d*)?")


def read_holdings(given: Holdings, config: StudyConfig) -> dict[str, float]:
    """The shares or contracts held of every traded market, from a mapping or a CSV file.

    A market goes by its name or its ticker. None may be left out: in a file that was cut short, that would
    buy its whole position again.
    """
    is_file = isinstance(given, str | Path)
    origin = str(given) if is_file else "holdings"
    markets = config.sections.markets
    names = {markets[name].ticker or name: name for name in config.plans} | {
        name: name for name in config.plans
    }
    held: dict[str, float] = {}
    for key, amount in _rows(Path(given)) if isinstance(given, str | Path) else dict(given).items():
        # Our own CSV files put a quote before a name that looks like a formula.
        if (name := names.get(str(key)) or names.get(str(key).removeprefix("'"))) is None:
            raise EnsembleError(f"{origin}: the study does not trade '{key}'. {suggest(key, names)}")
        if name in held:
            raise EnsembleError(f"{origin}: '{name}' is listed twice. Give its net holding once.")
        held[name] = _whole_lots(amount, config.plans[name].execution.lot or 1, f"{origin}: '{name}'")
    if missing := [name for name in config.plans if name not in held]:
        raise EnsembleError(
            f"{origin}: there is no holding for {listed(missing)}. Write 0 where none is held."
        )
    return held


def _whole_lots(amount: Any, lot: float, origin: str) -> float:
    try:
        units = math.nan if isinstance(amount, bool) else float(amount)
    except (TypeError, ValueError):
        units = math.nan
    if not abs(units) < 1e15:
        raise EnsembleError(
            f"{origin} holds '{amount}', which is no number. Write it as 120, or -120 if short."
        )
    if abs(units / lot - round(units / lot)) > 1e-6:
        raise EnsembleError(
            f"{origin} holds {amount}, but is traded in lots of {lot:g}. Leave out the odd part."
        )
    return units


def _rows(path: Path) -> Iterator[tuple[str, str]]:
    try:
        with path.open("rb") as file:
            content = file.read(MOST_BYTES + 1)
        if len(content) > MOST_BYTES:
            raise EnsembleError(
                f"{path}: it is past the limit of {MOST_BYTES:,} bytes for a file of holdings."
            )
        text = content.decode("utf-16" if content[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig")
        lines = text.strip().splitlines() or [""]
        separator = max(",;\t", key=lines[0].count)
        headings, *rows = ([cell.strip() for cell in row] for row in csv.reader(lines, delimiter=separator))
    except OSError as error:
        raise EnsembleError(f"{path}: cannot be read ({error.strerror}).") from error
    except (UnicodeError, csv.Error) as error:
        raise EnsembleError(f"{path}: it is not CSV text in UTF-8. Save it as that.") from error
    headings = [heading.lower() for heading in headings]
    if not {"market", "holding"} <= set(headings):
        raise EnsembleError(f"{path}: its first line must name the columns `market` and `holding`.")
    for row in filter(any, rows):
        if len(row) != len(headings):
            raise EnsembleError(
                f"{path}: the row of '{row[0]}' does not have {len(headings)} cells, as the first has."
            )
        amount = row[headings.index("holding")]
        if separator == ";" and re.search(r"[.,]\d{3}$", amount) and not re.match(r"-?0", amount):
            raise EnsembleError(
                f"{path}: {amount} could be thousands or a fraction. Write it with no separator."
            )
        if separator == ";":
            amount = amount.replace(",", ".")
        yield row[headings.index("market")], amount.replace(",", "") if GROUPED.fullmatch(amount) else amount
