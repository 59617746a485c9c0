"""The report's tables on real fills."""

from collections.abc import Sequence

import pandas as pd

from ensemble.evidence.real_account import RealAccount, Stray

MOST_STRAYS = 50
"""summary.json has them all."""


def slippage_table(real: RealAccount) -> pd.DataFrame:
    """A row for each market, first those that cost the most beyond what the study assumes."""
    rows = {}
    for one in sorted(real.slippage, key=lambda one: one.assumed - one.paid):
        rows[one.market] = [
            f"{one.fills:,}",
            f"{one.slippage_bps:z,.1f}",
            f"{one.paid:z,.0f}",
            f"{one.assumed:,.0f}",
        ]
    columns = ["Fills", "Slippage, bps", "Paid, with commission", "Assumed"]
    return pd.DataFrame(list(rows.values()), list(rows), columns)


def strays_table(strays: Sequence[Stray]) -> pd.DataFrame:
    """The latest ones, newest first."""
    latest = strays[::-1][:MOST_STRAYS]
    rows = []
    for one in latest:
        market = f"{one.market} {one.contract}" if one.contract else one.market
        rows.append([market, f"{one.ordered:z,.10g}", f"{one.filled:z,.10g}", one.id])
    return pd.DataFrame(rows, [one.date for one in latest], ["Market", "Ordered", "Filled", "Id"])
