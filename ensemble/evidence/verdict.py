"""Skill or luck, in one sentence.

Skill needs every test that was made to agree: random positions, the deflated Sharpe ratio, permuted markets
and a revealed holdout. Nothing is skill while a sign of a leak, stale prices or survivors stands.
"""

import datetime as dt
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Literal

import pandas as pd

from ensemble.core.arrays import Flags
from ensemble.core.text import counted
from ensemble.core.window import show_date
from ensemble.data.quality import DataQuality
from ensemble.evidence.decay import RECENT_YEARS, Decay
from ensemble.evidence.luck import Luck, costs_of_timing, is_sealed
from ensemble.evidence.selection import probabilistic_sharpe
from ensemble.evidence.survivors import Survivors
from ensemble.evidence.trials import Permutation, Tries
from ensemble.trading.account import Book
from ensemble.trading.metrics import performance, sharpe_ratio

LOST_BY_WAITING = 0.6
"""The share of the edge before costs. An edge that lasts a week loses about a fifth to one bar's wait."""
FROM_STALE_PRICES = 0.25
"""The share of the profit."""
TOO_GOOD, ENOUGH_BARS = 0.3, 250
"""A mean return of this many standard deviations, over this many bars: daily, a Sharpe ratio near 5."""

MOST_NAMED = 5

SIGNIFICANT = 0.05
"""Each test lets luck pass for skill once in twenty."""

Subject = Literal["timing", "tilt", "picks"]
WORDS: dict[Subject, tuple[str, str, str, str]] = {
    "timing": ("its timing", "random positions", "it made no money", "its Sharpe ratio"),
    "tilt": (
        "its tilt from the base",
        "random tilts",
        "its tilt added nothing to the base",
        "its tilt's information ratio",
    ),
    "picks": (
        "its selection",
        "random picks",
        "it neither made money nor beat equal weights",
        "its detrended Sharpe ratio",
    ),
}
"""For each subject: its name, what it is set against, how it loses, and the ratio that measures it."""


@dataclass(frozen=True)
class LeakSign:
    """One sign that the profit could not have been made."""

    kind: Literal["fades", "too_good", "stale_prices"]
    share: float
    """The share of the edge that it accounts for."""
    markets: tuple[str, ...] = ()

    def __str__(self) -> str:
        share = "all" if self.share >= 1 else f"{self.share:.0%}"
        if self.kind == "fades":
            return f"it loses {share} of its edge when orders fill one bar later, as a leak would"
        if self.kind == "too_good":
            return "it is too good for real markets, as a leak would be"
        markets = ", ".join(self.markets[:MOST_NAMED])
        if len(self.markets) > MOST_NAMED:
            markets += f" and {len(self.markets) - MOST_NAMED:,} more"
        return f"{share} of its profit comes from stale prices of {markets}"


def find_leak_signs(
    book: Book, detrended: pd.Series, delayed: pd.Series, qualities: Sequence[DataQuality]
) -> list[LeakSign]:
    """The signs that stand. `delayed` are the book's excess returns with every fill one bar later."""
    leak_signs = []
    if not _is_timed(book, qualities):
        lost = book.excess - delayed
        edge = detrended.sum() + costs_of_timing(book)
        is_clear = lost.sum() > 2 * lost.std() * math.sqrt(len(lost))
        if is_clear and lost.sum() > LOST_BY_WAITING * edge > 0:
            leak_signs.append(LeakSign("fades", float(lost.sum() / edge)))
        elif len(detrended) >= ENOUGH_BARS and sharpe_ratio(detrended, 1.0) > TOO_GOOD:
            leak_signs.append(LeakSign("too_good", 1.0))

    stale, total = _profit_on_stale_prices(book, qualities), book.returns["gross"].sum()
    if total > 0 and sum(stale.values()) > FROM_STALE_PRICES * total:
        leak_signs.append(LeakSign("stale_prices", float(sum(stale.values()) / total), tuple(stale)))
    return leak_signs


def _is_timed(book: Book, qualities: Sequence[DataQuality]) -> bool:
    """Whether the study vouches for a quick lead, by stating the fill and when each related bar is known."""
    related = [one for one in qualities if list(book.ledgers) != [one.name]]
    return book.execution.fill != "auto" and bool(related) and all(one.is_timed for one in related)


def _profit_on_stale_prices(book: Book, qualities: Sequence[DataQuality]) -> dict[str, float]:
    profits: dict[str, float] = {}
    for problem in chain.from_iterable(quality.problems for quality in qualities):
        if problem.kind == "stale_prices" and problem.market in book.ledgers:
            ledger, (first, last) = book.ledgers[problem.market], problem.dates
            profit = pd.Series(ledger.profit.gross, ledger.position.index)
            if (earned := profit.loc[first:last].sum()) > 0:
                profits[problem.market] = profits.get(problem.market, 0.0) + earned
    return profits


@dataclass(frozen=True)
class Period:
    """The study's figures after costs on one side of the holdout's date."""

    first: str
    last: str
    bars: int
    sharpe: float
    annual_return: float | None
    max_drawdown: float | None
    detrended_sharpe: float
    p_value: float
    """The chance of so high a detrended Sharpe ratio with no skill."""


@dataclass(frozen=True)
class Revealed:
    """Development and holdout, side by side."""

    development: Period
    holdout: Period


def reveal(book: Book, detrended: pd.Series, holdout: dt.date | None) -> Revealed | None:
    """The two periods, or None if the book does not reach into both."""
    sealed = is_sealed(book.dates, holdout)
    if not sealed.any() or sealed.all():
        return None

    def period(rows: Flags) -> Period:
        net = book.returns["net"][rows]
        figures = performance(net, book.bars_per_year, book.compound)
        return Period(
            first=show_date(net.index[0]),
            last=show_date(net.index[-1]),
            bars=len(net),
            sharpe=sharpe_ratio(book.excess[rows], book.bars_per_year),
            annual_return=figures["annual_return"],
            max_drawdown=figures["max_drawdown"],
            detrended_sharpe=sharpe_ratio(detrended[rows], book.bars_per_year),
            p_value=1 - probabilistic_sharpe(detrended[rows], 0.0),
        )

    return Revealed(period(~sealed), period(sealed))


@dataclass(frozen=True)
class Verdict:
    """The tests that were made, and what they add up to. As text it opens with the judgement.

    >>> print(Verdict(Luck(p_value=0.2, sharpe=0.3, null=[], shifts=999, profitable=True)))
    Could be luck: its timing does not clearly beat random positions (p = 0.20).
    """

    luck: Luck
    tries: Tries | None = None
    permutation: Permutation | None = None
    leak_signs: Sequence[LeakSign] = ()
    revealed: Revealed | None = None
    subject: Subject = "timing"
    """What was judged: a `tilt` is the departure from a base allocation, and `picks` are among markets."""
    decay: Decay | None = None
    """It takes no part in `skill`: an edge may have been real, and be gone."""
    survivors: Survivors | None = None

    @property
    def skill(self) -> bool:
        """Whether every test agrees. A holdout must make money, and not only from the markets' drift."""
        deflated = self.tries.deflated.probability if self.tries else 1.0
        holdout = self.revealed and self.revealed.holdout
        # Good picks still lose money in a falling market.
        pays = not holdout or holdout.sharpe > 0 or self.subject == "picks"
        holds_up = pays and (not holdout or holdout.detrended_sharpe > 0)
        return beats_luck(self.luck.p_value, deflated, self.permutation) and holds_up and not self.is_suspect

    @property
    def is_suspect(self) -> bool:
        """Whether a result that beats luck is not to be trusted."""
        by_hindsight = self.survivors is not None and self.survivors.withholds_skill
        return bool(self.leak_signs) or (by_hindsight and self.luck.p_value < SIGNIFICANT)

    def __str__(self) -> str:
        if not self.luck.shifts and not self.luck.sharpe:
            idle = "never tilted its base" if self.subject == "tilt" else "stayed flat"
            return f"No evidence either way: the study {idle}, or has too few bars to test against luck."
        clauses = [*map(str, self.leak_signs), *self._tests()]
        if self.survivors:
            clauses.insert(0 if self.survivors.withholds_skill else len(clauses), str(self.survivors))
        if not self.decay or not self.decay.is_much_worse:
            return judgement(clauses, self.skill, self.is_suspect, self.luck.profitable)
        clauses.insert(0, self._fall(self.decay))
        warning = ", but much worse lately" if self.skill else ", and much worse lately"
        return judgement(clauses, self.skill, self.is_suspect, self.luck.profitable, warning)

    def _fall(self, decay: Decay) -> str:
        *_, ratio = WORDS[self.subject]
        return (
            f"{ratio} is {decay.recent_sharpe:z.2f} in the last {RECENT_YEARS} years against "
            f"{decay.earlier_sharpe:z.2f} before them ({show_p(decay.p_value)})"
        )

    def _tests(self) -> Iterator[str]:
        tries, p_value = self.tries, show_p(self.luck.p_value)
        subject, chance, loss, _ = WORDS[self.subject]
        if self.luck.profitable:
            beats = "beats" if self.luck.p_value < SIGNIFICANT else "does not clearly beat"
            yield f"{subject} {beats} {chance} ({p_value})"
        else:
            yield f"{loss} after costs ({p_value})"
        if tries:
            allowance = "with only 1 try so far"
            if tries.count > 1:
                allowance = f"allowing for {show_tries(tries.count, tries.deflated.independent)}"
            yield f"{allowance}, the {against_the_bar(tries.deflated.probability)}"
        if self.permutation:
            yield permuted(self.permutation)
        if self.revealed:
            holdout, development = self.revealed.holdout, self.revealed.development
            times = f", revealed {counted(tries.reveals, 'time')}," if tries else ""
            ratio, now, before = "Sharpe ratio", holdout.sharpe, development.sharpe
            if self.subject == "picks":
                ratio, now, before = (
                    f"detrended {ratio}",
                    holdout.detrended_sharpe,
                    development.detrended_sharpe,
                )
            yield (
                f"in the holdout{times} its {ratio} is {now:z.2f} "
                f"({show_p(holdout.p_value)}) against {before:z.2f} in development"
            )


def beats_luck(p_value: float, deflated: float, permutation: Permutation | None) -> bool:
    """Whether random positions, the other tries and any permuted markets are all beaten at the 5% level."""
    beats_permutations = permutation is None or permutation.p_value <= SIGNIFICANT
    return p_value < SIGNIFICANT and deflated >= 1 - SIGNIFICANT and beats_permutations


def judgement(
    clauses: Sequence[str], skill: bool, is_suspect: bool, profitable: bool = True, warning: str = ""
) -> str:
    """A verdict's sentence. A `warning` goes straight after its opening words.

    >>> judgement(["it beats chance", "it fades"], skill=False, is_suspect=True)
    'Not to be trusted: it beats chance; it fades.'
    """
    opening = "Could be luck" if profitable else "No better than luck"
    if is_suspect:
        opening = "Not to be trusted"
    elif skill:
        opening = "Probably skill"
    return f"{opening}{warning}: {'; '.join(clauses)}."


def permuted(test: Permutation) -> str:
    """The permutation test, as a clause."""
    too_few = ", too few to show skill" if 1 / (1 + test.runs) > SIGNIFICANT else ""
    return f"{test.as_good:,} of {test.runs:,} permuted markets did as well ({show_p(test.p_value)}{too_few})"


def show_p(p_value: float) -> str:
    """A p-value with the digits that matter.

    >>> show_p(0.0002), show_p(0.0412), show_p(0.5)
    ('p < 0.001', 'p = 0.041', 'p = 0.50')
    """
    digits = 3 if p_value < 0.1 else 2
    return "p < 0.001" if p_value < 0.001 else f"p = {p_value:.{digits}f}"


def show_deflated(probability: float) -> str:
    """Rounded down, so that a figure that falls short never reads as 0.95."""
    return f"{int(probability * 100) / 100:.2f}"


def against_the_bar(probability: float) -> str:
    """A deflated Sharpe ratio beside the one that skill needs, as the end of a clause."""
    return f"deflated Sharpe ratio is {show_deflated(probability)} (skill needs {1 - SIGNIFICANT})"


def show_tries(count: int, independent: float | None = None) -> str:
    """A count of tries, and what they are worth if that is clearly less.

    >>> show_tries(1), show_tries(12, 3.14), show_tries(2, 2.0)
    ('1 try', '12 tries (worth 3.1 independent ones)', '2 tries')
    """
    tries = f"{count:,} {'try' if count == 1 else 'tries'}"
    if independent is not None and independent > count + 0.05:
        return f"{tries} here and more in other folders"
    if independent is None or independent > 0.95 * count:
        return tries
    return f"{tries} (worth {independent:,.1f} independent ones)"
