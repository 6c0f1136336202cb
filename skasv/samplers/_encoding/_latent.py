"""Codes to the normal scores and small categories that learned samplers model, and back.

A categorical column becomes one category. A numeric column becomes a score, and also a category
if it has special values (missing, infinite, or a spike such as "mostly zero"): the category says
which special value a cell holds, or that it holds none, and only then does the score count.

An *encoding* is a dict that says how this is done for one table:

``blocks``, ``twins``
    The redundant columns, which are modelled once (see ``_redundancy``).
``columns``
    A dict for each other column. It has the column's ``position``, and its ``buckets`` of levels
    or its ``special`` values. It numbers the column's ``score`` and its ``category``, or else the
    ``category_score`` that stands for the categories as they are ``ranked``. A column whose levels
    share buckets also numbers the ``noise`` that picks among them, of ``n_shared`` in all.
``warps``, ``score_columns``
    For each score, the map from values to it, and its column.
``sizes``, ``category_columns``
    For each category, its number of levels, and its column.
``depths``
    For each of the ``n_columns``, how many others precede it in the ordering.
"""

from typing import Any, NamedTuple

import numpy as np

from ..._statistics._special import special_values
from .._base import Training
from .._learned import LearnedSampler
from . import _buckets, _redundancy, _warps

NEVER = np.iinfo(np.int16).max  # the step at which a cell that stays hidden becomes known
MAX_ROWS = 100_000  # more rows than this cost time and no longer improve a sampler
MAX_PROFILE = 256  # numbers that describe a row, which bounds the time on a wide table
MAX_VALUES_AS_CATEGORY = 5  # so few values are described better by a table than by a bell curve
Encoding = dict[str, Any]


class Latent(NamedTuple):
    """Scores and categories of some rows, and the step from which each is known."""

    scores: np.ndarray
    score_steps: np.ndarray
    categories: np.ndarray
    category_steps: np.ndarray

    def take(self, rows: np.ndarray) -> "Latent":
        return Latent(*(array[rows] for array in self))


def _profile(X: np.ndarray, n_levels: np.ndarray) -> np.ndarray:
    """Summarise rows by ranks and common levels, to tell which levels resemble each other."""
    parts = [np.zeros(len(X))]
    for x, n in zip(X.T, n_levels, strict=True):
        if n:
            parts += [x == level for level in range(min(n, 8))]
        else:
            parts.append(np.searchsorted(np.sort(x), x) * (3.5 / len(x)))  # of unit variance
    profile = np.column_stack(parts)
    if profile.shape[1] > MAX_PROFILE:  # a random projection keeps the distances between rows
        profile = profile @ np.random.default_rng(0).normal(size=(profile.shape[1], MAX_PROFILE))
    return profile - profile.mean(axis=0)


def learn_encoding(training: Training, all_scores: bool) -> tuple[Encoding, Latent]:
    """Return the encoding, and the encoded training rows.

    With ``all_scores`` the categories are put in order and become scores too.
    """
    weights = training.weights
    X = training.X.copy()
    n_levels = training.n_levels.copy()
    steps = np.zeros(X.shape, dtype=np.int16)

    blocks = _redundancy.learn_blocks(X, training.groups)
    _redundancy.merge_blocks(blocks, X, steps)
    for block in blocks:
        n_levels[block["columns"][0]] = len(block["keys"])
    merged = {k for block in blocks for k in block["columns"][1:]}
    kept = [k for k in range(X.shape[1]) if k not in merged]
    twins = _redundancy.learn_twins(X, n_levels, kept, len(np.unique(training.entities)))
    kept = sorted(set(kept) - {twin["follower"] for twin in twins})

    profile = _profile(X[:, kept], n_levels[kept])
    encoding: Encoding = {"blocks": blocks, "twins": twins, "n_columns": X.shape[1]}
    for name in ("columns", "warps", "score_columns", "sizes", "category_columns"):
        encoding[name] = []
    encoding |= {"n_shared": 0, "depths": training.before.sum(axis=0)}
    for k in kept:
        column: dict[str, Any] = {"position": k}
        encoding["columns"].append(column)
        if n_levels[k]:
            levels = X[:, k].astype(np.intp)
            column["buckets"] = _buckets.learn_buckets(levels, n_levels[k], weights, profile)
            if _buckets.is_shared(column["buckets"]):
                column["noise"] = encoding["n_shared"]
                encoding["n_shared"] += 1
            size = column["buckets"]["n_buckets"]
            has_score = False
        else:
            most_as_category = 0 if all_scores else MAX_VALUES_AS_CATEGORY
            column["special"], has_score = special_values(X[:, k], most_as_category)
            size = len(column["special"]) + has_score
        column["has_score"] = has_score
        category = _category(column, X[:, k])
        if size > 1 and all_scores:
            mass = np.bincount(category, weights, size)
            sums = np.array([weights[category == c] @ profile[category == c] for c in range(size)])
            place = _buckets.main_axis(sums / np.sqrt(mass)[:, None]) / np.sqrt(mass)
            column["ranked"] = np.argsort(place, kind="stable")
            warp = _warps.discrete_warp(np.arange(size), mass[column["ranked"]])
            column["category_score"] = _add_score(encoding, warp, k)
        elif size > 1:
            column["category"] = len(encoding["sizes"])
            encoding["sizes"].append(size)
            encoding["category_columns"].append(k)
        if has_score:
            plain = category == size - 1
            warp = _warps.learn_warp(X[plain, k], weights[plain])
            column["score"] = _add_score(encoding, warp, k)
    return encoding, encode(encoding, training.X, steps)[0]


def _add_score(encoding: Encoding, warp: _warps.Warp, position: int) -> int:
    encoding["warps"].append(warp)
    encoding["score_columns"].append(position)
    return len(encoding["warps"]) - 1


@np.errstate(over="ignore")
def _category(column: dict[str, Any], x: np.ndarray) -> np.ndarray:
    """Return each cell's category, or -1 if training showed nothing like it."""
    if "buckets" in column:
        return column["buckets"]["bucket_of"][x.astype(np.intp)]
    special = column["special"]
    category = _redundancy.lookup(special, x) if len(special) else np.full(len(x), -1)
    new = (category < 0) & np.isfinite(x)
    finite = np.flatnonzero(np.isfinite(special))
    if column["has_score"]:
        category[new] = len(special)
    elif len(finite):
        category[new] = finite[np.abs(x[new, None] - special[finite]).argmin(axis=1)]
    return category


def encode(
    encoding: Encoding, X: np.ndarray, steps: np.ndarray
) -> tuple[Latent, np.ndarray, np.ndarray]:
    """Return the latent rows, and the codes and steps with redundant columns merged.

    A cell that training showed nothing like says nothing about the others, so it stays hidden.
    """
    X = X.copy()
    steps = steps.astype(np.int16)
    _redundancy.merge_blocks(encoding["blocks"], X, steps)
    _redundancy.merge_twins(encoding["twins"], X, steps)
    warps = encoding["warps"]
    score_shape = len(X), len(warps)
    category_shape = len(X), len(encoding["sizes"])
    latent = Latent(
        scores=np.zeros(score_shape),
        score_steps=np.empty(score_shape, np.int16),
        categories=np.zeros(category_shape, np.intp),
        category_steps=np.empty(category_shape, np.int16),
    )
    for column in encoding["columns"]:
        x = X[:, column["position"]]
        step = steps[:, column["position"]]
        category = _category(column, x)
        category_step = np.where(category < 0, NEVER, step)
        if (k := column.get("category")) is not None:
            latent.categories[:, k] = category.clip(0)
            latent.category_steps[:, k] = category_step
        if (k := column.get("category_score")) is not None:
            latent.scores[:, k] = warps[k]["scores"][np.argsort(column["ranked"])[category]]
            latent.score_steps[:, k] = category_step
        if (k := column.get("score")) is not None:
            plain = category == len(column["special"])
            latent.scores[plain, k] = _warps.to_scores(warps[k], x[plain])
            latent.score_steps[:, k] = np.where(plain, step, NEVER)
    return latent, X, steps


def _decode_column(
    encoding: Encoding,
    column: dict[str, Any],
    scores: np.ndarray,
    categories: np.ndarray,
    noise: np.ndarray,
) -> np.ndarray:
    category = np.zeros((), dtype=np.intp)
    if (k := column.get("category")) is not None:
        category = categories[k]
    if (k := column.get("category_score")) is not None:
        category = column["ranked"][_warps.from_scores(encoding["warps"][k], scores[k])]
    if "noise" in column:
        return _buckets.draw_levels(column["buckets"], category, noise[:, None, :, column["noise"]])
    if "buckets" in column:
        return column["buckets"]["members"][category]
    special = column["special"]
    if not column["has_score"]:
        return special[category]
    plain = _warps.from_scores(encoding["warps"][column["score"]], scores[column["score"]])
    if not len(special):
        return plain
    return np.where(category == len(special), plain, special.take(category, mode="clip"))


class LatentSampler(LearnedSampler):
    """Base of the samplers that model scores and categories, in ``_learn`` and ``_draw``."""

    _all_scores = False
    encoding_: Encoding

    def _learn(self, encoding: Encoding, latent: Latent, training: Training) -> dict[str, Any]:
        """Return the fitted attributes, with the ``n_noise_`` that ``_draw`` needs."""
        raise NotImplementedError

    def _draw(
        self, latent: Latent, n_steps: int, noise: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return scores and categories, each of shape (n_variables, n_rows, n_steps, n_draws)."""
        raise NotImplementedError

    def _fit_columns(self, training: Training) -> dict[str, Any]:
        training = training.at_most(MAX_ROWS)
        encoding, latent = learn_encoding(training, self._all_scores)
        varies = encoding["warps"] or encoding["sizes"]
        fitted = self._learn(encoding, latent, training) if varies else {"n_noise_": 1}
        n_noise = fitted["n_noise_"] + encoding["n_shared"]
        return fitted | {"encoding_": encoding, "n_noise_": n_noise}

    def _draw_columns(
        self, X: np.ndarray, steps: np.ndarray, n_steps: int, noise: np.ndarray
    ) -> np.ndarray:
        encoding = self.encoding_
        latent, X, steps = encode(encoding, X, steps)
        n_own = noise.shape[2] - encoding["n_shared"]
        drawn = (np.empty(0), np.empty(0))
        if encoding["warps"] or encoding["sizes"]:
            drawn = self._draw(latent, n_steps, noise[..., :n_own])
        columns = np.empty((encoding["n_columns"], len(X), n_steps, noise.shape[1]))
        shared_noise = noise[..., n_own:]
        for column in encoding["columns"]:
            columns[column["position"]] = _decode_column(encoding, column, *drawn, shared_noise)
        _redundancy.split_twins(encoding["twins"], columns, X, steps)
        _redundancy.split_blocks(encoding["blocks"], columns)
        return np.moveaxis(columns, 0, -1)
