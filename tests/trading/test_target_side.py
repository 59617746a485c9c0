import numpy as np
import pytest

from ensemble.trading.target_side import target_side


@pytest.mark.parametrize("long_only", [False, True])
def test_no_stop_is_the_same_as_one_that_is_never_placed(long_only):
    score = np.array([0.5, -0.0, np.nan, -2.0, -0.25, 0.0, 3.0])
    signal, no_distance = np.zeros(7, int), (np.arange(7.0), np.full(7, np.nan))
    plain = target_side(score, signal, unit=False, long_only=long_only)
    trailed = target_side(score, signal, unit=False, long_only=long_only, trailing=no_distance)
    assert plain.conviction.tolist() == [0.5, 0, 0, *([0, 0] if long_only else [-1, -0.25]), 0, 1]
    assert plain.conviction.tobytes() == trailed.conviction.tobytes()
    assert np.isnan(plain.stop).all() and not plain.stopped.any()
