"""Several samplers as one, each making its share of the draws."""

import copy
from dataclasses import replace
from typing import Any, Self

import numpy as np
from tqdm.auto import tqdm

from .._utils._noise import content_keys
from . import _stacking
from ._base import Training
from ._evidence import split_entities
from ._graph import MAX_SWEEPS, GraphSampler
from ._learned import LearnedSampler
from ._mixture import GaussianSampler, MixtureSampler
from ._rules import learn_rules, with_helper_columns
from ._sequence import SequenceSampler
from ._tags import SamplerTags

Members = dict[str, LearnedSampler]
WORTH_REFITTING = 0.15  # a smaller share is served as well by the fit to half of the rows
TIED = 0.01  # held-out errors this close, as a share of the least, show no difference
MAX_HALF_ROWS = 8000  # enough to compare the candidates
MAX_HALF_CELLS = 2**19
MIN_ROWS_FOR_MIXTURE = 128  # half of fewer rows cannot show that a mixture is better
# The sequence sampler trains for minutes, which only a long series with many rows repays.
MIN_ROWS_FOR_SEQUENCE, MIN_STEPS_FOR_SEQUENCE = 500, 16


class BlendedSampler(LearnedSampler):
    """A blend of the Gaussian, mixture and graph samplers. This is ``sampler="auto"``.

    Each is fitted to one half of the rows and judged on the other, both ways round. The blend that
    predicts best sets their shares of the draws, and they are then fitted to all the rows.

    Parameters
    ----------
    series : bool, default=False
        Whether the columns are only ever revealed from first to last. The sequence sampler is then
        a candidate too, given at least 16 steps and 500 rows. "auto" sets this from the ordering.
    random_state : int, RandomState or None, default=None
    verbose : int, default=0
        1 shows a progress bar.

    Attributes
    ----------
    weights_ : dict of str to float
        Each member's share of the draws.
    members_ : dict of str to sampler
    scores_ : dict of str to float
        Minus each candidate's held-out squared error: on the model's output inside an explainer,
        and otherwise on the hidden columns.
    halves_ : list of two dicts of str to sampler
        The candidates as fitted to each half. How far they disagree sets ``uncertainty``.
    half_share_ : float
        The share of the rows behind each half.
    """

    weights_: dict[str, float]
    members_: Members
    halves_: list[Members]
    half_share_: float
    second_half_: np.ndarray

    def __init__(self, *, series: bool = False, random_state: Any = None, verbose: int = 0):
        self.series = series
        self.random_state = random_state
        self.verbose = verbose

    def __sampler_tags__(self) -> SamplerTags:
        weights = getattr(self, "weights_", {})
        return replace(
            super().__sampler_tags__(),
            prefixes_only=weights.get("sequence", 0) > 0,
            smooth_along_paths=weights.get("graph", 0) > 0.5,
        )

    def _fit(self, training: Training) -> dict[str, Any]:
        takes_part = {
            "gaussian": True,
            "mixture": len(training.X) >= MIN_ROWS_FOR_MIXTURE,
            "graph": True,
            "sequence": self.series and _is_long_series(training),
        }
        names = [name for name, wanted in takes_part.items() if wanted]
        rules = learn_rules(training, add_helpers="sequence" not in names)
        wide, rng = with_helper_columns(rules, training), training.rng
        most = min(MAX_HALF_ROWS, MAX_HALF_CELLS // wide.X.shape[1])
        sides = [np.sort(rows) for rows in split_entities(training.entities, 0.5, len(wide.X), rng)]
        with tqdm(total=3, desc="Fitting samplers", unit="part", disable=not self.verbose) as bar:
            halves = []
            for rows in sides:
                halves.append(_fit_members(names, wide[rows], most))
                bar.update()
            shell, products, row_weights = copy.copy(self), [], []
            shell.rules_, shell.halves_ = rules, halves
            for members, rows in zip(halves, sides[::-1], strict=True):
                held = training[rows].at_most(min(_stacking.n_held_out(wide.X.shape[1]), most))
                alone = [shell.with_members(members, {name: 1.0}) for name in names]
                products.append(_stacking.error_products(alone, held))
                row_weights.append(held.weights / held.weights.sum() / 2)
            pooled, weights = np.concatenate(products, axis=1), np.concatenate(row_weights)
            if "sequence" in names:  # a series' many far-off cells would outvote the model's output
                pooled = pooled[-1:]
            errors = weights @ np.diagonal(pooled[-1], axis1=1, axis2=2)
            kept = [
                k for k, name in enumerate(names) if _earns_its_time(halves[0][name], errors, k)
            ]
            stacked = _stacking.stack(pooled[:, :, kept][..., kept], weights, rng).tolist()
            shares = {names[k]: share for k, share in zip(kept, stacked, strict=True) if share}
            major = [name for name, share in shares.items() if share >= WORTH_REFITTING]
            members = halves[0] | _fit_members(major, wide, len(wide.X), halves[0])
            bar.update()
        return vars(shell.with_members(members, shares)) | {
            "scores_": dict(zip(names, (-errors).tolist(), strict=True)),
            "second_half_": np.unique(content_keys(training.X[sides[1]], 0)),
            "half_share_": min(0.5, most / len(wide.X)),
        }

    def in_second_half(self, X: np.ndarray) -> np.ndarray:
        """Tell which training rows the first of ``halves_`` has not seen.

        Parameters
        ----------
        X : ndarray of shape (n_rows, n_columns)
            The codes of training rows.

        Returns
        -------
        bool ndarray of shape (n_rows,)
        """
        return np.isin(content_keys(X, 0), self.second_half_)

    def with_members(self, members: Members, weights: dict[str, float]) -> Self:
        """Return a copy that draws from other members, or in other shares.

        Parameters
        ----------
        members : dict of str to sampler
            ``members_``, or one of ``halves_``.
        weights : dict of str to float
            The shares of the members to use, which sum to one.

        Returns
        -------
        BlendedSampler
        """
        twin = copy.copy(self)
        twin.members_, twin.weights_ = {name: members[name] for name in weights}, weights
        # One size for every variant, so that a solver pairs the same noise with the same orders.
        everyone = [
            *members.values(),
            *(m for part in getattr(self, "halves_", []) for m in part.values()),
        ]
        n_noise = max(
            member.n_noise_ for member in [*everyone, *getattr(self, "members_", {}).values()]
        )
        twin.n_noise_ = 1 + n_noise + (self.rules_["n_noise"] if self.rules_ else 0)
        return twin

    def _draw_columns(
        self, X: np.ndarray, steps: np.ndarray, n_steps: int, noise: np.ndarray
    ) -> np.ndarray:
        """The first number of a draw's noise picks its member."""
        folded = np.abs(2 * noise[..., 0] - 1)  # mirrored draws cancel only within one member
        chosen = np.searchsorted(np.cumsum(list(self.weights_.values()))[:-1], folded)
        drawn = np.empty((X.shape[1], len(X), n_steps, noise.shape[1]))
        for number, member in enumerate(self.members_.values()):
            own, own_noise = chosen == number, noise[..., 1 : 1 + member.n_noise_]
            if own.all():
                return member.sample_path(X, steps, n_steps, own_noise)
            rows = np.flatnonzero(own.any(axis=1))
            if not len(rows):
                continue
            # Each row's own draws come first, so that its known cells are read only once.
            draws = np.argsort(~own[rows], axis=1, kind="stable")[:, : own.sum(axis=1).max()]
            found = member.sample_path(
                X[rows], steps[rows], n_steps, own_noise[rows[:, None], draws]
            )
            row, place = np.nonzero(own[rows[:, None], draws])
            drawn[:, rows[row], :, draws[row, place]] = found[row, :, place].swapaxes(1, 2)
        return np.moveaxis(drawn, 0, -1)


def _fit_members(
    names: list[str], training: Training, most_rows: int, earlier: Members | None = None
) -> Members:
    """Fit the named candidates. The graph starts from the mixture, or from an ``earlier`` one."""
    members: Members = {}
    sample = training.at_most(most_rows)
    for name in names:
        if name == "graph":
            starters = (earlier or {}) | members
            starter = starters.get("mixture") or starters["gaussian"]
            members[name] = GraphSampler()._fit_as_part(sample, starter=starter)
        elif name == "sequence":
            # The halves only decide whether it takes part, for which a shorter training will do.
            network = SequenceSampler() if earlier else SequenceSampler(max_steps=500)
            members[name] = network._fit_as_part(training)
        else:
            kind = GaussianSampler if name == "gaussian" else MixtureSampler
            members[name] = kind()._fit_as_part(sample)
    return members


def _earns_its_time(member: LearnedSampler, errors: np.ndarray, place: int) -> bool:
    """A graph too dense to refine in full draws many times slower, so it must not predict worse."""
    is_dense = isinstance(member, GraphSampler) and member.n_sweeps_ < MAX_SWEEPS
    return not is_dense or errors[place] <= errors.min() + TIED * abs(errors.min())


def _is_long_series(training: Training) -> bool:
    """Tell whether there are enough steps and rows for the sequence sampler."""
    n_steps = len(np.unique(training.before.sum(axis=0)))
    return n_steps >= MIN_STEPS_FOR_SEQUENCE and len(training.X) >= MIN_ROWS_FOR_SEQUENCE
