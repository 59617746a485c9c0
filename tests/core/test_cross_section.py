"""Ranks, z-scores and distances from the mean, against pandas."""

import numpy as np
import pandas as pd
import pytest

from ensemble import EnsembleError, demean, rank, zscore

IN_PANDAS = {
    rank: lambda table: (2 * table.rank(axis=1) - 1).div(table.count(axis=1), axis=0) - 1,
    demean: lambda table: table.sub(table.mean(axis=1), axis=0),
    zscore: lambda table: table.sub(table.mean(axis=1), axis=0).div(table.std(axis=1, ddof=0), axis=0),
}
NAMES = [f"m{number:02}" for number in range(40)]
RNG = np.random.default_rng(0)
VALUES = pd.DataFrame(RNG.normal(size=(50, 40)).round(1), columns=NAMES).mask(RNG.random((50, 40)) < 0.1)
MASK = pd.DataFrame(RNG.random((50, 40)) < 0.8, columns=NAMES)
MASK.iloc[7] = False


@pytest.mark.parametrize("compare", IN_PANDAS)
def test_it_equals_pandas_among_the_members(compare):
    pd.testing.assert_frame_equal(compare(VALUES, MASK), IN_PANDAS[compare](VALUES.where(MASK)))


@pytest.mark.parametrize("compare", IN_PANDAS)
def test_each_group_is_compared_apart_and_the_ungrouped_together(compare):
    groups = pd.Series(["bond"] * 12 + ["equity"] * 15, NAMES[:27]).iloc[::-1]
    parts = [VALUES.where(MASK)[names] for names in (NAMES[:12], NAMES[12:27], NAMES[27:])]
    expected = pd.concat(map(IN_PANDAS[compare], parts), axis=1)
    pd.testing.assert_frame_equal(compare(VALUES, MASK, groups), expected)


@pytest.mark.parametrize("compare", IN_PANDAS)
def test_markets_that_do_not_count_move_no_bit(compare):
    kept = NAMES[::3]
    among_all = compare(VALUES.assign(m01=np.inf), MASK[kept].assign(m01=True))
    pd.testing.assert_frame_equal(among_all[kept], compare(VALUES[kept], MASK[kept]), check_exact=True)
    assert among_all.drop(columns=kept).isna().all(axis=None)


def test_one_market_or_a_column_name_is_refused():
    with pytest.raises(EnsembleError, match="DataFrames of dates x markets"):
        rank(VALUES["m00"])
    with pytest.raises(EnsembleError, match=r"panel\.asset_class"):
        rank(VALUES, groups="asset_class")
