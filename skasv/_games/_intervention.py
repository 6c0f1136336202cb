"""Draws under do(X_S = x_S), for causal Shapley values (Heskes et al., 2020)."""

import warnings
from itertools import count, groupby
from typing import Any

import numpy as np

from .._table import Table
from .._table._features import Features
from .._utils._noise import derive, uniforms
from ..ordering._parse import Causes, as_list
from ..samplers._draw import draw
from ..samplers._mechanisms import Mechanisms, draw_forward

Stage = dict[str, Any]
MAX_NOISE = 512  # noise for every stage at once would grow as the square of the width


def plan_interventions(causes: Causes, confounding: Any, features: Features) -> list[Stage]:
    """Return the layers or nodes in the order they are drawn, as masks over the columns."""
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
        {
            "columns": np.isin(features.of_column, layer),
            "causes": causes.parents[:, layer[0]][features.of_column],
            "confounded": bool(flag),
        }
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
        own = np.unique(of_column[stage["columns"]])
        in_turn = before[np.ix_(of_column[earlier], own)].all()
        if (
            not in_turn
            or (stage["causes"] != earlier).any()
            or (stage["confounded"] and len(own) > 1)
        ):
            return False
        earlier = earlier | stage["columns"]
    return True


class Intervention:
    """Wrap a conditional sampler so that known cells tell nothing about their causes.

    Each stage is one call of the sampler, but for those that ``mechanisms`` draw in runs.
    """

    def __init__(
        self, sampler: Any, table: Table, stages: list[Stage], mechanisms: Mechanisms | None = None
    ):
        self.sampler, self.table, self.mechanisms = sampler, table, mechanisms
        served = mechanisms["columns"] if mechanisms else []
        self.calls: list[Stage | list[int]] = []
        for in_run, group in groupby(stages, lambda stage: stage["columns"][served].any()):
            some = list(group)
            self.calls += [[int(stage["columns"].argmax()) for stage in some]] if in_run else some
        self.n_for_runs = len(table.columns) if mechanisms else 0
        self.n_supplied = min(len(stages) - len(served), max(1, MAX_NOISE // sampler.n_noise_))
        self.n_noise_ = sampler.n_noise_ * self.n_supplied + self.n_for_runs

    def sample(self, X: np.ndarray, known: np.ndarray, noise: np.ndarray) -> np.ndarray:
        """Draw the stages in turn, each given its causes as they are known or were drawn."""
        n_rows, n_draws, _ = noise.shape
        X, known = np.repeat(X, n_draws, axis=0), np.repeat(known, n_draws, axis=0)
        for_runs, noise = np.split(noise.reshape(len(X), -1), [self.n_for_runs], axis=1)
        noise, numbers = noise.reshape(len(X), self.n_supplied, self.sampler.n_noise_), count()
        for call in self.calls:
            if isinstance(call, list):
                assert self.mechanisms is not None
                X = draw_forward(self.mechanisms, call, X, known, for_runs)
            else:
                self._draw_stage(call, next(numbers), X, known, noise)
        return X.reshape(n_rows, n_draws, -1)

    def _draw_stage(
        self, stage: Stage, number: int, X: np.ndarray, known: np.ndarray, noise: np.ndarray
    ) -> None:
        hidden = stage["columns"] & ~known
        rows = np.flatnonzero(hidden.any(axis=1))
        if not len(rows):
            return
        peers = known[rows] & stage["columns"] & (not stage["confounded"])
        own_noise = self._noise_of_stage(noise, rows, number)[:, None]
        drawn = draw(self.sampler, self.table, X[rows], stage["causes"] | peers, own_noise)[:, 0]
        X[rows] = np.where(hidden[rows], drawn, X[rows])

    def _noise_of_stage(self, noise: np.ndarray, rows: np.ndarray, k: int) -> np.ndarray:
        if k < self.n_supplied:
            return noise[rows, k]
        return uniforms(derive(noise[rows, 0, 0].view(np.uint64), k), noise.shape[2])
