"""Dependences that a causal graph denies and the data show.

A graph implies that each feature, given its parents, is independent of all the others that are
not its descendants (the local Markov property).
"""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from .._statistics._basis import Column, read_columns
from .._statistics._groups import find_groups
from .._statistics._regression import Partition
from .._table import Table, utc_offsets
from .._utils._noise import content_keys
from ..ordering._parse import Causes
from ._independence import Evidence, Given, functions_of

ALPHA = 0.02  # the chance of any finding for a true graph, by Bonferroni's bound
TESTS_PER_PAIR = 30  # about as many products of functions are tried for two columns
MOST_EDGES = 10  # that are reported
MOST_ROWS = 2000  # enough to show a partial correlation of 0.15
FEWEST_ROWS = 30  # fewer cannot reach the z-score that a finding needs
FEWEST_COPIED = 20  # distinct rows, whose counts have a common factor by chance once in a million
MOST_CANDIDATES = 24  # columns tested in full against each column; a rough score picks them
TRIES_PER_EDGE = 6  # bounds the time spent on findings that a second look clears


class Finding(NamedTuple):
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
    groups: np.ndarray | None = None,
) -> list[tuple[int, int]]:
    """Return up to ``most`` pairs of features that refute the graph, the clearest first.

    One lost edge makes many pairs dependent, so a pair is left out if those before it explain it.
    ``groups`` numbers the rows that belong together. With None, they are looked for.
    """
    chosen = _sample(codes, weights)
    if len(chosen) < FEWEST_ROWS:
        return []
    groups = find_groups(codes, table.n_levels) if groups is None else groups
    together = Partition(np.unique(groups[chosen], return_inverse=True)[1])
    columns = read_columns(codes[chosen], table.n_levels, together.labels)
    functions = [functions_of(column) for column in columns]
    widths = np.array([own.shape[1] for own in functions])
    varies = widths > 0
    ancestors = Causes(edges).ancestors()
    denied = ~(edges | ancestors.T | np.eye(len(edges), dtype=bool))[np.ix_(of_column, of_column)]
    denied &= varies & varies[:, None]
    if not denied.any():
        return []
    needed = -ndtri(ALPHA / (2 * TESTS_PER_PAIR * denied.sum()))

    calendars = {k: _calendar(columns[k], zone) for k, zone in table.dates.items()}

    def given(features: np.ndarray) -> Given:
        known = np.flatnonzero(features[of_column] & varies).tolist()
        return Given([c for k in known for c in (columns[k], *calendars.get(k, ()))], together)

    every_function, owner = np.hstack(functions), np.repeat(np.arange(len(columns)), widths)
    findings = []
    for effect in np.flatnonzero(denied.any(axis=0)).tolist():
        parents, causes = given(edges[:, of_column[effect]]), np.flatnonzero(denied[:, effect])
        if len(causes) > MOST_CANDIDATES:
            rough = np.zeros(len(columns))
            np.maximum.at(rough, owner, _rough_scores(parents, columns[effect], every_function))
            causes = causes[np.argsort(-rough[causes])[:MOST_CANDIDATES]]
        tested = parents.test(columns[effect], [functions[k] for k in causes])
        strong = [
            Finding(int(k), effect, e) for k, e in zip(causes, tested, strict=True) if e.z > needed
        ]
        findings += sorted(strong, key=lambda finding: -finding.evidence.z)[:most]

    pairs: list[tuple[int, int]] = []
    linked, tries = np.zeros_like(edges), TRIES_PER_EDGE * most
    for cause, effect, evidence in sorted(findings, key=lambda finding: -finding.evidence.z):
        a, b = int(of_column[cause]), int(of_column[effect])
        if linked[a, b]:
            continue
        if (others := linked[a] | linked[b]).any():
            wider = given(edges[:, b] | others)
            if wider.test(columns[effect], [functions[cause]])[0].z <= needed:
                continue
        if given(edges[:, b]).confirm(evidence, columns[effect], columns[cause]) > needed:
            linked[a, b] = linked[b, a] = True
            pairs.append((a, b) if ancestors[a, b] else (min(a, b), max(a, b)))
        tries -= 1
        if len(pairs) == most or not tries:
            break
    return pairs


def _calendar(date: Column, zone: str | None) -> list[Column]:
    """Return the hour, weekday and month, which a date tells but no smooth curve of it does."""
    clock = (np.nan_to_num(date.cells) + utc_offsets(date.cells, zone)).astype("M8[s]")
    periods = {"h": 24, "D": 7, "M": 12}
    parts = [clock.astype(f"M8[{unit}]").astype(np.int64) % n for unit, n in periods.items()]
    return [Column(part, True, date.groups, date.worth) for part in parts]


def _rough_scores(parents: Given, effect: Column, functions: np.ndarray) -> np.ndarray:
    probes, weights = parents.probes(effect)
    left = parents.regression.residuals(probes) * weights
    return np.abs(functions.T @ (left / (np.linalg.norm(left, axis=0) + 1e-6))).max(axis=1)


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
    size = min(MOST_ROWS, round(shares.sum() ** 2 / (shares**2).sum()))
    return order[np.searchsorted(np.cumsum(shares), (np.arange(size) + 0.5) / size * shares.sum())]
