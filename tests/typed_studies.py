"""Study files written from text, for tests that read a study and do not run it."""

from textwrap import dedent

import pytest

from ensemble import EnsembleError, Study
from ensemble.study.source import to_yaml

MARKETS = "markets: {sp500: {dataset: sp500}, bonds: {dataset: nasdaq}, oil: {dataset: wti}}\ntrade: sp500\n"
"""Two lines."""


def read(folder, text, plugin=None):
    if plugin:
        (folder / "mine.py").write_text(dedent(plugin), encoding="utf-8")
    path = folder / "study.yaml"
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return Study.from_yaml(path).config


def mistakes(folder, text, plugin=None):
    """Each line of the refusal, from its line number on."""
    with pytest.raises(EnsembleError) as refusal:
        read(folder, text, plugin)
    return [line.removeprefix(f"{folder / 'study.yaml'}:") for line in str(refusal.value).splitlines()]


def components(folder, section, plugin=None):
    plugins = "plugins: mine.py\n" if plugin else ""
    config = read(folder, f"{MARKETS}{plugins}components:\n{section}", plugin)
    assert_round_trip(folder, config)
    return config.plans["sp500"].components


def assert_round_trip(folder, config):
    (folder / "saved.yaml").write_text(to_yaml(config.settings()), encoding="utf-8")
    again = Study.from_yaml(folder / "saved.yaml").config
    assert again.plans == config.plans
    assert [list(p.components) for p in again.plans.values()] == [
        list(p.components) for p in config.plans.values()
    ]
    assert again.sections.markets == config.sections.markets
    assert again.settings() == config.settings()
