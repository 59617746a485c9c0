"""A broker's words for the account's markets, and for the side of a holding or a trade."""

from collections.abc import Mapping

from ensemble.data.readers.headings import words
from ensemble.study.config import StudyConfig

SYMBOL_HEADINGS = ("market", "symbol", "ticker", "tickersymbol", "financialinstrument", "instrument")
BUYING = {"buy", "bought", "bot", "b", "long", "l", "cover", "bto", "btc"}
SELLING = {"sell", "sold", "sld", "s", "short", "ss", "sshort", "sto", "stc"}


def sign_of(side: str) -> int | None:
    """1 for a broker's word for buying or long, -1 for selling or short, and None for any other.

    >>> [sign_of(side) for side in ("Buy to Cover Short", "YOU SOLD", "Sell Short", "Dividend")]
    [1, -1, -1, None]
    """
    for word in words(side)[:2]:
        if word in BUYING | SELLING:
            return 1 if word in BUYING else -1
    return None


class Symbols:
    """The traded markets by name and by ticker, and those with these `tickers`, which may be dropped."""

    def __init__(self, config: StudyConfig, tickers: Mapping[str, str | None]) -> None:
        # Later entries win, so a traded market keeps a symbol that a dropped one had too.
        self.exact: dict[str, str] = {}
        for name, ticker in tickers.items():
            if name not in config.plans:
                self.exact |= dict.fromkeys((ticker or name, name), name)
        self.exact |= {plan.execution.terms.ticker or name: name for name, plan in config.plans.items()}
        self.exact |= {name: name for name in config.plans}
        self._any_case: dict[str, set[str]] = {}
        for symbol, name in self.exact.items():
            self._any_case.setdefault(symbol.casefold(), set()).add(name)

    def market_of(self, symbol: str) -> str | None:
        """None if it is none of them."""
        # Our own CSV files put a quote before a name that looks like a formula.
        for spelling in (symbol, symbol.removeprefix("'")):
            if spelling in self.exact:
                return self.exact[spelling]
        alike = self._any_case.get(symbol.casefold(), set())
        return min(alike) if len(alike) == 1 else None
