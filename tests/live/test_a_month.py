"""A short run of benchmarks/live_account.py, whose own checks fail if the broker's book is ever wrong."""

import os
from pathlib import Path

import pytest


@pytest.mark.skipif(not hasattr(os, "fork"), reason="It kills a forked process.")
def test_the_manuals_script_keeps_the_brokers_book_right(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "benchmarks")
    import live_account

    monkeypatch.setattr(live_account, "HISTORY", 295)  # So that March is left within the week.
    monkeypatch.setattr(live_account, "CHANGES", ("swap",))
    monkeypatch.setattr(live_account, "TROUBLES", ("late", "bad bar"))
    happened = live_account.simulate(tmp_path, days=5, shares=2, futures=2, seed=2, lean=True, trouble=1)
    for event in ("change", "roll", "late", "bad bar", "rejection", "partial fill", "kill", "profit checked"):
        assert happened[event], event
