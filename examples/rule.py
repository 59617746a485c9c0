"""A trading rule as a plain function."""

import pandas as pd

from ensemble import Markets


def above_average(markets: Markets, length: int = 200) -> pd.Series:
    """1 while the close is above its moving average, and 0 otherwise."""
    close = markets.traded.close
    average = close.rolling(length).mean()
    return (close > average).astype(float).where(average.notna())
