"""One refit's decisions and fits as plain data for the cache. What many markets share is stored once."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, TypeVar

import numpy as np

from ensemble.core.arrays import Ints, end_to_end_spans
from ensemble.engine.decision_log import Entry
from ensemble.engine.shares import SharedDetails
from ensemble.hierarchy.block import Fit
from ensemble.hierarchy.decisions import Decisions, Reason, code_of

Value = TypeVar("Value")


def packed_entries(by_log: Mapping[str, Sequence[Entry]]) -> dict[str, Any]:
    """Each log's entries. A pooled block's are in every market's log."""
    entries, places = _distinct([entry for own in by_log.values() for entry in own])
    decisions = Decisions.joined(entry.decisions for entry in entries)
    sentences, reasons = _numbered(decisions.reasons)
    return {
        "logs": {name: len(own) for name, own in by_log.items()},
        "places": places,
        "entries": [[one.level, one.owner, len(one.decisions), one.is_note] for one in entries],
        "names": _numbered(decisions.names),
        "sentences": [[code_of(sentence), str.__str__(sentence)] for sentence in sentences],
        "reasons": reasons,
        "figures": [decisions.statuses, decisions.scores, decisions.weights],
    }


def unpacked_entries(packed: Mapping[str, Any]) -> dict[str, list[Entry]]:
    """The opposite of `packed_entries`."""
    statuses, scores, weights = packed["figures"]
    sentences = [Reason.worded(code, sentence) for code, sentence in packed["sentences"]]
    names, reasons = _taken(*packed["names"]), _taken(sentences, packed["reasons"])
    decisions = Decisions(names, statuses, reasons, scores, weights)
    by_entry = decisions.split(count for _, _, count, _ in packed["entries"])
    entries = []
    for (level, owner, _, is_note), own in zip(packed["entries"], by_entry, strict=True):
        entries.append(Entry(level, owner, own, is_note))
    by_log = _split([entries[place] for place in packed["places"]], packed["logs"].values())
    return dict(zip(packed["logs"], by_log, strict=True))


def packed_fits(fits: Sequence[Fit]) -> dict[str, Any]:
    """One part's fits in many tracks, with their arrays end to end: a few large ones are quicker to store."""
    samples = [[getattr(fit, sample) for fit in fits] for sample in ("test", "training", "validation")]
    wholes, is_used = zip(*(_parts_of(fit.details) for fit in fits), strict=True)
    details, places = _distinct(wholes)
    return {
        "samples": [[np.concatenate(arrays), list(map(len, arrays))] for arrays in samples],
        "details": details,
        "others": [[fit.inputs, fit.failure, *own] for fit, *own in zip(fits, places, is_used, strict=True)],
    }


def unpacked_fits(packed: Mapping[str, Any]) -> Iterator[Fit]:
    """The opposite of `packed_fits`."""
    samples = [_split(values, lengths) for values, lengths in packed["samples"]]
    for test, training, validation, others in zip(*samples, packed["others"], strict=True):
        inputs, failure, place, is_used = others
        whole = packed["details"][place]
        details = whole if is_used is None else SharedDetails(whole, is_used)
        yield Fit(test, training, validation, inputs, details, failure)


def _parts_of(details: Mapping[str, Any]) -> tuple[Mapping[str, Any], Sequence[bool] | None]:
    return (details.whole, details.is_used) if isinstance(details, SharedDetails) else (details, None)


def _distinct(values: Sequence[Value]) -> tuple[list[Value], list[int]]:
    """Each object once, and the place among those of each of the `values`."""
    by_identity = {id(value): value for value in values}
    place_of = {identity: place for place, identity in enumerate(by_identity)}
    return list(by_identity.values()), [place_of[id(value)] for value in values]


def _numbered(texts: Sequence[str]) -> tuple[list[str], Ints]:
    """Each text once, and the place among those of each of the `texts`."""
    place_of = {text: place for place, text in enumerate(dict.fromkeys(texts))}
    return list(place_of), np.fromiter(map(place_of.__getitem__, texts), np.int32, len(texts))


def _taken(values: Sequence[Value], places: Ints) -> list[Value]:
    return list(map(values.__getitem__, places.tolist()))


def _split(values: Any, lengths: Iterable[int]) -> list[Any]:
    return [values[span] for span in end_to_end_spans(lengths)]
