"""Daily use: new rows, revised prices, and orders against the real account."""
