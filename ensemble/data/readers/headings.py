"""What vendors call their columns, and the months.

Headings are compared by their `key`, so case, accents and punctuation never matter. To read another vendor's
files, add its headings to `NAMES`.
"""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

from ensemble.data.source import Role

# Spaces part the names. A bar parts ranks: with both Close and Last in a file, Close is the close.
NAMES: dict[Role, str] = {
    "date": "date datetime dtyyyymmdd yyyymmdd tradedate tradingdate tradingday observationdate pricedate "
    "datadate dlycaldt mthcaldt caldt datum data fecha dato datetimeutc dateutc exchangedate tarih дата 日期 "
    "交易日期 交易日 日付 日付け 年月日 日時 날짜 일자 | timestamp gmttime localtime opentime timeutc "
    "timeopen tsevent zeitstempel | unix epoch unixtime unixtimestamp ts dt asofdate timeperiod | day month "
    "week period",
    "time": "time hhmmss zeit uhrzeit heure hora ora czas tijd время 时间 時間 時刻 시간 시각",
    "symbol": "symbol ticker tickersymbol tic permno 代码 股票代码 证券代码 代碼 證券代號 銘柄コード コード "
    "종목코드 | instrument code tscode ric isin security asset pair stock | name 名称 名稱 銘柄名 종목명",
    "open": "open opening first erster eroffnung eroeffnung eroffnungskurs erffnung eroffn otwarcie "
    "ouverture ouv apertura abertura ac\u0131l\u0131s откр открытие 开盘 开盘价 開盤 開盤價 開市 今开 始値 "
    "시가 오픈 | openprc dlyopen prcod",
    "high": "high highest max hi hoch hochst hoechst hochstkurs tageshoch najwyzszy haut plushaut maximo "
    "maxima massimo hoog hoogste yuksek макс максимум 最高 最高价 最高價 高 高値 고가 | askhi dlyhigh prchd",
    "low": "low lowest min lo tief tiefst tiefstkurs tagestief najnizszy bas plusbas minimo minima laag "
    "laagste dusuk мин минимум 最低 最低价 最低價 低 安値 저가 | bidlo dlylow prcld",
    "close": "close closing closelast schluss schlusskurs zamkniecie cloture fermeture cierre chiusura "
    "fechamento slot slotkoers kapan\u0131s закрытие 收盘 收盘价 收盤 收盤價 收市 收市價 終値 종가 | settle "
    "settlement 结算价 結算價 清算値 정산가 prc dlyprc mthprc prccd | last ltp trdprc1 dlyclose latest "
    "lasttrade zuletzt letzter dernier ultimo ostatnio laatste simdi 最新价 현재가 | price value nav kurs "
    "cours precio prezzo preco koers obsvalue indexvalue цена 单位净值 基準価額 기준가",
    "adj_close": "adjclose adjustedclose closeadj closeadjusted adjclosing adjustedclosing adjustmentclose "
    "复权收盘价 复权价 調整後終値 調整済み終値 修正後終値 終値調整値 還原收盤價 수정종가 수정주가 | adjusted "
    "adjprice adjlast adjustedlast",
    "volume": "volume stuecke stucke stuck 成交量 交易量 成交股數 出来高 売買高 거래량 объем | totalvolume "
    "tickvol tickvolume tickqty sharestraded | vol volumen wolumen volumi hac dlyvol mthvol cshtrd",
}
LETTERS: dict[str, Role] = {"t": "date", "o": "open", "h": "high", "l": "low", "c": "close", "v": "volume"}
"""Single letters, as brokers' interfaces send them."""
PRICES: tuple[Role, ...] = ("adj_close", "open", "high", "low", "close", "volume")
SIDES = ("mid", "bid", "ask")
"""Sides of a quote, which are told apart as markets are, the most wanted first."""
SIDE = re.compile(rf"({'|'.join(SIDES)})?(.*?)({'|'.join(SIDES)})?$")
NO_MARKET = {"prev", "previous", "prior", "next", "change", "chg", "pct", "time", "date", "interest", "adj"}
"""Words that make a heading another figure, as in `Prev Close`, and not the price of a market so named."""
NO_MARKET |= {"pre", "前日", "전일", "前", "昨"}
LANGUAGES = "en de fr es pt it nl pl sv da nb fi cs hu ro tr ru id"
"""Whose month names are read, in the order in which they are asked."""
OTHER_MONTHS = {"mrz": 3, "maerz": 3}
"""Spellings of Excel's that the Unicode tables lack."""
TOOLTIP = re.compile(r"\s*(Adjusted c|C)lose price adjusted for .*", re.DOTALL)
"""Yahoo's page puts one in the heading itself."""


class Meaning(NamedTuple):
    """The role that a heading claims for its column. An unknown heading claims none."""

    role: Role | None = None
    rank: int = 0
    """Among several claims to one role, the lowest rank wins."""
    market: str = ""
    """What else the heading says, as `spy` in `SPY.Close` and `bid` in `BidOpen`."""


def words(text: str) -> list[str]:
    """The text's words, with no case, accents or punctuation.

    >>> words("Clôture (EUR)")
    ['cloture', 'eur']
    """
    letters = unicodedata.normalize("NFKD", text.casefold())
    return re.findall(r"[^\W_]+", unicodedata.normalize("NFC", re.sub("[\u0300-\u036f]", "", letters)))


@lru_cache(maxsize=65_536)
def key(text: str) -> str:
    """The same words, run together."""
    return "".join(words(text))


def _by_key(names: dict[Role, str]) -> Iterator[tuple[str, Meaning]]:
    for role, ranks in names.items():
        for rank, equals in enumerate(ranks.split("|")):
            yield from ((key(name), Meaning(role, rank)) for name in equals.split())


MEANINGS = dict(_by_key(NAMES))
"""Every known heading, by its `key`."""


@lru_cache(maxsize=65_536)
def meaning(heading: str) -> Meaning:
    """What a heading stands for: by itself, or else beside a side of a quote, a market or a unit.

    >>> meaning("<CLOSE>").role, meaning("Adj. Close*").role, meaning("SPY.Open").market
    ('close', 'adj_close', 'spy')
    >>> meaning("Prev Close").role is None
    True
    """
    heading = TOOLTIP.sub("", heading)
    if "%" in heading or len(heading) > 100:
        return Meaning()
    parts = words(re.sub(r"^\s*\d\. ", "", heading))
    parts = [part for part in parts if part not in ("px", "price", "prices")] or parts
    joined = "".join(parts)
    if found := MEANINGS.get(key(heading)) or MEANINGS.get(joined.removesuffix("price")):
        return found
    if NO_MARKET & set(parts) and "adjclose" not in joined:
        return Meaning()
    before_unit = re.split(r"[(\[\uff08]", heading)[0]
    return _with_side(joined) or _with_market(parts) or MEANINGS.get(key(before_unit), Meaning())


def _with_side(joined: str) -> Meaning | None:
    """A price of one side of a quote, as in BidOpen, closeAsk, mid.c or a bare Bid."""
    before, name, after = SIDE.findall(joined)[0]
    found = MEANINGS.get(LETTERS.get(name, name or "close"), Meaning())
    if found.role in PRICES and bool(before) != bool(after):
        return found._replace(market=before or after)
    return None


def _with_market(parts: list[str]) -> Meaning | None:
    """A price's name of one word or two, with a market's before or after it."""
    for length in (2, 1):
        for name, rest in ((parts[-length:], parts[:-length]), (parts[:length], parts[length:])):
            found = MEANINGS.get("".join(name), Meaning())
            if found.role in PRICES:
                return found._replace(market="".join(rest))
    return None


def meanings(headings: Sequence[str]) -> list[Meaning]:
    """The same for a whole header, where single letters count only as a full set: C alone is a ticker."""
    if set("ohlc") <= set(map(key, headings)):
        headings = [LETTERS.get(key(heading), heading) for heading in headings]
    return list(map(meaning, headings))


@lru_cache(maxsize=1024)
def month_number(name: str) -> int:
    """The number of the month that has this name, or alone begins with it; -1 if there is none.

    >>> [month_number(name) for name in ("sept", "juill", "out", "jui")]
    [9, 7, 10, -1]
    """
    name = key(name)
    for language in LANGUAGES.split() if len(name) >= 3 else ():
        months = {month for spelt, month in _month_names(language).items() if spelt.startswith(name)}
        if len(months) == 1 or name in _month_names(language):
            return _month_names(language).get(name) or months.pop()
    return OTHER_MONTHS.get(name, -1)


@lru_cache
def _month_names(language: str) -> dict[str, int]:
    """Every spelling of a month in the language, whole or short, with its number."""
    from babel.dates import get_month_names

    months: dict[str, int] = {}
    for context in ("format", "stand-alone"):
        for width in ("wide", "abbreviated"):
            months |= {key(name): month for month, name in get_month_names(width, context, language).items()}
    return months
