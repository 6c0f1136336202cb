"""Speed up the causal game of a deep graph, by learning each column from its causes alone.

An intervention draws the hidden columns stage by stage, and each stage is one call of the sampler.
With dozens of stages that is slow. A small model of each column given its causes, its *mechanism*,
draws all those stages in one pass.
"""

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
    rules = getattr(engine.sampler, "rules_", None)
    if engine.by_observing or not (rules and get_sampler_tags(engine.sampler).may_be_refined):
        return []
    ruled = ruled_columns(rules)
    dates = [rule["date"] for rule in rules["calendar"]]
    causes = {}
    is_cause = np.zeros((len(engine.table.columns),) * 2, dtype=bool)
    for stage in engine.stages or []:
        column, *others = np.flatnonzero(stage["columns"]).tolist()
        if not (others or column in ruled or stage["causes"][dates].any()):
            causes[column] = np.flatnonzero(stage["causes"]).tolist()
            is_cause[:, column] = stage["causes"]
    if len(causes) <= MOST_CALLS:
        return []
    training = Training(
        X=trainer.rows.codes,
        n_levels=engine.table.n_levels,
        weights=trainer.weights,
        groups=[],
        before=is_cause,
        rng=np.random.default_rng(trainer.seed),
        entities=trainer.groups,
        edges=None if engine.edges is None else is_cause,
    )
    return [fit_mechanisms(training.at_most(MAX_ROWS), causes, rules["limits"])]
