"""Cut each column into the few bins over which the network states a distribution.

A number is cut at *knots*, and a categorical column has a bin for each common level. The network
reads a known cell through a table of *entries*, one for each knot or level. A number that lies
between two knots takes a part of both, which is the piecewise-linear encoding of Gorishniy,
Rubachev and Babenko (2022).
"""

from typing import NamedTuple, TypedDict

import numpy as np
from scipy import sparse
from scipy.special import ndtr, ndtri

# Each bin costs time in every evaluation, so a wide table gets fewer for each of its columns.
BINS_OF_NUMBERS = 400
FEWEST_BINS, MOST_BINS = 12, 32
BINS_OF_LEVELS = 4  # times as many as a number gets; rarer levels share the last bin
MOST_LEVELS = 2048  # with an entry of their own; a row with any other level is sampled
PROBES_PER_BIN = 64  # the bits of one word
# In training, a number's weights move mostly as a line and some cosines, and a little knot by knot.
N_WAVES = 4
CURVE_SCALE, KNOT_SCALE = 1.5, 0.3


class Bins(TypedDict):
    """The entries and bins of all columns, each numbered through from the first column on.

    ``knots`` holds each column's sorted knots or levels. Every column has one more entry than
    that, which serves for a missing number or an unlisted level.
    """

    is_categorical: np.ndarray
    knots: list[np.ndarray]
    first_entry: np.ndarray
    first_bin: np.ndarray
    bin_of_entry: np.ndarray


class Places(NamedTuple):
    """Each cell's entry, and the share that it takes from the entry below."""

    entries: np.ndarray
    below: np.ndarray

    def take(self, rows: np.ndarray) -> "Places":
        return Places(self.entries.take(rows, axis=0), self.below.take(rows, axis=0))


def learn_bins(codes: np.ndarray, is_categorical: np.ndarray) -> Bins:
    """Choose the knots and the levels from the rows that the network will learn from."""
    n_bins = int(np.clip(BINS_OF_NUMBERS // codes.shape[1], FEWEST_BINS, MOST_BINS))
    knots, bins_of_entries = [], []
    for cells, categorical in zip(codes.T, is_categorical, strict=True):
        values, counts = np.unique(cells[np.isfinite(cells)], return_counts=True)
        if categorical:
            kept = np.sort(np.argsort(-counts, kind="stable")[:MOST_LEVELS])
            rank = np.argsort(np.argsort(-counts[kept], kind="stable"))
            knots.append(values[kept])
            bins_of_entries.append(np.r_[rank, len(kept) - 1].clip(0, BINS_OF_LEVELS * n_bins))
        else:
            knots.append(_choose_knots(values, counts, n_bins))
            has_missing = counts.sum() < len(cells)
            last_bin = max(0, len(knots[-1]) - 1 + has_missing)
            bins_of_entries.append(np.r_[np.arange(len(knots[-1])), last_bin])
    first_bin = np.cumsum([0, *(numbers.max() + 1 for numbers in bins_of_entries)])
    return Bins(
        is_categorical=is_categorical,
        knots=knots,
        first_entry=np.cumsum([0, *map(len, bins_of_entries)]),
        first_bin=first_bin,
        bin_of_entry=np.concatenate(
            [first + numbers for first, numbers in zip(first_bin, bins_of_entries, strict=False)]
        ).astype(np.int32),
    )


def _choose_knots(values: np.ndarray, counts: np.ndarray, n_bins: int) -> np.ndarray:
    """Space knots evenly in normal scores, so that the tails get more than their share of bins.

    A bin ends at its knot, and the last holds about one row in ``n_bins**2``. A value that fills a
    whole bin, such as a common zero, is kept apart from its neighbours.
    """
    if len(values) <= n_bins:
        return values
    lowest = ndtri(1 / n_bins**2)
    quantiles = ndtr(np.linspace(lowest, -lowest, n_bins - 1))
    chosen = np.searchsorted(np.cumsum(counts) / counts.sum(), quantiles)
    common = np.flatnonzero(counts > counts.sum() / n_bins)
    return values[np.unique(np.r_[0, chosen, common, common - 1, len(values) - 1].clip(0))]


@np.errstate(over="ignore", invalid="ignore")
def locate(bins: Bins, codes: np.ndarray) -> Places:
    """Find the cells in the table of entries. A number past the last knot counts as that knot."""
    entries = np.empty(codes.shape, dtype=np.int32)
    below = np.zeros(codes.shape, dtype=np.float32)
    for column, knots in enumerate(bins["knots"]):
        cells = codes[:, column]
        if not len(knots):
            entries[:, column] = 0
        elif bins["is_categorical"][column]:
            place = np.searchsorted(knots, cells).clip(max=len(knots) - 1)
            entries[:, column] = np.where(knots[place] == cells, place, len(knots))
        else:
            place = np.interp(cells, knots, np.arange(len(knots)))
            place[~np.isfinite(cells)] = len(knots)
            entries[:, column] = np.ceil(place)
            below[:, column] = entries[:, column] - place
    return Places(entries + bins["first_entry"][:-1].astype(np.int32), below)


def has_unlisted_level(bins: Bins, places: Places) -> np.ndarray:
    """Mark the rows with a level that has no entry of its own."""
    is_last = places.entries == bins["first_entry"][1:] - 1
    return np.asarray((is_last & bins["is_categorical"]).any(axis=1))


def probe_rows(bins: Bins, codes: np.ndarray) -> np.ndarray:
    """Return rows that show what each bin holds, for working out what a model makes of it.

    In every column, the b-th block of ``PROBES_PER_BIN`` rows has evenly spaced cells of that
    column's b-th bin. The columns have nothing to do with each other.
    """
    sizes = np.diff(bins["first_bin"])
    probes = np.empty((sizes.max(), PROBES_PER_BIN, codes.shape[1]))
    bin_of_cell = bins["bin_of_entry"][locate(bins, codes).entries] - bins["first_bin"][:-1]
    spacing = (np.arange(PROBES_PER_BIN) + 0.5) / PROBES_PER_BIN
    for column, size in enumerate(sizes):
        in_order = codes[np.lexsort((codes[:, column], bin_of_cell[:, column])), column]
        counts = np.bincount(bin_of_cell[:, column], minlength=size)
        chosen = (np.cumsum(counts) - counts)[:, None] + (counts[:, None] * spacing).astype(int)
        probes[:, :, column] = in_order[chosen][np.arange(len(probes)) % size]
    return probes.reshape(-1, codes.shape[1])


def smooth_basis(bins: Bins, first: np.ndarray, constant: bool) -> sparse.csr_array:
    """Return the matrix that makes weights for entries or bins from the parameters in training.

    ``first`` is ``first_entry`` or ``first_bin``. Each has a parameter of its own. A column's
    knots also share a few smooth curves, so that what is learned at one knot carries over to its
    neighbours, and all of a column's entries may share a ``constant``.
    """
    blocks = []
    for knots, categorical, size in zip(
        bins["knots"], bins["is_categorical"], np.diff(first), strict=True
    ):
        is_smooth = not categorical and len(knots) > 1
        curves = _curves(knots) if is_smooth else np.zeros((0, 0))
        shared = np.zeros((size, 1 + curves.shape[1]))
        shared[:, 0] = constant
        shared[: len(curves), 1:] = CURVE_SCALE * curves
        own = sparse.eye_array(size) * (KNOT_SCALE if is_smooth else 1.0)
        blocks.append(sparse.hstack([own, sparse.csr_array(shared)]))
    return sparse.csr_array(sparse.block_diag(blocks), dtype=np.float32)


def _curves(knots: np.ndarray) -> np.ndarray:
    """Return a line in the knots' values and some slow cosines in their ranks, as columns.

    The cosines are flat at both ends. It is the line that carries a dependence on into a tail,
    whose rows are too few to teach it.
    """
    line = knots / np.abs(knots).max()  # so that its squares stay finite
    line = (line - line.mean()) / line.std()
    angles = np.pi * (np.arange(len(knots)) + 0.5) / len(knots)
    speeds = np.arange(1, 1 + min(len(knots) // 2, N_WAVES))
    return np.column_stack([line, np.cos(angles[:, None] * speeds) / speeds])
