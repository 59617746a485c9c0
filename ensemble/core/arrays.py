"""Names for the array types that pass between folders."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]
Ints = NDArray[np.integer[Any]]
Flags = NDArray[np.bool_]
Times = np.ndarray[Any, np.dtype[Any]]
"""Dates, times or lengths of time, in any of NumPy's units."""
