"""A broker's words for the account's markets, and for the side of a holding or a trade."""

import re
from collections.abc import Iterable, Mapping, Sequence

from ensemble.core.arrays import Floats
from ensemble.data.contracts.months import EXPIRING, is_outright, month_in, root_of, show_month
from ensemble.data.readers.headings import words
from ensemble.data.readers.lists import ListRow
from ensemble.data.readers.table import Unreadable
from ensemble.study.config import StudyConfig

SYMBOL_HEADINGS = ("market", "symbol", "ticker", "tickersymbol", "financialinstrument", "instrument")
CONTRACT_HEADINGS = ("contract", "contractmonth", "deliverymonth", "month", "expiry", "expiration")
BUYING = {"buy", "bought", "bot", "b", "long", "l", "cover", "bto", "btc"}
SELLING = {"sell", "sold", "sld", "s", "short", "ss", "sshort", "sto", "stc"}
PLAIN_SALE = re.compile(r"short|(?:sell|sold|sld)(?:[ _]short|[ _]to[ _](?:open|close))?", re.IGNORECASE)


def sign_of(side: str) -> int | None:
    """1 for a broker's word for buying or long, -1 for selling or short, and None for any other.

    >>> [sign_of(side) for side in ("Buy to Cover Short", "YOU SOLD", "Sell Short", "Dividend")]
    [1, -1, -1, None]
    """
    for word in words(side)[:2]:
        if word in BUYING | SELLING:
            return 1 if word in BUYING else -1
    return None


def refuse_unread_side(entries: Sequence[ListRow], quantities: Floats) -> None:
    """Where nothing else marks a sale, a column of sides under an unknown heading would make it a purchase.

    Such a column is not taken for the side either: `Long` and `Short` may be a tax lot's term.
    """
    if (quantities < 0).any() or any(entry.cells["side"] for entry in entries):
        return
    for entry in entries:
        for heading, cell in entry.unread.items():
            if PLAIN_SALE.fullmatch(cell):
                raise Unreadable(
                    f"'{cell}' under '{heading}' may mean that the quantity is negative. If so head that "
                    "column `side`, and otherwise remove it.",
                    entry.line,
                )


def _contract_in(text: str, year: int) -> str | None:
    """The month that a cell or a symbol spells, for a contract of about this year."""
    month = month_in(text, year - 1)
    return None if month is None else show_month(month)


class Symbols:
    """The traded markets by name and by ticker, and those with these `tickers`, which may be dropped."""

    def __init__(
        self, config: StudyConfig, tickers: Mapping[str, str | None], with_months: Iterable[str] = ()
    ) -> None:
        # Later entries win, so a traded market keeps a symbol that a dropped one had too.
        self.exact: dict[str, str] = {}
        for name, ticker in tickers.items():
            if name not in config.plans:
                self.exact |= dict.fromkeys((ticker or name, name), name)
        self.exact |= {plan.execution.terms.ticker or name: name for name, plan in config.plans.items()}
        self.exact |= {name: name for name in config.plans}
        self.with_months = set(with_months)
        """The futures that are held in stated delivery months."""
        self.with_months |= {name for name in config.plans if config.sections.markets[name].contracts}
        self._any_case: dict[str, set[str]] = {}
        for symbol, name in self.exact.items():
            self._any_case.setdefault(symbol.casefold(), set()).add(name)

    def market_of(self, symbol: str) -> str | None:
        """None if it is none of them. A future whose months are known goes by `ZCH24` too."""
        if market := self._named(symbol):
            return market
        future = None
        if expiring := EXPIRING.fullmatch(symbol):
            future = self._named(expiring["root"])
        elif is_outright(symbol):
            future = self._named(root_of(symbol))
        return future if future in self.with_months else None

    def month_of(self, symbol: str, cell: str, year: int) -> str | None:
        """The delivery month, as `2024-03`, that a symbol spells after its market's name, or else the `cell`.

        A day of expiry is refused where the month matters, as crude oil's March expires in February.
        """
        is_bare = self._named(symbol) is not None
        spelt = None if is_bare or EXPIRING.fullmatch(symbol) else _contract_in(symbol, year)
        month = spelt or _contract_in(cell, year)
        if not month and (cell or not is_bare) and self.market_of(symbol) in self.with_months:
            raise Unreadable(
                f"'{cell or symbol}' gives no delivery month, and a day of expiry is none. Write the month, "
                "as 2024-03, in a column `contract`."
            )
        return month

    def _named(self, symbol: str) -> str | None:
        # Our own CSV files put a quote before a name that looks like a formula.
        for spelling in (symbol, symbol.removeprefix("'")):
            if spelling in self.exact:
                return self.exact[spelling]
        alike = self._any_case.get(symbol.casefold(), set())
        return min(alike) if len(alike) == 1 else None
