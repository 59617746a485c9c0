"""Supervised walk-forward ensembles of trading experts.

The public names are listed in __init__.pyi. Each loads on first use, so that `ensemble --help` and worker
processes import only what they need.
"""

import lazy_loader

__version__ = "0.3.0"
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
