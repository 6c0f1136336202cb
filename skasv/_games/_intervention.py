"""Draw hidden features after *setting* the known ones, for causal Shapley values.

To observe a feature tells something about its causes. To set it, do(X_S = x_S), does not (Heskes et
al., 2020). So the hidden features are drawn in *stages*, one for each layer or node, and each stage
is conditioned only on its causes. Features of one stage also inform each other, unless the stage is
*confounded*: then they go together because of a hidden cause, which setting one leaves as it was.
"""

import warnings
from itertools import count, groupby
from typing import Any, TypedDict

import numpy as np

from .._table import Table
from .._table._features import Features
from .._utils._arguments import as_list
from .._utils._noise import derive, uniforms
from ..ordering._parse import Causes
from ..samplers._draw import draw
from ..samplers._mechanisms import Mechanisms, draw_forward

MAX_NOISE = 512  # noise for every stage at once would grow as the square of the width


class Stage(TypedDict):
    """A layer or node. ``columns`` and ``causes`` are masks over the table's columns."""

    columns: np.ndarray
    causes: np.ndarray
    confounded: bool


def plan_interventions(causes: Causes, confounding: Any, features: Features) -> list[Stage]:
    """Return the layers or nodes in the order they are drawn, or refuse ``confounding``."""
    flags = as_list(confounding)
    unordered = isinstance(confounding, set | frozenset | dict)
    if unordered or not all(isinstance(flag, bool | np.bool_) for flag in flags):
        raise ValueError(
            "confounding must be None, True, False or a list of one bool per layer; got "
            f"{confounding!r}."
        )
    one_flag = isinstance(confounding, bool | np.bool_)
    if causes.listed is not None:
        raise ValueError(
            "confounding needs layers or a graph as causal_ordering; WeightedOrderings names no "
            "causes."
        )
    layers = causes.layers
    if layers is None:
        if not one_flag:
            raise ValueError(
                "A graph has no layers, and is taken to show every cause. Pass confounding=False, "
                "or give causal_ordering as layers."
            )
        if confounding:
            warnings.warn(
                "A graph is taken to show every cause, so confounding=True acts as False. To "
                "declare a hidden common cause, put its effects in one layer of causal_ordering.",
                UserWarning,
                stacklevel=2,
            )
        layers = [[k] for k in np.argsort(causes.ancestors().sum(axis=0), kind="stable")]
    placed = {feature for layer in layers for feature in layer}
    if left_out := [name for k, name in enumerate(features.names) if k not in placed]:
        raise ValueError(
            f"confounding needs every feature in a layer, but causal_ordering leaves out "
            f"{left_out}. Name them, or add `...` as their layer."
        )
    if not one_flag and len(flags) != len(layers):
        raise ValueError(
            f"confounding has {len(flags)} flags, but causal_ordering has {len(layers)} layers."
        )
    return [
        Stage(
            columns=np.isin(features.of_column, layer),
            causes=causes.parents[:, layer[0]][features.of_column],
            confounded=bool(flag),
        )
        for layer, flag in zip(layers, flags * len(layers) if one_flag else flags, strict=True)
        if layer
    ]


def is_like_observing(stages: list[Stage], before: np.ndarray, of_column: np.ndarray) -> bool:
    """Tell whether setting the known features is the same as observing them, in every valid order.

    It is if each stage depends on all earlier ones and is revealed after them, and no confounded
    stage is revealed bit by bit. One draw then serves in place of one for each stage.
    """
    earlier = np.zeros(len(of_column), dtype=bool)
    for stage in stages:
        features = np.unique(of_column[stage["columns"]])
        is_revealed_last = before[np.ix_(of_column[earlier], features)].all()
        depends_on_all = (stage["causes"] == earlier).all()
        is_confounded = stage["confounded"] and len(features) > 1
        if is_confounded or not (is_revealed_last and depends_on_all):
            return False
        earlier = earlier | stage["columns"]
    return True


class Intervention:
    """Wrap a conditional sampler so that known cells tell nothing about their causes.

    Each stage is one call of the sampler. That is slow on a deep graph, so ``mechanisms`` may model
    single columns given their causes. A *run* of consecutive such columns is drawn in one pass.

    A draw's noise has one number for each column, if there are runs, and then a block for each of
    the sampler's calls. Blocks past ``MAX_NOISE`` are not supplied, but derived from the first.
    """

    def __init__(
        self, sampler: Any, table: Table, stages: list[Stage], mechanisms: Mechanisms | None = None
    ):
        self.sampler = sampler
        self.table = table
        self.mechanisms = mechanisms
        modelled = mechanisms["columns"] if mechanisms else []
        self.calls: list[Stage | list[int]] = []  # a stage, or the columns of a run
        for is_run, alike in groupby(stages, lambda stage: stage["columns"][modelled].any()):
            run = list(alike)
            self.calls += [[int(stage["columns"].argmax()) for stage in run]] if is_run else run
        self.n_for_runs = len(table.columns) if mechanisms else 0
        self.n_blocks = min(len(stages) - len(modelled), max(1, MAX_NOISE // sampler.n_noise_))
        self.n_noise_ = self.n_for_runs + self.n_blocks * sampler.n_noise_

    def sample(self, X: np.ndarray, known: np.ndarray, noise: np.ndarray) -> np.ndarray:
        """Draw the stages in turn, each given its causes as they are known or were drawn."""
        n_rows, n_draws, _ = noise.shape
        X = np.repeat(X, n_draws, axis=0)
        known = np.repeat(known, n_draws, axis=0)
        for_runs, blocks = np.split(noise.reshape(len(X), -1), [self.n_for_runs], axis=1)
        blocks = blocks.reshape(len(X), self.n_blocks, self.sampler.n_noise_)
        block_numbers = count()
        for call in self.calls:
            if isinstance(call, list):
                assert self.mechanisms is not None
                X = draw_forward(self.mechanisms, call, X, known, for_runs)
            else:
                self._draw_stage(call, X, known, blocks, next(block_numbers))
        return X.reshape(n_rows, n_draws, -1)

    def _draw_stage(
        self, stage: Stage, X: np.ndarray, known: np.ndarray, blocks: np.ndarray, block: int
    ) -> None:
        """Fill a stage's hidden cells of ``X``, in place."""
        hidden = stage["columns"] & ~known
        rows = np.flatnonzero(hidden.any(axis=1))
        if not len(rows):
            return
        if block < self.n_blocks:
            noise = blocks[rows, block]
        else:
            noise = uniforms(derive(blocks[rows, 0, 0].view(np.uint64), block), blocks.shape[2])
        peers = known[rows] & stage["columns"] & (not stage["confounded"])
        drawn = draw(self.sampler, self.table, X[rows], stage["causes"] | peers, noise[:, None])
        X[rows] = np.where(hidden[rows], drawn[:, 0], X[rows])
