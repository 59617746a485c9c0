"""Performance figures, from returns that are marked to market.

Figures are plain floats, and None where they are undefined. `compound` is a `Book`'s: False where returns
are shares of a fixed capital.
"""

import math

import numpy as np
import pandas as pd

from ensemble.core.arrays import Floats, shift
from ensemble.trading.account import Book
from ensemble.trading.costs import BASIS_POINT
from ensemble.trading.money import years_elapsed
from ensemble.trading.profit import sharpe_ratios

Figures = dict[str, float | None]
RESAMPLES = 1000
FEWEST_TO_RESAMPLE = 30
CLOSE_TRACKING = 0.2


def sharpe_ratio(returns: pd.Series | Floats, bars_per_year: float) -> float:
    """`sharpe_ratios` for one series of returns over the cash rate. It is 0 if they never vary.

    >>> round(sharpe_ratio(np.array([0.02, -0.01, 0.02]), 12), 6)
    2.0
    """
    [ratio] = sharpe_ratios(np.asarray(returns)[None], bars_per_year)
    return 0.0 if np.isnan(ratio) else float(ratio)


def equity_curve(returns: Floats, compound: bool = True) -> Floats:
    """Equity at each close, from a start of 1. Once it reaches zero, it stays there.

    >>> equity_curve(np.array([0.5, -0.5])).tolist(), equity_curve(np.array([0.5, -0.5]), False).tolist()
    ([1.5, 0.75], [1.5, 1.0])
    """
    equity = (
        np.cumprod(np.maximum(1 + returns, 0.0), axis=-1) if compound else 1 + np.cumsum(returns, axis=-1)
    )
    return np.where(np.minimum.accumulate(equity, axis=-1) > 0, equity, 0.0)


def below_peak(equity: Floats, compound: bool) -> Floats:
    """The drawdown of such a curve: a share of its peak, or where it does not compound, of the capital.

    The starting capital is the first peak.
    """
    peak = np.maximum.accumulate(np.maximum(equity, 1.0), axis=-1)
    return 1 - equity / peak if compound else peak - equity


def performance(
    returns: pd.Series | Floats, bars_per_year: float, compound: bool = True, cash: Floats | float = 0.0
) -> Figures:
    """The usual figures of one series of returns. The drawdown is as `below_peak` gives it.

    The Sharpe and Sortino ratios are of the returns less `cash`, which is each bar's interest.

    >>> round(performance(np.array([-0.1, -1 / 6]), 252)["max_drawdown"], 6)
    0.25
    """
    values = np.asarray(returns, np.float64)
    equity = equity_curve(values, compound)
    depth = below_peak(equity, compound)
    annual = _annual_return(equity[-1], len(values) / bars_per_year, compound)
    excess = values - cash
    downside = math.sqrt(np.mean(np.minimum(excess, 0.0) ** 2))
    peaks = np.flatnonzero(depth == 0)
    return {
        "total_return": _figure(equity[-1] - 1),
        "annual_return": _figure(annual),
        "volatility": _figure(values.std(ddof=1) * math.sqrt(bars_per_year)) if len(values) > 1 else None,
        "sharpe": sharpe_ratio(excess, bars_per_year),
        "sortino": _ratio(excess.mean() * math.sqrt(bars_per_year), downside),
        "max_drawdown": _figure(depth.max()),
        "longest_drawdown_bars": float(np.diff(peaks, prepend=-1, append=len(values)).max() - 1),
        "calmar": _ratio(annual, depth.max()),
        "best_bar": _figure(values.max()),
        "worst_bar": _figure(values.min()),
    }


def drawdown(returns: pd.Series, compound: bool = True) -> pd.Series:
    """`below_peak` by date, from returns."""
    equity = equity_curve(returns.to_numpy(), compound)
    return pd.Series(below_peak(equity, compound), returns.index, name="drawdown")


def intervals(
    returns: pd.Series | Floats,
    bars_per_year: float,
    seed: int = 0,
    compound: bool = True,
    cash: Floats | float = 0.0,
) -> dict[str, tuple[float, float] | None]:
    """95% intervals for `sharpe`, `annual_return` and `volatility`, by a circular block bootstrap."""
    values = np.asarray(returns, np.float64)
    if len(values) < FEWEST_TO_RESAMPLE:
        return dict.fromkeys(("sharpe", "annual_return", "volatility"))
    # Blocks of half the square root keep clusters of volatility together, and still leave many to draw.
    length = math.ceil(math.sqrt(len(values)) / 2)
    blocks = round(len(values) / length)
    starts = np.random.default_rng(seed).integers(len(values), size=(RESAMPLES, blocks))

    def means(of: Floats) -> Floats:
        running = np.cumsum(np.concatenate([[0.0], of, of[: length - 1]]))
        return np.asarray((running[length:] - running[:-length])[starts].mean(axis=1) / length)

    excess = values - cash
    mean = means(excess)
    spread = np.sqrt(np.maximum(means(excess**2) - mean**2, 0.0))
    annual = means(values) * bars_per_year
    if compound:
        growth = means(np.log(np.maximum(1 + values, np.finfo(float).tiny))) * bars_per_year
        annual = np.expm1(np.minimum(growth, 700.0))
    draws = {
        "sharpe": mean / np.where(spread > 0, spread, np.inf) * math.sqrt(bars_per_year),
        "annual_return": annual,
        "volatility": spread * math.sqrt(bars_per_year),
    }
    bounds = np.quantile(list(draws.values()), [0.025, 0.975], axis=1).T
    return {name: (float(low), float(high)) for name, (low, high) in zip(draws, bounds, strict=True)}


def by_year(returns: pd.DataFrame, bars_per_year: float, compound: bool = True) -> pd.DataFrame:
    """Each calendar year's return for every column, then the Sharpe ratio and drawdown of `net`."""
    years = pd.DatetimeIndex(returns.index).year.to_numpy()
    table = pd.DataFrame({name: _by_period(returns[name], years, compound) for name in returns})
    new_years = np.flatnonzero(np.diff(years)) + 1
    parts = np.split(returns["net"].to_numpy(), new_years)
    excess = (returns["net"] - returns.get("cash", 0.0)).to_numpy()
    table["sharpe"] = [sharpe_ratio(part, bars_per_year) for part in np.split(excess, new_years)]
    table["max_drawdown"] = [drawdown(pd.Series(part), compound).max() for part in parts]
    table["bars"] = [len(part) for part in parts]
    return table.rename_axis("year")


def by_month(returns: pd.Series, compound: bool = True) -> pd.DataFrame:
    """Each month's return: a row a year, columns 1 to 12, and NaN where there were no bars."""
    dates = pd.DatetimeIndex(returns.index)
    months = _by_period(returns, (dates.year * 12 + dates.month - 1).to_numpy(), compound)
    year, month = np.divmod(months.index.to_numpy(), 12)
    table = pd.DataFrame({"year": year, "month": month + 1, "total": months.to_numpy()})
    return table.pivot(index="year", columns="month", values="total").reindex(columns=range(1, 13))


def book_performance(book: Book, column: str = "net") -> Figures:
    """The figures of one column of the book's returns, with ratios over the cash rate.

    The account's own columns end with its ruin.
    """
    kept = book.is_solvent if column in ("net", "gross") else slice(None)
    returns = book.returns[column].to_numpy()[kept]
    return performance(returns, book.bars_per_year, book.compound, book.cash[kept])


def break_even_cost(book: Book) -> tuple[float, str] | None:
    """The cost that would take the whole profit, and its unit. None if nothing was traded or paid.

    For one market it is the cost of each unit traded or rolled, slippage included. A portfolio's markets
    have no common unit, so there it is a multiple of all its costs.
    """
    if len(book.ordered) > 1:
        paid = book.costs.sum()
        gross = (book.marks.totals["gross"] / book.marks.equity_before).sum()
        return (max(float(gross / paid), 0.0), "times its costs") if paid else None
    [ledger] = book.ordered
    forecast, profit = ledger.forecast, ledger.profit
    rolled = 2 * forecast.costs.rolls * np.abs(profit.old) * years_elapsed(forecast.dates)
    units = profit.traded + rolled
    if not units.any():
        return None
    equity = book.marks.equity_before
    for_rolls = np.nansum(rolled * shift(forecast.trading_cost(forecast.close)) / equity)
    before_trading_costs = (profit.gross - profit.holding_costs).sum() + for_rolls
    unit, per_unit = "points", forecast.value_per_point / equity
    if not forecast.in_points:
        price = np.where(np.isnan(forecast.fill_price), forecast.close, forecast.fill_price)
        unit, per_unit = "bp", per_unit * price * BASIS_POINT
    return max(float(before_trading_costs / np.nansum(units * per_unit)), 0.0), unit


def exposure(book: Book) -> Figures:
    """How much was held, as ordered at each close, and traded. Both are multiples of equity."""
    exposures = []
    traded = 0.0
    orders = 0
    for ledger in book.ordered:
        unit_exposure = ledger.unit_exposure
        units_traded = ledger.money.traded
        exposures.append(ledger.holdings * unit_exposure)
        traded += np.nansum(units_traded * unit_exposure)
        orders += int(np.count_nonzero(units_traded))
    held = book.latest(exposures)
    held[~book.is_solvent] = 0.0
    years = len(held) / book.bars_per_year
    gross, net = np.abs(held).sum(axis=1), held.sum(axis=1)
    return {
        "time_in_market": _figure((gross > 0).mean()),
        "time_long": _figure((net > 0).mean()),
        "time_short": _figure((net < 0).mean()),
        "average_exposure": _figure(gross.mean()),
        "average_net_exposure": _figure(net.mean()),
        "max_exposure": _figure(gross.max()),
        "annual_turnover": _figure(traded / years),
        "annual_orders": _figure(orders / years),
        "annual_cost": _figure(book.costs.sum() / years),
    }


def tracking(book: Book) -> Figures:
    """How closely whole lots follow the fractional ideal, and the capital with which they would.

    `tracking_error` is a share of the ideal's volatility. `capital_needed` would bring it down to about
    `CLOSE_TRACKING` at the last year's prices, if each market's rounding error were spread evenly over a lot.
    """
    real, ideal = book.excess.to_numpy(), book.ideal.excess.to_numpy()
    if not ideal.std():
        return dict.fromkeys(("correlation", "volatility_ratio", "tracking_error", "capital_needed"))
    last_year = slice(-math.ceil(book.bars_per_year), None)
    lot_variances = []
    for ledger in book.ordered:
        forecast = ledger.forecast
        # Rounding down, as shares do, errs twice as far as rounding to the nearest.
        spread = 1 / 12 if forecast.instrument.is_contract else 1 / 3
        lot_variances.append(spread * (forecast.unit_volatility * forecast.lots) ** 2)
    rounding = math.sqrt(book.latest(lot_variances, last_year).sum(axis=1).mean())
    tolerated = CLOSE_TRACKING * ideal.std() * math.sqrt(book.bars_per_year)
    error = (real - ideal).std() / ideal.std()
    return {
        "correlation": _figure(np.corrcoef(real, ideal)[0, 1]) if real.std() else None,
        "volatility_ratio": _figure(real.std() / ideal.std()),
        "tracking_error": _figure(error),
        "capital_needed": float(f"{rounding / tolerated:.2g}") if error else None,
    }


def attribution(book: Book) -> Figures | None:
    """The mean yearly return, split between the base allocation and the tilt; None without a base.

    `information_ratio` is the Sharpe ratio of the tilt's part, and `tracking_error` its volatility.
    """
    if book.base is None:
        return None
    tilt = book.net - book.base.net
    return {
        "total": _figure(book.net.mean() * book.bars_per_year),
        "base": _figure(book.base.net.mean() * book.bars_per_year),
        "tilt": _figure(tilt.mean() * book.bars_per_year),
        "tracking_error": _figure(tilt.std() * math.sqrt(book.bars_per_year)),
        "information_ratio": sharpe_ratio(tilt, book.bars_per_year),
    }


def trade_statistics(trades: pd.DataFrame) -> Figures:
    """Counts and averages of a list of trades, after costs. An open one counts at its last close."""
    net = trades["net"].to_numpy()
    wins, losses = net[net > 0], net[net < 0]
    return {
        "trades": len(net),
        "win_rate": _ratio(len(wins), len(net)),
        "profit_factor": _ratio(wins.sum(), -losses.sum()),
        "average_trade": _ratio(net.sum(), len(net)),
        "average_win": _ratio(wins.sum(), len(wins)),
        "average_loss": _ratio(losses.sum(), len(losses)),
        "average_bars": _ratio(trades["bars"].sum(), len(net)),
    }


def _by_period(returns: pd.Series, periods: np.ndarray, compound: bool) -> pd.Series:
    ends = np.flatnonzero(np.diff(periods, append=-1))
    closing = equity_curve(returns.to_numpy(), compound)[ends]
    opening = np.append(1.0, closing[:-1])
    return pd.Series((closing - opening) / np.where(compound & (opening > 0), opening, 1.0), periods[ends])


def _annual_return(final: float, years: float, compound: bool) -> float:
    if final == 0:
        return -1.0
    # A few lucky minutes compound to more than a float can hold.
    with np.errstate(over="ignore"):
        return float(np.power(final, 1 / years) - 1 if compound else (final - 1) / years)


def _figure(value: float) -> float | None:
    return float(value) if math.isfinite(value) else None


def _ratio(above: float, below: float) -> float | None:
    return _figure(above / below) if below else None
