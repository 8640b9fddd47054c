"""Compare two systems of run.py's results on the tables and seeds that both ran.

python benchmarks/pairs.py one-core-tpe:120 one-core-random:120 results.csv
"""

import argparse

import numpy as np
import pandas as pd
from scipy import stats
from summarise import geometric_mean, markdown

MEASURES = ["error", "estimate", "predict_ms_per_1k"]


def runs_of(results, label):
    system, seconds = label.split(":")
    own = results[(results["system"] == system) & (results["seconds"] == int(seconds))]
    return own.set_index(["dataset", "seed"])[MEASURES]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("system", help="as NAME:SECONDS")
    parser.add_argument("baseline", help="likewise")
    parser.add_argument("results", nargs="+")
    args = parser.parse_args()
    results = pd.concat(map(pd.read_csv, args.results))
    ratios = runs_of(results, args.system) / runs_of(results, args.baseline)
    ratios = ratios.dropna(how="all").dropna(axis=1)
    print(markdown(ratios.groupby("dataset").agg(geometric_mean)))
    for measure, ratio in ratios.items():
        # A table's seeds share its test rows, so the interval is over tables.
        by_table = np.log(ratio).groupby("dataset").mean()
        low, high = np.exp(stats.ttest_1samp(by_table, 0).confidence_interval())
        print(
            f"{measure}: {geometric_mean(ratio):.3f} (95% interval {low:.3f} to {high:.3f}); "
            f"lower in {(ratio < 1).sum()} of {len(ratio)} pairs"
        )


if __name__ == "__main__":
    main()
