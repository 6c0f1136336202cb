"""Sec. 4.2: tell fair college admissions from unfair ones.

    python benchmarks/admissions.py

For each seed, trains the network of App. B.2 on three quarters of the fair data and of the unfair
data, and tests it on the rest. A third model is the true fair one plus one logit for men, tested
against the fair labels.
"""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from _cli import parser, save
from scipy.special import expit
from sklearn.model_selection import train_test_split
from sklearn.neural_network import MLPClassifier

from skasv import AsymmetricShapleyExplainer, plot, unresolved_discrimination
from skasv.datasets import make_college_admissions

CASES = ("fair", "unfair", "one logit")
PAPER = {
    "men admitted": {"fair": "0.62", "unfair": "0.64"},
    "women admitted": {"fair": "0.38", "unfair": "0.36"},
    "test accuracy": {"fair": "0.736", "unfair": "0.732"},
    "global ASV of gender": {"fair": "vanishes", "unfair": "positive"},
}


def one_logit_for_men(X: pd.DataFrame) -> np.ndarray:
    return expit(X.test_score + 2 * X.department - 1 + X.gender).to_numpy()


def prepare(case: str, n_rows: int, seed: int) -> tuple:
    """Return the model, its test rows, and figures that describe them."""
    X, y = make_college_admissions(n_rows, fair=case != "unfair", random_state=seed)
    X_train, X_test, y_train, y_test = train_test_split(X, y, random_state=seed)
    if case == "one logit":
        model, admitted = one_logit_for_men, one_logit_for_men(X_test) > 0.5
    else:
        model = MLPClassifier(
            (10, 10), early_stopping=True, validation_fraction=0.25, random_state=seed
        )
        admitted = model.fit(X_train, y_train).predict(X_test)
    figures = {
        "men admitted": y[X.gender == 1].mean(),
        "women admitted": y[X.gender == 0].mean(),
        "test accuracy": np.mean(admitted == y_test),
    }
    return model, X_test, y_test, figures


def audit(case: str, n_rows: int, sampler: str, seed: int) -> dict:
    model, X, y, figures = prepare(case, n_rows, seed)
    report = unresolved_discrimination(
        model, X, y, sensitive="gender", resolving="department", sampler=sampler, random_state=seed
    )
    return figures | {
        "global ASV of gender": report.asv,
        "mean ASV of men": report.by_group[1],
        "mean ASV of women": report.by_group[0],
        "flagged by the global ASV": report.asv_flagged,
        "flagged by a group": bool(report.flagged_groups),
        "flagged": report.discriminates,
        "min_effect": report.min_effect,
    }


def summarise(runs: dict[str, pd.DataFrame]) -> pd.DataFrame:
    def cell(column: pd.Series, case: str) -> str:
        if column.dtype == bool:
            return f"{column.sum()} of {len(column)}"
        paper = PAPER.get(str(column.name), {}).get(case)
        return f"{column.mean():z.4f}" + (f" (paper: {paper})" if paper else "")

    return pd.DataFrame(
        {case: run.drop(columns="min_effect").apply(cell, case=case) for case, run in runs.items()}
    )


def draw(runs: dict[str, pd.DataFrame], n_rows: int, sampler: str, seed: int) -> plt.Figure:
    figure, (left, right) = plt.subplots(1, 2, figsize=(10, 3.6), layout="constrained")
    results = {}
    for case in CASES:
        model, X, y, _ = prepare(case, n_rows, seed)
        ordering = [["department"], ["gender"]]
        explainer = AsymmetricShapleyExplainer(
            model, causal_ordering=ordering, sampler=sampler, random_state=seed
        )
        results[case] = explainer.fit(X).explain_global(X, y)
    plot.bar(results, ax=left).set_title("Global ASVs for the first seed (Fig. 1c)")
    for case, run in runs.items():
        for flagged, own in run.groupby("flagged"):
            right.scatter(
                own["global ASV of gender"],
                own["mean ASV of men"],
                color=f"C{CASES.index(case)}",
                marker="x" if flagged else "o",
                label=f"{case}, {'flagged' if flagged else 'not flagged'}",
            )
    limit = runs["fair"]["min_effect"].iloc[0]
    right.axhspan(-limit, limit, color="0.92", zorder=0, label="below min_effect")
    right.set(xlabel="global ASV of gender", ylabel="mean local ASV of men", title="Every seed")
    right.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
    return figure


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--rows", type=int, default=10_000)
    options.add_argument("--seeds", type=int, default=20)
    options.add_argument("--first-seed", type=int, default=0)
    options.add_argument("--sampler", default="auto")
    given = options.parse_args()

    seeds = range(given.first_seed, given.first_seed + given.seeds)
    runs = {
        case: pd.DataFrame(audit(case, given.rows, given.sampler, seed) for seed in seeds)
        for case in CASES
    }
    print(
        f"{given.rows:,} rows, sampler={given.sampler!r}; mean of seeds {seeds[0]} to {seeds[-1]}"
    )
    print(summarise(runs).to_string())
    save(draw(runs, given.rows, given.sampler, seeds[0]), given.out, "admissions.png")


if __name__ == "__main__":
    main()
