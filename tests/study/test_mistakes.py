import pandas as pd
import pytest
from typed_studies import MARKETS, mistakes

from components import Trend
from ensemble import EnsembleError, Study, compare


def test_all_mistakes_come_in_one_go_in_the_order_of_their_lines(tmp_path):
    (tmp_path / "tbond.csv").touch()
    found = mistakes(
        tmp_path,
        """\
markets:
  sp500: {dataset: sp500}
  bonds: {path: tbnd.csv, relation: postive}
trade: sp50
sede: 1
walk_forward:
  train: 0
  tset: 63
components:
  divergence:
    type: IntermarketDivergence
    market: bond
    lenght: 12
  trend: {type: Trnd}
  gated: {type: Gated, component: divergence, gate: trend, threshold: high}
  price: {type: Price}
knowledge:
  kernel:
    type: KernelRegression
    fold: 4
    components:
      - divergence_*
      - prices
collaboration:
  vote:
    type: TrainedVote
    blocks: [kernal]
    learner:
      type: NeuralNetwork
      hiden: 3
supervisors: {componnet: false}
target: {horizon: 1}
target: {horizon: 2}
""",
    )
    assert found == [
        f"3: markets.bonds.path: there is no file {tmp_path / 'tbnd.csv'}. Did you mean 'tbond.csv'?",
        "3: markets.bonds.relation: 'postive' is not one of its values. Did you mean 'positive'?",
        "4: trade: unknown market 'sp50'. Did you mean 'sp500'?",
        "5: unknown key 'sede'. Did you mean 'seed'?",
        "7: walk_forward.train: 0 should be greater than or equal to 1.",
        "8: walk_forward: unknown key 'tset'. Did you mean 'test'?",
        "12: components.divergence.market: unknown market 'bond'. Did you mean 'bonds'?",
        "13: components.divergence: unknown key 'lenght'. Did you mean 'length'?",
        "14: components.trend: unknown type 'Trnd'. Did you mean 'Trend'?",
        "15: components.gated.threshold: 'high' should be a number, such as 0.5.",
        "20: knowledge.kernel: unknown key 'fold'. Did you mean 'folds'?",
        "23: knowledge.kernel.components: no component matches 'prices'. Did you mean 'price'?",
        "27: collaboration.vote.blocks: no block matches 'kernal'. Did you mean 'kernel'?",
        "30: collaboration.vote.learner: unknown key 'hiden'. Did you mean 'hidden'?",
        "31: supervisors: unknown key 'componnet'. Did you mean 'component'?",
        "33: 'target' is given twice, first on line 32. Keep one.",
    ]


BLOCK = "\nknowledge: {a: {type: LDA, components: [mine]}}"
POINTS = "\nexecution: {cost_points: 1}"
SLIPS = {
    MARKETS + "componets: {mine: {type: Trend}}" + BLOCK: "Did you mean 'components'?",
    MARKETS + "components: [{type: Trend}]" + BLOCK: "`name: {type: ...}`",
    MARKETS + "components: {}": "leave the section out",
    MARKETS + "components: {mine: Trend}" + BLOCK: "{type: Trend}",
    MARKETS + "components: {mine: {type: LDA}}" + BLOCK: "LDA is no component",
    MARKETS + "components: {mine: {type: Correlation, markte: oil}}" + BLOCK: "Did you mean 'market'?",
    MARKETS + "components: {mine: {type: Correlation}}": "'market' is missing",
    MARKETS + "components: {mine: {type: Correlation, market:oil}}": "space after the colon",
    MARKETS + "components: {mine: {type: Trend, length:5}}": "space after the colon",
    MARKETS + "components: {mine: {type: Trend, market: '*', length: [5, 0]}}": "0 should be greater",
    MARKETS + "components: {mine: {type: Trend, length: []}}" + BLOCK: "the list is empty",
    MARKETS + "components: {mine: {type: Trend, length: [5, 5]}}": "repeated value",
    MARKETS + "components: {mine: {type: Lagged, component: mine}}": "input to itself",
    MARKETS + "components: {mine: {type: Consensus, components: [{type: Trnd}]}}": "Did you mean 'Trend'?",
    MARKETS + "components: {mine: {type: Lagged, component: {type: Trend, market: oyl}}}": "'oil'?",
    MARKETS + "components: {a: &a {type: Trend, lenght: 5}, b: *a, c: {<<: *a}}": "components.a: unknown",
    MARKETS + "components: {a: {type: Trend, length: [5]}, a_5: {type: Trend}}": "two components",
    MARKETS + "components: {mine: {type: Consensus, components: [gone]}}" + BLOCK: "matches 'gone'",
    MARKETS + "components: {date: {type: Trend}}": "Rename it",
    MARKETS + "plugins: [gone.py]\ncomponents: {mine: {type: Momentum}}" + BLOCK: "there is no file",
    MARKETS + "plugin: [a.py]\ncomponents: {mine: {type: Momentum}}": "Did you mean 'plugins'?",
    MARKETS + "knowledge: {a: {type: Kernel}}\ncollaboration: {v: {type: Vote, blocks: a}}": "unknown type",
    MARKETS + "knowledge: {a: {type: LDA, pca: 1.5}}": "knowledge.a.pca",
    MARKETS + "knowledge: {a: {type: KernelRegression, C: [1, -1]}}": "-1 should be greater than 0",
    MARKETS + "knowledge: {a: {type: LDA, components: []}}": "the list is empty",
    MARKETS + "collaboration: {v: {type: TrainedVote, learner: {hidden: 2}}}": "'type' is missing",
    MARKETS + "supervisors: {component: {type: KnowledgeSupervisor}}": "under 'knowledge'",
    MARKETS + "holdout: 2015-01-01": "`walk_forward: {holdout: ...}`",
    MARKETS + "capital: 50000": "`execution: {capital: ...}`",
    MARKETS + "execution: {capital: 100,000}": "no commas",
    MARKETS + "execution: {capital: $100k}": "currency sign",
    MARKETS + "execution: {target_volatility: 15%}": "As a share it is 0.15.",
    MARKETS + "components: {mine: {type: my_filter}}": "under `plugins`",
    MARKETS.replace("trade: sp500", "trade: sp500, oil"): "[sp500, oil]",
    MARKETS + "supervisors: none": "write false",
    MARKETS + "walk_forward: {start: 2010}": "such as 2010-01-31",
    MARKETS + "execution: {cost_bps: .nan}": "finite",
    MARKETS + "execution: {cost_points: 1}": "prices: points",
    MARKETS.replace("markets", "marktes") + "components: {a: {type: Lead, market: '*'}}": "'markets'?",
    MARKETS.replace("trade", "tarde") + POINTS: "Did you mean 'trade'?",
    MARKETS.replace("trade: sp500", "") + POINTS: "say which market to trade",
    "markets: {a: {dataset: wti, prices: point}}" + POINTS: "Did you mean 'points'?",
    "markets: {a: {dataset: wti, relation: {a: postive}}}": "Did you mean 'positive'?",
    "markets: {a: {dataset: wti, columns: {clsoe: 1}}}": "Did you mean 'close'?",
    "markets: {a: }": "one of 'path', 'contracts' and 'dataset'",
    "markets: {a: {dataset: wti}}\ncomponents: {a: {type: Lead, market: '*'}}": "no related market",
}


@pytest.mark.parametrize(("text", "words"), SLIPS.items(), ids=range(len(SLIPS)))
def test_one_slip_is_one_line(tmp_path, text, words):
    (only,) = mistakes(tmp_path, text)
    assert words in only


@pytest.mark.parametrize("size", ["0", "-1", "true", "TRUE", "2.5"])
@pytest.mark.parametrize(
    "section",
    [
        "walk_forward: {train: @}",
        "walk_forward: {test: @}",
        "target: {horizon: @}",
        "components: {a: {type: Trend, length: [5, @]}}",
        "components: {a: {type: EvolvedDivergenceSum, market: oil, ranges: [[@, 8], [9, 20], [30, 50]]}}",
        "knowledge: {a: {type: NeuralNetwork, hidden: @}}",
    ],
)
def test_sizes_are_whole_and_positive(tmp_path, section, size):
    (only,) = mistakes(tmp_path, MARKETS + section.replace("@", size))
    assert only.startswith(f"3: {section.partition(':')[0]}.")


def test_a_broken_plugin_is_reported_with_the_other_mistakes(tmp_path):
    text = MARKETS + "plugins: [mine.py]\nseed: -1\ncomponents: {a: {type: Mine}}"
    first, users_line, second = mistakes(tmp_path, text, "x = 1\ny = x / 0\n")
    assert first.startswith("3: plugins: plug-in mine.py: ZeroDivisionError")
    assert users_line.endswith("mine.py:2: y = x / 0")
    assert second.startswith("4: seed")


def test_a_flood_of_mistakes_is_cut_short(tmp_path):
    found = mistakes(tmp_path, MARKETS + "".join(f"key{n}: 1\n" for n in range(500)))
    assert (len(found), found[-1]) == (101, "There may be more.")


def test_python_gets_the_same_words():
    with pytest.raises(EnsembleError, match=r"Trend: unknown key 'lenght'\. Did you mean 'length'"):
        Trend(lenght=5)
    with pytest.raises(EnsembleError, match="true and false are not numbers"):
        Trend(length=True)
    with pytest.raises(EnsembleError, match=r"^unknown key 'sede'.*\ncomponents\.a: that is the class"):
        Study({"a": {"dataset": "wti"}}, sede=1, components={"a": Trend})


def test_a_finished_series_is_no_component():
    with pytest.raises(EnsembleError, match="Give the function"):
        Study({"a": {"dataset": "wti"}}, components={"mine": pd.Series([1.0])})


def test_a_capitalised_column_and_a_result_for_a_folder_are_named():
    study = Study({"a": {"dataset": "sp500"}}, components={"mine": lambda markets: markets["a"]["Close"]})
    with pytest.raises(EnsembleError, match="Write 'close'"):
        study.check()
    with pytest.raises(EnsembleError, match="takes output folders"):
        compare(study)
