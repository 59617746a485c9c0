import numpy as np
from trading.made_up import book_of, ledger_of, market_of, walk, wandering

from ensemble.report.account_remarks import account_remarks
from ensemble.trading.metrics import sharpe_ratio


def foretold(seed, bars=6000, span=20):
    """A market in which the score is the Sharpe ratio to expect from the next bar."""
    score = wandering(seed, bars, span)
    noise = np.random.default_rng(seed).normal(size=bars)
    returns = 0.01 * (noise + np.append(0, score[:-1]) / np.sqrt(252))
    return market_of(100 * np.cumprod(1 + returns)), score[100:]


def width(cost_bps=10, span=20, volatility=0.01):
    market, score = walk(0, 2000, volatility=volatility), wandering(0, 1900, span)
    return ledger_of(market, score, cost_bps=cost_bps).band[500:].mean()


def test_the_band_is_wider_for_a_dear_market_a_quiet_one_and_a_fast_forecast():
    assert width(cost_bps=0) == 0 < width(cost_bps=2) < width() < width(cost_bps=30)
    assert width(volatility=0.03) < width() < width(volatility=0.004)
    assert width(span=400) < width()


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


def test_with_nothing_worth_its_costs_it_stays_flat_and_says_so():
    book = book_of(walk(0, 3000), wandering(0, 2900, span=5), cost_bps=150)
    assert not book.ledgers["it"].holding.iloc[20:].any()
    assert any("not worth its costs" in remark for remark in account_remarks(book))
