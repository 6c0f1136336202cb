"""Sec. 4.1 and Fig. 1a: explain the paper's network on Census Income.

    python benchmarks/census.py --data FOLDER

Fits the explainer on the raw training frame with the ordering of Eq. 19, explains test rows,
checks the sampler against the data, and draws the three kinds of global values.
"""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from _cli import PeakMemory, parser, save, timed
from _data import CENSUS_ORDERING, census_pipeline, load_census
from sklearn.base import clone
from sklearn.model_selection import train_test_split

from skasv import AsymmetricShapleyExplainer, plot


def check_sampler(explainer: AsymmetricShapleyExplainer, X_train, X_test) -> None:
    """Compare two learned conditionals with what a group-by of the training rows says."""
    predictions = pd.Series(explainer.estimator_.predict_proba(X_train)[:, 1], X_train.index)
    for sex, mean in predictions.groupby(X_train["sex"]).mean().items():
        learned = explainer.coalition_value(X_test[X_test["sex"] == sex][:20], ["sex"]).mean()
        print(f"v(sex = {sex}): learned {learned:.4f}, in the data {mean:.4f}")

    def says_husband(X: pd.DataFrame) -> np.ndarray:
        return (X["relationship"] == "Husband").to_numpy(float)

    probe = AsymmetricShapleyExplainer(
        says_husband, sampler=explainer.sampler_, surrogate=False
    ).fit(X_train)
    single = X_test[X_test["marital-status"] == "Never-married"][:100]
    chance = probe.coalition_value(single, ["marital-status"]).mean()
    print(f'Chance of "Husband" given "Never-married": {chance:.4f}')


def main() -> None:
    options = parser(__doc__, data=True)
    options.add_argument("--rows", type=int, default=1000, help="test rows to explain")
    options.add_argument("--jobs", type=int, default=2)
    options.add_argument("--seed", type=int, default=0)
    given = options.parse_args()
    X_train, X_test, y_train, y_test = train_test_split(
        *load_census(given.data), random_state=given.seed
    )
    model = census_pipeline(given.seed).fit(X_train, y_train)
    print(f"Test accuracy: {model.score(X_test, y_test):.3f}")

    explainer = AsymmetricShapleyExplainer(
        model,
        causal_ordering=CENSUS_ORDERING,
        surrogate=False,
        n_jobs=given.jobs,
        random_state=given.seed,
    )
    with PeakMemory() as memory:
        _, fitting = timed(explainer.fit, X_train)
        print(f"fit: {fitting:.0f} s; the blend's shares are {explainer.sampler_.weights_}")
        local, explaining = timed(explainer.explain, X_test[: given.rows])
    print(f"{given.rows / explaining:.1f} rows a second; at most {memory.gb:.2f} GB in a process")
    check_sampler(explainer, X_train, X_test)

    marginal = clone(explainer).set_params(sampler="marginal").fit(X_train)
    scores = [each.score(X_test[:3000]) for each in (explainer, marginal)]
    print("score on test rows: {:.4f}; with the marginal sampler {:.4f}".format(*scores))

    asvs, seconds = timed(explainer.explain_global, X_test, y_test)
    print(f"Global ASVs of {len(X_test):,} rows: {seconds:.1f} s (the paper gives sex about 0.03)")
    symmetric = clone(explainer).set_params(causal_ordering=None, sampler=explainer.sampler_)
    marginal.set_params(causal_ordering=None)
    results = {
        "off-manifold": marginal.fit(X_train).explain_global(X_test, y_test),
        "on-manifold": symmetric.fit(X_train).explain_global(X_test, y_test),
        "ASV": asvs,
    }
    table = pd.DataFrame({kind: result.values for kind, result in results.items()}, X_test.columns)
    table["its std error"] = asvs.std_errors
    table["mean absolute local ASV"] = np.abs(local.values).mean(axis=0)
    print(table.sort_values("ASV", ascending=False).round(4).to_string())
    print(f"The ASVs sum to {asvs.values.sum():.4f}")
    figure, ax = plt.subplots(figsize=(7, 5.5), layout="constrained")
    plot.bar(results, ax=ax)
    save(figure, given.out, "census.png")


if __name__ == "__main__":
    main()
