import os
import subprocess
import sys

import numba.core.caching
import numpy as np
import pytest

from ensemble import jit
from ensemble.cli.terminal import progress_bar

AVERAGE = """
from components.rolling import exponential_average
print(exponential_average([3.0, 6.0], span=3)[-1])
"""
KERNEL_FIT = """
import numpy as np
from ensemble.learners.kernels import Kernel
from ensemble.learners.smo import solve_path
x = np.linspace(-1, 1, 12)[:, None]
gram = Kernel("rbf", 1.0, 3, 0.0).between(x, x)
print(*solve_path(gram, np.sin(3 * x[:, 0]), np.full(12, True), np.ones(1), 0.1, 1000).predictions[0])
"""


def printed(script, **variables):
    command = [sys.executable, "-c", script]
    return subprocess.check_output(command, env=os.environ | variables, text=True)


def test_code_compiles_where_no_cache_folder_is_writable(monkeypatch):
    def read_only(locator):
        raise PermissionError

    monkeypatch.setattr(numba.core.caching._CacheLocator, "ensure_cache_path", read_only)

    @jit()
    def total(values):
        return values.sum()

    assert total(np.arange(4.0)) == 6
    assert total.stats.cache_path is None


def test_compiling_is_announced_once(capsys):
    def compile_two(quiet):
        with progress_bar("Working", quiet):
            assert numba.njit(lambda: 1)() + numba.njit(lambda: 2)() == 3
        return capsys.readouterr().err.count("Compiling")

    assert (compile_two(quiet=False), compile_two(quiet=True)) == (1, 0)


def test_a_damaged_cache_is_compiled_again(tmp_path):
    assert printed(AVERAGE, NUMBA_CACHE_DIR=str(tmp_path)) == "5.0\n"
    for pattern, share_kept in (("*.nbi", 0), ("*.nbc", 0.5)):
        [path] = tmp_path.rglob(pattern)
        whole = path.read_bytes()
        path.write_bytes(whole[: int(len(whole) * share_kept)].rstrip(b"."))
        assert printed(AVERAGE, NUMBA_CACHE_DIR=str(tmp_path)) == "5.0\n"
        assert path.stat().st_size > 0.9 * len(whole)


def test_the_loops_give_the_same_as_plain_python(capsys):
    exec(KERNEL_FIT)
    compiled = np.array(capsys.readouterr().out.split(), float)
    plain = np.array(printed(KERNEL_FIT, NUMBA_DISABLE_JIT="1").split(), float)
    assert plain == pytest.approx(compiled, abs=2e-3)


def test_an_expert_with_no_opinion_divides_by_nothing_in_plain_python():
    silent = """
import numpy as np
from ensemble.learners.edges import record_of
print(record_of(np.full((1, 9), np.nan), np.linspace(-1, 1, 9)).bars[0])
"""
    assert printed(silent, NUMBA_DISABLE_JIT="1") == "0.0\n"
