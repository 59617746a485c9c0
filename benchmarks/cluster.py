"""Run a universe here and on Dask: are the fits the same, what is sent, and how much of a run could spread?

    python benchmarks/cluster.py [--stocks FOLDER]

The shares are those of wide.py. The cluster is two worker processes on this machine. The gain from 16 workers
is not measured but bounded: all that is no fit stays in one process, and no run is shorter than that.
"""

import argparse
import tempfile
import time
from pathlib import Path
from unittest.mock import patch

import numpy as np
from distributed import Client, LocalCluster
from wide import stocks
from wide_markets import write_shares

from ensemble import Study
from ensemble.runtime import workers

WORKERS = 16


def timed_here(study: Study, out: Path):
    """The result, the run's processor seconds, and each fit's seconds and the bytes of its own rows."""
    fits = []
    run_batch = workers.run_batch

    def timed_batch(batch):
        began = time.process_time()
        results = run_batch(batch)
        [(_, _, _, training_set, upcoming, *_)] = (task.arguments for task in batch)
        fits.append((time.process_time() - began, training_set.inputs.nbytes + upcoming.nbytes))
        return results

    began = time.process_time()
    with patch.object(workers, "run_batch", timed_batch):
        result = study.run(out, jobs=1)
    return result, time.process_time() - began, *np.array(fits).T


def on_dask(study: Study):
    """The result, and the bytes that were sent for each fit."""
    sent = []
    submit = Client.submit

    def counted(client, function, code, parcel, **options):
        sent.append(len(parcel))
        return submit(client, function, code, parcel, **options)

    options = {
        "n_workers": 2,
        "threads_per_worker": 1,
        "host": "127.0.0.1",
        "dashboard_address": "127.0.0.1:0",
    }
    with LocalCluster(**options) as cluster, patch.object(Client, "submit", counted):
        return study.run(cluster=cluster.scheduler_address), np.array(sent)


def main(args: argparse.Namespace) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        write_shares(folder, *stocks(args))
        study = Study.from_yaml(folder / "study.yaml")
        here, total, seconds, row_bytes = timed_here(study, folder / "out")
        there, sent = on_dask(study)

    ours, theirs = (result.outcome.first_walk.tables for result in (here, there))
    is_same = ours.trained.values.tobytes() == theirs.trained.values.tobytes()
    print(f"{len(sent)} fits. Identical: outputs {is_same}, signals {here.signals.equals(there.signals)}.")
    print(f"A fit is sent {sent.mean() / 1e6:.0f} MB on average, and {sent.max() / 1e6:.0f} MB at most.")
    print(f"That is {sent.sum() / row_bytes.sum():.2f} times its own rows' inputs.")
    experts = sum(sheet.values.nbytes for sheet in ours.experts.deferred.complete())
    print(f"All experts' outputs are {experts / 1e6:.0f} MB.")
    print(f"Fits are {seconds.sum():.1f} of {total:.1f} s, and the longest takes {seconds.max():.1f} s.")
    shortest = max(total - seconds.sum(), seconds.sum() / WORKERS, seconds.max())
    print(f"So {WORKERS} workers are at most {total / shortest:.2f} times as fast.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--stocks", type=Path)
    parser.add_argument("--seed", type=int, default=0)
    main(parser.parse_args())
