import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from evidence_studies import Echo, led_markets, small_study

from ensemble import EnsembleError, compare
from ensemble.store.folder import Drafts
from ensemble.store.opening import writing
from ensemble.store.tries import log_try, read_tries, try_files
from ensemble.study.saved_study import identity_of
from ensemble.study.saving import closes_of, variant_of


def tries_after(study, folder):
    study.run(folder, jobs=1)
    tries = json.loads((folder / "summary.json").read_bytes())["tries"]
    return tries["number"], tries["count"]


def test_only_a_new_variant_is_a_new_try(tmp_path):
    markets = led_markets()
    shorter = {name: bars[:500] for name, bars in markets.items()}
    adjusted = {"target": (markets["target"] * 0.97).round(2), "leader": markets["leader"] + 3}
    adjusted["target"].iloc[100] += 1
    for same in (shorter, shorter, markets, adjusted):
        assert tries_after(small_study(same), tmp_path) == (1, 1)
    others = [
        small_study(seed=1),
        small_study(components={"echo": Echo(lag=1)}),
        small_study(markets | {"leader": led_markets(seed=1)["leader"]}),
        small_study({name: bars[20:] for name, bars in markets.items()}),
    ]
    assert [tries_after(study, tmp_path) for study in others] == [(2, 2), (3, 3), (4, 4), (5, 5)]
    assert tries_after(small_study(), tmp_path) == (1, 5)
    assert "allowing for 5 tries" in json.loads((tmp_path / "summary.json").read_bytes())["verdict"]


def test_a_changed_plugin_is_a_new_try(tmp_path):
    plugin = tmp_path / "mine.py"
    for bars in (1, 2):
        plugin.write_text(
            "from ensemble import Component\n"
            "class Mine(Component):\n"
            f"    def compute(self, markets): return markets['leader'].close.diff({bars})\n",
            encoding="utf-8",
        )
        study = small_study(plugins=[plugin], components={"mine": {"type": "Mine"}})
        assert tries_after(study, tmp_path / "out") == (bars, bars)


def test_returns_are_kept_and_other_files_left_alone(tmp_path):
    small_study(seed=1).run(tmp_path, jobs=1)
    notes = tmp_path / "tries" / "0002.json"
    notes.write_text("mine", encoding="utf-8")
    result = small_study().run(tmp_path, jobs=1)
    assert notes.read_text(encoding="utf-8") == "mine"
    with writing(tmp_path) as folder:
        assert read_tries(folder)[1].returns()["net"].tolist() == result.returns["net"].tolist()


def test_a_damaged_try_is_not_silently_dropped(tmp_path):
    small_study().run(tmp_path, jobs=1)
    try_files(tmp_path)[0].write_text("{", encoding="utf-8")
    with pytest.raises(EnsembleError, match="damaged"):
        compare(tmp_path)


def test_the_best_of_60_coin_tosses_is_luck(tmp_path):
    markets = led_markets(lead=0)
    result = small_study(markets, execution={"fill": "same_close", "cost_bps": 0}).run(jobs=1)
    walk = result.outcome.walks["target"]

    def tossed(seed):
        sides = np.random.default_rng(seed).choice([-1, 1], len(walk.score))
        coin = replace(walk, score=pd.Series(sides * 1.0, walk.score.index), signal=2 * sides)
        config = small_study(markets, seed=seed).config
        outcome, prices = replace(result.outcome, walks={"target": coin}), result.prices
        with writing(tmp_path) as folder, Drafts(folder) as drafts:
            logged = log_try(drafts, outcome, variant_of(identity_of(config), prices), closes_of(prices))
            drafts.commit()
        return logged

    sharpes = [tossed(seed) for seed in range(60)][-1].tries.sharpes
    best = tossed(int(np.argmax(sharpes)))
    assert best.luck.p_value < 0.05
    assert best.tries.count == 60
    assert best.verdict.startswith("Could be luck")
    found = compare(tmp_path)
    assert found.best == f"try {best.tries.number}"
    assert found.verdict.startswith("Could be luck")
    assert found.spa_p_value > 0.05
    assert found.overfitting > 0.2


def test_folders_are_compared_on_shared_dates_allowing_for_all_their_tries(tmp_path):
    for lag in (2, 1):
        small_study(components={"echo": Echo(lag=lag)}).run(tmp_path / "late", jobs=1)
    real = small_study(walk_forward={"train": 300, "test": 100}).run(tmp_path / "real", jobs=1)
    found = compare(tmp_path / "late", tmp_path / "real")
    assert (found.tries, found.best, len(found.returns)) == (3, str(tmp_path / "real"), 300)
    row = found.table.loc[found.best]
    assert row["sharpe"] == pytest.approx(real.summary["sharpe"])
    assert row["changes"] == "walk_forward.train=300, components.echo.lag=0"
    assert found.spa_p_value < 0.01
    assert found.overfitting < 0.1
    assert "components.echo.lag: 0, in place of" in found.save(tmp_path).read_text(encoding="utf-8")


def test_a_run_that_never_trades_wins_nothing(tmp_path):
    small_study(components={"silent": Echo(lag=1000)}).run(tmp_path, jobs=1)
    assert compare(tmp_path).best is None
    small_study(execution={"fill": "same_close", "cost_bps": 500}).run(tmp_path, jobs=1)
    found = compare(tmp_path)
    assert (found.best, found.skill, found.spa_p_value) == (None, False, 1)
    assert found.verdict == "No run made money after costs, so none is best."


def test_compare_refuses_a_folder_with_no_run(tmp_path):
    with pytest.raises(EnsembleError, match="holds no run"):
        compare(tmp_path / "nowhere")
    assert not list(tmp_path.iterdir())


def test_tries_are_counted_across_the_results_folder(tmp_path):
    results, lagged = tmp_path / "results", {"components": {"echo": Echo(lag=1)}}
    other_prices = small_study(led_markets(seed=1))
    renamed = dict(zip(("spy", "leader"), led_markets().values(), strict=True))
    assert tries_after(small_study(), results / "a") == (1, 1)
    assert tries_after(small_study(), results / "copy") == (1, 1)
    assert tries_after(other_prices, results / "other") == (1, 1)
    (results / "notes.txt").write_text("mine", encoding="utf-8")
    assert tries_after(small_study(**lagged), results / "b") == (1, 2)
    assert tries_after(small_study(renamed, trade="spy", seed=3), results / "c") == (1, 3)
    assert tries_after(small_study(**lagged), tmp_path / "apart") == (1, 1)
    assert compare(results / "b").independent > 1.5


def test_a_stress_run_leaves_the_hurdle_alone(tmp_path):
    def deflated(cost):
        study = small_study(led_markets(lead=0.2), execution={"fill": "same_close", "cost_bps": cost})
        return study.run(tmp_path, jobs=1).outcome.tries.deflated

    before, _, after = deflated(1), deflated(40), deflated(1)
    assert (after.tries, after.hurdle, after.probability) == (2, 0, before.probability)


def test_a_setting_that_was_dropped_is_not_told_as_a_dropped_market(tmp_path):
    markets = led_markets()
    small_study(markets | {"target": {"frame": markets["target"], "lot": 0.5}}).run(tmp_path, jobs=1)
    small_study(markets | {"target": {"frame": markets["target"]}}, components={"late": Echo(lag=1)}).run(
        tmp_path, jobs=1
    )
    changes = compare(tmp_path).table["changes"].iloc[1].split(", ")
    assert {"+components.late", "-components.echo", "-markets.target.lot"} <= set(changes)
    assert "-markets.target" not in changes


def test_a_comparison_marks_skill_on_its_page_and_says_what_was_unset(tmp_path):
    small_study(execution={"fill": "same_close", "cost_bps": 2}).run(tmp_path, jobs=1)
    small_study(execution={"fill": "same_close"}).run(tmp_path, jobs=1)
    found = compare(tmp_path)
    assert found.table["changes"].iloc[1] == "execution.cost_bps=unset"
    assert found.differences == {"try 2": ["execution.cost_bps: unset, in place of 2"]}
    assert found.skill
    assert '<p class="verdict skill">' in found.save(tmp_path).read_text(encoding="utf-8")
