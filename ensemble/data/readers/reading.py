"""From a source to clean bars."""

from ensemble.data.readers import Reading, load, read_prices

__all__ = ["Reading", "load", "read_prices"]
