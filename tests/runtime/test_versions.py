import os
import runpy
import subprocess
import sys
from types import ModuleType

import pytest

from ensemble.core.errors import is_library
from ensemble.runtime.plugins import Code
from ensemble.runtime.versions import file_digest, object_digest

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


def test_keywords_inner_functions_and_a_module_of_ones_own_are_seen(tmp_path):
    def digest(body, length=3):
        own = ModuleType("own")
        own.LENGTH = length
        exec(f"def rule(close): return {body}", cell := {"own": own})
        return object_digest(cell["rule"])

    assert digest("close.clip(lower=0)") != digest("close.clip(upper=0)")
    assert digest("[x + 1 for x in close]") != digest("[x - 1 for x in close]")
    assert digest("close.diff(own.LENGTH)") != digest("close.diff(own.LENGTH)", length=4)


def test_a_digest_is_the_same_in_every_process():
    script = (
        "from ensemble.runtime.versions import *\nprint(object_digest(lambda x: x in {'a', 'b', 'c', 'd'}))"
    )
    command = [sys.executable, "-c", script]
    printed = {subprocess.check_output(command, env=os.environ | {"PYTHONHASHSEED": n}) for n in "12"}
    assert len(printed) == 1


def test_a_plugins_digest_is_still_the_one_that_saved_folders_hold():
    assert (
        file_digest(b"def rule(markets):\n    return markets.traded.close.diff(3)")
        == "dcc9b1d0e9b64433fee704b4111c6180"
    )


def test_packages_in_the_user_site_are_libraries(tmp_path):
    assert is_library(str(tmp_path / ".local/lib/python3.12/site-packages/pandas/__init__.py"))
    assert not is_library(str(tmp_path / "strategies/mine.py"))
