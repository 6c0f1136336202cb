"""Mechanisms for an ordering so deep that one call of the sampler for each stage would be slow."""

from typing import Any

import numpy as np

from ..samplers._base import Training
from ..samplers._evidence import find_entities, split_entities
from ..samplers._mechanisms import Mechanisms, fit_mechanisms
from ..samplers._rules import Rules
from ._engine import Engine
from ._sample import Sample

MOST_CALLS = 5  # up to here the whole blend is worth its time


def learn_mechanisms(engine: Engine, sample: Sample) -> dict[str, Any] | None:
    """Return the mechanisms of the ``whole`` sample and of its ``halves``, unless few would serve.

    A stage of several columns, or one that a rule of the table bears on, is left to the blend.
    """
    rules, n_columns = engine.conditional_game.sampler.rules_, len(engine.table.columns)
    ruled, dates = _ruled_columns(rules), [rule["date"] for rule in rules["calendar"]]
    causes, given = {}, np.zeros((n_columns, n_columns), dtype=bool)
    for stage in engine.stages or []:
        first, *others = np.flatnonzero(stage["columns"]).tolist()
        if not (others or first in ruled or stage["causes"][dates].any()):
            causes[first], given[:, first] = (
                np.flatnonzero(stage["causes"]).tolist(),
                stage["causes"],
            )
    if len(causes) <= MOST_CALLS:
        return None
    codes, n_levels = sample["codes"], engine.table.n_levels
    rng, entities = np.random.default_rng(engine.game.seed), find_entities(codes, n_levels)
    edges = None if engine.edges is None else given
    training = Training(codes, n_levels, sample["weights"], [], given, rng, entities, edges)

    def fit(rows: Training) -> Mechanisms:
        return fit_mechanisms(rows, causes, rules["limits"])

    sides = split_entities(entities, 0.5, len(codes), rng)
    return {"whole": fit(training), "halves": [fit(training[np.sort(rows)]) for rows in sides]}


def _ruled_columns(rules: Rules) -> set[int]:
    ruled = {k for pair in rules["orders"] for k in pair}
    for rule in rules["lookups"] + rules["formulas"] + rules["gaps"]:
        ruled |= {rule[role] for role in ("column", "key", "start") if role in rule}
        ruled |= set(rule.get("parts", []))
    return ruled
