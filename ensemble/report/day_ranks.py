"""How a universe's markets ranked on one date, in sentences for `explain`."""

import pandas as pd

from ensemble.core.text import counted
from ensemble.store.published import Published

BEST, MOST_NAMED = 5, 10


class DayRanks:
    """The published rows of one date, by market, with each member's rank."""

    def __init__(self, published: Published, date: pd.Timestamp) -> None:
        signals, orders = published.table("signals"), published.table("orders")
        assert signals is not None
        self.rows = signals.frame(date=date).set_index("market")
        members = self.rows[self.rows["is_member"]]
        self.members = members.sort_values("score", ascending=False, kind="stable")
        self.orders = pd.DataFrame(columns=["market", "quantity", "holding"])
        if orders is not None:
            self.orders = orders.frame(date=date).drop_duplicates("market", keep="last")

    def of_market(self, market: str) -> str:
        """Its rank."""
        if market not in self.members.index:
            return "It is no member, so it is not ranked."
        scores = self.members["score"]
        rank = 1 + int((scores > scores[market]).sum())
        ties = int((scores == scores[market]).sum()) - 1
        level = f", level with {ties:,} more" if ties else ""
        return f"By score it is number {rank:,} of the {counted(len(scores), 'member')} with a bar{level}."

    def of_all(self) -> list[str]:
        """What was held, the best and the worst, and what was opened and closed."""
        holdings, orders = self.rows["holding"], self.orders
        shorts = f" and short in {(holdings < 0).sum():,}" if (holdings < 0).any() else ""
        members = counted(len(self.members), "member")
        sentences = [f"{members} had a bar, and of those it is long in {(holdings > 0).sum():,}{shorts}."]
        scores = self.members["score"]
        if scores.nunique() > 1:
            count = min(BEST, len(scores) // 2)
            for end, own in (("Best", scores.head(count)), ("Worst", scores.tail(count)[::-1])):
                sentences.append(
                    f"{end}: {', '.join(f'{name} {score:+z.3f}' for name, score in own.items())}."
                )

        is_opened = orders["quantity"] == orders["holding"].abs()
        for verb, rows in (("Opened", is_opened), ("Closed", orders["holding"] == 0)):
            if names := orders["market"][rows & (orders["quantity"] > 0)].tolist():
                rest = f" and {len(names) - MOST_NAMED:,} more" if len(names) > MOST_NAMED else ""
                sentences.append(f"{verb}: {', '.join(names[:MOST_NAMED])}{rest}.")
        return sentences
