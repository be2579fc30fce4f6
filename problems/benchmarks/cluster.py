"""Solve from Parquet files that are several times the size of a cluster's memory.

python -m problems.benchmarks.cluster [GIGABYTES]
"""

import sys
import threading
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import psutil
from distributed import Client, LocalCluster

import svmqp
from problems.benchmarks.measuring import best_of, duration, heading, machine, row
from problems.benchmarks.workloads import error_bars

FEATURES = [f"x{j}" for j in range(20)]
ROWS_PER_FILE, WORKERS, MEMORY_LIMIT = 100_000, 2, 1e9


def write_file(folder, number):
    rng = np.random.default_rng(number)
    X = rng.standard_normal((ROWS_PER_FILE, len(FEATURES)))
    X[:, 1:] = 0.6 * X[:, 1:] + 0.8 * X[:, :-1]
    label = X @ np.cos(np.arange(len(FEATURES))) + 1 + 1.5 * rng.standard_normal(len(X)) > 0
    columns = FEATURES + [f"{name}_err" for name in FEATURES]
    table = pd.DataFrame(np.hstack([X, error_bars(X, seed=number + 10**6)]), columns=columns)
    table.assign(label=label).to_parquet(Path(folder, f"{number:05}.parquet"), use_dictionary=False)


def read_once(folder):
    partitions = dd.read_parquet(folder).to_delayed()
    return sum(dask.compute(*map(dask.delayed(len), partitions)))


def train(kind, folder):
    frame = dd.read_parquet(folder)
    return svmqp.solve(kind(svmqp.Gaussians.from_frame(frame, FEATURES), frame.label))


class Watch:
    """Counts the computations sent to the cluster, and samples memory while they run."""

    def __init__(self, client):
        self.workers = [psutil.Process(w.pid) for w in client.cluster.workers.values()]
        self.passes, self.worker_peak, self.driver_peak = 0, 0, 0
        self.client, self.done = client, threading.Event()

    def get(self, *arguments, **options):
        self.passes += 1
        return self.client.get(*arguments, **options)

    def sample(self):
        while not self.done.wait(0.05):
            self.worker_peak = max(self.worker_peak, *(w.memory_info().rss for w in self.workers))
            self.driver_peak = max(self.driver_peak, psutil.Process().memory_info().rss)

    def run(self, job):
        threading.Thread(target=self.sample, daemon=True).start()
        with dask.config.set(scheduler=self.get):
            result = best_of(1, job)
        self.done.set()
        return result


def main(gigabytes=8.2):
    files = round(gigabytes * 1e9 / (16 * len(FEATURES) * ROWS_PER_FILE))
    options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with (
        TemporaryDirectory() as folder,
        LocalCluster(n_workers=WORKERS, memory_limit=MEMORY_LIMIT, **options) as cluster,
        Client(cluster) as client,
    ):
        client.gather(client.map(partial(write_file, folder), range(files)))
        size = sum(file.stat().st_size for file in Path(folder).iterdir())
        reading, rows = best_of(2, read_once, folder)
        print(machine("dask", "pyarrow"))
        print(f"{rows:,} rows, {size / 1e9:.1f} GB, read once in {duration(reading)}")
        print(f"{WORKERS} workers of {MEMORY_LIMIT / 1e6:.0f} MB")
        heading("Problem", "Status", "Passes", "Time", "Time / reading", "Worker, MB", "Driver, MB")
        for kind in (svmqp.ExpectedHinge, svmqp.SoftMargin, svmqp.HardMargin):
            watch = Watch(client)
            seconds, solution = watch.run(partial(train, kind, folder))
            row(
                f"`{kind.__name__}`", solution.status, watch.passes, duration(seconds),
                f"{seconds / reading:.1f}", f"{watch.worker_peak / 1e6:.0f}",
                f"{watch.driver_peak / 1e6:.0f}",
            )  # fmt: skip


if __name__ == "__main__":
    main(*map(float, sys.argv[1:]))
