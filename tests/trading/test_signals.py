import numpy as np
import pytest
from trading.made_up import wandering

from ensemble import EnsembleError
from ensemble.trading.signals import SIGNALS, Levels, optimised_levels, signal_codes


def test_each_level_belongs_to_its_signal():
    scores = np.array([[0.5, 0.49, 0.2, 0.19], [np.nan, -0.2, -0.49, -0.5]])
    names = [[SIGNALS[code + 2] for code in row] for row in signal_codes(scores, Levels())]
    assert names == [
        ["enter_long", "exit_short", "exit_short", "hold"],
        ["hold", "exit_long", "exit_long", "enter_short"],
    ]


def test_levels_out_of_order_are_refused():
    with pytest.raises(EnsembleError, match="must rise"):
        Levels(enter_long=0.1)


def test_levels_come_down_to_a_faint_but_right_score():
    score = 0.3 * wandering(0, 1000)
    returns = 3 * score + np.random.default_rng(0).normal(size=1000)
    levels = optimised_levels(Levels(), score, returns, np.full(1000, 0.02))
    assert levels.enter_long < 0.3
    assert levels.exit_long / levels.enter_long == pytest.approx(-0.4)


def test_never_trading_does_not_win():
    score = 0.6 * wandering(0, 1000)
    assert optimised_levels(Levels(), score, -score, np.zeros(1000)) == Levels()


def test_too_little_data_keeps_the_levels():
    score = 0.3 * wandering(0, 30)
    assert optimised_levels(Levels(), score, score, np.zeros(30)) == Levels()


def test_a_dear_market_gets_levels_that_trade_less():
    score = 0.6 * wandering(0, 3000)
    returns = score + np.random.default_rng(0).normal(size=3000)
    cheap, dear = (optimised_levels(Levels(), score, returns, np.full(3000, cost)) for cost in (0, 1.5))
    assert dear.enter_long > cheap.enter_long
