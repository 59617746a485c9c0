import numpy as np
import pytest
from scipy import stats

from ensemble.learners import ClassWeighted
from ensemble.learners.class_bets import STRONG_DEVIATION, STRONG_EDGE, ClassBets, trust_in_beliefs
from ensemble.learners.class_weighted import Offer

YEAR = 252


def bets_with(sharpes, years=16, believed=False, classes=1):
    """Uncorrelated bets that earned exactly these Sharpe ratios."""
    noise = np.random.default_rng(0).normal(size=(years * YEAR, len(sharpes)))
    noise = np.linalg.qr(noise - noise.mean(axis=0))[0].T * np.sqrt(years * YEAR)
    gains = noise + np.array(sharpes)[:, None] / np.sqrt(YEAR)
    rows = {str(row): row for row in range(len(sharpes))}
    squares = np.full(len(sharpes), years * YEAR * 1.0)
    return ClassBets(rows, gains, squares, np.full(len(sharpes), believed), YEAR, classes=classes)


@pytest.mark.parametrize("sharpe", [-0.9, -0.3, 0.0, 0.5, 1.2])
def test_the_expected_edge_is_the_posterior_mean_by_integration(sharpe):
    edge = np.linspace(-4, 4, 8001)
    strong = stats.norm.pdf(edge, STRONG_EDGE, STRONG_DEVIATION)
    prior = 0.95 * stats.norm.pdf(edge, 0.2, 0.1) + 0.025 * (strong + strong[::-1])
    posterior = prior * stats.norm.pdf(sharpe, edge, 1 / np.sqrt(16))
    found = bets_with([sharpe], classes=3).edges(["0"], np.array([0.2]), deviation=0.1, chance=0.15)
    assert found[0] == pytest.approx(np.average(edge, weights=posterior), abs=0.005)


@pytest.mark.parametrize(("sharpe", "low", "high"), [(0.2, 0.99, 1.01), (0.4, 1.5, 2), (-0.2, 0, 0)])
def test_beliefs_stand_or_fall_together(sharpe, low, high):
    assert low <= trust_in_beliefs([bets_with([sharpe] * 9, believed=True)], 0.2, 0.1) <= high


def test_bets_that_nobody_believed_leave_the_trust_alone():
    assert trust_in_beliefs([bets_with([-0.5] * 9)], 0.2, 0.1) == 1


def test_a_bet_is_weighted_on_its_own_side_in_its_own_class_and_only_if_it_pays_its_costs():
    bets = bets_with([1.0, -1.0, 1.0])
    sides = np.array([1.0, -1.0, 1.0])
    paying = Offer(bets, sides, costs=np.array([0, 0, 1.5 / np.sqrt(YEAR)]))
    benched = Offer(bets, np.zeros(3), costs=np.zeros(3))
    weights = ClassWeighted().weigh(list(bets.rows), [paying, benched])
    assert weights[0] == pytest.approx([0.9, 0.9, 0], abs=0.05)
    assert not weights[1].any()
