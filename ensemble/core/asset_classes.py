"""The usual asset classes: how people spell them, and which the textbooks say lead which.

A market's `asset_class` is free text. Its *name* decides which markets are peers, and its *kind* decides what
is believed of them. So `grains` and `softs` are two classes, and both are of the kind `agriculture`.
"""

import re
from collections.abc import Mapping
from functools import lru_cache
from typing import NamedTuple

from ensemble.core.markets import Relation


class Spellings(NamedTuple):
    """Words in the singular, each list parted by commas."""

    whole: str
    """Other names for the whole class."""
    parts: str
    """Words that mark a class of this kind."""


USUAL_CLASSES = {
    # Where a name has the words of two kinds, the earlier wins: energy stocks are equities.
    "volatility": Spellings("vol", "vix"),
    "equity": Spellings("stock, share, equity index, stock index", "reit, sector"),
    "bond": Spellings("fixed income, rate, interest rate", "treasury, gilt, bund, stir, credit, govt"),
    "currency": Spellings("fx, forex, foreign exchange", ""),
    "energy": Spellings("oil gas, oilgas", "oil, gas, crude, petroleum"),
    "metal": Spellings("", "gold, silver, copper, precious"),
    "agriculture": Spellings("ag, agri, agricultural", "grain, soft, meat, livestock, oilseed"),
    "commodity": Spellings("", ""),
}
RATES_OF_EXCHANGE = re.compile(r"\b(exchange|fx|forex|currency|cross) rate\b")
"""These are no interest rates."""

COMMODITIES = ("energy", "metal", "agriculture", "commodity")
TEXTBOOK: Mapping[str, Mapping[str, Relation]] = {
    "bond": {"equity": "positive"},
    "equity": {"bond": "negative"},
    "energy": {"bond": "negative", "equity": "negative"},
    "metal": {"bond": "negative"},
    "agriculture": {"bond": "negative"},
    "commodity": {"bond": "negative"},
    "currency": dict.fromkeys(COMMODITIES, "positive"),
}
"""How each kind leads others (Murphy, 1991). Currencies are in dollars, so they rise as the dollar falls."""


@lru_cache(maxsize=4096)
def class_name(asset_class: str | None) -> str:
    """The one name for all spellings of a class. It is empty for a market that has none.

    >>> class_name("Equities"), class_name("Fixed-Income"), class_name("Precious Metals"), class_name(None)
    ('equity', 'bond', 'precious_metals', '')
    """
    stated = (asset_class or "").strip().casefold()
    words = _singular_words(stated)
    for kind, spellings in USUAL_CLASSES.items():
        if words == kind or words in _listed(spellings.whole):
            return kind
    return re.sub(r"[\s_]+", "_", stated)


@lru_cache(maxsize=4096)
def class_kind(asset_class: str | None) -> str | None:
    """Which of the usual classes it is, or is a part of. None for any other.

    >>> class_kind("livestock"), class_kind("Energy stocks"), class_kind("crypto")
    ('agriculture', 'equity', None)
    """
    words = RATES_OF_EXCHANGE.sub("currency", _singular_words(asset_class or ""))
    for kind, spellings in USUAL_CLASSES.items():
        marks = [kind, *_listed(spellings.whole), *_listed(spellings.parts)]
        if any(f" {mark} " in f" {words} " for mark in marks):
            return kind
    return None


def class_reading(asset_class: str | None) -> str:
    """How it is understood, in words that follow "is read".

    >>> class_reading("Stocks"), class_reading("grains")
    ('as equity', 'as a class of its own, of the kind agriculture')
    """
    kind = class_kind(asset_class)
    if kind is None:
        return "as a class of its own, of no kind that the textbook knows"
    return f"as {kind}" if kind == class_name(asset_class) else f"as a class of its own, of the kind {kind}"


def is_in_class(asset_class: str | None, wanted: str) -> bool:
    """Whether a market of this class is in the `wanted` one, or in a part of it.

    >>> is_in_class("US stocks", "equities"), is_in_class("US stocks", "asian stocks")
    (True, False)
    """
    return class_name(wanted) in (class_name(asset_class), class_kind(asset_class))


def textbook_relation(leader: str, follower: str) -> Relation:
    """How the textbooks say that one class leads another.

    >>> textbook_relation("grains", "treasuries"), textbook_relation("bond", "metal")
    ('negative', 'unknown')
    """
    followers = TEXTBOOK.get(class_kind(leader) or "", {})
    return followers.get(class_kind(follower) or "", "unknown")


def _singular_words(text: str) -> str:
    """Its words in lower case and in the singular, parted by spaces."""
    words = []
    for word in re.findall(r"[^\W_]+", text.casefold()):
        if word in ("indices", "indexes"):
            word = "index"
        elif word not in ("gas", "oilgas", "precious", "cross"):
            word = re.sub("ies$", "y", word).removesuffix("s")
        words.append(word)
    return " ".join(words)


def _listed(spellings: str) -> list[str]:
    return spellings.split(", ") if spellings else []
