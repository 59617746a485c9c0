"""Writing a result into its output folder."""

import json
from collections.abc import Mapping
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from pydantic_core import to_json

from ensemble.report.structure import structure
from ensemble.store.folder import FORMAT, Drafts, Manifest, claim, locked, read_manifest
from ensemble.store.tables import Rows, as_csv, header
from ensemble.study.config import StudyConfig
from ensemble.study.published import PRICES, SIGNALS, Published, keep_replaced, price_arrays, prune_replaced
from ensemble.study.records import with_records
from ensemble.study.saved_study import frame_files, study_name, study_texts
from ensemble.study.tries import Variant

if TYPE_CHECKING:
    from ensemble.study.result import Result

CACHE = "cache/fits.sqlite"
OUTPUTS, DECISIONS = "outputs.csv", "decisions.csv"
RESULTS = (
    *(f"{table}.csv" for table in ("signals", "decisions", "outputs", "returns", "trades")),
    *("summary.json", "hierarchy.json", "report.html", SIGNALS, PRICES),
)


def prepare(config: StudyConfig, folder: Path) -> Manifest:
    """Refuse, before any work is done, a folder that the results could not go into. Hold the lock."""
    manifest = read_manifest(folder)
    names = [*RESULTS, study_name(config, folder, manifest), *frame_files(config).values()]
    claim(folder, names, manifest)
    return manifest


def save(result: "Result", folder: Path, published: Published | None = None) -> "Result":
    """Write every file or none, and give the result as it was saved. `published` rows are carried over."""
    config, prices = result.config, result.prices
    with locked(folder):
        old = published.manifest if published else prepare(config, folder)
        name, variant = study_name(config, folder, old), Variant.of(config, prices)
        with Drafts(folder) as drafts:
            # The largest files go first, to be written while the rest are worked out.
            sections = _draft_explanations(drafts, result, published)
            copy = _draft_tables(drafts, result, old)
            result = replace(result, outcome=with_records(result.outcome, config, variant, prices, folder))
            saved, shown = study_texts(config, folder)
            drafts.write(name, saved)
            draft_verdict(drafts, result, shown)
            drafts.finish()
            new = Manifest(
                format=FORMAT,
                fingerprint=variant.fingerprint,
                study=name,
                sections=sections,
                orders=[asdict(order) for order in result.orders],
                awaited=list(prices.awaited()),
                live=bool(published) or (old.live and not copy),
            )
            drafts.commit(old, new)
        prune_replaced(folder, read_manifest(folder))
    return replace(result, replaced=folder / copy) if copy else result


def draft_verdict(drafts: Drafts, result: "Result", study_text: str) -> None:
    """The two files that change with the evidence, even while the rows stand."""
    from ensemble.report.page import render

    drafts.write("summary.json", _as_json({"format": FORMAT} | result.summary, indent=2))
    title = ", ".join(result.outcome.walks)
    drafts.write("report.html", render(result.outcome, study_text, title, result.summary))


def _as_json(value: Any, indent: int | None = None) -> bytes:
    """Strict JSON, in which a figure that is not a number is null."""

    def plain(other: Any) -> Any:
        return other.tolist() if hasattr(other, "tolist") else str(other)

    return to_json(value, indent=indent, inf_nan_mode="null", fallback=plain)


def _draft_tables(drafts: Drafts, result: "Result", old: Manifest) -> str | None:
    """Those that are written afresh each time. Gives the name of a copy, if published rows change."""
    signals = as_csv(result.signals)
    drafts.write("signals.csv", signals)
    drafts.write(SIGNALS, signals)
    drafts.write("returns.csv", as_csv(result.returns))
    drafts.write("trades.csv", as_csv(result.trades))
    drafts.fill(PRICES, partial(np.savez, **price_arrays(result.prices)))
    for market, name in frame_files(result.config).items():
        drafts.write(name, as_csv(result.prices.readings[market].bars.reset_index()))
    return keep_replaced(drafts, old, signals)


def _draft_explanations(
    drafts: Drafts, result: "Result", published: Published | None
) -> dict[str, list[int]]:
    """What explains a published row stands as the row does, even if today's prices would give another."""
    rows = {market: published.rows(market) for market in result.outcome.walks} if published else {}
    bounds = published.manifest.sections if published else {}
    shown = {market: len(own) for market, own in rows.items()}
    sections = {OUTPUTS: _draft_by_market(drafts, OUTPUTS, result.outputs_by_market(), shown, bounds)}

    decisions = result.decisions_by_market()
    windows = {market: int(own["window"].iloc[-1]) + 1 for market, own in rows.items()}
    decided = {market: int((decisions[market]["window"] < count).sum()) for market, count in windows.items()}
    sections[DECISIONS] = _draft_by_market(drafts, DECISIONS, decisions, decided, bounds)

    hierarchy, earlier = structure(result.outcome), drafts.folder / "hierarchy.json"
    if published and earlier.exists():
        for market, old in json.loads(earlier.read_bytes())["markets"].items():
            hierarchy["markets"][market]["windows"][: windows[market]] = old["windows"]
    drafts.write("hierarchy.json", _as_json(hierarchy))
    return sections


def _draft_by_market(
    drafts: Drafts,
    name: str,
    tables: Mapping[str, pd.DataFrame],
    standing: Mapping[str, int],
    sections: Mapping[str, list[int]],
) -> list[int]:
    """One market after another. The old file's bytes take the place of each one's `standing` rows.

    The list of the bytes at which they begin and end is complete once the drafts have finished.
    """
    names = list(dict.fromkeys(column for table in tables.values() for column in table.columns))
    earlier, ends = drafts.folder / name, list[int]()
    bounds = sections.get(name) if earlier.exists() else None
    fresh = [Rows(table, names, standing[market] if bounds else 0) for market, table in tables.items()]

    def write(file: IO[bytes]) -> None:
        ends.append(file.write(header(names)))
        for number, rows in enumerate(fresh):
            if bounds:
                with earlier.open("rb") as old:
                    old.seek(bounds[number])
                    file.write(old.read(bounds[number + 1] - bounds[number]))
            rows.write(file)
            ends.append(file.tell())

    drafts.fill(name, write)
    return ends
