"""A logistic regression on a booster's values, beside the booster itself.

    python benchmarks/pipeline.py

The tables are from the R package modeldata. Each line gives held-out log losses: of the base rate,
of LightGBM, and of Pipeline(explainer, scaler, logistic regression) with and without cross-fitting.
The last column is the time of the cross-fitted Pipeline's fit over that of the other, which is a
plain fit and transform.
"""

import time

import numpy as np
import pandas as pd
from _cli import parser
from selection_auc import OUTCOMES, load, model
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from skasv import AsymmetricShapleyExplainer


def measure(table: str, n_rows: int | None, seed: int) -> dict[str, float]:
    X, y = load(table)
    if n_rows is not None:
        X = X.sample(n_rows, random_state=seed)
        y = y[X.index]
    train, test, y_train, y_test = train_test_split(X, y, random_state=seed, stratify=y)
    figures = {
        "base rate": log_loss(y_test, np.full(len(test), y_train.mean())),
        "booster": log_loss(y_test, model().fit(train, y_train).predict_proba(test)),
    }
    # So that neither timed fit pays for compiling or importing.
    AsymmetricShapleyExplainer(model()).fit(train[:300], y_train[:300]).transform(test[:2])

    seconds = {}
    for name, cv in (("in-sample", None), ("cross-fitted", 5)):
        explainer = AsymmetricShapleyExplainer(model(), cv=cv, random_state=seed)
        pipeline = make_pipeline(explainer, StandardScaler(), LogisticRegression())
        started = time.process_time()
        pipeline.fit(train, y_train)
        seconds[name] = time.process_time() - started
        figures[name] = log_loss(y_test, pipeline.predict_proba(test))
    figures["plain CPU seconds"] = seconds["in-sample"]
    figures["time ratio"] = seconds["cross-fitted"] / seconds["in-sample"]
    return figures


def main() -> None:
    options = parser(__doc__)
    options.add_argument(
        "--tables", nargs="+", choices=OUTCOMES, default=["credit_data", "mlc_churn"]
    )
    options.add_argument("--rows", type=int, help="use a sample of each table")
    options.add_argument("--seed", type=int, default=0)
    given = options.parse_args()
    figures = {table: measure(table, given.rows, given.seed) for table in given.tables}
    print(pd.DataFrame(figures).T.round(3).to_string())


if __name__ == "__main__":
    main()
