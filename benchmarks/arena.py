"""Set autostack's runs on TabArena's split 0 beside the published results for the same rows.

    python benchmarks/arena.py benchmarks/results-arena.csv PUBLISHED [--plot arena.png]

PUBLISHED is a CSV file of TabArena's own results, with the columns dataset, method, error and
train_s.
"""

import argparse

import pandas as pd
from summarise import geometric_mean, markdown

REFERENCE = "AutoGluon 1.4 (best, 4h)"
RIVALS = [
    "CatBoost (default)",
    "LightGBM (tuned + ensemble)",
    "RealMLP (tuned + ensemble)",
    REFERENCE,
    "TabICLv2 (default)",
    "AutoGluon 1.5 (extreme, 4h)",
]


def against_rivals(ours, errors):
    rows = {}
    for rival in RIVALS:
        ratio = ours["error"] / errors[rival]
        rows[rival] = {
            "Ratio": round(geometric_mean(ratio), 3),
            "Median": round(ratio.median(), 3),
            "Won": (ratio < 1).sum(),
            "Worst table": round(ratio.max(), 3),
        }
    return pd.DataFrame(rows).T.rename_axis("Against")


def by_table(ours, errors):
    columns = {
        "Error": ours["error"],
        "Against AutoGluon": (ours["error"] / errors[REFERENCE]).round(3),
        "Against CatBoost": (ours["error"] / errors[RIVALS[0]]).round(3),
        "Estimate": ours["estimate"],
        "ms for 1,000 rows": ours["predict_ms_per_1k"].round(),
        "MB": ours["model_mb"],
    }
    return pd.DataFrame(columns).rename_axis("Table")


def against_a_minute(ours, minute, errors):
    """Compare longer searches with the same tables' searches of a minute."""
    columns = {
        "Against 60 s": ours["error"] / minute["error"],
        "Against AutoGluon": ours["error"] / errors[REFERENCE],
        "Against TabICLv2": ours["error"] / errors["TabICLv2 (default)"],
    }
    ratios = pd.DataFrame(columns).loc[ours.index]
    ratios.loc["All"] = ratios.apply(geometric_mean)
    return ratios.round(3).join(by_table(ours, errors)[["ms for 1,000 rows", "MB"]])


def plot(ours, errors, seconds, path):
    """Draw each method's error against its training time, for the methods that cover all tables."""
    from matplotlib.figure import Figure

    errors = errors.assign(autostack=ours["error"]).dropna(axis=1)
    ratios = errors.div(errors[REFERENCE], axis=0).apply(geometric_mean)
    times = seconds.assign(autostack=ours["fit_s"]).median()[ratios.index]
    figure = Figure(figsize=(7.5, 4.4), layout="constrained")
    axes = figure.subplots()
    axes.scatter(times, ratios, s=14, color="0.7")
    axes.axhline(1, color="0.4", linestyle="--", linewidth=0.8)
    for name in [*RIVALS, "autostack"]:
        colour = "tab:red" if name == "autostack" else "black"
        point = times[name], ratios[name]
        axes.scatter(*point, s=32, color=colour)
        side, shift = ("left", 6) if times[name] > 50 else ("right", -6)
        axes.annotate(
            name, point, (shift, -9), textcoords="offset points", ha=side, color=colour, size=8
        )
    axes.set(xscale="log", ylim=(None, 1.15), xlabel="median training seconds for a table")
    axes.set(ylabel="test error, against AutoGluon 1.4's")
    axes.set_ylim(bottom=ratios.min() - 0.01)
    axes.set_xlim(right=50 * times[RIVALS].max())  # room for the last name
    figure.savefig(path, dpi=110)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("results")
    parser.add_argument("published")
    parser.add_argument("--seconds", type=int, default=60)
    parser.add_argument("--plot")
    args = parser.parse_args()
    results = pd.read_csv(args.results)
    ours = results[results["seconds"] == args.seconds].set_index("dataset")
    published = pd.read_csv(args.published).pivot(index="dataset", columns="method")
    errors, seconds = (published[name].loc[ours.index] for name in ("error", "train_s"))

    print(markdown(against_rivals(ours, errors)))
    if args.seconds == 60:
        print(markdown(by_table(ours, errors)))
    else:
        minute = results[results["seconds"] == 60].set_index("dataset")
        print(markdown(against_a_minute(ours, minute, errors).rename_axis("Table")))
    print("Worse than the interval's bad end:", ", ".join(ours.index[ours["error"] > ours["high"]]))
    print("Better than its good end:", ", ".join(ours.index[ours["error"] < ours["low"]]))
    print(
        f"Test error against the estimate: {geometric_mean(ours['error'] / ours['estimate']):.3f}"
    )
    print(f"The longest run took {ours['fit_s'].max()} s.")
    if args.plot:
        plot(ours, errors, seconds, args.plot)


if __name__ == "__main__":
    main()
