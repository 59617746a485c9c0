"""Daily prices from Yahoo Finance, saved as files that a study can name.

A saved file is replaced only by a whole, finished reply, and only if `fetch` wrote it. A hidden receipt
beside each file holds its hash, which tells it from a user's own file of that name or one edited since.
"""

import hashlib
import logging
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import pandas as pd

from ensemble.core.errors import EnsembleError
from ensemble.core.files import write_atomically
from ensemble.core.window import show_date
from ensemble.data.readers import load, read_prices
from ensemble.data.source import Source

SYMBOL = re.compile(r"\^?[A-Za-z0-9][A-Za-z0-9.=&_-]{0,30}")
FIRST_DAY = "1900-01-01"
"""Before any of Yahoo's prices. Its period "max" is the last 99 years, so the oldest bars would drop off."""
SETTLING = pd.Timedelta(minutes=30)
"""Quotes are delayed, and the closing auction prints after the bell."""
SHORTEST_REPLY = 0.95
"""The share of a saved file's bars that a reply must have to replace it."""


def fetch(symbols: Iterable[str], folder: str | Path) -> list[Path]:
    """Save each symbol's adjusted daily bars as `SYMBOL.csv`. One that fails does not stop the others."""
    try:
        import yfinance
    except ImportError:
        raise EnsembleError(
            'fetch needs yfinance. In the source folder, run: pip install ".[yahoo]"'
        ) from None
    saved, problems = [], []
    for symbol in dict.fromkeys(symbols):
        try:
            saved.append(_save(yfinance, symbol, Path(folder)))
        except (EnsembleError, OSError) as error:
            problems.append(f"{symbol}: {error}")
    if problems:
        raise EnsembleError("\n".join(problems + [f"Saved {path}." for path in saved]))
    return saved


def _save(yfinance: Any, symbol: str, folder: Path) -> Path:
    if not SYMBOL.fullmatch(symbol):
        raise EnsembleError("that is not a Yahoo symbol. They look like SPY, BRK-B, ^GSPC or ES=F.")
    path, receipt = folder / f"{symbol}.csv", folder / f".{symbol}.fetched"
    old = [_digest(path.read_bytes())] if path.exists() else []
    if old and not (receipt.exists() and old[0] in receipt.read_bytes().split()):
        raise EnsembleError(
            f"{path} was not written by fetch, or was edited since, so it is left as it is. "
            "Move it away, or choose another folder."
        )
    bars = _download(yfinance, symbol)
    if old:
        _refuse_shorter(bars, path)
    data = bars.to_csv(lineterminator="\n").encode()
    # The receipt goes first and names both versions, so a crash in between disowns neither.
    write_atomically(receipt, b"\n".join([*old, _digest(data)]))
    write_atomically(path, data)
    if symbol.upper().endswith("=F"):
        logging.getLogger("ensemble").warning(
            "Yahoo does not adjust %s for rolls, so each one shows as a return that nobody earned. "
            "To trade futures, use back-adjusted prices.",
            symbol,
        )
    return path


def _digest(data: bytes) -> bytes:
    return hashlib.sha256(data).hexdigest().encode()


def _download(yfinance: Any, symbol: str) -> pd.DataFrame:
    """All the symbol's finished daily bars with their dividends and splits, cleaned as any DataFrame is."""
    try:
        ticker = yfinance.Ticker(symbol)
        reply = ticker.history(start=FIRST_DAY, interval="1d", auto_adjust=True, actions=True)
    except Exception as error:  # yfinance passes on whatever its HTTP client and parsers raise
        raise EnsembleError(
            f"the download failed ({error}). Nothing was changed; try again later."
        ) from error
    if reply is not None and len(reply):
        stamps = pd.DatetimeIndex(reply.index)
        dates = stamps.tz_localize(None).normalize()
        finished = reply.set_axis(dates)[dates < _first_unfinished(ticker, stamps)]
        bars = load(symbol, Source(frame=finished)).bars
        if len(bars):
            return bars
    raise EnsembleError("Yahoo sent no prices. Nothing was changed; check the symbol and the connection.")


def _first_unfinished(ticker: Any, stamps: pd.DatetimeIndex) -> pd.Timestamp:
    """Today at the exchange, or tomorrow once Yahoo shows that today's session is over."""
    now = _now().tz_convert(stamps.tz or "UTC")
    today = now.tz_localize(None).normalize()
    try:
        end = ticker.get_history_metadata()["currentTradingPeriod"]["regular"]["end"]
        end = pd.to_datetime(end, unit="s", utc=True).tz_convert(now.tz)  # seconds before yfinance 1.6
    except Exception:  # with no word on the session, today's bar waits for tomorrow
        return today
    return today + pd.Timedelta(days=int(end.date() == now.date() and now >= end + SETTLING))


def _now() -> pd.Timestamp:
    return pd.Timestamp.now("UTC")


def _refuse_shorter(bars: pd.DataFrame, path: Path) -> None:
    """Keep the saved file if the reply was cut short, at either end."""
    old = read_prices(path)
    if len(bars) < SHORTEST_REPLY * len(old) or bars.index[-1] < old.index[-1]:
        raise EnsembleError(
            f"Yahoo sent {len(bars):,} bars to {show_date(bars.index[-1])}, but {path} has {len(old):,} to "
            f"{show_date(old.index[-1])}, so it is kept. Try again later, or delete it to take the reply."
        )
