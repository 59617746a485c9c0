import pandas as pd
import pytest

from ensemble.data.quality import assess_quality

DAYS = pd.bdate_range("2021-01-04", periods=300)


@pytest.fixture
def surveyed(aligned, invent):
    def surveyed(frame):
        result, readings = aligned(a=invent(DAYS, 9), b=frame)
        return assess_quality(readings["b"], result)

    return surveyed


def test_sound_bars_are_described_and_draw_no_warning(surveyed, invent):
    found = surveyed(invent(DAYS).assign(**{"Adj Close": lambda bars: bars.close / 2}))
    assert (found.bars, found.first, found.last) == (300, "2021-01-04", "2022-02-25")
    assert (found.bar_size, found.close_column, found.warnings) == ("daily", "Adj Close", ())
    assert "Adjusted" in found.notes[0]


@pytest.mark.parametrize(
    ("step", "words"), [("15min", "15-minute"), ("h", "hourly"), ("W", "weekly"), ("ME", "monthly")]
)
def test_bar_sizes_in_words(surveyed, invent, step, words):
    assert surveyed(invent(pd.date_range("2020-01-01", periods=50, freq=step))).bar_size == words


def test_repeated_opens_are_a_warning_only_where_they_are_traded(aligned, invent):
    bars = invent(DAYS).assign(open=lambda bars: bars.close.shift().bfill())[["open", "close"]]
    result, readings = aligned(a=bars, b=bars)
    traded, related = (assess_quality(readings[name], result) for name in "ab")
    assert "repeat the previous close, or nearly, on 299 bars" in traded.warnings[0]
    assert related.warnings == ()


def test_a_market_that_only_starts_later_gets_a_note(surveyed, invent):
    found = surveyed(invent(DAYS)[100:])
    assert not found.warnings and "No usable bar on 101 bars" in found.notes[0]


def later(bars):
    return bars.index >= "2021-06-01"


@pytest.mark.parametrize(
    ("spoil", "kind", "first", "figure"),
    [
        (lambda b: b.drop(DAYS[20:40]), "gap", "2021-03-01", 31),
        (lambda b: b.mask(pd.Series(later(b), DAYS), axis=0).ffill(), "stale_run", "2021-05-31", 195),
        (lambda b: b.assign(high=b.high.mask(later(b), b.close - 1)), "odd_range", "2021-06-01", None),
        (lambda b: b.assign(low=b.low.mask(later(b))), "missing", "2021-06-01", None),
        (lambda b: b[:100], "no_usable_bar", "2021-05-31", 195),
        (lambda b: b[:0], "no_usable_bar", "2021-01-04", 300),
    ],
)
def test_faults_are_reported(surveyed, invent, spoil, kind, first, figure):
    found = surveyed(spoil(invent(DAYS)))
    problem = found.problems[0]
    assert (problem.kind, problem.market, problem.dates[0], problem.figure) == (kind, "b", first, figure)
    assert first in found.warnings[0]
