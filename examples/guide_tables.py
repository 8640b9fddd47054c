"""Write the made-up tables of the guide to the working directory."""

import numpy as np
import pandas as pd

rng = np.random.default_rng(0)


def customers(first, rows):
    """Make customers who leave if they are new, call often, or pay much for a basic plan."""
    plan = rng.choice(["basic", "plus", "family"], rows, p=[0.5, 0.3, 0.2])
    months = rng.integers(1, 72, rows)
    spend = rng.lognormal(3.6, 0.4, rows)
    calls = rng.poisson(1.5, rows)
    overpays = (plan == "basic") & (spend > 42)
    log_odds = 0.3 - 0.9 * np.log(months) + 0.6 * calls + 2.2 * overpays
    leaves = rng.logistic(size=rows) < log_odds
    return pd.DataFrame(
        {
            "customer_id": [f"C-{number:05}" for number in range(first, first + rows)],
            "plan": plan,
            "region": rng.choice(["north", "south", "west"], rows),
            "months": months,
            "spend": [f"${amount:.2f}" for amount in spend],
            "calls": calls,
            "churn": np.where(leaves, "yes", "no"),
        }
    )


def sales(shops, weeks):
    """Make weekly sales that depend on the shop and its prices, and that grow with time."""
    shop, week = np.tile(np.arange(shops), weeks), np.repeat(np.arange(weeks), shops)
    area = rng.integers(80, 400, shops)
    popularity = rng.normal(0, 40, shops)
    discount = rng.choice([0, 10, 20], len(shop), p=[0.6, 0.25, 0.15])
    usual = 150 + 0.4 * area[shop] + popularity[shop] + 1.5 * week
    return pd.DataFrame(
        {
            "week": pd.Timestamp("2024-01-01") + pd.to_timedelta(7 * week, unit="D"),
            "shop": [f"shop {number:02}" for number in shop],
            "area": area[shop],
            "discount": discount,
            "sold": np.round(usual + 3 * discount + rng.normal(0, 12, len(shop))).astype(int),
        }
    )


history, week_1, week_2 = customers(0, 2000), customers(2000, 600), customers(2600, 600)
by_week = sales(shops=24, weeks=68)
is_past = by_week["week"] < "2025-02-24"
tables = {
    "churn.csv": history,
    "week-1.csv": week_1.drop(columns="churn"),
    "week-1-broken.csv": week_1.drop(columns="churn").assign(spend=None),
    "week-1-labelled.csv": week_1,
    "week-2-labelled.csv": week_2,
    "churn-to-week-1.csv": pd.concat([history, week_1]),
    "sales.csv": by_week[is_past],
    "sales-later.csv": by_week[~is_past],
}
for name, table in tables.items():
    table.to_csv(name, index=False)
