"""The tutorial works as written, and the manual's links lead somewhere."""

import re
import shlex
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

from ensemble.planted import simulate

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]


def python(*arguments, folder):
    done = subprocess.run([sys.executable, *arguments], cwd=folder, capture_output=True, encoding="utf-8")
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_the_tutorial_leads_to_an_order(tmp_path):
    (tmp_path / "data").mkdir()
    markets = simulate("steady", 3, bars=1200).markets
    for ticker, name in (("SPY", "target"), ("TLT", "m1")):
        dates = pd.bdate_range(end="2015-09-30", periods=1200, name="Date")
        markets[name].set_axis(dates).to_csv(tmp_path / "data" / f"{ticker}.csv")
    printed = []
    text = (ROOT / "docs" / "tutorial.md").read_text(encoding="utf-8")
    for language, block in re.findall(r"```(\w+)\n(.*?)```", text, re.DOTALL):
        if file := re.match(r"# (\S+\.\w+)\n", block):
            (tmp_path / file[1]).write_text(block, encoding="utf-8")
        elif language == "sh":
            printed += [python("-m", *shlex.split(line), folder=tmp_path) for line in block.splitlines()]
        else:
            python("-c", block, folder=tmp_path)
    assert printed[-1].count("from the close of 2015-09-30") == 1
    from_file, from_python = (
        pd.read_csv(tmp_path / f / "signals.csv") for f in ("results/study", "from_python")
    )
    pd.testing.assert_frame_equal(from_file, from_python)


def anchors(page):
    headings = re.findall(r"^#+ (.+)$", page.read_text(encoding="utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        target = page.parent / file if file else page
        assert target.exists(), file
        assert not anchor or anchor in anchors(target), f"{file}#{anchor}"


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text(encoding="utf-8")
    assert [page.name for page in PAGES[2:] if f"(docs/{page.name})" not in readme] == []
