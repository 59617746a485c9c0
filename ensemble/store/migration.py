"""Bringing a folder into today's format: from format 1 or 2, or after a copy of its manifest was damaged.

Format 1, which version 0.1.0 wrote, kept its rows in CSV files. They become today's tables in one save.
Format 2, of version 0.2.0, has its manifest converted as it is read. Its tables are read as they are.
"""

import io
import json
import shutil
from collections.abc import Collection, Iterator
from contextlib import suppress
from copy import deepcopy
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from ruamel.yaml import YAML

from ensemble.core.errors import EnsembleError
from ensemble.core.files import writing_to
from ensemble.store.folder import (
    DAMAGE,
    FORMAT_1_SIGNALS,
    MANIFEST,
    Drafts,
    Folder,
    Manifest,
    Publication,
    digest_of,
    read_json,
    unused_name,
)
from ensemble.store.identity import Identity, Settings
from ensemble.store.packing import Piece, packed
from ensemble.store.parts import append, as_arrow
from ensemble.store.prices import draft_bars
from ensemble.store.tables import as_json, read_table
from ensemble.store.tries import ABLATION, PERMUTATION, Try, try_files

SIGNALS, PRICES = FORMAT_1_SIGNALS, "published/prices.npz"
MARKS = {
    PERMUTATION: b'"variant": {\n  "fingerprint"',
    ABLATION: b'"variant": {\n  "fingerprint"',
    "compare.html": b"<title>Runs compared</title>",
    "sweep.html": b"<title>In-sample sweep",
    "sweep.csv": b"sharpe,detrended_sharpe",
}
"""Files that format 1 left out of its manifest, and knew by these words."""
DEFAULTS = {
    **{"seed": 0, "train": 1000, "test": 63, "expanding": False, "horizon": 1},
    **{"relation": "unknown", "prices": "percent", "fill": "next_open", "sizing": "proportional"},
    **{"buffer": 0.05, "capital": 100_000, "target_volatility": 0.1, "max_exposure": 2, "long_only": False},
}
"""Format 1 wrote out every setting. One with another value than this must have been stated."""
PLAIN_SECTIONS = ("markets", "trade", "seed", "walk_forward", "target", "execution")
CELLS_AT_ONCE = 4_000_000


def with_manifest_mended(path: Path, copy: Manifest) -> Folder:
    """The folder, with its manifest written again from whichever copy is sound."""
    folder = Folder(path, copy)
    _set_aside(path, [MANIFEST])
    folder.save({})
    return folder


def from_format_2(manifest: Manifest) -> Manifest:
    """It kept no state of the account. The next update gets that by marking the published holdings."""
    record = manifest.publication
    while record:
        record.identity = _as_it_traded(record.identity)
        record = record.previous
    return Manifest(files=manifest.files, publication=manifest.publication)


def _as_it_traded(identity: Identity) -> Identity:
    """With what formats 1 and 2 took for granted: fixed capital, and that whatever rolls is a future."""
    settings = deepcopy(identity.settings)
    execution, markets, trade = settings["execution"], settings["markets"], settings["trade"]
    execution["compounding"] = "none"
    traded = trade if isinstance(trade, list) else [trade]
    # Beside markets in points, the study's `rolls` were for those alone.
    is_mixed = any(markets[name]["prices"] == "points" for name in traded)
    for name, market in markets.items():
        shared_rolls = execution.get("rolls") if name in traded and not is_mixed else None
        rolls = shared_rolls if market.get("rolls") is None else market["rolls"]
        if rolls and market["prices"] == "percent":
            market["kind"] = "future"
    return identity.model_copy(update={"settings": settings})


def migrated(path: Path, manifest: dict[str, Any]) -> Folder:
    """A folder that has no manifest of today's format. `manifest` is what its manifest.json holds."""
    with writing_to(path):
        files = {name: digest_of(path / name) for name in MARKS if _is_marked(path, name)}
        for record in try_files(path):
            own = [file for file in (record, record.with_suffix(".npz")) if file.is_file()]
            files |= {f"tries/{file.name}": digest_of(file) for file in own}
        if not (path / SIGNALS).is_file() and not (path / "store/signals").is_dir():
            if manifest.get("format") == 1 and isinstance(manifest.get("files"), dict):
                return Folder(path, Manifest(files=files | manifest["files"]))
            folder = Folder(path, Manifest(files=files))
            folder.claim([MANIFEST])
            return folder
        if not _is_whole(manifest):
            raise EnsembleError(
                f"{path / MANIFEST} is missing or damaged, and has no sound copy, so the account that goes "
                "with these results is not known. They are left as they are. Restore that file, or use "
                "`ensemble run` into another folder and give its first update --holdings."
            )
    folder = Folder(path, Manifest(files=files | manifest["files"]))
    with Drafts(folder) as drafts:
        tries = _tries(drafts)
        try:
            publication = _publication(drafts, manifest, tries)
        except (*DAMAGE, EnsembleError):
            # Too little is left to carry on from, and the next run must not be the end of the rest.
            publication = None
            _set_aside(path, ["signals.csv", SIGNALS, MANIFEST])
        drafts.commit(publication)
    return folder


def _is_marked(path: Path, name: str) -> bool:
    return (path / name).is_file() and MARKS[name] in (path / name).read_bytes()


def _is_whole(manifest: dict[str, Any]) -> bool:
    kinds = {"files": dict, "orders": list, "fingerprint": str, "study": str, "awaited": list, "live": bool}
    return manifest.get("format") == 1 and all(isinstance(manifest.get(k), kind) for k, kind in kinds.items())


def _set_aside(path: Path, names: list[str]) -> None:
    """Keep a copy of files that we are about to replace without proof that they are ours."""
    place = path / unused_name(path, "replaced/recovered-{:04}")
    with writing_to(place):
        for name in names:
            if (path / name).is_file():
                (place / name).parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(path / name, place / name)


def _tries(drafts: Drafts) -> dict[int, Try]:
    """Draft each try in today's form. A damaged one is left for `read_tries` to name."""
    ablation, tries = read_json(drafts.folder.path / ABLATION), {}
    for path in try_files(drafts.folder.path):
        with suppress(*DAMAGE):
            fields = json.loads(path.read_bytes())
            variant = fields["variant"]
            if "identity" not in variant:
                if all(ablation.get("variant", {}).get(k) == variant[k] for k in ("fingerprint", "starts")):
                    fields["ablation"] = ablation
                identity = _identity(fields["settings"], variant["fingerprint"])
                # Whether a part's setting was stated is not known, and two tries must not pass for one.
                identity.stated = _stated(identity.settings) | identity.stated
                variant["identity"] = identity
            one = Try(**fields | {"path": path})
            tries[one.number] = one
            drafts.write(f"tries/{path.name}", one.model_dump_json())
    return tries


def _identity(settings: Settings, fingerprint: str) -> Identity:
    """In a portfolio, `market: "*"` stood for the markets said to be related, or else for the next three."""
    markets, trade = settings["markets"], settings["trade"]
    traded, related = trade if isinstance(trade, list) else [trade], {}
    for place, name in enumerate(traded):
        said = []
        for other, entry in markets.items():
            if isinstance(entry["relation"], dict) and len(traded) > 1:
                is_related = name in entry["relation"]
            else:
                is_related = other not in traded or entry["relation"] != "unknown"
            if is_related and other != name:
                said.append(other)
        related[name] = said or [*traded[place + 1 :], *traded[:place]][:3]
    stated = _stated(settings, PLAIN_SECTIONS)
    return Identity(settings=settings, stated=stated, related=related, format_1=fingerprint)


def _stated(settings: Settings, only: Collection[str] | None = None) -> Settings:
    """The keys of all settings, or of those in `only` that are not at their defaults."""
    keys: Settings = {}
    for key, value in settings.items():
        if only is None or (key in only and value != DEFAULTS.get(key)):
            inner = value if isinstance(value, dict) else {}
            keys[key] = _stated(inner, None if only is None else inner)
    return keys


def _publication(drafts: Drafts, manifest: dict[str, Any], tries: dict[int, Try]) -> Publication:
    folder, summary = drafts.folder, read_json(drafts.folder.path / "summary.json")
    fingerprint = manifest["fingerprint"]
    latest = tries.get(summary.get("tries", {}).get("number"))
    alike = (one for one in reversed(tries.values()) if one.variant.identity.format_1 == fingerprint)
    latest = latest or next(alike, None)
    if latest:
        identity = latest.variant.identity
    else:
        settings = json.loads(as_json(YAML(typ="safe").load(folder.path / manifest["study"])))
        identity = _identity(settings, manifest["fingerprint"])
    record = Publication(
        identity=identity,
        markets=list(identity.related),
        study=manifest["study"],
        try_number=latest.number if latest else None,
        orders=manifest["orders"],
        awaited=manifest["awaited"],
        live=manifest["live"],
    )
    stated = _stated(identity.settings, PLAIN_SECTIONS)
    record.identity = _as_it_traded(identity).model_copy(update={"stated": stated})
    record.method = record.reported_method = 1
    for name, pieces in _tables(folder, record).items():
        record.parts[name] = append(drafts, name, [], pieces)
    record.parts["prices"] = draft_bars(drafts, _bars(folder, list(identity.settings["markets"])), {}, [])
    drafts.remove(SIGNALS, PRICES)
    return record


def _tables(folder: Folder, record: Publication) -> dict[str, Any]:
    """Format 1's files as pieces of today's tables. A table that the user changed is left out."""
    if not (folder.is_ours(SIGNALS) and folder.is_ours(PRICES)):
        raise EnsembleError("what was published is not known")
    signals = read_table(folder.path / SIGNALS).assign(holding=np.nan, stopped_on="")
    # Only the last order said how many shares or contracts a position came to.
    last = signals.drop_duplicates("market", keep="last")["market"]
    signals.loc[last.index, "holding"] = last.map(
        {order["market"]: order["holding"] for order in record.orders}
    )
    tables: dict[str, Any] = {}
    if folder.is_ours("hierarchy.json"):
        hierarchies = json.loads((folder.path / "hierarchy.json").read_bytes())["markets"]
        tables["windows"] = [_windows(signals, market, own) for market, own in hierarchies.items()]
    if folder.is_ours("decisions.csv"):
        decisions = read_table(folder.path / "decisions.csv", ("market", "name", "reason"))
        tables["decisions"] = (as_arrow(own) for _, own in decisions.groupby("market", sort=False))
    if folder.is_ours("outputs.csv"):
        path = folder.path / "outputs.csv"
        tables["outputs"] = packed(_outputs(path), slots=_heading(path).count(b",") - 1)
    return tables | {"signals": [as_arrow(signals)]}


def _bars(folder: Folder, markets: list[str]) -> dict[str, pd.DataFrame]:
    bars = {}
    with np.load(folder.path / PRICES) as arrays:
        for number, market in enumerate(markets):
            dates = pd.DatetimeIndex(arrays[f"stamps{number}"], tz="UTC" if arrays["utc"][number] else None)
            bars[market] = pd.DataFrame(arrays[f"bars{number}"], dates, arrays[f"columns{number}"].tolist())
    return bars


def _windows(signals: pd.DataFrame, market: str, hierarchy: dict[str, Any]) -> Any:
    """One market's windows. Its stops, which hierarchy.json also held, are entered in `signals`."""
    rows = signals[signals["market"] == market]
    for stop in reversed(hierarchy.pop("stops")):
        signals.loc[rows.index[slice(*stop["rows"])], "stopped_on"] = stop["date"]
    windows, first = hierarchy.pop("windows"), rows.drop_duplicates("window")
    texts = [as_json({"window": number} | hierarchy | windows[number]).decode() for number in first["window"]]
    return as_arrow(first[["market", "window", "date"]].assign(start=first["date"], hierarchy=texts))


def _heading(path: Path) -> bytes:
    with path.open("rb") as file:
        return next(_records(file))


def _outputs(path: Path) -> Iterator[Piece]:
    """Piece by piece, since a portfolio's file is mostly blanks and may not fit in memory."""
    with path.open("rb") as file:
        lines = _records(file)
        heading = next(lines)
        # The first row keeps every column, so that the export has them in the same order.
        rows, is_first = 1, True
        while text := b"".join(islice(lines, rows)):
            for market, own in read_table(io.BytesIO(heading + text)).groupby("market", sort=False):
                values = own.drop(columns="market").set_index("date")
                values = values if is_first else values.dropna(axis=1, how="all")
                yield Piece(
                    str(market), pd.DatetimeIndex(values.index), values.columns, values.to_numpy(float)
                )
            rows, is_first = max(CELLS_AT_ONCE // heading.count(b","), 1), False


def _records(lines: Iterator[bytes]) -> Iterator[bytes]:
    """A CSV file's rows, in which a quoted name may hold a line break."""
    record = b""
    for line in lines:
        record += line
        if record.count(b'"') % 2 == 0:
            yield record
            record = b""
