import numpy as np
from trading.made_up import book_of, ledger_of, market_of, walk, wandering

from ensemble.trading.metrics import sharpe_ratio


def foretold(seed, bars=6000, span=20):
    """A market in which the score is the Sharpe ratio to expect from the next bar."""
    score = wandering(seed, bars, span)
    noise = np.random.default_rng(seed).normal(size=bars)
    returns = 0.01 * (noise + np.append(0, score[:-1]) / np.sqrt(252))
    return market_of(100 * np.cumprod(1 + returns)), score[100:]


def share_traded(cost_bps=10, span=20, volatility=0.01):
    market, score = walk(0, 3000, volatility=volatility), wandering(0, 2900, span)
    position = ledger_of(market, score, cost_bps=cost_bps, buffer=0).position
    return np.abs(np.diff(position)).sum() / np.abs(np.diff(score)).sum()


def test_a_dear_market_a_quiet_one_and_a_fast_forecast_are_followed_more_slowly():
    assert (
        share_traded(cost_bps=0) == 1 > share_traded(cost_bps=2) > share_traded() > share_traded(cost_bps=30)
    )
    assert share_traded(volatility=0.03) > share_traded() > share_traded(volatility=0.004)
    assert share_traded(span=400) > share_traded(span=5)


def test_a_forecast_that_never_changes_is_followed_in_full():
    assert (ledger_of(walk(0), np.full(500, 0.7), cost_bps=100).position == 0.7).all()


def test_the_band_earns_more_after_costs():
    gains = []
    for seed in range(6):
        paced, eager = (
            book_of(*foretold(seed), cost_bps=15, fill="same_close", cost_band=on) for on in (True, False)
        )
        gains.append(sharpe_ratio(paced.net, 252) - sharpe_ratio(eager.net, 252))
    assert np.mean(gains) > 0.1


def test_with_nothing_worth_its_costs_it_stays_flat():
    book = book_of(walk(0, 3000), wandering(0, 2900, span=5), cost_bps=150)
    assert not book.ledgers["it"].holding.iloc[20:].any()
