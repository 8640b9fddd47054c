"""Time the pretrained networks at full size, with untrained weights, and print a Markdown table.

    python benchmarks/foundation.py [--rows 500 3000 10000] [--threads 1] [--device cpu]

Weights do not change the work, so none are needed. Each line is one view of a table with 20 numbers
and two classes. With one thread on the CPU the figures are CPU seconds, and else wall seconds.
`--precision` repeats the first size under autocast, which shows why only a GPU gets it.
"""

import argparse
import time
from contextlib import nullcontext
from unittest.mock import patch

import numpy as np
import sdm
import torch

from autostack.features.recipe import Shape
from autostack.learners.networks import Context
from autostack.learners.pretrained import Pretrained
from autostack.validation.objective import Objective

COLUMNS, PREDICTED_ROWS = 20, 1_000
NETWORKS = {
    "kumo_tabular": lambda: sdm.models.KumoTabular("classification", "small", pretrained=False),
    "tabicl": lambda: sdm.models.TabICLv2("classification", pretrained=False),
}


def measure(network, n_rows, clock):
    """The seconds to read a context, to predict 1,000 rows, and to predict one."""
    X = np.random.default_rng(0).normal(size=(n_rows + PREDICTED_ROWS, COLUMNS))
    X, y = X.astype(np.float32), np.arange(n_rows) % 2
    moments = [clock()]
    context = Context(network, X[:n_rows], y, np.zeros(0, int), True, views=1, seed=0)
    for queries in (X[:1], X[n_rows:], X[:1]):  # the first waits for a GPU to finish reading
        context.predict(queries)
        moments.append(clock())
    return np.diff(moments)


def show(name, n_rows, seconds):
    read, batch, one = seconds
    formula = Pretrained.cost(Shape(n_rows, COLUMNS, Objective(2)), {"context_rows": n_rows})
    print(f"| {name} | {n_rows:,} | {read:.1f} | {formula:.1f} | {batch:.1f} | {one * 1e3:.0f} |")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rows", type=int, nargs="+", default=[500, 3_000, 10_000])
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--precision", choices=["float16", "bfloat16"])
    args = parser.parse_args()
    torch.set_num_threads(args.threads)
    clock = time.process_time if (args.threads, args.device) == (1, "cpu") else time.perf_counter

    print("| Network | Context rows | Read, s | Formula, s | 1,000 rows, s | One row, ms |")
    print("|---|--:|--:|--:|--:|--:|")
    for name, build in NETWORKS.items():
        network = build().to(args.device)
        Context(network, np.eye(4, dtype=np.float32), np.arange(4), np.zeros(0, int), True, 1, 0)
        for n_rows in args.rows:
            show(name, n_rows, measure(network, n_rows, clock))
        if args.precision:
            autocast = torch.autocast(args.device, getattr(torch, args.precision))
            with patch.object(Context, "_precision", lambda _: nullcontext()), autocast:
                seconds = measure(network, args.rows[0], clock)
            show(f"{name}, {args.precision}", args.rows[0], seconds)


if __name__ == "__main__":
    main()
