import runpy

import pytest

from ensemble.core.errors import is_library
from ensemble.runtime.plugins import Code

SCRIPT = """
from ensemble import Component
LENGTH = 3
change = lambda close: close.diff(LENGTH)
class Mine(Component):
    def compute(self, markets):
        return change(markets.traded.close) + 1
"""


@pytest.fixture
def digests(tmp_path):
    def of(source):
        (path := tmp_path / f"script{len(list(tmp_path.iterdir()))}.py").write_text(source)
        return Code().digests([runpy.run_path(str(path))["Mine"]])

    return of


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("\nfrom", "\nclose = 'unrelated'\n\n\nfrom"),
        ("markets):", 'markets):  # A comment.\n        """A docstring."""'),
        ("(markets.traded.close)", "(\n            markets.traded.close,\n        )"),
    ],
)
def test_comments_formatting_and_the_script_around_a_class_are_no_change(digests, old, new):
    assert old in SCRIPT
    assert digests(SCRIPT.replace(old, new)) == digests(SCRIPT)


@pytest.mark.parametrize(("old", "new"), [("= 3", "= 4"), ("diff", "shift"), ("+ 1", "- 1")])
def test_a_constant_a_helper_or_an_operator_is_a_change_that_names_the_class(digests, old, new):
    assert digests(SCRIPT.replace(old, new))["Mine"] != digests(SCRIPT)["Mine"]


def test_packages_in_the_user_site_are_libraries(tmp_path):
    assert is_library(str(tmp_path / ".local/lib/python3.12/site-packages/pandas/__init__.py"))
    assert not is_library(str(tmp_path / "strategies/mine.py"))
