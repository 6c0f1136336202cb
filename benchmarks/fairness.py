"""False alarms, detections and the coverage of intervals in audits that are hard to get right.

    python benchmarks/fairness.py

Each problem has a fair form, where the group acts only through the resolving features, and an
unfair one, where it also shifts features that the model reads. The model never reads the group.
With --months, each person has so many rows, which the audit is not told.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd
from _cli import parser
from scipy.special import expit

from skasv import unresolved_discrimination

TRUTH_ROWS = 200_000


class World(NamedTuple):
    """Resolving features, each row's chance to be in group 1, its other features, and the model.

    ``others(shifted)`` gives those features, with the rows that ``shifted`` marks treated unfairly.
    """

    resolving: pd.DataFrame
    chance: np.ndarray
    others: Callable[[np.ndarray], dict[str, np.ndarray]]
    model: Callable[[pd.DataFrame], np.ndarray]


def small_minority(n_rows: int, rng: np.random.Generator, seed: int) -> World:
    """About 3% of rows are in the group, and the output is skewed."""
    debt, income, noise = rng.normal(size=(3, n_rows))
    return World(
        pd.DataFrame({"debt": debt, "income": np.exp(income / 2)}),
        expit(0.7 * debt - 0.5 * income - 3.8),
        lambda shifted: {"history": 0.5 * debt + noise + shifted},
        lambda X: expit(X.debt - np.log(X.income) + X.history - 2.5),
    )


def weak_proxies(n_rows: int, rng: np.random.Generator, seed: int) -> World:
    """Twenty features follow the resolving one, and each is shifted by 0.15 if unfair."""
    grade, noise = rng.normal(size=n_rows), rng.normal(size=(20, n_rows))
    names = [f"proxy {k}" for k in range(20)]
    return World(
        pd.DataFrame({"grade": grade}),
        expit(grade - 1),
        lambda shifted: dict(zip(names, 0.4 * grade + noise + 0.15 * shifted, strict=True)),
        lambda X: expit(0.5 * X.grade + 0.15 * X[names].to_numpy().sum(axis=1)),
    )


def many_levels(n_rows: int, rng: np.random.Generator, seed: int) -> World:
    """300 job titles and a number decide both the group and the score."""
    job, tenure, noise = rng.integers(300, size=n_rows), *rng.normal(size=(2, n_rows))
    level = np.random.default_rng([seed, 1]).normal(size=300)[job]
    return World(
        pd.DataFrame({"job": pd.Categorical(job), "tenure": tenure}),
        expit(2 * level + 0.5 * tenure),
        lambda shifted: {"score": level + 0.3 * tenure + 0.5 * noise + 0.5 * shifted},
        lambda X: expit(1.5 * X.score),
    )


def interactions(n_rows: int, rng: np.random.Generator, seed: int) -> World:
    """The group and the score both depend on the distance between two resolving features."""
    a, b, c, noise = rng.normal(size=(4, n_rows))
    distance = np.abs(a - b) - 1
    return World(
        pd.DataFrame({"a": a, "b": b, "c": c}),
        expit(1.5 * distance + 0.5 * c),
        lambda shifted: {"score": distance + 0.5 * noise + 0.5 * shifted},
        lambda X: expit(X.score + X.c),
    )


PROBLEMS = {
    "small minority": small_minority,
    "weak proxies": weak_proxies,
    "many levels": many_levels,
    "interactions": interactions,
}


def true_means(problem: Callable[..., World], seed: int) -> dict[int, float]:
    """Return each group's mean ASV in the unfair form. In the fair form both are zero."""
    resolving, chance, others, model = problem(TRUTH_ROWS, np.random.default_rng(seed), seed)
    inside, outside = (model(resolving.assign(**others(np.array(k)))) for k in (1, 0))
    covariance = np.mean(chance * (1 - chance) * (inside - outside))
    return {0: -covariance / (1 - chance.mean()), 1: covariance / chance.mean()}


def audit(
    problem: Callable[..., World], fair: bool, n_rows: int, months: int, sampler: str, seed: int
) -> dict:
    rng = np.random.default_rng([seed, 2, fair])
    resolving, chance, others, model = problem(n_rows, rng, seed)
    group = (rng.random(n_rows) < chance).astype(int)
    X = resolving.assign(group=group, **others(group * (not fair)))
    X = X.loc[X.index.repeat(months)].reset_index(drop=True)
    y = (rng.random(len(X)) < model(X)).astype(int)
    named = {"sensitive": "group", "resolving": list(resolving)}
    report = unresolved_discrimination(model, X, y, **named, sampler=sampler, random_state=seed)
    truth = {0: 0.0, 1: 0.0} if fair else true_means(problem, seed)
    covered = [low <= truth[g] <= high for g, (low, high) in report.group_intervals().items()]
    low, high = report.interval()
    return {
        "flagged": report.discriminates,
        "groups covered": np.mean(covered),
        "global ASV covered": low <= 0 <= high if fair else np.nan,
        "truth": truth[1],
        "mean error": report.by_group[1] - truth[1],
        "RMS error": (report.by_group[1] - truth[1]) ** 2,
        "uncertainty": report.group_uncertainty[1],
        "proxies named": len(report.proxies),
    }


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--rows", type=int, default=1400, help="people")
    options.add_argument("--months", type=int, default=1, help="rows for each person")
    options.add_argument("--seeds", type=int, default=25, help="for each problem and form")
    options.add_argument("--first-seed", type=int, default=0)
    options.add_argument("--sampler", default="auto")
    options.add_argument("--problems", nargs="+", choices=PROBLEMS, default=list(PROBLEMS))
    given = options.parse_args()

    seeds = range(given.first_seed, given.first_seed + given.seeds)
    runs = pd.DataFrame(
        {"form": "fair" if fair else "unfair", "problem": name}
        | audit(PROBLEMS[name], fair, given.rows, given.months, given.sampler, seed)
        for fair in (True, False)
        for name in given.problems
        for seed in seeds
    )
    pooled = runs[["form", "flagged", "groups covered", "global ASV covered"]].assign(problem="all")
    means = pd.concat([runs, pooled]).groupby(["form", "problem"], sort=False).mean().astype(float)
    means["RMS error"] **= 0.5
    print(f"{given.rows:,} people with {given.months} rows each, sampler={given.sampler!r}")
    print(f"Seeds {seeds[0]} to {seeds[-1]}.")
    print("The truth, the errors and the uncertainty are those of group 1's mean ASV.")
    print(means.round(4).to_string(na_rep=""))


if __name__ == "__main__":
    main()
