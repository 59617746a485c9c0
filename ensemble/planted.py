"""Synthetic markets whose true edge is known, to see how much of it a study finds.

There is a market to trade, `target`, and eight related ones, `m1` to `m8`, all with fat tails and
clustered volatility. Where there is an edge, a perfect trader's annual Sharpe ratio is about 2. Which
market carries it, with what sign and over what lengths, is drawn from the seed.

>>> planted = simulate("steady", seed=0, bars=2000)
>>> list(planted.markets["target"])
['open', 'high', 'low', 'close']
"""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from ensemble.core.arrays import Floats, Ints
from ensemble.core.errors import EnsembleError, suggest
from ensemble.data.source import MONTH_CODES

# A scenario's place here is part of its seed, so new ones go at the end.
SCENARIOS = {
    "null": "No edge at all. The target drifts upward, so buy-and-hold earns money.",
    "steady": "One market's divergence predicts the target throughout.",
    "switch": "The market whose divergence predicts changes every four to eight years, at times to none.",
    "flip": "One market's divergence predicts throughout, but changes sign every four to eight years.",
    "gated": "A divergence works in a long-term uptrend and backfires in a downtrend.",
    "lead": "One market's own trend leads the target.",
    "correlated": "One market's trend leads with the sign of their trailing correlation, which drifts.",
    "trend": "The target follows its own trend.",
    "reversal": "The target reverts to its average of the last few bars.",
}
OWN_TREND = {"trend": (1, (20, 150)), "reversal": (-1, (3, 11))}
"""Where the target drives itself: the sign of its response, and the range of its average's length."""
NAMES = ("target", *(f"m{k}" for k in range(1, 9)))
DAILY_VOLATILITY = 0.01
EDGE = 2.0 / np.sqrt(252)
"""The perfect trader's Sharpe ratio for one bar."""
WARM_UP = 200
"""Bars with no edge at the start, which fill the longest average."""
MOST_BARS = 100_000
SECTORS, REVIEW = 5, 126
"""Of a universe: its sectors, and the bars between changes of its members."""
TIP_MEMORY, MARKET_DRIFT = 0.95, 0.05
"""The autocorrelation of its `tip`, and its market's Sharpe ratio for one bar: 0.8 a year."""

Rule = Callable[[Floats], float]
"""The best position, from every market's closes up to and including the present bar."""


@dataclass(frozen=True, eq=False)
class Planted:
    """Generated markets, ready for `Study(markets=planted.markets, trade="target")`."""

    markets: dict[str, pd.DataFrame]
    """Daily bars that open at the previous close."""
    truth: pd.DataFrame
    """The best `position` to take at each close, and the `driver`: the market that carries the edge then,
    or `none`. It is for scoring, and a study must never read it."""

    def save(self, folder: str | Path) -> None:
        """Write a CSV file for each market, and `truth.csv`."""
        Path(folder).mkdir(parents=True, exist_ok=True)
        for name, frame in {**self.markets, "truth": self.truth}.items():
            frame.to_csv(Path(folder, f"{name}.csv"), float_format="%.8g", encoding="utf-8")


def simulate(scenario: str, seed: int = 0, bars: int = 6000) -> Planted:
    """Generate one of the `SCENARIOS`. The same arguments always give the same markets.

    The target's log return is `volatility * (EDGE * best position + shock)`, where the position is the one
    decided at the previous close, and a shock has variance 1. 6,000 bars are about 24 years.

    >>> truth = simulate("switch", seed=0, bars=2000).truth
    >>> list(truth), truth["position"].iloc[:WARM_UP].any().item()
    (['position', 'driver'], False)
    """
    if scenario not in SCENARIOS:
        raise EnsembleError(f"unknown scenario '{scenario}'. {suggest(scenario, SCENARIOS)}")
    if seed < 0:
        raise EnsembleError(f"the seed is {seed}. Use 0 or more.")
    if not WARM_UP < bars <= MOST_BARS:
        raise EnsembleError(f"cannot plant an edge in {bars} bars. Ask for {WARM_UP + 1} to {MOST_BARS:,}.")
    random = np.random.default_rng([seed, list(SCENARIOS).index(scenario)])
    shocks = _shocks(random, bars)
    drivers, signs = _drivers(random, scenario, bars)
    if scenario == "correlated":
        shocks[:, drivers[0]] = _drifting_companion(random, shocks[:, 0])
    rule = _rule(random, scenario, drivers, signs)
    closes, positions = _prices(shocks, rule, drift=0.03 if scenario == "null" else 0.0)
    driver_names = "target" if scenario in OWN_TREND else np.take(["none", *NAMES[1:]], drivers)
    dates = pd.bdate_range("2000-01-03", periods=bars, name="date")
    truth = pd.DataFrame({"position": positions, "driver": driver_names}, dates)
    return Planted(_with_ranges(pd.DataFrame(closes, dates, NAMES)), truth)


def simulate_universe(
    seed: int = 0, edge: float = 0.0, markets: int = 100, bars: int = 1500
) -> dict[str, pd.DataFrame]:
    """Shares in a rising market, for `Study(universe=simulate_universe())`: a long `frame`, and `members`.

    They differ in beta, sector and volatility. The members are the seven tenths that have risen most, chosen
    anew twice a year. The column `tip` wanders with a memory of a month, and `edge` is its correlation with
    the next bar's own shock. At 0, a share is expected to earn only its beta times the market's return.

    >>> list(simulate_universe(markets=10, bars=300)["frame"])
    ['date', 'symbol', 'open', 'close', 'tip']
    """
    random = np.random.default_rng(seed)
    shocks = random.standard_t(6, (bars, 1 + SECTORS + markets)) / np.sqrt(1.5)
    market, sectors, own = np.split(shocks, [1, 1 + SECTORS], axis=1)
    tips = random.standard_normal((bars, markets))
    for bar in range(1, bars):
        tips[bar] = TIP_MEMORY * tips[bar - 1] + np.sqrt(1 - TIP_MEMORY**2) * tips[bar]
    own[1:] += edge * tips[:-1]

    betas = random.uniform(0.4, 1.6, markets)
    moves = betas * (market + MARKET_DRIFT) + 0.6 * sectors[:, np.arange(markets) % SECTORS]
    moves += betas * random.uniform(1, 2, markets) * own
    returns = np.clip(_volatility(market) * moves, -0.5, 0.5)
    closes = 50 * np.cumprod(1 + returns, axis=0)
    opens = closes / (1 + returns) * (1 + np.clip(0.2 * returns + _night(random, returns), -0.5, 0.5))

    dates = pd.bdate_range("2000-01-03", periods=bars, name="date")
    names = pd.Index([f"s{number:04}" for number in range(markets)], name="symbol")
    columns = {"open": opens.ravel(), "close": closes.ravel(), "tip": tips.ravel()}
    frame = pd.DataFrame(columns, pd.MultiIndex.from_product([dates, names])).reset_index()
    return {"frame": frame, "members": _spells(pd.DataFrame(closes, dates, names))}


def _night(random: np.random.Generator, returns: Floats) -> Floats:
    """Noise that leaves the night a fifth of each bar's variance, and uncorrelated with the day."""
    return np.asarray(0.4 * returns.std(axis=0) * random.standard_normal(returns.shape))


def _spells(closes: pd.DataFrame) -> pd.DataFrame:
    """A spell for each member and review, chosen on the close before it starts."""
    spells = []
    for first in range(0, len(closes), REVIEW):
        chosen = closes.iloc[max(first - 1, 0)].nlargest(round(0.7 * closes.shape[1])).index
        end = closes.index[first + REVIEW - 1] if first + REVIEW < len(closes) else pd.NaT
        spells += [(name, closes.index[first], end) for name in chosen]
    return pd.DataFrame(spells, columns=["market", "start", "end"])


def _shocks(random: np.random.Generator, bars: int) -> Floats:
    """Loosely correlated Student's t shocks of variance 1, a column for each market."""
    loading = random.uniform(-0.5, 0.5, len(NAMES))
    own, common = random.standard_t(6, (bars, len(NAMES))), random.standard_t(6, (bars, 1))
    return np.asarray((np.sqrt(1 - loading**2) * own + loading * common) / np.sqrt(1.5))


def _drifting_companion(random: np.random.Generator, shocks: Floats) -> Floats:
    """Shocks whose correlation with these swings between 0.6 and -0.6, over a cycle of some years."""
    pace = random.gamma(2, 0.5, len(shocks)) / random.uniform(500, 1500)
    correlation = 0.6 * np.sin(2 * np.pi * (random.random() + np.cumsum(pace)))
    own = random.standard_t(6, len(shocks)) / np.sqrt(1.5)
    return np.asarray(correlation * shocks + np.sqrt(1 - correlation**2) * own)


def _volatility(shocks: Floats) -> Floats:
    """Each bar's volatility, by GARCH(1, 1)."""
    variance = np.ones_like(shocks)
    for bar in range(1, len(shocks)):
        variance[bar] = 0.02 + (0.06 * shocks[bar - 1] ** 2 + 0.92) * variance[bar - 1]
    return np.asarray(DAILY_VOLATILITY * np.sqrt(variance))


def _drivers(random: np.random.Generator, scenario: str, bars: int) -> tuple[Ints, Floats]:
    """For each bar, the related market that leads (0 for none) and the sign of the relationship."""
    drivers, signs = np.zeros(bars, int), np.ones(bars)
    market, sign, start = int(random.integers(1, len(NAMES))), random.choice([-1.0, 1.0]), 0
    while start < bars and scenario != "null":
        stop = start + int(random.integers(1000, 2000))
        drivers[start:stop], signs[start:stop] = market, sign
        if scenario == "switch":
            market = int(random.choice([other for other in range(len(NAMES)) if other != market]))
        elif scenario == "flip":
            sign = -sign
        start = stop
    return drivers, signs


def _rule(random: np.random.Generator, scenario: str, drivers: Ints, signs: Floats) -> Rule:
    """The scenario's best position, with lengths drawn at random."""
    driver = drivers[0]
    if scenario == "lead":
        length = random.integers(8, 80)
        return lambda closes: float(signs[0] * _side(closes[:, driver], length))
    if scenario == "correlated":
        length, window = random.integers(8, 45), random.integers(40, 120)

        def correlated_lead(closes: Floats) -> float:
            changes = np.diff(np.log(closes[-window - 1 :, [0, driver]]), axis=0)
            correlation = np.corrcoef(changes.T)[0, 1]
            return float(_side(closes[:, driver], length) * np.sign(correlation))

        return correlated_lead
    if scenario in OWN_TREND:
        sign, lengths = OWN_TREND[scenario]
        length = random.integers(*lengths)
        return lambda closes: sign * float(_side(closes[:, 0], length))
    divergence = _divergence(random, drivers, signs)
    if scenario == "gated":
        return lambda closes: divergence(closes) * float(_side(closes[:, 0], WARM_UP))
    return divergence


def _divergence(random: np.random.Generator, drivers: Ints, signs: Floats) -> Rule:
    """Side with the driver from the last time that it and the target sat either side of their averages."""
    length, market_length = random.integers(8, 45, 2)
    last_signals = np.zeros(len(NAMES))

    def position(closes: Floats) -> float:
        bar, sides = len(closes) - 1, _side(closes, market_length)
        np.copyto(last_signals, sides, where=sides == -_side(closes[:, 0], length))
        return float(signs[bar] * last_signals[drivers[bar]]) if drivers[bar] else 0.0

    return position


def _side(closes: Floats, length: int | np.integer) -> Floats:
    """1 where the last close is above its average, and -1 below."""
    return np.asarray(np.sign(closes[-1] - closes[-length:].mean(axis=0)))


def _prices(shocks: Floats, rule: Rule, drift: float) -> tuple[Floats, Floats]:
    """Closes and best positions. The target is built bar by bar, because its edge depends on its path."""
    volatility = _volatility(shocks)
    closes = 100 * np.exp(np.cumsum(shocks * volatility, axis=0))
    positions = np.zeros(len(closes))
    for bar in range(WARM_UP, len(closes)):
        move = volatility[bar, 0] * (drift + EDGE * positions[bar - 1] + shocks[bar, 0])
        closes[bar, 0] = closes[bar - 1, 0] * np.exp(move)
        positions[bar] = rule(closes[: bar + 1])
    return closes, positions


def _with_ranges(closes: pd.DataFrame) -> dict[str, pd.DataFrame]:
    """Bars around the closes. Their highs and lows carry no information."""
    random, markets = np.random.default_rng(0), {}
    for name in closes:
        close = closes[name]
        opening = close.shift().fillna(close)
        above, below = 1 + np.abs(random.normal(0, DAILY_VOLATILITY / 3, (2, len(close))))
        high, low = np.maximum(opening, close) * above, np.minimum(opening, close) / below
        markets[str(name)] = pd.DataFrame({"open": opening, "high": high, "low": low, "close": close})
    return markets


def simulate_contracts(
    months: str = "HKNUZ",
    start: str = "2015-01-01",
    end: str = "2020-12-31",
    seed: int = 0,
    volume_leaves: int = -5,
    expires: int = 13,
) -> dict[str, pd.DataFrame]:
    """One future's daily bars by delivery month, as `2024-03`, for trying `contracts`. Nothing is planted.

    Each month trades for a year, until `expires` days from its first day. It is the most traded until
    `volume_leaves` days from that day. The slope of the curve wanders, and prices are in quarters of a point.

    >>> contracts = simulate_contracts("HZ", "2020-01-01", "2020-12-31")
    >>> list(contracts), str(contracts["2020-03"].index[-1].date())
    (['2020-03', '2020-12', '2021-03', '2021-12'], '2020-03-13')
    """
    random = np.random.default_rng(seed)
    dates = pd.bdate_range(start, end, name="date")
    firsts = pd.date_range(dates[0] - pd.DateOffset(months=2), dates[-1] + pd.DateOffset(years=1), freq="MS")
    firsts = firsts[[MONTH_CODES[first.month - 1] in months for first in firsts]]
    night, day = random.normal(0, [[0.004], [0.01]], (2, len(dates)))
    spot = 400 * np.exp(np.cumsum(night + day))
    slope = pd.Series(random.normal(0, 1, len(dates))).ewm(span=200, adjust=False).mean().to_numpy()
    slope = 0.1 * np.tanh(10 * slope)
    front = (firsts + pd.Timedelta(days=volume_leaves)).searchsorted(dates)

    contracts = {}
    for number, first in enumerate(firsts):
        days_left = np.asarray((first - dates).days)
        close = spot * np.exp(slope * days_left / 365 + random.normal(0, 0.0005, len(dates)))
        opens = close * np.exp(-day + random.normal(0, 0.0005, len(dates)))
        reach = 1 + np.abs(random.normal(0, 0.003, len(dates)))
        prices = {"open": opens, "high": np.maximum(opens, close) * reach}
        prices |= {"low": np.minimum(opens, close) / reach, "close": close}
        bars = (4 * pd.DataFrame(prices, dates)).round() / 4
        bars["volume"] = np.ceil(random.uniform(40_000, 60_000, len(dates)) * 0.2 ** np.abs(number - front))
        if (is_listed := (days_left <= 365) & (days_left >= -expires)).any():
            contracts[f"{first:%Y-%m}"] = bars[is_listed]
    return contracts
