"""The leaks that cutting the data cannot show, because they are in the dates and prices themselves.

The guard has two lines. First, `data.timing` makes a bar wait wherever it may close after an order fills.
Second, these tests look at what is then seen, and refuse what no waiting settles:

| module | fault | sign |
|---|---|---|
| `own_prices` | Stale, averaged or bouncing prices; an early close | a market foretells its own next move |
| `late_closes` | A related market that closes after the fill | its move foretells the traded one's next |
| `portfolio` | The same between traded markets | one of them, or a basket, foretells another |
| `slow_series` | A statistic dated before it is published | slow steps, or straight lines |
| `fields` | A field that holds later figures | either of those signs |
| `clocks` | Intraday files on two clocks, or stamped at opposite ends | moves agree hours apart |

They measure with `comovement`. Each reads the whole file, which is sound because it can only stop a run, and
never shapes a signal. Each refusal names the setting that settles it.
"""

from ensemble.data.leaks.own_prices import refuse_early_close, refuse_stale, stale_prices
from ensemble.data.leaks.portfolio import refuse_late_closes

__all__ = ["refuse_early_close", "refuse_late_closes", "refuse_stale", "stale_prices"]
