"""Turn the results of run.py into the tables of docs/benchmarks.md.

python benchmarks/summarise.py benchmarks/results-hard.csv [--plot error-against-time.png]
"""

import argparse

import numpy as np
import pandas as pd

PEER_SECONDS = 60


def geometric_mean(values):
    return float(np.exp(np.log(values.dropna()).mean()))


def markdown(frame):
    rows = [[frame.index.name or "", *frame.columns], ["---"] * (frame.shape[1] + 1)]
    for name, row in frame.iterrows():
        rows.append(
            [name, *("" if pd.isna(v) else f"{v:.5g}" if v >= 1_000 else f"{v:.4g}" for v in row)]
        )
    return "\n".join("| " + " | ".join(map(str, row)) + " |" for row in rows) + "\n"


def plot(ratios, path):
    from matplotlib.figure import Figure

    figure = Figure(figsize=(6.4, 3.8), layout="constrained")
    axes = figure.subplots()
    for _, row in ratios.iterrows():
        axes.plot(row.dropna(), color="0.75", marker=".", linewidth=0.8)
    complete = ratios.dropna(axis=1)
    axes.plot(complete.apply(geometric_mean), marker="o", linewidth=2.5, label="geometric mean")
    axes.axhline(1, color="black", linestyle="--", linewidth=1, label="AutoGluon at 60 s")
    axes.set(
        xscale="log", xlabel="autostack's time limit", ylabel="test error, against AutoGluon's"
    )
    axes.set_xticks(ratios.columns, [f"{seconds} s" for seconds in ratios.columns])
    axes.minorticks_off()
    axes.legend(frameon=False)
    figure.savefig(path, dpi=110)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("results", nargs="+")
    parser.add_argument("--plot")
    args = parser.parse_args()
    results = pd.concat(map(pd.read_csv, args.results))
    runs = results.groupby(["system", "seconds", "dataset"]).mean()  # over seeds
    errors = runs["error"].unstack("dataset")
    peers = errors.xs(PEER_SECONDS, level="seconds").filter(like="autogluon", axis=0)
    best = peers.min()

    systems = {}
    for (system, seconds), own in runs.groupby(level=[0, 1]):
        own = own.droplevel([0, 1])
        ratio = (own["error"] / best).dropna()
        slowest = runs.loc["autogluon-best", PEER_SECONDS]["predict_ms_per_1k"]
        systems[f"{system}, {seconds} s"] = {
            "tables": len(ratio),
            "error": round(geometric_mean(ratio), 3),
            "wins": (ratio < 1).sum(),
            "worst": round(ratio.max(), 3),
            "longest wall s": own["fit_s"].max(),
            "batch time": round(geometric_mean(own["predict_ms_per_1k"] / slowest), 3),
        }
    print(markdown(pd.DataFrame(systems).T.rename_axis("system")))

    ours = runs.loc["autostack"]
    ratios = (errors.loc["autostack"] / best).T
    headline = ours.loc[PEER_SECONDS]
    by_table = pd.DataFrame({"AutoGluon": best, "autostack": headline["error"]})
    by_table = by_table.join(ratios.round(3).add_prefix("ratio at ").add_suffix(" s"))
    print(
        markdown(
            by_table.join(headline[["predict_ms_per_1k", "one_row_ms", "busy_share"]].round(2))
        )
    )

    if "autostack-starts" in errors.index:
        longest = errors.loc["autostack-starts"].index.max()
        starts, searched = (errors.loc[name, longest] for name in ("autostack-starts", "autostack"))
        earned = pd.DataFrame({"starts": starts, "search": searched, "ratio": searched / starts})
        print(markdown(earned))
        print(f"The search against its starts: {geometric_mean(earned['ratio']):.3f}\n")

    print(markdown(headline[["estimate", "low", "high", "error"]]))
    gap = headline["error"] / headline["estimate"] - 1
    inside = headline["error"].between(headline["low"], headline["high"]).sum()
    print(f"Test error against the estimate: {gap.mean():+.1%} on average; {inside} inside.")
    if args.plot:
        plot(ratios, args.plot)


if __name__ == "__main__":
    main()
