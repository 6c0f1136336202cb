"""The college admissions data of Frye, Rowat and Feige (2020), in a fair and an unfair form.

Both forms have the same columns, and men are admitted more often in both. Only an audit that allows
for the choice of department tells them apart.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from scipy.special import expit

from ._inputs import Seed, check_count, import_pandas, make_generator

if TYPE_CHECKING:
    import pandas as pd


def make_college_admissions(
    n_samples: int = 10_000, *, fair: bool = True, random_state: Seed = None
) -> tuple[pd.DataFrame, np.ndarray]:
    """Generate the college admissions data of Frye, Rowat and Feige (2020), App. B.2.

    More men than women are admitted: 62% against 38% in the fair data, and 66% against 34% in
    the unfair data.

    Parameters
    ----------
    n_samples : int, default=10_000
        Number of applicants.
    fair : bool, default=True
        If True, gender affects admission only through the choice of department. If False, it
        also acts through referrals, which men get twice as often and `X` does not record.
    random_state : int, Generator, RandomState or None, default=None
        Pass an int for reproducible data. The same int gives the same `X`, fair or not.

    Returns
    -------
    X : pandas.DataFrame of shape (n_samples, 3)
        `gender` (1 for men, 0 for women), `test_score` (standard normal) and `department`
        (0 or 1; 0 is the more competitive).
    y : ndarray of shape (n_samples,)
        1 if admitted, otherwise 0.

    Notes
    -----
    The two probabilities of the paper's Eq. 40 are swapped here, so that 80% of men and 20% of
    women apply to department 1. As printed, it admits 38% of men where the text says 62%.

    Examples
    --------
    >>> from skasv.datasets import make_college_admissions
    >>> X, y = make_college_admissions(random_state=0)
    >>> list(X.columns)
    ['gender', 'test_score', 'department']
    >>> print(f"men {y[X.gender == 1].mean():.1f}, women {y[X.gender == 0].mean():.1f}")
    men 0.6, women 0.4
    """
    pandas = import_pandas("make_college_admissions")
    n_samples = check_count("n_samples", n_samples)
    rng = make_generator(random_state)

    def flip(probability: float | np.ndarray) -> np.ndarray:
        return (rng.random(n_samples) < probability).astype(np.int64)

    gender = flip(1 / 2)  # Eq. 38
    test_score = rng.standard_normal(n_samples)  # Eq. 39
    department = flip(np.where(gender, 0.8, 0.2))  # Eq. 40, swapped
    if fair:
        logit = test_score + 2 * department - 1  # Eq. 41
    else:
        referral = flip(np.where(gender, 2 / 3, 1 / 3))  # Eq. 42
        logit = test_score + 2 * department + 2 * referral - 2  # Eq. 43

    X = pandas.DataFrame({"gender": gender, "test_score": test_score, "department": department})
    return X, flip(expit(logit))
