import csv

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ensemble import EnsembleError
from ensemble.store.tables import as_csv, read_table


def write_table(path, table):
    path.write_bytes(as_csv(table))


def cells(path):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.reader(file))


def test_floats_come_back_to_the_last_bit(tmp_path):
    numbers = np.frombuffer(np.random.default_rng(0).bytes(80_000), np.float64)
    numbers = numbers[np.isfinite(numbers)]
    table = pd.DataFrame({"any": numbers, "whole": 1.0, "blank": np.nan, "single": np.float32(0.1)})
    write_table(tmp_path / "t.csv", table)
    for read in (read_table(tmp_path / "t.csv"), pd.read_csv(tmp_path / "t.csv")):
        np.testing.assert_array_equal(read.to_numpy(), table.to_numpy(np.float64))


@pytest.mark.parametrize(
    ("stamps", "written"),
    [
        (["2020-01-02", "2020-01-03"], "2020-01-02"),
        (["2020-01-02 00:00", "2020-01-02 09:30"], "2020-01-02 00:00:00"),
        (["2020-01-02 14:30Z", None], "2020-01-02 14:30:00+00:00"),
    ],
)
def test_dates(tmp_path, stamps, written):
    table = pd.DataFrame({"date": pd.to_datetime(stamps).as_unit("us"), "window": [0, 1]})
    write_table(tmp_path / "t.csv", table)
    assert cells(tmp_path / "t.csv")[1] == [written, "0"]
    pd.testing.assert_frame_equal(read_table(tmp_path / "t.csv"), table)


def test_formulas_stay_text_and_negative_numbers_stay_numbers(tmp_path):
    write_table(tmp_path / "t.csv", pd.DataFrame({"market": ["=1+1", "@a", "0700"], "-x": -0.5}))
    assert cells(tmp_path / "t.csv") == [
        ["market", "'-x"],
        ["'=1+1", "-0.5"],
        ["'@a", "-0.5"],
        ["0700", "-0.5"],
    ]
    assert list(read_table(tmp_path / "t.csv")) == ["market", "-x"]


@settings(derandomize=True, max_examples=100, deadline=None, database=None)
@given(st.text("=+-@'\",; \t\r\naé0", min_size=1, max_size=6))
def test_any_text_comes_back(tmp_path_factory, text):
    path = tmp_path_factory.getbasetemp() / "text.csv"
    table = pd.DataFrame({"market": [text, "NA"], text: [1.5, -2.0]})
    write_table(path, table)
    pd.testing.assert_frame_equal(read_table(path), table)
    header, row, _ = cells(path)
    assert not any(cell.lstrip().startswith(tuple("=+-@")) for cell in (header[1], row[0]))


def test_a_number_is_the_same_text_whatever_else_its_column_holds(tmp_path):
    own = [-0.0, 1.0, -1.0, np.nan]
    write_table(tmp_path / "t.csv", pd.DataFrame({"a": [*own, 2.0], "b": [*own, 0.5], "c": [*own, 257.0]}))
    assert cells(tmp_path / "t.csv")[1:] == [
        *([text] * 3 for text in ("0", "1", "-1", "")),
        ["2", "0.5", "257"],
    ]


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(EnsembleError, match=r"gone\.csv"):
        read_table(tmp_path / "gone.csv")
