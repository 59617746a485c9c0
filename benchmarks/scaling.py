"""How a study of one market scales: with jobs, with bars, and from a full run down to a daily update.

    python benchmarks/scaling.py [jobs] [update] [bars] [--small]

Each study runs in a process of its own, and writes its whole output folder. Times are wall time, so the
machine should be idle. `--small` only shows that the benchmark works.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil

from ensemble import Study
from ensemble.planted import simulate
from ensemble.study.standard import standard_components

FITTED = """
from ensemble import Component

class Beyond(Component):
    usual: float = 0.0

    def compute(self, markets):
        return markets.traded.close.pct_change(20) - self.usual

class Centred(Component):
    def fit(self, past):
        return Beyond(usual=past.markets.traded.close.pct_change(20).mean())
"""


def four_markets(bars):
    return dict(list(simulate("steady", seed=0, bars=bars).markets.items())[:4])


def write_study(folder, markets, **sections):
    folder.mkdir(exist_ok=True)
    for name, frame in markets.items():
        frame.to_csv(folder / f"{name}.csv")
    (folder / "fitted.py").write_text(FITTED, encoding="utf-8")
    entries = {name: {"path": f"{name}.csv", "delay": 0} for name in markets}
    study = {
        "markets": entries,
        "trade": next(iter(markets)),
        "execution": {"fill": "same_close"},
        **sections,
    }
    (folder / "study.yaml").write_text(json.dumps(study), encoding="utf-8")
    return folder / "study.yaml"


def run(study, jobs=1):
    """Seconds for a whole `ensemble run` with an empty cache, and its main process's peak gigabytes."""
    with tempfile.TemporaryDirectory() as out:
        command = [
            sys.executable,
            "-m",
            "ensemble",
            "run",
            study,
            "--out",
            out,
            "--jobs",
            str(jobs),
            "--quiet",
        ]
        began, process, peak = time.perf_counter(), psutil.Popen(command), 0
        while process.poll() is None:
            with suppress(psutil.NoSuchProcess):
                peak = max(peak, process.memory_info().rss)
            time.sleep(0.01)
        if process.returncode:
            raise subprocess.CalledProcessError(process.returncode, command)
        return time.perf_counter() - began, peak / 1e9


def jobs(folder, small):
    for label, bars in (("short", 1300), ("long", 3000 if small else 50_000)):
        study = write_study(folder / label, four_markets(bars))
        one, two = run(study, 1)[0], run(study, 2)[0]
        print(f"{label}, {bars:,} bars: one job {one:.1f} s, two {two:.1f} s: {one / two:.2f}x")


def update(folder, small):
    """In this process and after a first round, so that start-up is left out."""
    markets = four_markets(2000 if small else 5000)
    for round_ in ("first", "second"):
        study = write_study(folder, {name: frame.iloc[:-1] for name, frame in markets.items()})
        began = time.perf_counter()
        Study.from_yaml(study).run(folder / round_, jobs=1)
        full = time.perf_counter() - began
        write_study(folder, markets)
        began = time.perf_counter()
        Study.from_yaml(study).update(folder / round_, jobs=1)
        daily = time.perf_counter() - began
    print(f"full run {full:.2f} s, update {daily:.2f} s: {daily / full:.0%}")


def bars(folder, small):
    sections = {
        "plugins": ["fitted.py"],
        "components": standard_components(True, False) | {"own": {"type": "Centred"}},
    }
    counts = (1500, 3000) if small else (5000, 50_000)
    compare({f"{n:,} bars": write_study(folder / str(n), four_markets(n), **sections) for n in counts})


def compare(studies):
    base = None
    for label, study in studies.items():
        seconds, memory = run(study)
        base = base or seconds
        print(f"{label}: {seconds:.1f} s ({seconds / base:.1f}x), {memory:.2f} GB")


if __name__ == "__main__":
    measures = {measure.__name__: measure for measure in (jobs, update, bars)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(measures))
    parser.add_argument("--small", action="store_true")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        run(write_study(Path(scratch), four_markets(1100)))  # Leaves the compiled code on disk.
        for name in arguments.names:
            print(f"-- {name}")
            (Path(scratch) / name).mkdir()
            measures[name](Path(scratch) / name, arguments.small)
