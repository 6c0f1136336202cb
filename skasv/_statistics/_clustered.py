"""Standard errors for rows that come in clusters, such as one customer's months.

An estimate's error is, to first order, a sum of one term for each row: the row's *influence*. Rows
of one cluster may err together, so their influences are added up before they are squared (Liang
and Zeger, 1986). Few clusters measure a variance badly, and Student's factor allows for that.
"""

import numpy as np
from scipy import sparse
from scipy.special import ndtri, stdtrit


class Partition:
    """Sums and means over the rows that share a label. Labels count from zero, with no gaps."""

    def __init__(self, labels: np.ndarray):
        self.labels = labels
        self.sizes = np.bincount(labels)
        self._members = sparse.csr_array((np.ones(len(labels)), (labels, np.arange(len(labels)))))

    def __len__(self) -> int:
        return len(self.sizes)

    def sums(self, values: np.ndarray) -> np.ndarray:
        """Return one sum for each label."""
        return self._members @ values

    def means(self, values: np.ndarray) -> np.ndarray:
        """Return for each row the mean over its label, of values of shape (n_rows, n_columns)."""
        return (self.sums(values) / self.sizes[:, None])[self.labels]


def cluster_squares(
    influence: np.ndarray, row_groups: Partition, n_clusters: np.ndarray | int | None = None
) -> np.ndarray:
    """Return each cluster's part of an estimate's variance. The variance is their sum.

    ``influence`` has shape (n_rows,) or (n_rows, n_estimates), and adds up to zero over the rows.
    It was centred on the estimate itself, which Bessel's correction makes up for. ``n_clusters``
    says how many clusters the estimate rests on, if not on all: one number, or one for each.
    """
    n_clusters = len(row_groups) if n_clusters is None else n_clusters
    return row_groups.sums(influence) ** 2 * (n_clusters / np.maximum(1, n_clusters - 1))


def satterthwaite(squares: np.ndarray) -> np.ndarray:
    """Return the degrees of freedom of a sum of ``cluster_squares`` (Satterthwaite, 1946).

    They are few if a few clusters make up most of the variance, however many others there are.
    """
    shares = squares / squares.sum(axis=0).clip(1e-300)
    return 2 / (shares**2).sum(axis=0).clip(1e-9)


def student_factor(degrees: np.ndarray | float) -> np.ndarray:
    """Return how much to widen a standard error, so that 1.96 of them still cover 95%."""
    return stdtrit(degrees, 0.975) / ndtri(0.975)
