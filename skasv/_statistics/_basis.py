"""Turn a table's columns into the terms of a flexible linear regression.

The audit, the weights of a gap and the tests of a graph all regress on columns of any kind. A
number becomes a broken line (a linear spline), a category becomes flags of its levels, and pairs of
columns become products. How many terms there are follows from how many rows there are to fit them.

`design` gives the full regression on a few columns. `screened_terms` picks, from many columns,
the few terms that matter most.
"""

from collections.abc import Callable, Sequence
from functools import cached_property
from itertools import combinations

import numpy as np
from scipy.special import ndtri
from scipy.stats import rankdata

from ._groups import effective_rows

# A regression with a term for every 20 rows has about 5% more variance than the best one.
ROWS_PER_TERM = 20
ROWS_PER_STRATUM = 10  # strata cost as much, but leave no bias at all
# Numbers are also matched exactly if at most this share of rows hold a value of their own, as
# with ages, counts, and codes that were not declared as categories.
MAX_SHARE_ALONE = 0.05
MAX_BENDS = 9  # more gain little, as the error of a broken line falls with their square
MAX_LEVELS = 12  # the commonest levels of a category, which stand for it in products
# These three bound the time and memory of a regression.
MAX_PRODUCTS = 100
MAX_FLAGS = 1024
MAX_TERM_CELLS = 2**24


def filled(cells: np.ndarray) -> np.ndarray:
    """Return numbers with the median in place of those that are missing or infinite."""
    present = np.isfinite(cells)
    return np.where(present, cells, np.median(cells[present]) if present.any() else 0.0)


def standardised(terms: np.ndarray, n_leading: int | None = None) -> np.ndarray:
    """Centre and scale each column on the first ``n_leading`` rows, or on all.

    A column that is constant on those becomes zero.
    """
    leading = terms[:n_leading]
    scale = np.where(np.ptp(leading, axis=0) > 0, leading.std(axis=0), np.inf)
    return (terms - leading.mean(axis=0)) / scale


def varying(terms: np.ndarray) -> np.ndarray:
    """Drop the constant columns, and standardise the others."""
    return standardised(terms[:, (terms != terms[0]).any(axis=0)].astype(float))


def products(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Return the product of each column on the left with each on the right."""
    return (left[:, :, None] * right[:, None]).reshape(len(left), -1)


def column_terms(
    cells: np.ndarray,
    is_categorical: bool,
    most_flags: int,
    n_bends: int,
    n_leading: int | None = None,
) -> np.ndarray:
    """Return the terms of one column, of shape (n_rows, n_terms).

    A category gets a flag for each of its ``most_flags`` commonest levels, but never for all of
    them. A number gets a line, up to ``n_bends`` bends, and a flag for missing cells if it has any.
    The bends are at quantiles of the first ``n_leading`` rows, or of all.
    """
    if is_categorical:
        level = _numbered(cells)
        commonest = np.argsort(-np.bincount(level), kind="stable")[:-1]
        return (level[:, None] == commonest[:most_flags]).astype(float)

    numbers = filled(cells)
    numbers /= np.abs(numbers).max() or 1  # so that no square overflows
    leading = numbers[:n_leading]
    knots = np.unique(np.quantile(leading, np.linspace(0, 1, n_bends + 2)[1:-1], method="lower"))
    knots = knots[(knots > leading.min()) & (knots < leading.max())]
    flags = [] if np.isfinite(cells).all() else [~np.isfinite(cells)]
    return np.column_stack([numbers, (numbers[:, None] - knots).clip(0), *flags])


def screened_terms(
    codes: np.ndarray,
    n_levels: np.ndarray,
    strength: Callable[[np.ndarray], np.ndarray],
    most: int,
    n_bends: int = 0,
    n_leading: int | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the ``most`` strongest terms of some columns, and the column that each belongs to.

    ``strength`` scores an array of terms, each on its own. Terms are built once to be scored and
    again to be kept, since all those of a wide table would not fit in memory together.
    """

    def terms_of(column: int) -> np.ndarray:
        return column_terms(codes[:, column], n_levels[column] > 0, most, n_bends, n_leading)

    scores = [
        (-score, column, term)
        for column in range(codes.shape[1])
        for term, score in enumerate(strength(terms_of(column)))
    ]
    kept: dict[int, list[int]] = {}
    for _, column, term in sorted(scores)[:most]:
        kept.setdefault(column, []).append(term)
    blocks = [terms_of(column)[:, terms] for column, terms in kept.items()]
    column_of_term = [column for column, terms in kept.items() for _ in terms]
    return np.hstack([codes[:, :0], *blocks]), np.array(column_of_term, dtype=int)


class Covariate:
    """A column to regress on.

    ``n_effective`` is how many independent rows would tell as much of it: about the number of row
    groups if it is constant within them, and the number of rows if it is not.
    """

    def __init__(
        self, cells: np.ndarray, is_categorical: bool, row_groups: np.ndarray, n_effective: float
    ):
        self.cells = cells
        self.is_categorical = is_categorical
        self.row_groups = row_groups
        self.n_effective = n_effective
        self._value_of_row = _numbered(cells)
        self.n_values = int(self._value_of_row.max()) + 1

    @cached_property
    def ranks(self) -> np.ndarray:
        """Ranks between 0 and 1, with missing cells in the middle."""
        present = np.isfinite(self.cells)
        ranks = np.full(len(self.cells), 0.5)
        ranks[present] = rankdata(self.cells[present]) / (present.sum() + 1)
        return ranks

    @cached_property
    def scores(self) -> np.ndarray:
        """A few standardised terms that stand for the column: normal scores, or flags of levels."""
        if not self.is_categorical:
            return varying(ndtri(self.ranks)[:, None])
        commonest = np.argsort(-np.bincount(self._value_of_row), kind="stable")
        n_flags = MAX_LEVELS if self.n_values > 2 else 1
        return varying(self._value_of_row[:, None] == commonest[:n_flags])

    @cached_property
    def strata(self) -> np.ndarray | None:
        """Labels on which to match rows exactly, or None if too few rows have a match.

        Numbers that only one row group holds share one label.
        """
        if self.is_categorical:
            return self._value_of_row
        alone = _is_alone(self._value_of_row, self.row_groups)
        if alone.mean() > MAX_SHARE_ALONE:
            return None
        return _numbered(np.where(alone, -1, self._value_of_row))


def read_covariates(
    codes: np.ndarray, n_levels: np.ndarray, row_groups: np.ndarray
) -> list[Covariate]:
    """Return a covariate for each column of a table."""
    n_effective = effective_rows(codes, n_levels, np.ones(len(codes)), row_groups).diagonal()
    return [
        Covariate(codes[:, k], bool(n_levels[k]), row_groups, n_effective[k])
        for k in range(codes.shape[1])
    ]


def design(covariates: Sequence[Covariate], n_rows: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the strata (one label a row) and the terms of a regression on these covariates.

    Levels get an effect each, with no shrinkage. A shrunken effect leaves part of the level in the
    residuals of two quantities, which then seem to depend on each other.
    """
    strata, absorbed = _stratify(covariates, n_rows)
    terms = [np.empty((n_rows, 0))]

    rest = [covariate for covariate in covariates if covariate not in absorbed]
    n_numbers = max(1, sum(not covariate.is_categorical for covariate in rest))
    flags_left = min(MAX_FLAGS, MAX_TERM_CELLS // n_rows)
    for covariate in rest:
        n_bends = min(MAX_BENDS, int(covariate.n_effective / ROWS_PER_TERM / n_numbers))
        terms.append(column_terms(covariate.cells, covariate.is_categorical, flags_left, n_bends))
        if covariate.is_categorical:
            flags_left -= terms[-1].shape[1]

    n_products = 0
    narrowest_first = sorted(covariates, key=lambda covariate: covariate.scores.shape[1])
    for first, second in combinations(narrowest_first, 2):
        affordable = min(MAX_PRODUCTS, max(first.n_effective, second.n_effective) / ROWS_PER_TERM)
        n_new = first.scores.shape[1] * second.scores.shape[1]
        if n_products + n_new <= affordable and not {first, second} <= absorbed:
            terms.append(products(first.scores, second.scores))
            n_products += n_new
    return strata, np.hstack(terms)


def _stratify(covariates: Sequence[Covariate], n_rows: int) -> tuple[np.ndarray, set[Covariate]]:
    """Cross the covariates' strata while the rows afford it, and no more rows lose their match.

    Also return the covariates that the strata account for wholly, and that need no terms.
    """
    strata = np.zeros(n_rows, dtype=int)
    absorbed = set()
    n_effective = 0.0
    for covariate in sorted(covariates, key=lambda covariate: -covariate.n_values):
        if covariate.strata is None:
            continue
        crossed = _numbered(strata * covariate.n_values + covariate.strata)
        if strata.any():
            affordable = max(n_effective, covariate.n_effective) / ROWS_PER_STRATUM
            alone = [_is_alone(labels, covariate.row_groups).sum() for labels in (strata, crossed)]
            if crossed.max() >= affordable or alone[1] > alone[0]:
                continue
        strata = crossed
        n_effective = max(n_effective, covariate.n_effective)
        if covariate.strata.max() + 1 == covariate.n_values:
            absorbed.add(covariate)
    return strata, absorbed


def _numbered(cells: np.ndarray) -> np.ndarray:
    return np.unique(cells, return_inverse=True)[1]


def _is_alone(labels: np.ndarray, row_groups: np.ndarray) -> np.ndarray:
    """Mark the rows whose label occurs in no other row group."""
    some_holder = np.empty(labels.max() + 1, dtype=int)
    some_holder[labels] = row_groups
    return np.bincount(labels, some_holder[labels] != row_groups)[labels] == 0
