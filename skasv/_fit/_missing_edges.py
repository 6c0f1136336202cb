"""Dependences that a causal graph denies and the data show.

A graph implies that each feature, given its parents, is independent of all the others that are
not its descendants (the local Markov property). Each such claim gets a quick test. Those that fail
it get a second one, with trees in the regressions, before they are reported.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from .._statistics._basis import Covariate, read_covariates
from .._statistics._clustered import Partition
from .._statistics._groups import find_groups
from .._statistics._means import effective_size
from .._table import Table, utc_offsets
from .._utils._noise import content_keys
from ..ordering._parse import Causes
from ._independence import Evidence, IndependenceTest, functions_of

ALPHA = 0.02  # the chance of any finding for a true graph, by Bonferroni's bound
TESTS_PER_PAIR = 30  # about as many products of functions are tried for two columns
MOST_EDGES = 10  # that are reported; a graph that misses more needs a new start
MOST_ROWS = 2000  # enough to show a partial correlation of 0.15
FEWEST_ROWS = 30  # fewer cannot reach the z-score that a finding needs
FEWEST_COPIED = 20  # distinct rows, whose counts have a common factor by chance once in a million
MOST_CANDIDATES = 24  # columns tested in full against each column; a rough score picks them
TRIES_PER_EDGE = 6  # bounds the time spent on findings that a second look clears


class Finding(NamedTuple):
    """Two columns that the graph calls independent, and the evidence that they are not."""

    cause: int
    effect: int
    evidence: Evidence


def find_missing_edges(
    codes: np.ndarray,
    weights: np.ndarray,
    table: Table,
    of_column: np.ndarray,
    edges: np.ndarray,
    most: int,
    row_groups: np.ndarray | None = None,
) -> list[tuple[int, int]]:
    """Return up to ``most`` pairs of features that refute the graph, the clearest first.

    One lost edge makes many pairs dependent, so a pair is left out if those before it explain it.
    ``row_groups`` numbers the rows that belong together. With None, they are looked for.
    """
    rows = _sample(codes, weights)
    if len(rows) < FEWEST_ROWS:
        return []
    row_groups = find_groups(codes, table.n_levels) if row_groups is None else row_groups
    search = _Search(codes[rows], row_groups[rows], table, of_column, edges)
    findings = [finding for k in range(len(of_column)) for finding in search.suspects(k)[:most]]
    ancestors = Causes(edges).ancestors()

    pairs: list[tuple[int, int]] = []
    linked = np.zeros_like(edges)
    tries_left = TRIES_PER_EDGE * most
    for finding in _clearest_first(findings):
        cause = int(of_column[finding.cause])
        effect = int(of_column[finding.effect])
        if linked[cause, effect] or search.is_explained(finding, linked[cause] | linked[effect]):
            continue
        if search.is_confirmed(finding):
            linked[cause, effect] = linked[effect, cause] = True
            comes_first = ancestors[cause, effect] or cause < effect
            pairs.append((cause, effect) if comes_first else (effect, cause))
        tries_left -= 1
        if len(pairs) == most or not tries_left:
            break
    return pairs


class _Search:
    """The tests of one graph on one sample of rows."""

    def __init__(
        self,
        codes: np.ndarray,
        row_groups: np.ndarray,
        table: Table,
        of_column: np.ndarray,
        edges: np.ndarray,
    ):
        self._of_column = of_column
        self._edges = edges
        self._row_groups = Partition(np.unique(row_groups, return_inverse=True)[1])
        self._columns = read_covariates(codes, table.n_levels, self._row_groups.labels)
        self._calendars = {k: _calendar(self._columns[k], zone) for k, zone in table.dates.items()}
        self._functions = [functions_of(column) for column in self._columns]
        self._all_functions = np.hstack(self._functions)
        self._n_functions = np.array([functions.shape[1] for functions in self._functions])
        self._varies = self._n_functions > 0

        # ``denied[i, j]`` says that column j should not depend on column i, given its parents.
        allowed = edges | Causes(edges).ancestors().T | np.eye(len(edges), dtype=bool)
        self._denied = ~allowed[np.ix_(of_column, of_column)] & np.outer(self._varies, self._varies)
        self._z_needed = -ndtri(ALPHA / (2 * TESTS_PER_PAIR * max(1, self._denied.sum())))

    def suspects(self, effect: int) -> list[Finding]:
        """Return the denied dependences of a column that a first test shows, the clearest first."""
        causes = np.flatnonzero(self._denied[:, effect])
        if not len(causes):
            return []
        test = self._given_parents(effect)
        if len(causes) > MOST_CANDIDATES:
            scores = test.rough_scores(self._columns[effect], self._all_functions)
            best = np.zeros(len(self._columns))
            np.maximum.at(best, np.arange(len(best)).repeat(self._n_functions), scores)
            causes = causes[np.argsort(-best[causes])[:MOST_CANDIDATES]]
        tested = test.test(self._columns[effect], [self._functions[k] for k in causes])
        return _clearest_first(
            Finding(int(cause), effect, evidence)
            for cause, evidence in zip(causes, tested, strict=True)
            if evidence.z > self._z_needed
        )

    def is_explained(self, finding: Finding, features: np.ndarray) -> bool:
        """Tell whether a dependence goes once some more features are given."""
        if not features.any():
            return False
        test = self._given_parents(finding.effect, features)
        (evidence,) = test.test(self._columns[finding.effect], [self._functions[finding.cause]])
        return evidence.z <= self._z_needed

    def is_confirmed(self, finding: Finding) -> bool:
        """Tell whether a dependence outlasts a more flexible, and slower, regression."""
        return self._given_parents(finding.effect).confirm(finding.evidence) > self._z_needed

    def _given_parents(self, column: int, others: np.ndarray | bool = False) -> IndependenceTest:
        features = self._edges[:, self._of_column[column]] | others
        given = []
        for k in np.flatnonzero(features[self._of_column] & self._varies).tolist():
            given += [self._columns[k], *self._calendars.get(k, ())]
        return IndependenceTest(given, self._row_groups)


def _clearest_first(findings: Iterable[Finding]) -> list[Finding]:
    return sorted(findings, key=lambda finding: -finding.evidence.z)


def _calendar(date: Covariate, zone: str | None) -> list[Covariate]:
    """Return the hour, weekday and month, which a date tells but no smooth curve of it does."""
    clock = (np.nan_to_num(date.cells) + utc_offsets(date.cells, zone)).astype("M8[s]")
    periods = {"h": 24, "D": 7, "M": 12}
    parts = [clock.astype(f"M8[{unit}]").astype(np.int64) % n for unit, n in periods.items()]
    return [Covariate(part, True, date.row_groups, date.n_effective) for part in parts]


def _sample(codes: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return the numbers of rows that stand for the table, with equal weights."""
    # A table of a few levels that was stacked on itself shows no groups, but has no more evidence.
    keys = content_keys(codes, 0)
    counts = np.unique(keys, return_counts=True)[1]
    is_stacked = len(counts) >= FEWEST_COPIED and np.ptp(weights) == 0
    rows = np.argsort(keys, kind="stable")[:: np.gcd.reduce(counts) if is_stacked else 1]
    # Systematic resampling in a random order, which takes each row once if the weights are equal.
    order = np.random.default_rng(0).permutation(np.sort(rows))
    shares = weights[order] / weights.max()
    size = min(MOST_ROWS, round(effective_size(shares)))
    return order[np.searchsorted(np.cumsum(shares), (np.arange(size) + 0.5) / size * shares.sum())]
