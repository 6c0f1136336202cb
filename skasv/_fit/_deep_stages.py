"""Mechanisms for an ordering so deep that one call of the sampler for each stage would be slow."""

import numpy as np

from ..samplers._base import Training
from ..samplers._mechanisms import Mechanisms, fit_mechanisms
from ..samplers._rules import ruled_columns
from ..samplers._tags import get_sampler_tags
from ._engine import Engine
from ._trainer import SamplerTrainer

MOST_CALLS = 5  # up to here the whole blend is worth its time
MAX_ROWS = 10_000  # a column with few causes gains little from more


def learn_mechanisms(engine: Engine, trainer: SamplerTrainer) -> list[Mechanisms]:
    """Return a list of the trainer's mechanisms, which is empty if few stages would have one.

    A stage of several columns, or one that a rule of the table bears on, is left to the sampler.
    """
    rules, n_columns = getattr(engine.sampler, "rules_", None), len(engine.table.columns)
    if engine.by_observing or not (rules and get_sampler_tags(engine.sampler).may_be_refined):
        return []
    ruled, dates = ruled_columns(rules), [rule["date"] for rule in rules["calendar"]]
    causes, given = {}, np.zeros((n_columns, n_columns), dtype=bool)
    for stage in engine.stages or []:
        first, *others = np.flatnonzero(stage["columns"]).tolist()
        if not (others or first in ruled or stage["causes"][dates].any()):
            causes[first], given[:, first] = (
                np.flatnonzero(stage["causes"]).tolist(),
                stage["causes"],
            )
    if len(causes) <= MOST_CALLS:
        return []
    rows, rng = trainer.rows, np.random.default_rng(trainer.seed)
    edges = None if engine.edges is None else given
    training = Training(
        rows.codes, rows.table.n_levels, trainer.weights, [], given, rng, trainer.groups, edges
    )
    return [fit_mechanisms(training.at_most(MAX_ROWS), causes, rules["limits"])]
