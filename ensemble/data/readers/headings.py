"""What vendors call their columns."""

import re
import unicodedata
from functools import lru_cache
from typing import NamedTuple

from ensemble.data.source import Role

# Spaces part the names. A bar parts ranks: with both Close and Last in a file, Close is the close.
NAMES: dict[Role, str] = {
    "date": "date datetime dtyyyymmdd yyyymmdd tradedate tradingdate tradingday observationdate pricedate "
    "datum data fecha dato datetimeutc dateutc exchangedate | timestamp gmttime localtime opentime timeutc "
    "timeopen tsevent zeitstempel | unix epoch unixtime unixtimestamp ts dt asofdate timeperiod "
    "| day month week period",
    "time": "time hhmmss zeit uhrzeit heure hora ora czas tijd",
    "symbol": "symbol ticker tickersymbol tic | instrument code ric isin security asset pair stock | name",
    "open": "open opening first erster eroffnung eroeffnung eroffnungskurs erffnung eroffn otwarcie "
    "ouverture ouv apertura abertura",
    "high": "high highest max hi hoch hochst hochstkurs tageshoch najwyzszy haut plushaut maximo maxima "
    "massimo hoog",
    "low": "low lowest min lo tief tiefst tiefstkurs tagestief najnizszy bas plusbas minimo minima laag",
    "close": "close closing closelast schluss schlusskurs zamkniecie cloture fermeture cierre chiusura "
    "fechamento slot slotkoers | settle settlement last latest lasttrade zuletzt letzter dernier ultimo "
    "| price value nav kurs cours precio prezzo preco koers obsvalue indexvalue",
    "adj_close": "adjclose adjustedclose closeadj closeadjusted adjclosing adjustedclosing "
    "| adjusted adjprice adjlast adjustedlast",
    "volume": "volume stuecke stucke stuck | totalvolume tickvol tickvolume sharestraded "
    "| vol volumen wolumen volumi",
}
LETTERS: dict[str, Role] = {"t": "date", "o": "open", "h": "high", "l": "low", "c": "close", "v": "volume"}
PRICES: tuple[Role, ...] = ("adj_close", "open", "high", "low", "close", "volume")
NO_MARKET = {"prev", "previous", "prior", "next", "change", "chg", "pct", "time", "date", "interest", "adj"}
TOOLTIP = re.compile(r"\s*(Adjusted c|C)lose price adjusted for .*", re.DOTALL)
"""Yahoo's page puts one in the heading itself."""


class Meaning(NamedTuple):
    role: Role
    rank: int
    market: str = ""
    """What else the heading says, as SPY in `SPY.Close`."""


MEANINGS = {
    name: Meaning(role, rank)
    for role, ranks in NAMES.items()
    for rank, names in enumerate(ranks.split("|"))
    for name in names.split()
}


def words(text: str) -> list[str]:
    """The text's words, with no case, accents or punctuation."""
    letters = unicodedata.normalize("NFKD", text.casefold())
    return re.findall(r"[^\W_]+", re.sub("[\u0300-\u036f]", "", letters))


def key(text: str) -> str:
    return "".join(words(text))


@lru_cache(maxsize=65_536)
def meaning(heading: str) -> Meaning | None:
    """What a heading stands for, if it is known.

    >>> meaning("<CLOSE>").role, meaning("Adj. Close*").role, meaning("SPY.Open").market
    ('close', 'adj_close', 'spy')
    """
    heading = TOOLTIP.sub("", heading)
    if "%" in heading or len(heading) > 100:
        return None
    parts = words(re.sub(r"^\s*\d\. ", "", heading))
    parts = [part for part in parts if part not in ("px", "price", "prices")] or parts
    joined = "".join(parts)
    if found := MEANINGS.get(key(heading)) or MEANINGS.get(joined.removesuffix("price")):
        return found
    if NO_MARKET & set(parts) and "adjclose" not in joined:
        return None
    return _with_market(parts) or _with_unit(heading)


def _with_market(parts: list[str]) -> Meaning | None:
    for length in (2, 1):
        for name, rest in ((parts[-length:], parts[:-length]), (parts[:length], parts[length:])):
            found = MEANINGS.get("".join(name))
            if found and found.role in PRICES:
                return found._replace(market="".join(rest))
    return None


def _with_unit(heading: str) -> Meaning | None:
    return MEANINGS.get(key(re.split(r"[(\[]", heading)[0]))


def meanings(headings: list[str]) -> list[Meaning | None]:
    """The same for a whole header, where single letters count only as a full set: C alone is a ticker."""
    keys = [key(heading) for heading in headings]
    letters = {name: Meaning(role, 0) for name, role in LETTERS.items()} if set("ohlc") <= set(keys) else {}
    return [letters.get(name) or meaning(heading) for name, heading in zip(keys, headings, strict=True)]
