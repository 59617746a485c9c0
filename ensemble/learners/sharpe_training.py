"""Training small networks on a portfolio's Sharpe ratio after costs, in place of a squared error.

Networks are laid out as in `backpropagation`. Each step uses all rows, since the ratio is no sum over them.
"""

import numpy as np

from ensemble.core.arrays import Floats
from ensemble.learners.pooled_rows import PooledRows

MEAN_MEMORY, SQUARE_MEMORY = 0.9, 0.99


class SharpeObjective:
    """The Sharpe ratio of positions (networks, periods, markets) after costs, and its gradient."""

    def __init__(self, pool: PooledRows, y: Floats) -> None:
        def by_market(values: Floats) -> Floats:
            return (pool.grid(values) * pool.allocation).astype(np.float32)

        self.labels, self.trading, self.holding = map(by_market, (y, pool.trading, pool.holding))
        self.annual = pool.annual

    def __call__(self, positions: Floats) -> tuple[Floats, Floats]:
        trades = np.diff(positions, axis=1, prepend=positions[:, :1])
        per_unit_held = self.labels - np.sign(positions) * self.holding
        per_unit_traded = np.sign(trades) * self.trading
        returns = (positions * per_unit_held - trades * per_unit_traded).sum(axis=2)
        mean, risk = returns.mean(axis=1, keepdims=True), returns.std(axis=1, keepdims=True) + 1e-12

        by_return = ((1 - mean * (returns - mean) / risk**2) / (risk * returns.shape[1]))[:, :, None]
        by_trade = by_return * per_unit_traded
        gradient = by_return * per_unit_held - by_trade
        gradient[:, :-1] += by_trade[:, 1:]  # A position is also where the next period's trade starts.
        return (mean / risk)[:, 0] * self.annual, gradient


def maximise_sharpe(
    networks: Floats, pool: PooledRows, x: Floats, y: Floats, steps: int, rate: float, decay: float
) -> Floats:
    """Train the networks in place, and give their mean Sharpe ratio at each step.

    Steps are scaled as in Adam, but by one figure for a whole layer. Adam's own scaling would move the
    weights with the weakest evidence as fast as the rest, which on returns means fitting noise.
    """
    count, units = len(networks), networks.shape[1] - 1
    rows = pool.grid(np.column_stack([x, np.ones(len(x))]).astype(np.float32))
    shape, rows = rows.shape[:2], rows.reshape(-1, rows.shape[2])
    layers = [networks[:, :-1, :-1].copy(), networks[:, None, :-1, -1].copy()]
    means, squares = [np.zeros_like(layer) for layer in layers], np.zeros((2, count, 1, 1), np.float32)
    objective, history = SharpeObjective(pool, y), np.empty(steps)
    for step in range(1, steps + 1):
        incoming, outgoing = layers
        hidden = np.tanh(incoming.reshape(count * units, -1) @ rows.T).reshape(count, units, -1)
        ratios, by_position = objective((outgoing @ hidden).reshape(count, *shape))
        history[step - 1] = ratios.mean()

        by_position = by_position.reshape(count, 1, -1)
        by_outgoing = by_position @ hidden.transpose(0, 2, 1)
        by_hidden = (1 - hidden * hidden) * by_position
        by_incoming = (by_hidden.reshape(count * units, -1) @ rows).reshape(incoming.shape)
        gradients = (by_incoming * outgoing.transpose(0, 2, 1), by_outgoing)
        for layer, gradient, mean, square in zip(layers, gradients, means, squares, strict=True):
            mean += (1 - MEAN_MEMORY) * (gradient - mean)
            square += (1 - SQUARE_MEMORY) * ((gradient**2).mean(axis=(1, 2), keepdims=True) - square)
            usual = np.sqrt(square / (1 - SQUARE_MEMORY**step)) + 1e-12
            layer += rate * (mean / (1 - MEAN_MEMORY**step) / usual - decay * layer)
    networks[:, :-1, :-1], networks[:, :-1, -1], networks[:, -1] = layers[0], layers[1][:, 0], 0.0
    return history
