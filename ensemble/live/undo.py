"""Withdrawing the last update."""

from ensemble.core.text import counted
from ensemble.live.reply import Update
from ensemble.store.folder import Folder
from ensemble.store.published import Published, withdraw_update
from ensemble.trading.orders import Order


def undo(folder: Folder, dry_run: bool = False) -> Update:
    """Put the folder back by one update. With `dry_run` the folder is a scratch copy."""
    withdrawn = Published.of(folder)
    rows, orders = len(withdrawn.signals), withdrawn.record.orders
    copy, restored = withdraw_update(folder), Published.of(folder)
    record, signals = restored.record, restored.signals
    withdrawn_rows = counted(rows - len(signals), "row")
    kept = folder.origin / str(copy)
    notes = [f"The last update is withdrawn, with its {withdrawn_rows}. A copy is in {kept}."]
    if dry_run:
        notes = [f"The last update would be withdrawn, with its {withdrawn_rows}."]
    elif any(order["quantity"] and order not in record.orders for order in orders):
        notes.append("Its orders now count as never sent. Cancel them, or give the next update --holdings.")
    if undone := withdrawn.record.changes[len(record.changes) :]:
        notes.append(
            f"That takes back the change of study after {undone[0].after}. Put your study file back "
            f"as it was, which {folder.origin / record.study} {'would then show' if dry_run else 'shows'}."
        )
    if withdrawn.record.fills_until and not dry_run:
        notes.append("Any fills that it was given are withdrawn too. Give them again.")
    orders_before = [Order(**order) for order in record.orders]
    return Update(restored.signals_on_demand(), signals[:0], orders_before, notes=notes)
