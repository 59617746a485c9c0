"""The study that an update goes on with."""

from typing import NamedTuple

from ensemble.core.errors import EnsembleError
from ensemble.live.request import PLUGINS
from ensemble.store.folder import Folder, Publication
from ensemble.store.identity import METHOD
from ensemble.store.published import Published
from ensemble.study.config import StudyConfig
from ensemble.study.saved_study import as_saved, identity_of
from ensemble.study.saving import prepare

MOST_CHANGES = 12
FIXED_CAPITAL = (
    "This account goes on with fixed capital, as it began, so losses do not make its positions smaller. "
    "To size them on equity, state `compounding: half` and use --change."
)
NEW_METHOD = (
    "This version of expert-ensemble decides and trades by another method than the one that published these "
    "rows. They stand. New rows follow the new method, with the settings and the parts that the folder saved."
)


class CarriedOn(NamedTuple):
    """What an update goes on with."""

    config: StudyConfig
    record: Publication
    notes: list[str]
    differences: list[str]
    """What a change of study changes. It is empty where there is none."""


def carried_on(given: StudyConfig, folder: Folder, same_plugins: bool, may_change: bool) -> CarriedOn:
    """The study as the folder saved it, or the `given` one if it differs and `may_change`.

    With `same_plugins` the user vouches for plug-ins that format 1 knew only by their exact text.
    """
    record = Published.of(folder).record
    now = identity_of(given)
    saved, timed = record.identity.with_facts_of(now, with_delay=record.method < METHOD)
    if same_plugins and saved.format_1:
        saved.format_1, saved.code = None, now.code
    config, changes = as_saved(given, saved)
    if changes and may_change:
        # The study is taken as it is written, so a default that has moved since is a change too.
        moved = saved.model_copy(update={"stated": saved.settings}).changed_settings(now)
        changes = list(dict.fromkeys([*changes, *(str(one) for one in moved if one.old is not None)]))
        config = given
    elif changes:
        lines = changes[:MOST_CHANGES]
        if len(changes) > MOST_CHANGES:
            lines.append(f"and {len(changes) - MOST_CHANGES:,} more")
        if any(change.startswith("execution.capital ") for change in changes):
            lines.append("(for a deposit or a withdrawal, leave the study as it was and use --capital)")
        if saved.format_1 and saved.changed_code(now):
            lines.append(f"(if the code does just what it did, say so with --accept {PLUGINS})")
        listed = "".join(f"\n  {line}" for line in lines)
        raise EnsembleError(
            f"the study has changed since the rows in {folder.path} were published:{listed}\n"
            f"It was as in {folder.path / record.study}. Undo the change, or go on under the new study with "
            "--change. Add --dry-run to see its orders first."
        )
    prepare(given, folder)
    for name in (*record.parts["signals"], *record.parts["prices"]):
        if not folder.is_ours(name):
            raise EnsembleError(
                f"{folder.path / name} is missing or was changed, so what was published is not known. "
                "Restore it, or start afresh with `ensemble run`."
            )
    stated = record.identity.stated
    # Format 1 did not say what the user had stated, and the saved study states everything.
    if changes or (record.identity.format_1 and given.folder.resolve() != folder.origin.resolve()):
        stated = now.stated
    identity = (now if config is given else identity_of(config)).model_copy(update={"stated": stated})
    notes = [NEW_METHOD] if record.reported_method < METHOD else []
    if notes and config.sections.execution.compounding != given.sections.execution.compounding:
        notes.append(FIXED_CAPITAL)
    notes += [f"{change}. New rows follow it, and published rows stand." for change in timed]
    if may_change and not changes:
        notes.append("The study is as it was, so there is nothing to change.")
    record = record.model_copy(update={"identity": identity, "reported_method": METHOD})
    return CarriedOn(config, record, notes, changes)
