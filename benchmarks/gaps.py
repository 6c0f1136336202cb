"""The coverage of a gap's intervals on a non-linear problem, and the cost of a gap.

    python benchmarks/gaps.py

The truth comes from simulating the two tables' mechanisms, with no sampler.
"""

import time
from collections.abc import Callable

import numpy as np
import pandas as pd
from _cli import parser
from scipy.special import expit
from sklearn.neural_network import MLPClassifier

from skasv import AsymmetricShapleyExplainer, explain_gap

NAMES = ["age", "school", "hours", "rank"]
TRUTH_ROWS = 2_000_000


def staff(n_rows: int, n_changed: int, rng: np.random.Generator) -> pd.DataFrame:
    """Draw the first ``n_changed`` features as in the other table, the rest as in the reference.

    The mechanism of ``hours`` is the same in both.
    """
    changed, noise = np.arange(4) < n_changed, rng.normal(size=(3, n_rows))
    age = noise[0] + 0.4 * changed[0]
    school = (rng.random(n_rows) < expit(age**2 - 1 + 0.8 * changed[1])).astype(int)
    hours = np.sin(2 * age) + school * age + 0.6 * noise[1]
    rank = np.abs(hours) - 0.3 * changed[3] + (0.5 + 0.3 * school) * noise[2]
    return pd.DataFrame(dict(zip(NAMES, [age, school, hours, rank], strict=True)))


def promotion(X: pd.DataFrame) -> np.ndarray:
    return expit(X["rank"] + 0.5 * X.hours * X.school + 0.5 * X.hours - 1.5).to_numpy()


def coverage(n_rows: int, sampler: str, seeds: range) -> pd.DataFrame:
    worths = [promotion(staff(TRUTH_ROWS, k, np.random.default_rng(0))).mean() for k in range(5)]
    truth, errors, reaches, plain = np.diff(worths), [], [], []
    for seed in seeds:
        rng = np.random.default_rng([seed, 1])
        reference, other = staff(n_rows, 0, rng), staff(n_rows, 4, rng)
        settings = {"causal_ordering": NAMES, "sampler": sampler, "random_state": seed}
        gap = explain_gap(promotion, reference, other, **settings)
        errors.append(gap.values - truth)
        reaches.append(gap.interval()[1] - gap.values)
        explainer = AsymmetricShapleyExplainer(promotion, max_evals=17, **settings)
        plain.append(explainer.fit(reference).transform(other).mean(axis=0) - truth)
    figures = {
        "truth": truth,
        "covered": np.mean(np.abs(errors) <= reaches, axis=0),
        "mean error": np.mean(errors, axis=0),
        "RMS error": np.sqrt(np.mean(np.square(errors), axis=0)),
        "uncertainty": np.mean(reaches, axis=0) / 1.96,
        "RMS error of mean local ASVs": np.sqrt(np.mean(np.square(plain), axis=0)),
    }
    return pd.DataFrame(figures, index=NAMES)


def seconds(work: Callable[[], object]) -> float:
    start = time.process_time()
    work()
    return time.process_time() - start


def cost(sampler: str, n_rows: int = 10_000, n_features: int = 12) -> pd.DataFrame:
    rng = np.random.default_rng(0)
    mixing = np.triu(rng.normal(0, 0.3, (n_features, n_features)), 1) + np.eye(n_features)
    reference, other = (rng.normal(shift, 1, (n_rows, n_features)) @ mixing for shift in (0, 0.1))
    y = reference[:, -1] + reference[:, 0] * reference[:, 5] > rng.logistic(size=n_rows)
    model = MLPClassifier((64, 64), early_stopping=True, random_state=0).fit(reference, y)
    settings = {"causal_ordering": [[0, 1, 2], ...], "random_state": 0}

    explainer = AsymmetricShapleyExplainer(model, sampler=sampler, surrogate=False, **settings)
    explainer.fit(reference[:200]).explain_global(reference[:20], y[:20])  # loads compiled code
    fitting = seconds(lambda: explainer.fit(reference))
    explaining = seconds(lambda: explainer.explain_global(reference, y))
    gaps = [
        seconds(lambda given=given: explain_gap(model, reference, other, sampler=given, **settings))
        for given in (sampler, explainer.sampler_)
    ]
    times = pd.DataFrame(
        {"explain_gap": gaps, "explain_global": [fitting + explaining, explaining]},
        index=["each fits its sampler", "with a fitted sampler"],
    )
    return times.assign(ratio=times.explain_gap / times.explain_global)


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--rows", type=int, default=1000, help="in each table, for the coverage")
    options.add_argument("--seeds", type=int, default=100)
    options.add_argument("--first-seed", type=int, default=0)
    options.add_argument("--sampler", default="auto")
    options.add_argument("--only", choices=["coverage", "cost"])
    given = options.parse_args()

    if given.only != "cost":
        seeds = range(given.first_seed, given.first_seed + given.seeds)
        print(f"{given.rows:,} rows, sampler={given.sampler!r}; seeds {seeds[0]} to {seeds[-1]}")
        print(coverage(given.rows, given.sampler, seeds).round(4).to_string())
    if given.only != "coverage":
        print(f"Seconds of CPU for 10,000 rows of 12 features, sampler={given.sampler!r}")
        print(cost(given.sampler).round(2).to_string())


if __name__ == "__main__":
    main()
