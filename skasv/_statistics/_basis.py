"""A table's columns as the strata and terms of a flexible linear regression."""

from collections.abc import Sequence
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
MAX_FACTOR = 3  # standard deviations; the product of two outliers would decide a whole fit
MAX_BENDS = 9  # more gain little, as the error of a broken line falls with their square
MAX_LEVELS = 12  # the commonest levels of a category, which stand for it in products
# These bound the time and memory of a regression.
MAX_PRODUCTS, MAX_FLAGS, MAX_FLAG_CELLS = 100, 1024, 2**24


def filled(column: np.ndarray) -> np.ndarray:
    """Return numbers with the median in place of those that are missing or infinite."""
    present = np.isfinite(column)
    return np.where(present, column, np.median(column[present]) if present.any() else 0.0)


def standardised(terms: np.ndarray) -> np.ndarray:
    """Centre and scale each column. A constant one becomes zero."""
    varies = np.ptp(terms, axis=0) > 0
    centred = (terms - terms.mean(axis=0)) * varies
    return centred / np.where(varies, centred.std(axis=0), 1)


def varying(terms: np.ndarray) -> np.ndarray:
    """Drop the constant columns, and standardise the others."""
    return standardised(terms[:, (terms != terms[0]).any(axis=0)].astype(float))


def products(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Return the product of each column on the left with each on the right."""
    return (left[:, :, None] * right[:, None]).reshape(len(left), -1)


def curve_terms(column: np.ndarray, n_bends: int, n_leading: int | None = None) -> np.ndarray:
    """Return a line, its bends, and a flag for missing values if there are any.

    The bends are at quantiles of the first ``n_leading`` rows, or of all.
    """
    numbers = filled(column)
    leading = numbers[:n_leading]
    knots = np.unique(np.quantile(leading, np.linspace(0, 1, n_bends + 2)[1:-1], method="lower"))
    knots = knots[(knots > leading.min()) & (knots < leading.max())]
    flags = [] if np.isfinite(column).all() else [~np.isfinite(column)]
    return np.column_stack([numbers, (numbers[:, None] - knots).clip(0), *flags])


def level_terms(column: np.ndarray, most: int) -> np.ndarray:
    """Return a flag for each of the ``most`` commonest values, but never for all of them."""
    _, level, counts = np.unique(column, return_inverse=True, return_counts=True)
    commonest = np.argsort(-counts, kind="stable")[: min(most, len(counts) - 1)]
    return (level[:, None] == commonest).astype(float)


class Column:
    """One column's cells, the group of each, and how many independent rows they are worth."""

    def __init__(self, cells: np.ndarray, is_categorical: bool, groups: np.ndarray, worth: float):
        self.cells, self.is_categorical = cells, is_categorical
        self.groups, self.worth = groups, worth
        self.value = _numbered(cells)
        self.n_values = int(self.value.max()) + 1

    @cached_property
    def ranks(self) -> np.ndarray:
        """Ranks between 0 and 1, with missing cells in the middle."""
        present, ranks = np.isfinite(self.cells), np.full(len(self.cells), 0.5)
        ranks[present] = rankdata(self.cells[present]) / (present.sum() + 1)
        return ranks

    @cached_property
    def main(self) -> np.ndarray:
        """Flags of a category's commonest levels, or a number's normal scores; standardised."""
        if self.is_categorical:
            commonest = np.argsort(-np.bincount(self.value), kind="stable")
            return varying(
                self.value[:, None] == commonest[: MAX_LEVELS if self.n_values > 2 else 1]
            )
        return varying(ndtri(self.ranks)[:, None])

    @cached_property
    def labels(self) -> np.ndarray | None:
        """Labels on which to match rows exactly. Numbers that only one group holds share one."""
        if self.is_categorical:
            return self.value
        alone = _alone(self.value, self.groups)
        return (
            None if alone.mean() > MAX_SHARE_ALONE else _numbered(np.where(alone, -1, self.value))
        )

    def curve(self, n_bends: int) -> np.ndarray:
        """Return the terms of a broken line."""
        size = np.abs(filled(self.cells)).max() or 1  # so that no square overflows
        return curve_terms(self.cells / size, n_bends)


def read_columns(codes: np.ndarray, n_levels: np.ndarray, groups: np.ndarray) -> list[Column]:
    """Return the columns of a table."""
    worth = effective_rows(codes, n_levels, np.ones(len(codes)), groups).diagonal()
    return [Column(codes[:, k], bool(n), groups, worth[k]) for k, n in enumerate(n_levels)]


def design(columns: Sequence[Column], n_rows: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the strata and the terms of a regression on these columns.

    Labels get an effect each, with no shrinkage. A shrunken effect leaves part of the label in the
    residuals of two quantities, which then seem to depend on each other.
    """
    strata, absorbed = _stratify(columns, n_rows)
    rest = [column for column in columns if column not in absorbed]
    n_numbers = sum(not column.is_categorical for column in rest)
    terms, n_flags = [np.empty((n_rows, 0))], min(MAX_FLAGS, MAX_FLAG_CELLS // n_rows)
    for column in rest:
        if column.is_categorical:
            terms.append(level_terms(column.value, n_flags))
            n_flags -= terms[-1].shape[1]
        else:
            terms.append(
                column.curve(min(MAX_BENDS, int(column.worth / ROWS_PER_TERM / n_numbers)))
            )
    n_products = 0
    for a, b in combinations(sorted(columns, key=lambda column: column.main.shape[1]), 2):
        room = min(MAX_PRODUCTS, max(a.worth, b.worth) / ROWS_PER_TERM) - n_products
        if a.main.shape[1] * b.main.shape[1] <= room and not (a in absorbed and b in absorbed):
            terms.append(products(a.main, b.main))
            n_products += terms[-1].shape[1]
    return strata, np.hstack(terms)


def _stratify(columns: Sequence[Column], n_rows: int) -> tuple[np.ndarray, set[Column]]:
    """Cross the columns' labels while the rows afford it, and name those wholly accounted for."""
    strata, absorbed, worth = np.zeros(n_rows, dtype=int), set(), 0.0
    for column in sorted(columns, key=lambda column: -column.n_values):
        if (labels := column.labels) is None:
            continue
        crossed = _numbered(strata * column.n_values + labels)
        if not strata.any() or (
            crossed.max() < max(worth, column.worth) / ROWS_PER_STRATUM
            and _alone(crossed, column.groups).sum() == _alone(strata, column.groups).sum()
        ):
            strata, worth = crossed, max(worth, column.worth)
            if labels.max() + 1 == column.n_values:
                absorbed.add(column)
    return strata, absorbed


def _numbered(cells: np.ndarray) -> np.ndarray:
    return np.unique(cells, return_inverse=True)[1]


def _alone(labels: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Mark the rows whose label occurs in no other group."""
    holder = np.empty(labels.max() + 1, dtype=int)
    holder[labels] = groups
    return np.bincount(labels, holder[labels] != groups)[labels] == 0
