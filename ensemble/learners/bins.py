"""A step for a scikit-learn pipeline. Its own `KBinsDiscretizer` merges the values of a -1/0/1 signal."""

from typing import Any, Self

import numpy as np
from scipy.sparse import csr_array
from sklearn.base import BaseEstimator, TransformerMixin

from ensemble.core.arrays import Floats


class Bins(TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """Cuts each column into equally filled bins. One with no more values than `bins` gets a bin for each.

    >>> Bins(3).fit_transform(np.array([[-1.0], [0.0], [0.0], [1.0]])).toarray().argmax(axis=1).tolist()
    [0, 1, 1, 2]
    """

    def __init__(self, bins: int = 5) -> None:
        self.bins = bins

    def fit(self, x: Floats, y: object = None) -> Self:
        """Find the edges between each column's bins."""
        self.edges_ = [self._edges(column) for column in x.T]
        return self

    def transform(self, x: Floats) -> Any:
        """(rows, all columns' bins), sparse: 1 for the bin that each value falls in."""
        bins = np.column_stack([np.searchsorted(edges, x[:, c]) for c, edges in enumerate(self.edges_)])
        starts = np.cumsum([0] + [len(edges) + 1 for edges in self.edges_])
        columns = (bins + starts[:-1]).ravel()
        row_starts = np.arange(len(x) + 1) * x.shape[1]
        return csr_array((np.ones(x.size), columns, row_starts), shape=(len(x), starts[-1]))

    def _edges(self, column: Floats) -> Floats:
        values = np.unique(column)
        if len(values) <= self.bins:
            return (values[:-1] + values[1:]) / 2
        return np.unique(np.quantile(column, np.arange(1, self.bins) / self.bins))
