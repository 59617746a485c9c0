"""The process pool beside plain `joblib.Parallel`, on the standard study with two jobs.

    python benchmarks/pool.py [BARS ...]

Each figure is the best of three runs, each in a new process. Use a quiet machine with two cores or more.
"""

import subprocess
import sys
import time


def call(task):
    return task.name, task.function(*task.arguments)


def through_joblib(workers, tasks, chore):
    from joblib import Parallel, delayed

    return Parallel(2, return_as="generator_unordered")(delayed(call)(task) for task in tasks)


def measure(pool, bars):
    """Print the wall time and the processor time of one run."""
    import psutil

    from ensemble import Study
    from ensemble.planted import simulate
    from ensemble.runtime.workers import Workers

    if pool == "joblib":
        Workers.results = through_joblib
    study = Study(simulate("steady", bars=bars).markets, "target")
    began = time.perf_counter()
    study.run(jobs=2 if pool == "ours" else 1)
    processes = [psutil.Process(), *psutil.Process().children()]
    print(time.perf_counter() - began, sum(sum(process.cpu_times()[:4]) for process in processes))


def best(pool, bars):
    command = [sys.executable, __file__, "--measure", pool, str(bars)]
    return min(tuple(map(float, subprocess.check_output(command).split())) for _ in range(3))


def main():
    print("As shares of one job's wall time, and in brackets of its processor time.")
    for bars in map(int, sys.argv[1:] or (1300, 5000, 20000)):
        alone, ours, plain = (best(pool, bars) for pool in ("alone", "ours", "joblib"))
        shares = [f"{wall / alone[0]:.2f} ({processor / alone[1]:.2f})" for wall, processor in (ours, plain)]
        print(f"{bars:,} bars: one job {alone[0]:.1f} s; our pool {shares[0]}; joblib.Parallel {shares[1]}")


if __name__ == "__main__":
    measure(sys.argv[2], int(sys.argv[3])) if sys.argv[1:2] == ["--measure"] else main()
