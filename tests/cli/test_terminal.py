import subprocess
import sys

from ensemble import __version__
from ensemble.cli import terminal


def python(*arguments):
    return subprocess.run([sys.executable, *arguments], capture_output=True, encoding="utf-8", check=True)


def test_help_is_whole_and_needs_no_numerical_library():
    done = python("-X", "importtime", "-m", "ensemble", "-h")
    assert "permute" in done.stdout
    assert "..." not in done.stdout.partition("Commands:")[2]
    assert "numpy" not in done.stderr


def test_it_tells_its_version():
    assert python("-m", "ensemble", "--version").stdout == f"expert-ensemble {__version__}\n"


def test_a_name_that_the_code_page_lacks_is_spelled_out(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONIOENCODING", "cp1252")  # As when Windows redirects the output.
    assert "\\u65e5\\u7d4c" in python("-m", "ensemble", "init", tmp_path / "日経").stdout


def test_a_log_gets_a_line_of_progress_now_and_then(monkeypatch, capsys):
    monkeypatch.setenv("TTY_COMPATIBLE", "0")
    monkeypatch.setattr(terminal, "monotonic", iter(range(0, 100, 4)).__next__)
    with terminal.progress_bar("Walking", quiet=False) as progress:
        for done in range(1, 9):
            progress(done, 8)
    assert capsys.readouterr() == ("", "Walking: 38% after 12 s\nWalking: 75% after 24 s\n")
    with terminal.progress_bar("Walking", quiet=True) as progress:
        assert progress is None
