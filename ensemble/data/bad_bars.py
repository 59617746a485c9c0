"""Bars that no market could have printed, told apart from real crashes.

Sizes are in usual moves: the mean absolute move of the bars around. A real crash comes with wild days
beside it, which raise that measure. A split or a bad tick stands alone among calm ones.
"""

import numpy as np
import pandas as pd

from ensemble.core.arrays import Flags, Floats
from ensemble.core.jit import jit
from ensemble.core.markets import COLUMNS, ROLL_FIELDS
from ensemble.core.window import show_date
from ensemble.data.bad_cells import bad_cells, odd_cells
from ensemble.data.bar_size import DAY, is_intraday, naive_times
from ensemble.data.problems import Problem
from ensemble.data.readers import Reading

NEIGHBOURS, SEASON = 5, 60
"""Bars on each side that show the mood of the days around, and bars that show the usual size of a move."""
SPLIT_SIZE, SPLIT_MOVES = 0.36, 10
"""In logs, just under a 3:2 split. Index futures fell by 0.34 on 19 October 1987."""
HALVING_SIZE, HALVING_MOVES = 0.55, 5
"""A day's fall this deep is a split even in the middle of a crash. Oil funds lost more in March 2020."""
SMALL_SPLIT_SIZE, SMALL_SPLIT_MOVES = 0.085, 14
"""An 11:10 or a 5:4 split is no larger than a crash, so the calm around it must give it away too."""
ROUND_SPLITS = np.log([4 / 5, 3 / 4, 5 / 7])
"""The falls of a 5:4, a 4:3 and a 7:5 split, in logs."""
SPIKE_SIZE, SPIKE_MOVES = 0.1, 9
"""The least that a spike leaps: in logs, and in usual moves."""
OPEN_SPIKE_SIZE = 0.15
"""Sector funds opened 0.12 down on 22 January 2008, and closed where they had been."""
SUDDEN_MOVES, LONGEST_SPIKE = 12, 3
"""Usual moves of the bars before alone, and the bars for which a wrong price may last."""
WILD_MOVES = 30
"""Enough where only points can be measured. Crude oil's fall below zero in 2020 was about 25."""
INTRADAY_ALLOWANCE = 3
"""News and nights move a price by this many times more usual moves of a short bar than of a day."""
OPEN_OUTSIDE, CLOSE_OUTSIDE = 0.5, 2.0
"""Usual moves beyond the range. A settlement price may lie a little outside the day's trades."""
SUSPECT_MOVES = 8
"""A new bar's move, against the bars before it alone, that a person should look at."""
STEEPEST_CURVE = 7
"""One month's price over another's. A change of unit makes it about 10 or more, and a season 3 at most."""
LEAPING_FIELDS = ("dividend", "split", "factor", "unadjusted")
"""Words in the names of the fields that follow splits and payouts."""
SIMULATED_BARS = 100
"""Bars in the future, without a break, that no slip of a date explains."""


class _Moves:
    """Each bar's move from the close before, with what is usual then. Each array has shape (bars,).

    Moves are in logs if prices allow that, or else in points. `before` is the usual move from earlier bars
    alone, and `around` is the same, or that of the next few bars if it is larger. `log_ratio` is
    |log(close / close before)| in either mode, and NaN through zero.
    """

    def __init__(self, reading: Reading) -> None:
        self.bars, self.close = reading.bars, reading.bars["close"].to_numpy()
        self.in_logs = reading.source.prices == "percent" and bool((self.close > 0).all())
        self._prices: dict[str, Floats] = {}
        self.move = np.diff(self.prices("close"), prepend=np.nan)
        self.size = np.abs(self.move)
        self.before, self.around = _usual_moves(self.move, 1.0 if self.in_logs else self.close)
        self.allowance = INTRADAY_ALLOWANCE if is_intraday(reading.times) else 1
        ratio = np.append(np.nan, self.close[1:] / np.where(self.close[:-1], self.close[:-1], np.nan))
        self.log_ratio = np.abs(np.log(np.where(ratio > 0, ratio, np.nan)))

    def prices(self, name: str) -> Floats:
        """A column on the scale of the moves. The close stands in for one that the file lacks."""
        if name not in self._prices:
            prices = self.bars[name].to_numpy() if name in self.bars else self.close
            self._prices[name] = np.log(np.where(prices > 0, prices, np.nan)) if self.in_logs else prices
        return self._prices[name]

    def is_leap(self, move: Floats) -> Flags:
        """Whether a move that is undone at once is too large to have been traded."""
        size = np.abs(move)
        wild = size > WILD_MOVES / 2 * self.allowance * self.around
        if not self.in_logs:
            return wild
        sudden = (size > SUDDEN_MOVES * self.before) & (size > SPIKE_MOVES / 2 * self.around)
        large = sudden | (size > SPIKE_MOVES * self.around)
        return np.asarray((wild & (size > SPIKE_SIZE / 5)) | (large & (size > SPIKE_SIZE)))

    def spikes(self) -> Flags:
        """Closes that leap and come straight back. Of a run of such moves, every other is the way back."""
        back = np.append(self.move[1:], np.nan)
        left_over = 1 / 4 if self.in_logs else 1 / 8  # crude oil came back all but a seventh of the way
        spikes = self.is_leap(self.move) & (np.abs(self.move + back) < left_over * self.size)
        for bar in np.flatnonzero(spikes):
            spikes[bar] = not spikes[bar - 1]
        return np.asarray(spikes)

    def jumps(self) -> Flags:
        """Moves to a level that is a multiple or a fraction of the last."""
        size = self.size
        if not self.in_logs:
            # A back-adjusted price has no true level, so it takes a wild move and a wild ratio together.
            wild = size > WILD_MOVES * self.allowance * self.around
            through_zero = np.isnan(self.log_ratio) & (size > 3 * WILD_MOVES * self.allowance * self.around)
            return np.asarray((wild & (self.log_ratio > np.log(1.8))) | through_zero)
        jumps = (size > SPLIT_SIZE) & (size > SPLIT_MOVES * self.around)
        within_days = np.append(False, np.diff(naive_times(self.bars.index)) < 5 * DAY)
        jumps |= within_days & (self.move < -HALVING_SIZE) & (size > HALVING_MOVES * self.around)
        jumps |= self.small_splits() | self.long_spikes()
        if jumps.any():
            # A rate near zero can double in one ordinary step.
            points = np.diff(self.close, prepend=np.nan)
            jumps &= np.abs(points) > SPLIT_MOVES / 3 * _usual_moves(points, self.close)[0]
            jumps |= (size > np.log(20)) & (size > WILD_MOVES * self.around)
        return np.asarray(jumps)

    def small_splits(self) -> Flags:
        """Large moves on a calm day. Where there is no range to show that, falls by a round ratio."""
        high, low = self.prices("high"), self.prices("low")
        is_round = np.abs(self.move - ROUND_SPLITS[:, None]).min(axis=0) < 3 * self.before
        is_round[-NEIGHBOURS:] = False  # only the days after it tell such a split from a crash
        is_quiet_day = np.where(high > low, high - low < 3 * self.before, is_round)
        is_large = (self.size > SMALL_SPLIT_SIZE) & (self.size > SMALL_SPLIT_MOVES * self.around)
        return np.asarray(is_large & is_quiet_day & (self.around < 2 * self.before))

    def long_spikes(self) -> Flags:
        """The moves that begin and end a few bars of wrong prices, each of which would excuse the other."""
        size, ends = self.size, np.zeros(len(self.move), bool)
        for first in np.flatnonzero(
            (size > SPIKE_SIZE) & (size > SUDDEN_MOVES * self.allowance * self.before)
        ):
            later = self.move[first + 1 : first + 1 + LONGEST_SPIKE]
            for step in np.flatnonzero(np.abs(later) > size[first] / 4)[:1]:
                if step and abs(later[step] + self.move[first]) < size[first] / 4:
                    ends[[first, first + 1 + step]] = True
        return ends

    def spiked_opens(self) -> Flags:
        """Opens that are far from both the close before and their own. A low may share the bad price."""
        gap = self.move - (self.prices("close") - self.prices("open"))
        size = np.abs(gap)
        spiked = self.is_leap(gap) & (self.size < size / 4)
        if self.in_logs and spiked.any():
            usual_gap = pd.Series(size).rolling(4 * NEIGHBOURS + 1, 1, center=True).median().to_numpy()
            spiked &= (size > SPLIT_SIZE) | ((size > OPEN_SPIKE_SIZE) & (size > SPIKE_MOVES / 2 * usual_gap))
        return np.asarray(spiked)

    def outside_range(self) -> Flags:
        """Opens and closes that lie well beyond their own bar's high or low."""
        outside = np.zeros(len(self.bars), bool)
        for name, limit in (("open", OPEN_OUTSIDE), ("close", CLOSE_OUTSIDE)):
            if {name, "high", "low"}.issubset(self.bars):
                high, low, price = map(self.prices, ("high", "low", name))
                outside |= np.fmax(price - high, low - price) > limit * self.before
        return outside


def _usual_moves(move: Floats, whole: Floats | float) -> tuple[Floats, Floats]:
    """Bars that did not move are left out, and so are outliers, or bad bars would hide one another.

    An outlier is also a good part of the `whole` price. The days after a peg breaks are none.
    """
    moved = np.abs(move) > 0
    signed, sizes = move[moved], np.abs(move[moved])
    if len(sizes) < 2 * NEIGHBOURS:
        return np.full(len(move), np.nan), np.full(len(move), np.nan)
    medians = _recent_medians(sizes.astype(np.float64), SEASON)
    typical = medians[np.maximum(np.arange(len(sizes)) - 1, 2 * NEIGHBOURS - 1)]  # of the bars before
    # Two moves that cancel are a spike, and tell nothing of the mood.
    undone = (np.abs(signed + np.append(signed[1:], np.nan)) < sizes / 4) & (sizes > SPIKE_MOVES * typical)
    outliers = (sizes > 25 * typical) & (np.abs(move) > np.abs(whole) / 20)[moved]
    is_ordinary = ~(undone | np.roll(undone, 1) | outliers)
    # The mean of the five ordinary moves that end at each, with blanks beyond both ends of the file.
    totals = np.convolve(np.where(is_ordinary, sizes, 0.0), np.ones(NEIGHBOURS))[: len(sizes)]
    counts = np.convolve(is_ordinary, np.ones(NEIGHBOURS))[: len(sizes)]
    recent = np.concatenate(
        [[np.nan], totals / np.where(counts, counts, np.nan), [np.nan] * (NEIGHBOURS + 1)]
    )
    before = np.fmax(1.2 * typical, recent[: len(sizes)])  # a mean is at least 1.2 medians
    around = np.fmax(before, recent[NEIGHBOURS + 2 :])
    latest = np.maximum(np.cumsum(moved) - 1, 0)
    return before[latest], around[latest]


@jit()
def _recent_medians(values: Floats, length: int) -> Floats:
    """The median of the last `length` values, or of as many as there are. None may be NaN."""
    medians = np.zeros(len(values))
    recent = np.zeros(length)  # in rising order
    for row in range(len(values)):
        count = min(row + 1, length)
        # The new value takes the place of the oldest, and moves from there to where it belongs.
        place = row
        if row >= length:
            place = 0
            for other in range(length):
                place += recent[other] < values[row - length]
        while place > 0 and recent[place - 1] > values[row]:
            recent[place] = recent[place - 1]
            place -= 1
        while place < count - 1 and recent[place + 1] < values[row]:
            recent[place] = recent[place + 1]
            place += 1
        recent[place] = values[row]
        medians[row] = (recent[(count - 1) // 2] + recent[count // 2]) / 2
    return medians


def bad_bars(reading: Reading, since: np.datetime64 | None = None) -> list[Problem]:
    """Splits, flips of unit, spikes, prices outside their range, future dates and bad cells, less `accept`.

    With `since`, earlier bars only show what is usual. Here a calm share splits two for one:

    >>> from ensemble.data.readers import load
    >>> from ensemble.data.source import Source
    >>> close = pd.Series(100 + np.sin(np.arange(80)), pd.bdate_range("2020-01-01", periods=80))
    >>> close["2020-03-02":] /= 2
    >>> [(problem.kind, problem.dates) for problem in bad_bars(load("acme", Source(frame=close)))]
    [('split', ('2020-03-02',))]
    """
    index = reading.bars.index
    if index.empty:
        return []
    moves = _Moves(reading)
    spikes, jumps = moves.spikes(), moves.jumps()
    flips = jumps & (np.abs(moves.log_ratio - np.log(100)) < 0.25)
    if (flips & ~spikes & ~np.roll(spikes, 1)).any():
        spikes &= ~flips  # among longer flips, a spike may as well be the one sound bar between two
    jumps &= ~spikes & ~np.roll(spikes, 1)
    flips &= jumps
    found = {
        "split": jumps & ~flips,
        "unit_flip": flips,
        "month_unit": _unlike_months(reading.bars),
        "spike": spikes | moves.spiked_opens(),
        "outside_range": moves.outside_range(),
        "future": future_bars(index) & (not is_simulated(index)),
    }
    counts = since is None or reading.times >= since
    problems = []
    for kind, rows in found.items():
        problems += _unaccepted(reading, kind, rows & counts)
    for field, cells in _fields(reading).items():
        problems += _unaccepted(reading, "bad_cell", bad_cells(cells) & counts, field)
    return problems


def _unlike_months(bars: pd.DataFrame) -> Flags:
    """A future's rolls between two months whose prices cannot be in one unit. The joined series hides it."""
    if "roll_spread" not in bars:
        return np.zeros(len(bars), bool)
    months, new = bars["held_month"].to_numpy(), bars["unadjusted_close"].to_numpy()
    old = new + bars["roll_spread"].to_numpy()
    lower, higher = np.minimum(old, new), np.maximum(old, new)
    return np.asarray(
        (np.diff(months, prepend=months[0]) > 0) & (lower > 0) & (higher > STEEPEST_CURVE * lower)
    )


def large_moves(reading: Reading) -> list[Problem]:
    """Closes and cells far from those before, judged on earlier bars alone, as the newest bar must be.

    Eight usual moves are enough, since these stop no run: `update` only holds the row back for a person.
    """
    if reading.bars.empty:
        return []
    moves = _Moves(reading)
    problems = _unaccepted(reading, "jump", moves.size > SUSPECT_MOVES * moves.allowance * moves.before)
    for field, cells in _fields(reading).items():
        problems += _unaccepted(reading, "odd_cell", odd_cells(cells), field)
    return problems


def future_bars(index: pd.Index) -> Flags:
    """Bars whose time has not come anywhere on earth. The furthest zone is 14 hours ahead of UTC."""
    return naive_times(index) > np.datetime64("now") + np.timedelta64(14, "h")


def is_simulated(index: pd.Index) -> bool:
    """Whether the bars run on through today and far beyond without a break, as no mistyped date does."""
    future = future_bars(index)
    if future.sum() < SIMULATED_BARS or future[0]:
        return False
    steps = np.diff(naive_times(index))
    return bool(steps[future.argmax() - 1] <= max(7 * DAY, 2 * np.median(steps)))


def _fields(reading: Reading) -> dict[str, Floats]:
    """The columns that are neither prices nor volume, less those that leap by their nature, as at a roll."""
    fields = {}
    made = (*ROLL_FIELDS, "carry") if "held_month" in reading.bars else ()
    for name in reading.bars.columns:
        if name not in (*COLUMNS, *made) and not any(word in name for word in LEAPING_FIELDS):
            fields[name] = reading.bars[name].to_numpy()
    return fields


def _unaccepted(reading: Reading, kind: str, rows: Flags, field: str | None = None) -> list[Problem]:
    """The problem of these rows, less those in `accept`, where a bare date covers that day's bars."""
    if not rows.any():
        return []
    shown = map(show_date, reading.bars.index[rows])
    dates = tuple(date for date in shown if not date.startswith(reading.source.accept))
    return [Problem(kind, reading.name, dates, field=field)] if dates else []
