"""Data, models and measures that the benchmark scripts share.

Census Income is the UCI Adult data (Becker and Kohavi, 1996). The EEG data are the Bonn
recordings (Andrzejak et al., 2001), cut as in UCI Epileptic Seizure Recognition.
"""

import json
from dataclasses import astuple
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.compose import ColumnTransformer, make_column_selector
from sklearn.datasets import fetch_openml
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.utils import Bunch

from skasv.datasets._known_problem import KnownProblem
from skasv.datasets._logistic import LogisticModel

# Eq. 19: these four come before all the other features.
CENSUS_ORDERING = [["age", "sex", "native-country", "race"], ...]

_CENSUS_HELP = """\
Expected the UCI Adult data, train and test files joined, with a header row, missing values as
empty cells and the label in `income`. Give no folder to download it from OpenML instead."""

_EEG_HELP = """\
Get the Bonn EEG recordings (Andrzejak et al., 2001), cut as in the UCI data set Epileptic Seizure
Recognition, and give the folder that holds them as eeg_seizure.csv.gz: 11,500 rows with the columns
`recording` (an identifier that 23 rows share), `t1` to `t178`, and `label` (1 is a seizure, 2 to 5
are not)."""

_TRUTH_HELP = """\
Give a folder that holds train.csv.gz, explain.csv, asv.csv and problem.json, or generate a problem
with skasv.datasets.make_known_problem."""


def load_census(folder: Path | None) -> tuple[pd.DataFrame, np.ndarray]:
    """Load Census Income from `folder`/census_income.csv.gz, or from OpenML if None.

    Returns
    -------
    X : DataFrame of shape (48842, 12)
        The paper's features. Categories are strings, and missing values are kept.
    y : ndarray of shape (48842,)
        1 for an income above $50,000, otherwise 0.
    """
    if folder is None:
        X, income = fetch_openml("adult", version=2, as_frame=True, return_X_y=True)
        # OpenML gives categoricals, and both sources should give the same dtypes.
        X = X.astype(dict.fromkeys(X.select_dtypes("category"), object)).infer_objects()
    else:
        X = pd.read_csv(_find(folder, "census_income.csv.gz", _CENSUS_HELP))
        income = X.pop("income")
    y = income.astype(str).str.startswith(">50K").to_numpy(dtype=np.int64)
    return X.drop(columns=["fnlwgt", "education-num"]), y


def load_eeg(folder: Path | None) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Load the EEG data from `folder`/eeg_seizure.csv.gz, or exit saying where to get it.

    Returns
    -------
    X : float32 ndarray of shape (11500, 178)
        One second of signal in each row.
    y : ndarray of shape (11500,)
        1 for a seizure, otherwise 0. Rows may be sorted by label, so shuffle before splitting.
    recording : ndarray of shape (11500,)
        The recording that each row was cut from, for splits that keep a recording together.
    """
    table = pd.read_csv(_find(folder, "eeg_seizure.csv.gz", _EEG_HELP))
    X = np.array(table[[f"t{step}" for step in range(1, 179)]], dtype=np.float32, order="C")
    return X, np.array(table["label"] == 1, dtype=np.int64), table["recording"].to_numpy()


def load_truth(problem_folder: Path | None) -> Bunch:
    """Load a stored problem in the form that `make_known_problem` returns.

    The folder holds train.csv.gz, explain.csv, asv.csv (the true values) and problem.json. The
    last has `causal_ordering`, optionally `noise`, which is otherwise NaN, and one of:

    - `model`: `b`, `w`, `pairs` and `levels`, the arguments of `LogisticModel` in order;
    - `levels`: those of each category column, for the LightGBM booster in model.txt.
    """
    train, explain, asv, problem = (
        _find(problem_folder, name, _TRUTH_HELP)
        for name in ("train.csv.gz", "explain.csv", "asv.csv", "problem.json")
    )
    description = json.loads(problem.read_text(encoding="utf-8"))
    if "model" in description:
        terms = description["model"]
        pairs = [(a, b, weight) for a, b, weight in terms["pairs"]]
        model: Any = LogisticModel(terms["b"], terms["w"], pairs, terms["levels"])
    else:
        import lightgbm

        model_file = _find(problem_folder, "model.txt", _TRUTH_HELP)
        model = lightgbm.Booster(model_file=model_file)
    dtypes = {name: pd.CategoricalDtype(own) for name, own in description.get("levels", {}).items()}
    X_train = pd.read_csv(train, dtype=dtypes, float_precision="round_trip")
    return KnownProblem(
        X_train=X_train,
        X_explain=pd.read_csv(explain, dtype=dtypes, float_precision="round_trip")[X_train.columns],
        model=model,
        causal_ordering=description["causal_ordering"],
        values=pd.read_csv(asv)[X_train.columns].to_numpy(),
        noise=description.get("noise", float("nan")),
    )


def save_truth(problem: Bunch, folder: Path) -> None:
    """Store a problem where `load_truth` can read it."""
    folder.mkdir(parents=True, exist_ok=True)
    X, model = problem.X_train, problem.model
    X.to_csv(folder / "train.csv.gz", index=False)
    problem.X_explain.to_csv(folder / "explain.csv", index=False)
    pd.DataFrame(problem.values, columns=X.columns).to_csv(folder / "asv.csv", index=False)
    description = {"causal_ordering": problem.causal_ordering, "noise": problem.noise}
    if not isinstance(model, LogisticModel):
        model.save_model(folder / "model.txt")
        description["levels"] = {c: list(X[c].cat.categories) for c in X.select_dtypes("category")}
    else:
        description["model"] = dict(zip(("b", "w", "pairs", "levels"), astuple(model), strict=True))
    # Written last, so that a folder with this file is complete.
    (folder / "problem.json").write_text(json.dumps(description), encoding="utf-8")


def census_pipeline(random_state: int | None = 0) -> Pipeline:
    """Return the unfitted model of App. B.1, which takes the frame from `load_census`."""
    one_hot = OneHotEncoder(handle_unknown="ignore", sparse_output=False)
    encode = ColumnTransformer(
        [
            ("categories", one_hot, make_column_selector(dtype_exclude="number")),
            ("numbers", StandardScaler(), make_column_selector(dtype_include="number")),
        ]
    )
    network = MLPClassifier(
        hidden_layer_sizes=(100, 100),
        early_stopping=True,
        validation_fraction=0.25,
        random_state=random_state,
    )
    return Pipeline([("encode", encode), ("network", network)])


def relative_error(estimate: ArrayLike, truth: ArrayLike) -> float:
    """Return norm(estimate - truth) / norm(truth) over the whole matrix."""
    estimate, truth = np.asarray(estimate, dtype=float), np.asarray(truth, dtype=float)
    if estimate.shape != truth.shape:
        raise ValueError(f"The estimate has shape {estimate.shape}, and the truth {truth.shape}.")
    return float(np.linalg.norm(estimate - truth) / np.linalg.norm(truth))


def _find(folder: Path | None, name: str, remedy: str) -> Path:
    if folder is None:
        raise SystemExit(f"No folder was given for {name}.\n{remedy}")
    path = Path(folder, name)
    if not path.is_file():
        raise SystemExit(f"{path} does not exist.\n{remedy}")
    return path
