"""How reading and encoding scale, how fast a fitted encoder is, and how soon limits refuse.

    python benchmarks/reading.py

Times are CPU seconds, so other work on the machine disturbs them little.
"""

import gzip
import resource
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import pandas as pd
import psutil

from autostack.errors import AutostackError
from autostack.table import limits
from autostack.table.dataset import prepare
from autostack.table.encoder import TableEncoder
from autostack.table.reading import read_table
from autostack.table.writing import predict_file

SHAPES = [(10_000, 20), (100_000, 20), (1_000_000, 20), (1_000, 200), (1_000, 2_000)]
SPARE_MEMORY = 2**30  # what a refusal may use, on top of the imports


def make_table(rows: int, columns: int) -> pd.DataFrame:
    """Half decimals, half categories of ten levels, and a target y."""
    rng = np.random.default_rng(0)
    levels = np.array([f"level {number}" for number in range(10)], dtype=object)
    table = {
        f"c{at}": rng.choice(levels, rows) if at % 2 else rng.normal(size=rows).round(4)
        for at in range(columns)
    }
    return pd.DataFrame(table | {"y": rng.integers(2, size=rows)})


def cpu_seconds(work: Callable[[], object], repeats: int = 1) -> float:
    times = []
    for _ in range(repeats):
        start = time.process_time()
        work()
        times.append(time.process_time() - start)
    return float(np.median(times))


def in_new_process(function: Callable[..., str], *arguments: object) -> str:
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def measure_training(path: Path) -> str:
    start = time.process_time()
    frame = read_table(path, columns=["y"])
    reading = time.process_time() - start
    return f"{reading:.2f} s | {cpu_seconds(partial(prepare, frame, 'y')):.2f} s"


def measure_prediction(path: Path) -> str:
    """The peak memory of predicting a file, with a model that only encodes."""
    encoder = TableEncoder(drop=["y"]).fit(pd.read_csv(path, nrows=500))
    process = psutil.Process()
    memory = [process.memory_info().rss]

    def predict(frame: pd.DataFrame) -> pd.DataFrame:
        values = encoder.transform(frame).values
        memory.append(process.memory_info().rss)
        return pd.DataFrame({"prediction": values[:, 0]})

    predict_file(predict, path, path.with_name("out.csv"), columns=encoder.required_)
    return f"{(max(memory) - memory[0]) / 1e6:.0f} MB"


def measure_refusal(path: Path) -> str:
    cap = psutil.Process().memory_info().vms + SPARE_MEMORY
    resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
    start = time.process_time()
    try:
        read_table(path, columns=["y"])
    except AutostackError as error:
        return f"{time.process_time() - start:.1f} s | {error}"
    raise AssertionError(f"{path.name} was not refused")


def oversized_files() -> dict[str, tuple[bytes, bytes, int]]:
    """Each as a header, a block, and how often the block follows."""
    wide = b",".join(b"c%d" % at for at in range(100 * limits.MAX_COLUMNS))
    header = b",".join(b"c%d" % at for at in range(99)) + b",y\n"
    long_rows = (b"x" * 997 + b",1\n") * 1000
    return {
        "columns": (wide + b",y\n", b"", 0),
        "cell": (b'a,y\n"', b"x\n" * 10**6, 50),
        "line": (b"a,y\n", b"x" * 10**6, 100),
        "cells": (header, (b"1," * 99 + b"1\n") * 10**4, limits.MAX_CELLS // 10**6 + 1),
        "unpacked size": (b"a,y\n", long_rows, 10 * limits.MAX_UNPACKED_BYTES // 10**6),
    }


def main(folder: Path) -> None:
    print("rows x columns | read_table | prepare | memory of predict_file")
    path = folder / "table.csv"
    for rows, columns in SHAPES:
        make_table(rows, columns).to_csv(path, index=False)
        results = [in_new_process(step, path) for step in (measure_training, measure_prediction)]
        print(f"{rows:,} x {columns:,}", *results, sep=" | ", flush=True)

    table = make_table(1_000, 80)
    encoder = TableEncoder(drop=["y"]).fit(table)
    for rows in (1, 1_000):
        seconds = cpu_seconds(partial(encoder.transform, table[:rows]), repeats=50)
        print(f"transform of {rows:,} x 80: {1000 * seconds:.1f} ms")

    print("limit | refused after | message")
    path = folder / "table.csv.gz"
    for limit, (header, block, repeats) in oversized_files().items():
        path.write_bytes(gzip.compress(header) + gzip.compress(block) * repeats)
        print(limit, in_new_process(measure_refusal, path), sep=" | ", flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        main(Path(name))
