from pathlib import Path

import pytest
from live_desk import bars

from ensemble import EnsembleError, Study

SCRIPT = """
from ensemble import Component
LENGTH = 3
class Own(Component):
    shape: object = None
    def compute(self, markets):
        return self.shape(markets.traded.close.diff(LENGTH)).clip(-1, 1)
part = Own(shape=lambda change: change * 2)
"""


def study(count, source=SCRIPT, market=None):
    exec(source, cell := {"__name__": "__main__"})
    markets = {"a": bars(1)[:count] if market is None else market}
    return Study(markets, components={"own": cell["part"]}, meta_goal={"components": ["own"]})


@pytest.mark.parametrize("digest", ["0123456789ab", "cpython-27:0123456789ab"])
def test_a_scripts_folder_from_format_2_or_another_python_goes_on_and_is_watched_again(
    tmp_path, monkeypatch, digest
):
    with monkeypatch.context() as earlier:
        for module in ("runtime.plugins", "study.saved_study"):
            earlier.setattr(f"ensemble.{module}.object_digest", lambda thing: digest)
        study(300).run(tmp_path, jobs=1)
    assert len(study(301).update(tmp_path, jobs=1).added) == 1
    for edit, words in [(("= 3", "= 4"), "code of Own"), (("* 2", "* 3"), "components.own.shape")]:
        with pytest.raises(EnsembleError, match=words):
            study(302, SCRIPT.replace(*edit)).update(tmp_path, jobs=1)


@pytest.mark.skipif(Path("a:b").drive != "", reason="Windows allows no colon in a name")
def test_relative_paths_may_have_a_colon(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    prices = tmp_path / "nyse:a.parquet"
    bars(1)[:300].to_parquet(prices)
    study(0, market=prices.name).run("run:1", jobs=1)
    bars(1)[:301].to_parquet(prices)
    assert len(study(0, market=prices.name).update("run:1", jobs=1).added) == 1
