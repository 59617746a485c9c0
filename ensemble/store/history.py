"""What a save leaves behind: copies of rows that it replaces, and the way back from an update."""

import json
import re
from collections.abc import Collection

from ensemble.core.errors import EnsembleError
from ensemble.core.files import writing_to
from ensemble.store.folder import Drafts, Folder, Publication
from ensemble.store.parts import PART
from ensemble.store.published import EXPORTS, Published, draft_exports
from ensemble.store.tables import as_csv

COPY = re.compile(r"replaced/signals-(?P<last>[\d-]+)-(?P<number>\d+)(?P<live>-live)?\.csv")
EXPERIMENTS_KEPT = 10
PREVIOUS, UNDELIVERED = "store/previous/", "store/undelivered.json"


def keep_replaced(drafts: Drafts, always: bool = False) -> str | None:
    """Draft a copy of the published signals unless the drafted ones have them all, and give its name.

    Live orders are copied in any case, since nothing else records them.
    """
    folder, record = drafts.folder, drafts.folder.manifest.publication
    if not record:
        return None
    last = max(order["date"] for order in record.orders)[:10]
    present = (re.search(r"-(\d+)(-live)?$", path.stem) for path in (folder.path / "replaced").glob("*.csv"))
    suffix = f"{last}-{1 + max((int(found[1]) for found in present if found), default=0):04}"
    if folder.is_ours("orders.csv") and b",live\n" in (orders := _read(folder, "orders.csv")).replace(
        b'"', b""
    ):
        drafts.write(f"replaced/orders-{suffix}-live.csv", orders)

    if folder.is_ours("signals.csv"):
        old = _read(folder, "signals.csv")
    elif all(map(folder.is_ours, record.parts["signals"])):
        old = as_csv(Published.of(folder).signals)
    else:
        return None
    new = drafts.path_of("signals.csv").read_bytes()
    if not always and (new.startswith(old) or set(old.splitlines()) <= set(new.splitlines())):
        return None
    name = f"replaced/signals-{suffix}{'-live' * record.live}.csv"
    drafts.write(name, old)
    # Of the experiments that ended on one date, the first and the latest few stay.
    copies = map(COPY.fullmatch, [*folder.manifest.files, name])
    experiments = [copy[0] for copy in copies if copy and copy["last"] == last and not copy["live"]]
    for outdated in experiments[1:-EXPERIMENTS_KEPT]:
        drafts.remove(outdated)
    return name


def keep_previous(drafts: Drafts) -> None:
    """Draft copies of the files that the drafts replace, but for those that the tables give again."""
    replaced = [name for name in drafts.written if not PART.fullmatch(name) and name not in EXPORTS.values()]
    for name in _previous_files(drafts.folder):
        drafts.remove(name)
    for name in filter(drafts.folder.is_ours, replaced):
        drafts.write(PREVIOUS + name, _read(drafts.folder, name))


def forget_previous(drafts: Drafts) -> None:
    """Drop the way back, and any order that waits to be delivered."""
    for name in (*_previous_files(drafts.folder), UNDELIVERED):
        drafts.remove(name)


def withdraw_update(folder: Folder) -> tuple[Publication, str | None]:
    """Put the folder back as it was before the last update. Gives that, and the copy of the signals."""
    if not (previous := Published.of(folder).record.previous):
        raise EnsembleError(
            f"{folder.path} has no update to undo. Only the latest one can be, and only once."
        )
    with Drafts(folder) as drafts:
        forget_previous(drafts)
        for name in filter(folder.is_ours, _previous_files(folder)):
            drafts.write(name.removeprefix(PREVIOUS), _read(folder, name))
        record = draft_exports(drafts, previous)
        copy = keep_replaced(drafts, always=True)
        drafts.commit(record)
    return record, copy


def undelivered(folder: Folder) -> set[str]:
    """The ids of the orders that were saved, but that no command has got as far as handing over."""
    if not (folder.path / UNDELIVERED).exists():
        return set()
    if not folder.is_ours(UNDELIVERED):  # The latest orders are offered again, under the same ids.
        return {order["id"] for order in Published.of(folder).record.orders}
    return set(json.loads(_read(folder, UNDELIVERED)))


def await_delivery(drafts: Drafts, ids: Collection[str]) -> None:
    """Save, with the orders, that these have yet to be delivered."""
    drafts.write(UNDELIVERED, json.dumps(sorted(ids)))


def mark_delivered(folder: Folder) -> None:
    """One step that needs no room on the disk: if it fails, the orders are still undelivered."""
    with writing_to(folder.path):
        (folder.path / UNDELIVERED).unlink(missing_ok=True)


def _previous_files(folder: Folder) -> list[str]:
    return [name for name in folder.manifest.files if name.startswith(PREVIOUS)]


def _read(folder: Folder, name: str) -> bytes:
    return (folder.path / name).read_bytes()
