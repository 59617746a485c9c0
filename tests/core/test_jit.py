import gc

import numba.core.caching
import numpy as np

from ensemble import jit
from ensemble.cli.terminal import progress_bar
from ensemble.core.jit import _PlainLoopCompiler


def test_code_compiles_where_no_cache_folder_is_writable(monkeypatch):
    def read_only(locator):
        raise PermissionError

    monkeypatch.setattr(numba.core.caching._CacheLocator, "ensure_cache_path", read_only)

    @jit()
    def total(values):
        return values.sum()

    assert total(np.arange(4.0)) == 6
    assert total.stats.cache_path is None


def test_compiling_is_announced_once_and_leaves_the_collector_running(capsys):
    def compile_two(quiet):
        with progress_bar("Working", quiet):
            assert numba.njit(lambda: 1)() + numba.njit(lambda: 2)() == 3
        return capsys.readouterr().err.count("Compiling")

    assert (compile_two(quiet=False), compile_two(quiet=True)) == (1, 0)
    assert gc.isenabled()


def test_plain_loops_skip_passes_that_numba_really_has():
    def passes(**options):
        @jit(**options)
        def first(values):
            return values[0]

        first._cache.disable()  # Loaded code keeps no record of its passes.
        assert first(np.ones(1)) == 1
        [times] = first.get_metadata(first.signatures[0])["pipeline_times"].values()
        return {name.partition("_")[2] for name in times}

    assert passes() - passes(allocates=False) >= set(_PlainLoopCompiler.SKIPPED)
