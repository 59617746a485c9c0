"""These tests make hundreds of updates, so each leaves out the slow work that other folders test."""

import json

import pytest

from ensemble.study.saving import FILES

IN_FULL = dict(FILES)


def only_orders(result):
    return json.dumps({"orders": [order.plain() for order in result.orders]})


@pytest.fixture(autouse=True)
def without_statistics(monkeypatch):
    """No report, no look-ahead probe, and a summary that has only the orders."""
    monkeypatch.setitem(FILES, "report.html", lambda result: "")
    monkeypatch.setitem(FILES, "summary.json", only_orders)
    monkeypatch.setattr("ensemble.engine.experts.probe", lambda *_, **__: None)


@pytest.fixture
def in_full(monkeypatch):
    """Call it to have the real summary, or other files that it names, written from then on."""

    def restore(*names):
        for name in ("summary.json", *names):
            monkeypatch.setitem(FILES, name, IN_FULL[name])

    return restore
