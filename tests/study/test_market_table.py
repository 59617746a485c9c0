"""`markets: FILE`, and the table that `ensemble init` drafts."""

import pandas as pd
import pytest
from contract_files import CONTRACTS, write_contracts
from typer.testing import CliRunner

from ensemble import EnsembleError, Study
from ensemble.cli import app
from ensemble.study.drafting import Draft
from ensemble.study.saved_study import identity_of, study_text

CORN = dict(list(CONTRACTS["corn"].items())[:3])


@pytest.fixture
def study_of(tmp_path):
    write_contracts(tmp_path / "data" / "corn", CORN)
    CORN["2017-05"].to_csv(tmp_path / "data" / "0700.csv")
    (tmp_path / "study.yaml").write_text("markets: data/table.csv\ntrade: all\n")

    def study_of(text, encoding="utf-8"):
        (tmp_path / "data" / "table.csv").write_text(text, encoding=encoding)
        return Study.from_yaml(tmp_path / "study.yaml")

    return study_of


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (
            "name,contracts,path,point_value,roll,cost_bps\n"
            'corn,corn/*.csv,,"1,250.5","{months: HZ, days_before: 9}",\n0700,,0700.csv,,,2.5\n',
            "utf-8-sig",
        ),
        (
            "Name;Path;Contracts;Point Value;roll.months;roll.days_before;cost_bps;x-notes\r\n"
            "corn;;corn\\*.csv;1250,5;hz;9;;Maïs\r\n 0700 ;0700.csv;;;;;2,5\r\n;;;;;;;\r\n",
            "utf-16",
        ),
    ],
)
def test_a_table_is_the_same_study_as_its_entries(study_of, tmp_path, text, encoding):
    config = study_of(text, encoding).config
    corn = {"contracts": tmp_path / "data/corn/*.csv", "point_value": 1250.5}
    corn["roll"] = {"months": "HZ", "days_before": 9}
    markets = {"corn": corn, "0700": {"path": tmp_path / "data/0700.csv", "cost_bps": 2.5}}
    listed = Study(markets=markets, trade=["corn", "0700"]).config
    assert config.sections.markets == listed.sections.markets
    assert identity_of(config).fingerprint == identity_of(listed).fingerprint
    assert "../data/corn/*.csv" in study_text(config, tmp_path / "out")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("name,path,point_valeu\na,0700.csv,5\n", "Did you mean 'point_value'"),
        ("name,path\na,0700.csv\na,0700.csv\n", "table.csv:3: 'a' has a second row"),
        ("name,path\n,0700.csv\n", "table.csv:2: this row has no name"),
        ("name,path,lot\na,0700.csv,1,000\n", "more cells than headings"),
        ("name,path,lot\na,0700.csv,many\n", r"a\.lot"),
        ("name,path\na,0701.csv\n", "Did you mean '0700.csv'"),
        ("name,contracts,roll\na,corn,{months\n", "not written as in a study file"),
        ("name,path\n", "no rows"),
    ],
)
def test_a_slip_in_the_table_is_one_clear_error(study_of, text, message):
    with pytest.raises(EnsembleError, match=message) as error:
        study_of(text)
    assert "\n" not in str(error.value)


def test_init_drafts_what_the_files_show_and_leaves_the_rest_blank(tmp_path):
    prices = tmp_path / "prices"
    prices.mkdir()
    for (month, bars), code in zip(CORN.items(), "HKN", strict=True):
        for root in ("C", "CL"):
            bars.to_csv(prices / f"{root}{code}{month[:4]}.csv")
    pd.concat(CORN, names=["contract"]).to_csv(prices / "wheat.csv")
    CORN["2017-05"].to_csv(prices / "spy.csv")
    (prices / "fees.csv").write_text("broker,fee\nacme,low\n")

    reply = CliRunner().invoke(app, ["init", str(tmp_path / "new"), "--from", str(prices)])
    assert "Left out fees.csv" in reply.output
    table = pd.read_csv(tmp_path / "new" / "instruments.csv", index_col="name")
    assert table[["prices", "point_value"]].isna().all(axis=None)
    assert table["path"].dropna().to_dict() == {"spy": "../prices/spy.csv"}
    assert table["contracts"]["wheat"] == "../prices/wheat.csv"
    for root in ("C", "CL"):
        files = sorted(path.name for path in (tmp_path / "new").glob(table["contracts"][root]))
        assert files == [f"{root}{code}2017.csv" for code in "HKN"]
    assert len(Study.from_yaml(tmp_path / "new" / "study.yaml").config.plans) == 4


def test_init_takes_pysystemtrades_own_settings(tmp_path):
    for name in (
        "multiple_prices_csv/CORN",
        "adjusted_prices_csv/CORN",
        "adjusted_prices_csv/OAT",
        "fx_prices_csv/EURUSD",
    ):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / f"{name}.csv").touch()
    (tmp_path / "csvconfig").mkdir()
    (tmp_path / "csvconfig/instrumentconfig.csv").write_text(
        "Instrument,Pointsize,Currency,AssetClass\nCORN,50,USD,Ags\n"
    )
    assert Draft.of(tmp_path, tmp_path).text.splitlines()[1:] == [
        "CORN,multiple_prices_csv/CORN.csv,,,50,USD,Ags,",
        "OAT,,adjusted_prices_csv/OAT.csv,points,,,,",
    ]
