"""Whose error it is when skasv and the reference disagree on a real table.

    python benchmarks/references.py

For guesses a and b of E[f | known columns], the mean of (a - b)(a - f) over rows that neither has
seen is a's part of their squared distance. It is a's squared error if their errors are independent.
"""

from pathlib import Path

import numpy as np
import pandas as pd
from _cli import parser
from _real_tables import SOURCES, read_table, regress
from accuracy import CACHE, TABLES, outside_problem

from skasv import AsymmetricShapleyExplainer

N_HELD = 5000


def main() -> None:
    options, lines = parser(__doc__), []
    options.add_argument("--tables", nargs="+", default=list(TABLES), choices=list(TABLES))
    options.add_argument("--cache", type=Path, default=CACHE, help="for the built problems")
    given = options.parse_args()
    for name in given.tables:
        problem, n_train = outside_problem(name, given.cache), TABLES[name]
        X = read_table(SOURCES[name], 0)[0].astype(problem.X_train.dtypes.to_dict())
        held, rest = X[n_train : n_train + N_HELD], X[n_train + N_HELD :]
        explainer = AsymmetricShapleyExplainer(
            problem.model, causal_ordering=problem.causal_ordering, max_evals=200, random_state=0
        ).fit(problem.X_train)
        outputs, ours, whole = problem.model.predict(held), np.zeros(N_HELD), 0.0
        for size in range(len(problem.causal_ordering[0]), X.shape[1]):
            known = list(X.columns[:size])
            guess = explainer.coalition_value(held, known)
            distance = guess - regress(rest[known], problem.model.predict(rest), held[known])
            ours, whole = ours + distance * (guess - outputs), whole + np.mean(distance**2)
        lines.append((name, ours.mean() / whole, ours.std() / np.sqrt(N_HELD) / whole))
    table = pd.DataFrame(lines, columns=["table", "skasv's part", "standard error"])
    print(table.round(2).to_string(index=False))


if __name__ == "__main__":
    main()
