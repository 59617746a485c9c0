import numpy as np
import pytest

from ensemble.evidence.luck import Luck
from ensemble.evidence.selection import DeflatedSharpe
from ensemble.evidence.trials import Permutation, Tries
from ensemble.evidence.verdict import Verdict


def luck(p_value, profitable=True):
    return Luck(p_value, 1.0, np.zeros(9), 999, profitable)


def tries(probability):
    return Tries(1, (1.0, 0.0, 0.5), DeflatedSharpe(probability, 1.0, 0.4, 3))


def permutation(as_good, runs):
    return Permutation(1.0, (1.0,) * as_good + (0.0,) * (runs - as_good), "2020-01-02")


@pytest.mark.parametrize(
    ("evidence", "opening", "words"),
    [
        ((luck(0.01), None, None), "Probably skill", "p = 0.010"),
        ((luck(0.01), tries(0.97), permutation(0, 19)), "Probably skill", "allowing for 3 tries"),
        ((luck(0.2), tries(0.99), permutation(0, 99)), "Could be luck", "does not clearly beat"),
        ((luck(0.001), tries(0.9499), None), "Could be luck", "ratio is 0.94"),
        ((luck(0.001), tries(0.99), permutation(9, 99)), "Could be luck", "9 of 99 permuted markets"),
        ((luck(0.001), tries(0.99), permutation(0, 5)), "Could be luck", "too few"),
        ((luck(0.5, profitable=False), None, None), "No better than luck", "no money"),
        ((Luck(1.0, 0.0, np.zeros(0), 0, False), None, None), "No evidence", "flat"),
    ],
)
def test_skill_needs_every_test(evidence, opening, words):
    sentence = str(Verdict(*evidence))
    assert sentence.startswith(opening)
    assert words in sentence
    assert sentence.endswith(".")
    assert ". " not in sentence


def test_a_first_run_has_no_other_tries_to_allow_for():
    first = Tries(1, (1.0,), DeflatedSharpe(0.97, 1.0, 0.0, 1))
    assert "with only 1 try so far, the deflated Sharpe ratio is 0.97" in str(Verdict(luck(0.01), first))


def test_a_flat_study_beats_no_permutation():
    assert Permutation(0.0, (-1.0,) * 99, "2020-01-02").p_value == 1
