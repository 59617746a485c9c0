"""A finished study: the walks, what trading them earned, how that compares with luck, and its summary."""

import datetime as dt
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from typing import Any

import pandas as pd

from ensemble.core.window import show_date
from ensemble.data.quality import DataQuality
from ensemble.engine.track import UNIVERSE
from ensemble.engine.universe_walk import UniverseWalk
from ensemble.engine.walk import Walk
from ensemble.evidence.assessment import MOST_ASSESSED, Assessment, assess
from ensemble.evidence.decay import Decay, measure_decay, recent_rows
from ensemble.evidence.fit_metrics import FitMetrics
from ensemble.evidence.live_record import LiveRecord, StudyChange, live_record
from ensemble.evidence.luck import Luck, against_random_positions, detrended_returns
from ensemble.evidence.picks import Picks
from ensemble.evidence.ranking import RankIC, Ranking
from ensemble.evidence.real_account import RealAccount
from ensemble.evidence.rivals import HIERARCHY, Ablation, Alone, Extras, rival, traded_alone
from ensemble.evidence.survivors import Survivors
from ensemble.evidence.trials import Permutation, Tries
from ensemble.evidence.verdict import (
    SIGNIFICANT,
    LeakSign,
    Revealed,
    Subject,
    Verdict,
    find_leak_signs,
    reveal,
)
from ensemble.runtime.versions import library_versions
from ensemble.runtime.workers import one_thread
from ensemble.trading import metrics
from ensemble.trading.account import Book, keep_book
from ensemble.trading.execution import Sizing, missing_point_values
from ensemble.trading.forecast import Forecast
from ensemble.trading.leverage import leverage_figures, time_at_limits
from ensemble.trading.metrics import book_performance
from ensemble.trading.next_orders import next_orders
from ensemble.trading.orders import Order
from ensemble.trading.settled import Settled
from ensemble.trading.state import State


@dataclass(frozen=True, eq=False)
class Outcome:
    """The walks, and all that follows from them. Each figure is worked out when it is first asked for.

    The walks give scores, and the `book` is the account that trades them. `luck`, `leak_signs` and `revealed`
    test that account. The folder adds `tries` and any `permutation`, and the `verdict` weighs them all.
    `Result.outcome` is one.
    """

    walks: Mapping[str, Walk]
    """By traded market."""
    qualities: Sequence[DataQuality] = ()
    published: Mapping[str, pd.DataFrame] = field(default_factory=dict)
    """Each market's published `position` and `holding` by date, which stand."""
    saved: State | None = None
    """The account after those rows, which trading carries on from."""
    settled: Settled | None = None
    """What that account did before the study was last changed."""
    tries: Tries | None = None
    """Known once the study is saved in a folder, as are the next two where the folder has them."""
    permutation: Permutation | None = None
    ablation: Ablation | None = None
    extras: Extras | None = None
    """Known after a run of a study that has `extra_components`."""
    live_after: pd.Timestamp | None = None
    """The last date of the backtest, where `update` has published rows since."""
    issued: Sequence[Order] = ()
    """The orders that an update gave, which start from what was really held."""
    closing: Sequence[Order] = ()
    """Those for markets that the study has dropped."""
    changes: Sequence[StudyChange] = ()
    real: RealAccount | None = None
    """What the real fills show, where `update` was given any."""

    def __repr__(self) -> str:
        return f"<Outcome: {self.verdict}>"

    def with_evidence(self, **fields: Any) -> "Outcome":
        """With other values for the fields after `settled`. What does not rest on them is kept."""
        changed = replace(self, **fields)
        vars(changed).update(vars(self) | vars(changed))
        vars(changed).pop("summary", None)
        return changed

    @property
    def first_walk(self) -> Walk:
        """For the settings that all traded markets share."""
        return next(iter(self.walks.values()))

    @property
    def is_universe(self) -> bool:
        """Whether the markets are a universe to choose from."""
        return self.first_walk.plan.is_universe

    @cached_property
    def judged(self) -> Mapping[str, Walk]:
        """The walks that have decisions of their own: each market's, or the one of their universe."""
        return {UNIVERSE: UniverseWalk.of(self.first_walk)} if self.is_universe else self.walks

    @property
    def sizing(self) -> Sizing:
        """How scores become positions."""
        return self.first_walk.plan.execution.sizing

    @cached_property
    def book(self) -> Book:
        """The account that trades the walks' scores."""
        forecasts = {}
        for name, walk in self.walks.items():
            forecasts[name] = _forecast(walk, self.sizing, self.published.get(name))
        with one_thread():
            return keep_book(self.first_walk.panel, forecasts, self.saved, self.settled)

    @property
    def tried(self) -> "Outcome":
        """What counts as its try: itself, or after a change of study, the present study's own backtest."""
        return self._backtest if self.settled else self

    @cached_property
    def _backtest(self) -> "Outcome":
        return Outcome(self.walks, self.qualities)

    @cached_property
    def books_by_sizing(self) -> dict[Sizing, Book]:
        """The study's own book, and for one market the same scores under proportional and unit sizing."""
        books = {self.sizing: self.book}
        others: list[Sizing] = ["proportional", "unit"] if len(self.walks) == 1 else []
        for sizing in others:
            if sizing not in books and self.book.base is None:
                forecasts = {name: _forecast(walk, sizing, None) for name, walk in self.walks.items()}
                books[sizing] = keep_book(self.first_walk.panel, forecasts)
        return books

    @cached_property
    def delayed_returns(self) -> pd.Series:
        """The net returns over the cash rate, if every order filled one bar later."""
        return self.book.delayed_excess()

    @cached_property
    def luck(self) -> Luck:
        """The test against random positions, or random picks."""
        look_back = self.first_walk.plan.walk_forward.train
        if self.picks:
            return self.picks.against_random_picks(look_back)
        return against_random_positions(self.book, look_back)

    @cached_property
    def picks(self) -> Picks | None:
        """What it held beside equal weights, if it chooses among markets: in a universe, or by `select`."""
        execution = self.first_walk.plan.execution
        chooses = self.is_universe or execution.select is not None
        return Picks(self.book) if chooses and execution.base is None else None

    @cached_property
    def ranking(self) -> Ranking | None:
        """How well the scores ranked the markets, in such a study."""
        return Ranking.of(self.walks) if self.picks else None

    @cached_property
    def survivors(self) -> Survivors | None:
        """What there is to say of hindsight in the list of markets."""
        membership = next((quality.membership for quality in self.qualities if quality.membership), None)
        return Survivors.of(self.book, membership)

    def detrended(self, split: dt.date | None = None) -> pd.Series:
        """The net returns that are judged, with no part from the markets' drift on either side of `split`."""
        if split not in self._detrended:
            picks = self.picks
            self._detrended[split] = picks.detrended(split) if picks else detrended_returns(self.book, split)
        return self._detrended[split].copy()

    @cached_property
    def _detrended(self) -> dict[dt.date | None, pd.Series]:
        return {}

    @cached_property
    def leak_signs(self) -> list[LeakSign]:
        """The signs of a leak or of stale prices, in a result that would otherwise beat luck."""
        if self.luck.p_value >= SIGNIFICANT:
            return []
        return find_leak_signs(self.book, self.detrended(), self.delayed_returns, self.qualities)

    @cached_property
    def revealed(self) -> Revealed | None:
        """Development and holdout side by side, in a run that went into the holdout."""
        holdout = self.first_walk.plan.walk_forward.holdout
        return reveal(self.book, self.detrended(holdout), holdout) if holdout else None

    @cached_property
    def decay(self) -> Decay | None:
        """The last five years beside those before; of a tilt or of picks, without the markets' own part.

        None for a short record, and for an account that was ruined.
        """
        book = self.book
        is_recent = recent_rows(book.dates)
        if is_recent is None or book.ruin:
            return None
        judged = book.net - book.base.net if book.base else book.excess.to_numpy()
        if self.picks:
            judged = self.detrended().to_numpy()
        return measure_decay(judged, is_recent, book.bars_per_year)

    @property
    def is_much_worse_lately(self) -> bool:
        """Whether the verdict warns of the last five years."""
        return self.decay is not None and self.decay.is_much_worse

    @property
    def skill(self) -> bool:
        """Whether every test against luck that was made speaks for skill, and no doubt stands."""
        return self._verdict.skill

    @property
    def is_suspect(self) -> bool:
        """Whether it beats luck, but a sign of a leak, of stale prices or of survivors stands."""
        return self._verdict.is_suspect

    @property
    def verdict(self) -> str:
        """Skill or luck, in one sentence."""
        return str(self._verdict)

    @property
    def _verdict(self) -> Verdict:
        subject: Subject = "tilt" if self.book.base else "timing"
        if self.picks:
            subject = "picks"
        return Verdict(
            self.luck,
            self.tries,
            self.permutation,
            self.leak_signs,
            self.revealed,
            subject,
            self.decay,
            self.survivors,
        )

    @cached_property
    def alone(self) -> Alone | None:
        """The study beside the user's own components traded alone, if it has any and trains on them."""
        rivals = [rival(name, Outcome(walks).book, self.book) for name, walks in traded_alone(self.walks)]
        return Alone((rival(HIERARCHY, self.book, self.book), *rivals)) if rivals else None

    @cached_property
    def assessments(self) -> dict[str, dict[str, Assessment]]:
        """By market, then for each block, each collaboration and `META_GOAL`."""
        return {name: assess(walk) for name, walk in self.walks.items()}

    @cached_property
    def live(self) -> LiveRecord | None:
        """The results since the backtest ended, beside its range."""
        if self.live_after is None:
            return None
        return live_record(self.book.excess, self.live_after, self.book.bars_per_year, self.book.compound)

    @property
    def orders(self) -> list[Order]:
        """The next order for each market. There are none where `no_order` gives a reason."""
        return [] if self.no_order else list(self.issued or self._next_orders)

    @cached_property
    def no_order(self) -> str | None:
        """Why the study can give no order at all, if it cannot."""
        return missing_point_values({name: walk.plan.execution for name, walk in self.walks.items()})

    @cached_property
    def _next_orders(self) -> list[Order]:
        return next_orders(self.book)

    @cached_property
    def summary(self) -> dict[str, Any]:
        """The figures as plain data: everything in summary.json but its format."""
        with one_thread():
            return _summary(self)


def _forecast(walk: Walk, sizing: Sizing, published: pd.DataFrame | None) -> Forecast:
    plan = walk.plan
    # A rule that is traded as it is makes no claim about what its score is worth.
    cost_band = plan.execution.cost_band and not plan.meta_goal.components
    execution = plan.execution.model_copy(update={"sizing": sizing, "cost_band": cost_band})
    market, bars_per_year = walk.markets.traded, walk.markets.bars_per_year
    return Forecast(market, walk.score, walk.signal, execution, bars_per_year, published)


def _summary(outcome: Outcome) -> dict[str, Any]:
    book, seed, year = outcome.book, outcome.first_walk.plan.seed, outcome.book.bars_per_year
    net, solvent, break_even = book_performance(book), book.is_solvent, metrics.break_even_cost(book)
    test, alone = outcome.permutation, outcome.alone
    assessed = outcome.assessments if len(outcome.walks) <= MOST_ASSESSED and not outcome.is_universe else {}
    return {
        "sharpe": net["sharpe"],
        "p_value": outcome.luck.p_value,
        "verdict": outcome.verdict,
        "skill": outcome.skill,
        "doubts": list(map(asdict, outcome.leak_signs)),
        "survivors": outcome.survivors and asdict(outcome.survivors),
        "selection": _selection(outcome),
        "one_bar_later": metrics.performance(outcome.delayed_returns[solvent], year, book.compound),
        "holdout": _holdout(outcome),
        "tries": outcome.tries and _tries(outcome.tries),
        "permutation": test and {"p_value": test.p_value, "runs": test.runs, "last": test.last},
        "ablation": outcome.ablation and asdict(outcome.ablation),
        "alone": alone
        and {"hierarchy_won": alone.hierarchy_won, "sentence": alone.sentence, **asdict(alone)},
        "extra_components": outcome.extras
        and {"sentence": outcome.extras.sentence, **asdict(outcome.extras)},
        "first": show_date(book.dates[0]),
        "last": show_date(book.dates[-1]),
        "bars": len(book.dates),
        "bars_per_year": year,
        "net": net,
        "recent": _recent(outcome),
        "gross": book_performance(book, "gross"),
        "benchmark": book_performance(book, "benchmark"),
        "ideal": book_performance(book.ideal) | metrics.tracking(book),
        "base": book.base and book_performance(book.base),
        "attribution": metrics.attribution(book),
        "account": _account(book),
        "intervals": metrics.intervals(book.net[solvent], year, seed, book.compound, book.cash[solvent]),
        "sizing": outcome.sizing,
        "by_sizing": {sizing: book_performance(own) for sizing, own in outcome.books_by_sizing.items()},
        "by_year": metrics.by_year(book.returns, year, book.compound).reset_index().to_dict("records"),
        "exposure": metrics.exposure(book),
        "leverage": leverage_figures(book),
        "limits": time_at_limits(book),
        "trades": metrics.trade_statistics(book.trades),
        "break_even_cost": break_even and {"cost": break_even[0], "unit": break_even[1]},
        "execution": _execution(outcome),
        "orders": [order.plain() for order in (*outcome.orders, *outcome.closing)],
        "live": outcome.live and asdict(outcome.live),
        "changes": list(map(asdict, outcome.changes)),
        "real": outcome.real and asdict(outcome.real),
        "assessments": {market: dict(_assessments(parts)) for market, parts in assessed.items()},
        "data": list(map(asdict, outcome.qualities)),
        "seed": seed,
        "versions": library_versions(),
    }


def _selection(outcome: Outcome) -> dict[str, Any] | None:
    picks, ranking = outcome.picks, outcome.ranking
    if not picks or not ranking:
        return None
    fifths = ranking.fifths.mean() * outcome.book.bars_per_year
    return {
        **picks.figures(),
        "ic": _ics(ranking.ics),
        "ranked_dates": max(len(ranking.fifths), len(ranking.ics[1].by_date)),
        "fifths": [None if pd.isna(mean) else mean for mean in fifths.tolist()],
        "parts": {name: _ics(ics) for name, ics in ranking.part_ics.items()},
    }


def _ics(ics: Mapping[int, RankIC]) -> list[dict[str, Any]]:
    return [
        {"horizon": ic.horizon, "mean": ic.mean, "t": ic.t, "dates": len(ic.by_date)} for ic in ics.values()
    ]


def _execution(outcome: Outcome) -> dict[str, str]:
    """The fill and the costs in words: for each market, or once for a universe."""
    if outcome.is_universe:
        first = outcome.first_walk
        return {UNIVERSE: first.plan.execution.describe(first.markets.traded, for_all=True)}
    return {name: walk.plan.execution.describe(walk.markets.traded) for name, walk in outcome.walks.items()}


def _recent(outcome: Outcome) -> dict[str, Any] | None:
    """The account's figures after costs in the last five years, and the test of their fall."""
    book = outcome.book
    rows = recent_rows(book.dates)
    if rows is None or not outcome.decay:
        return None
    return {
        "first": show_date(book.dates[rows][0]),
        **metrics.performance(book.net[rows], book.bars_per_year, book.compound, book.cash[rows]),
        "much_worse": outcome.decay.is_much_worse,
        "decay": asdict(outcome.decay),
    }


def _account(book: Book) -> dict[str, Any]:
    execution, years = book.execution, len(book.dates) / book.bars_per_year
    return {
        "capital": execution.capital,
        "currency": execution.currency,
        "compounding": execution.compounding,
        "equity": book.state.equity,
        "profit": float(book.marks.profit.sum()),
        "cash_rate": None if execution.cash is None else float(book.cash.sum() / years),
        "benchmark": execution.benchmark_weights or None,
        "joined_late": {name: show_date(date) for name, date in book.joined_late.items()},
        "ruin": book.ruin and show_date(book.ruin),
    }


def _holdout(outcome: Outcome) -> dict[str, Any] | None:
    if not (date := outcome.first_walk.plan.walk_forward.holdout):
        return None
    periods = asdict(outcome.revealed) if outcome.revealed else {"development": None, "holdout": None}
    reveals = outcome.tries.reveals if outcome.tries else None
    return {"from": str(date), "sealed": not outcome.revealed, "reveals": reveals, **periods}


def _tries(tries: Tries) -> dict[str, Any]:
    return {
        "count": tries.count,
        "independent": tries.deflated.independent,
        "elsewhere": tries.elsewhere,
        "number": tries.number,
        "deflated_sharpe": tries.deflated.probability,
        "detrended_sharpe": tries.deflated.sharpe,
        "hurdle": tries.deflated.hurdle,
    }


def _assessments(parts: Mapping[str, Assessment]) -> Iterator[tuple[str, dict[str, Any]]]:
    for name, part in parts.items():
        counts = {"level": part.level, "windows": part.windows, "failed_windows": sum(part.failures.values())}
        samples = {sample: _fit_metrics(own) for sample, own in part.samples.items()}
        yield name, counts | samples | {"findings": dict(part.findings)}


def _fit_metrics(fit: FitMetrics) -> dict[str, Any]:
    confusion, matrix = fit.confusion, fit.matrix
    return {
        "hit_rate": confusion.hit_rate,
        "chance_hit_rate": confusion.chance,
        "type_1": confusion.type_1,
        "type_2": confusion.type_2,
        "bias": confusion.bias,
        "rms_error": fit.rms_error,
        "directional_accuracy": matrix.accuracy,
        "chance_accuracy": matrix.chance,
        "grade": matrix.grade,
    }
