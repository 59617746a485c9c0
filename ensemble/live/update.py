"""Adding rows for new bars to those that were published."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

import pandas as pd

from ensemble.core.errors import EnsembleError
from ensemble.core.window import show_date
from ensemble.data.quality import DataQuality
from ensemble.data.readers import load
from ensemble.engine.walk import Walk
from ensemble.live.continued import Continued
from ensemble.live.revisions import Reconciled, Revision, reconcile
from ensemble.runtime.runner import Runtime
from ensemble.store.access import has_results, writing
from ensemble.store.folder import Drafts, Folder
from ensemble.store.identity import METHOD
from ensemble.store.published import Published, draft_exports
from ensemble.study.prices import Prices
from ensemble.study.result import Result
from ensemble.study.saved_study import as_saved, identity_of
from ensemble.study.saving import FILES, draft, prepare
from ensemble.study.study import Study
from ensemble.trading.orders import Order

SMALLEST_SPLIT = 1.18
"""A rescaling by less than this is taken for a dividend, which leaves the number of shares alone."""
MOST_CHANGES = 12
NEW_METHOD = (
    "This version of expert-ensemble decides and trades by another method than the one that published these "
    "rows. They stand. New rows follow the new method, with the settings and the parts that the folder saved."
)
DATE = re.compile(r"\d{4}-\d\d-\d\d(?: \d\d:\d\d:\d\d)?")


@dataclass(frozen=True, eq=False, repr=False)
class Update:
    """What an update did."""

    signals: pd.DataFrame
    """All published rows, as in signals.csv."""
    added: pd.DataFrame
    """Those that this update added."""
    orders: list[Order]
    """The next order for each market. For one with no added row, it is the order published before."""
    held_back: Mapping[str, str]
    """For each market whose bar has not arrived, the first date that waits for it."""
    revisions: list[Revision]
    notes: list[str]

    def __repr__(self) -> str:
        waits = [f"Rows from {date} on wait for a bar of '{name}'." for name, date in self.held_back.items()]
        revised = [revision.sentence for revision in self.revisions]
        return "\n".join(
            [f"Rows added: {len(self.added)}.", *waits, *revised, *self.notes, *map(str, self.orders)]
        )


def update(study: Study, path: Path, accept_stale: bool, runtime: Runtime) -> Update:
    """Add rows for the study's new bars to those published in the folder at `path`."""
    if not has_results(path):
        raise EnsembleError(f"{path} has no results to update. Start with `ensemble run`, into that folder.")
    # Prices are read under the lock, or a command that waited could bring older ones than were published.
    with writing(path) as folder, Drafts(folder) as drafts:
        study, published = carried_on(study, folder)
        config, record = study.config, published.record
        markets = {
            name: reconcile(load(name, entry), published.bars[name], traded=name in config.plans)
            for name, entry in config.sections.markets.items()
        }
        arrived = Prices.of(config, {name: market.reading for name, market in markets.items()})
        prices, held_back = (arrived, {}) if accept_stale else _hold_back(arrived, published)
        revisions = [revision for market in markets.values() for revision in market.revisions]
        revisions += _late_bars(arrived, published)
        orders, notes = (
            [Order(**order) for order in record.orders],
            [NEW_METHOD] * (record.reported_method < METHOD),
        )
        grown = any(one.markets.index[-1] > _last(published, name) for name, one in prices.aligned.items())
        if grown or not all((path / name).exists() for name in FILES):
            walks, qualities = study.walk(prices, path, runtime), arrived.qualities()
            notes += _suspect_new_bars(qualities, arrived, published)
            if record.method == METHOD and not revisions and all(m.untouched for m in markets.values()):
                notes += _unrepeated(walks, published)
            held = {o.market: _held(o, markets[o.market], published.rows[o.market], notes) for o in orders}
            outcome = Continued.of(published, walks, qualities, held)
            result, record = draft(drafts, Result(config, prices, outcome), record)
            orders, record.orders = result.orders, [asdict(order) for order in result.orders]
            record.live, record.method = record.live or grown, METHOD if grown else record.method
        else:
            record = draft_exports(drafts, record)
        record.reported_method = METHOD
        signals = Published(record, drafts.path_of).signals
        drafts.commit(record)
    is_new = signals["date"] > signals["market"].map(
        {name: _last(published, name) for name in record.markets}
    )
    return Update(signals, signals[is_new].reset_index(drop=True), orders, held_back, revisions, notes)


def carried_on(study: Study, folder: Folder) -> tuple[Study, Published]:
    """The study as the folder saved it, and its published rows. It refuses if the user has changed it."""
    record = Published.of(folder).record
    config, changes = as_saved(study.config, record.identity)
    if changes:
        listed = "".join(f"\n  {change}" for change in changes[:MOST_CHANGES])
        more = f"\n  and {len(changes) - MOST_CHANGES:,} more" * (len(changes) > MOST_CHANGES)
        raise EnsembleError(
            f"the study has changed since the rows in {folder.path} were published:{listed}{more}\n"
            f"It was as in {folder.path / record.study}. Undo the change, or use `ensemble run`, which keeps "
            "a copy of any published rows that it replaces."
        )
    prepare(study.config, folder)
    for name in (*record.parts["signals"], *record.parts["prices"]):
        if not folder.is_ours(name):
            raise EnsembleError(
                f"{folder.path / name} is missing or was changed, so what was published is not known. "
                "Restore it, or start afresh with `ensemble run`."
            )
    stated = record.identity.stated
    # Format 1 did not say what the user had stated, and the saved study states everything.
    if record.identity.format_1 and study.config.folder.resolve() != folder.path.resolve():
        stated = identity_of(study.config).stated
    identity = identity_of(config).model_copy(update={"stated": stated})
    return Study.of(config), Published(record.model_copy(update={"identity": identity}), folder.path.joinpath)


def _last(published: Published, market: str) -> pd.Timestamp:
    return pd.DatetimeIndex(published.rows[market].index)[-1]


def _hold_back(prices: Prices, published: Published) -> tuple[Prices, dict[str, str]]:
    """Markets in a portfolio size each other, so a date that waits for one bar waits for all of them."""
    if not (awaited := prices.awaited()):
        return prices, {}
    bars, waiting = {}, []
    for name, aligned in prices.aligned.items():
        dates = aligned.markets.index
        waits = (dates >= min(awaited.values())) & (dates > _last(published, name))
        bars[name] = len(dates) - int(waits.sum())
        waiting += dates[bars[name] :][:1].tolist()
    if not waiting:
        return prices, {}
    return prices.cut(bars), {name: show_date(max(date, min(waiting))) for name, date in awaited.items()}


def _late_bars(prices: Prices, published: Published) -> Iterator[Revision]:
    """Bars that came after a row was published without them."""
    last = published.signals["date"].iloc[-1]
    for name, reading in prices.readings.items():
        old = published.bars[name]
        fresh = reading.bars.index[reading.bars.index > old.index[-1]] if len(old) else reading.bars.index
        if name in published.record.awaited and len(fresh) and show_date(fresh[0])[:10] <= show_date(last):
            date = show_date(fresh[0])
            sentence = (
                f"The bar of '{name}' for {date} came after rows were published without it. "
                "They stand, and new rows use it."
            )
            yield Revision(name, date, sentence)


def _suspect_new_bars(
    qualities: Sequence[DataQuality], prices: Prices, published: Published
) -> Iterator[str]:
    """What looks wrong after the last published row, such as a split that the vendor has yet to adjust."""
    last, awaited = show_date(published.signals["date"].iloc[-1]), prices.awaited()
    for survey in qualities:
        # An awaited market's first warning says only that, and so does the row that is held back.
        for warning in survey.warnings[survey.name in awaited :]:
            if any(date > last for date in DATE.findall(warning)):
                yield f"Check the new bars of '{survey.name}' before trading. {warning}"


def _unrepeated(walks: Mapping[str, Walk], published: Published) -> Iterator[str]:
    """The last published score came from these very prices, so it tests code that we cannot watch."""
    for name, walk in walks.items():
        then, now = published.rows[name]["score"].iloc[-1], walk.score[_last(published, name)]
        if abs(now - then) > 1e-6 and not published.record.awaited:
            yield (
                f"On the same prices, the score of '{name}' for {show_date(_last(published, name))} is now "
                f"{now:.4f}, not the published {then:.4f}. A library, or something that your code reads, has "
                "changed. Published rows stand; `ensemble run` shows the study as it is now."
            )


def _held(order: Order, market: Reconciled, rows: pd.DataFrame, notes: list[str]) -> float:
    """What the last published order left, in today's shares."""
    factor = market.adjustment.factor
    if order.unit != "share" or not order.holding or 1 / SMALLEST_SPLIT < factor < SMALLEST_SPLIT:
        return order.holding
    # Shares were counted when the position last changed. If the vendor was late, that was after the split.
    if rows.index[rows["position"].diff() != 0][-1] in market.corrected:
        return order.holding
    held = round(order.holding / factor)
    notes.append(
        f"Old prices of '{order.market}' were rescaled by {factor:.4g}, which is taken for a split: "
        f"the order counts your {abs(order.holding):,} shares as {abs(held):,}."
    )
    return held
