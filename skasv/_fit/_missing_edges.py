"""Dependences that a causal graph denies and the data show.

A graph implies that each feature, given its parents, is independent of all the others that are
not its descendants (the local Markov property).
"""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from .._table import Table, utc_offsets
from ..ordering._parse import Causes
from ._independence import Evidence, Given, Variable
from ._repeats import FEWEST_VALUES, find_units

ALPHA = 0.02  # the chance of any finding for a true graph, by Bonferroni's bound
TESTS_PER_PAIR = 30  # about as many products of functions are tried for two columns
MOST_ROWS = 2000  # enough to show a partial correlation of 0.15
FEWEST_ROWS = 30  # fewer cannot reach the z-score that a finding needs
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
) -> list[tuple[int, int]]:
    """Return up to ``most`` pairs of features that refute the graph, the clearest first.

    One lost edge makes many pairs dependent, so a pair is left out if those before it explain it.
    """
    codes, units = _sample(codes, weights, table.n_levels)
    if len(codes) < FEWEST_ROWS:
        return []
    variables = [Variable(c, bool(n)) for c, n in zip(codes.T, table.n_levels, strict=True)]
    varies = np.array([v.tested.shape[1] > 0 for v in variables])
    ancestors = Causes(edges).ancestors()
    denied = ~(edges | ancestors.T | np.eye(len(edges), dtype=bool))[np.ix_(of_column, of_column)]
    denied &= varies & varies[:, None]
    if not denied.any():
        return []
    needed = -ndtri(ALPHA / (2 * TESTS_PER_PAIR * denied.sum()))

    calendars = {k: _calendar(codes[:, k], zone) for k, zone in table.dates.items()}

    def given(features: np.ndarray) -> Given:
        columns = np.flatnonzero(features[of_column]).tolist()
        return Given([v for k in columns for v in (variables[k], *calendars.get(k, ()))], units)

    every_function = np.column_stack([v.tested for v in variables])
    owner = np.repeat(np.arange(len(variables)), [v.tested.shape[1] for v in variables])
    findings = []
    for effect in np.flatnonzero(denied.any(axis=0)).tolist():
        parents, causes = given(edges[:, of_column[effect]]), np.flatnonzero(denied[:, effect])
        if len(causes) > MOST_CANDIDATES:
            rough = np.zeros(len(variables))
            np.maximum.at(rough, owner, _rough_scores(parents, variables[effect], every_function))
            causes = causes[np.argsort(-rough[causes])[:MOST_CANDIDATES]]
        tested = parents.test(variables[effect], [variables[k] for k in causes])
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
            if wider.test(variables[effect], [variables[cause]])[0].z <= needed:
                continue
        if given(edges[:, b]).confirm(evidence, variables[effect], variables[cause]) > needed:
            linked[a, b] = linked[b, a] = True
            pairs.append((a, b) if ancestors[a, b] else (min(a, b), max(a, b)))
        tries -= 1
        if len(pairs) == most or not tries:
            break
    return pairs


def _calendar(seconds: np.ndarray, zone: str | None) -> list[Variable]:
    """Return the hour, weekday and month, which a date tells but no smooth curve of it does."""
    clock = (np.nan_to_num(seconds) + utc_offsets(seconds, zone)).astype("M8[s]")
    periods = {"h": 24, "D": 7, "M": 12}
    parts = [clock.astype(f"M8[{unit}]").astype(np.int64) % n for unit, n in periods.items()]
    return [Variable(part, categorical=True) for part in parts]


def _rough_scores(parents: Given, effect: Variable, functions: np.ndarray) -> np.ndarray:
    probes, weights = parents.probes(effect)
    left = parents.residuals(probes) * weights
    return np.abs(functions.T @ (left / (np.linalg.norm(left, axis=0) + 1e-6))).max(axis=1)


def _sample(
    codes: np.ndarray, weights: np.ndarray, n_levels: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return rows of equal weight that stand for the table, and the unit of each."""
    if len(codes) <= 20 * MOST_ROWS and np.ptp(weights) == 0:
        # In a table that was stacked on itself, even rows of a few levels are not new.
        distinct, counts = np.unique(codes, axis=0, return_counts=True)
        if len(distinct) >= FEWEST_VALUES and (copies := np.gcd.reduce(counts)) > 1:
            codes = np.repeat(distinct, counts // copies, axis=0)
            weights = np.ones(len(codes))
    # Systematic resampling in a random order, which takes each row once if the weights are equal.
    order = np.random.default_rng(0).permutation(len(codes))
    share = np.cumsum(weights[order] / weights.max())
    size = min(MOST_ROWS, round(share[-1] ** 2 / ((weights / weights.max()) ** 2).sum()))
    chosen = order[np.searchsorted(share, (np.arange(size) + 0.5) / size * share[-1])]
    rows, source = np.unique(chosen, return_inverse=True)
    return codes[chosen], find_units(codes[rows], n_levels)[source]
