"""Sec. 4.4: select features of Census Income from one trained model.

    python benchmarks/selection.py --data FOLDER

Part 1 compares the selector's accuracy curve for the network of App. B.1 with networks retrained
on the selected features (Eq. 31). Part 2 compares selectors, all around the same quick model.
"""

import time
from collections.abc import Callable

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import shap
from _cli import parser, save
from _data import census_pipeline, load_census
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.feature_selection import RFE, SequentialFeatureSelector
from sklearn.inspection import permutation_importance
from sklearn.model_selection import train_test_split
from threadpoolctl import threadpool_limits

from skasv import AsymmetricShapleySelector

SIZES = [2, 4, 6, 8]


def gain(model, X_train: pd.DataFrame, X_test: pd.DataFrame, y_test: np.ndarray) -> float:
    """Return Eq. 31 for all of a model's features: A_f(all) - A_f(none)."""
    with_all = model.predict_proba(X_test)[np.arange(len(y_test)), y_test]
    with_none = model.predict_proba(X_train).mean(axis=0)[y_test]
    return float(np.mean(with_all - with_none))


def compare_with_retraining(X_train, X_test, y_train, y_test, seed: int) -> tuple:
    """Return the curve's gains over no features, and those of retrained networks."""
    selector = AsymmetricShapleySelector(census_pipeline(seed), random_state=seed)
    selector.fit(X_train, y_train)
    print("Chain:", ", ".join(X_train.columns[np.argsort(selector.ranking_)]))
    print(f"'auto' keeps {selector.n_features_to_select_}; sampler: {selector.sampler_!r}")
    retrained = {}
    for size in SIZES:
        kept = X_train.columns[selector.ranking_ <= size]
        network = census_pipeline(seed).fit(X_train[kept], y_train)
        retrained[size] = gain(network, X_train[kept], X_test[kept], y_test)
    return selector.accuracy_curve_ - selector.accuracy_curve_[0], pd.Series(retrained)


class QuickModel(HistGradientBoostingClassifier):
    """Boosted trees with the importances that RFE needs, measured on some training rows."""

    def fit(self, X, y):
        self.sample_ = X[:2000], y[:2000]
        return super().fit(X, y)

    @property
    def feature_importances_(self) -> np.ndarray:
        found = permutation_importance(
            self, *self.sample_, scoring="neg_log_loss", n_repeats=1, random_state=0
        )
        return found.importances_mean


def quick_model() -> QuickModel:
    return QuickModel(max_iter=20, learning_rate=0.3, early_stopping=False, random_state=0)


def by_asv(X: np.ndarray, y: np.ndarray, categorical: np.ndarray) -> dict:
    selector = AsymmetricShapleySelector(
        quick_model(), categorical_features=categorical, random_state=0
    )
    ranking = selector.fit(X, y).ranking_
    return {size: ranking <= size for size in SIZES}


def by_forward_search(X: np.ndarray, y: np.ndarray, categorical: np.ndarray) -> dict:
    """One search to the largest size. Its order is read from the scores that it asked for."""
    asked = []

    def scorer(model, X_held, y_held):
        asked.append(model.score(X_held, y_held))
        return asked[-1]

    n_folds, free, chain = 3, list(range(X.shape[1])), []
    search = SequentialFeatureSelector(
        quick_model(), n_features_to_select=max(SIZES), scoring=scorer, cv=n_folds
    )
    search.fit(X, y)
    scores = np.reshape(asked, (-1, n_folds)).mean(axis=1)
    while len(scores):
        step, scores = np.split(scores, [len(free)])
        chain.append(free.pop(step.argmax()))
    if sorted(chain) != search.get_support(indices=True).tolist():
        raise RuntimeError("SequentialFeatureSelector no longer tries the features in order.")
    return {size: np.isin(np.arange(X.shape[1]), chain[:size]) for size in SIZES}


def by_elimination(X: np.ndarray, y: np.ndarray, categorical: np.ndarray) -> dict:
    ranking = RFE(quick_model(), n_features_to_select=min(SIZES)).fit(X, y).ranking_
    return {size: ranking <= size - min(SIZES) + 1 for size in SIZES}


def by_shap(X: np.ndarray, y: np.ndarray, categorical: np.ndarray) -> dict:
    model = HistGradientBoostingClassifier(**quick_model().get_params()).fit(X, y)
    importance = np.abs(shap.TreeExplainer(model).shap_values(X[:2000])).mean(axis=0)
    return {size: importance >= np.sort(importance)[-size] for size in SIZES}


SELECTORS: dict[str, Callable[..., dict]] = {
    "AsymmetricShapleySelector": by_asv,
    "SequentialFeatureSelector": by_forward_search,
    "RFE": by_elimination,
    "top-k by shap": by_shap,
}


def compare_selectors(X_train, X_test, y_train, y_test, categorical) -> pd.DataFrame:
    """Return each selector's test accuracy at each size, and its time to choose all the sizes."""
    by_asv(X_train[:300], y_train[:300], categorical)  # numba compiles once per installation
    found = {}
    for name, choose in SELECTORS.items():
        started = time.process_time()
        supports = choose(X_train, y_train, categorical)
        seconds = time.process_time() - started
        found[name] = {
            size: quick_model().fit(X_train[:, kept], y_train).score(X_test[:, kept], y_test)
            for size, kept in supports.items()
        } | {"CPU seconds": seconds}
    table = pd.DataFrame(found).T
    return table.assign(**{"time ratio": table["CPU seconds"] / table["CPU seconds"].iloc[0]})


def draw(gains: np.ndarray, retrained: pd.Series, peers: pd.DataFrame) -> plt.Figure:
    figure, (left, right) = plt.subplots(1, 2, figsize=(10, 3.8), layout="constrained")
    left.plot(gains, marker=".", label="accuracy_curve_ of one network")
    left.plot(retrained, "x", color="black", label="retrained networks")
    left.set(xlabel="features", ylabel="accuracy gained over no features", title="Eq. 31")
    for name, row in peers.iterrows():
        right.plot(SIZES, row[SIZES], marker=".", label=f"{name} (time x{row['time ratio']:.2f})")
    right.set(xlabel="features", ylabel="test accuracy", xticks=SIZES, title="Boosted trees")
    for ax in (left, right):
        ax.legend(loc="lower right")
    return figure


def main() -> None:
    options = parser(__doc__, data=True)
    options.add_argument("--rows", type=int, help="use only this many rows, for a quick look")
    options.add_argument("--no-networks", action="store_true", help="run only Part 2")
    options.add_argument("--seed", type=int, default=0)
    given = options.parse_args()
    X, y = load_census(given.data)
    X, y = X[: given.rows], y[: given.rows]

    if not given.no_networks:
        print("Part 1. Accuracy (Sec. 2.2) gained over no features; the paper has no such figure")
        split = train_test_split(X, y, random_state=given.seed)
        gains, retrained = compare_with_retraining(*split, given.seed)
        table = pd.DataFrame({"accuracy_curve_": gains[SIZES], "retrained": retrained})
        table["difference"] = table["accuracy_curve_"] - table["retrained"]
        print(table.rename_axis(columns="features").round(4).to_string(), flush=True)

    print("\nPart 2. Test accuracy of boosted trees on 2, 4, 6 and 8 features; one thread each")
    categorical = ~X.columns.isin(X.select_dtypes("number").columns)
    codes = X.assign(
        **{name: X[name].astype("category").cat.codes for name in X.loc[:, categorical]}
    )
    split = train_test_split(codes.to_numpy(float), y, random_state=given.seed)
    with threadpool_limits(1):
        peers = compare_selectors(*split, categorical)
    print(peers.round(4).round({"CPU seconds": 1, "time ratio": 2}).to_string())
    everything = quick_model().fit(split[0], split[2]).score(split[1], split[3])
    print(f"With all {X.shape[1]} features: {everything:.4f}")

    if not given.no_networks:
        save(draw(gains, retrained, peers), given.out, "selection.png")


if __name__ == "__main__":
    main()
