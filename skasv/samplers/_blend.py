"""The default sampler: several samplers as one, each making its share of the draws.

The table's rules are searched for once, and all members share them. ``_stacking`` sets the shares.
"""

import copy
from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.base import clone
from tqdm.auto import tqdm

from .._statistics._groups import MAX_FOLD_ROWS, two_folds
from .._storage._samplers import upgrade_blend
from . import _stacking
from ._base import Training
from ._graph import GraphSampler
from ._learned import LearnedSampler
from ._mixture import GaussianSampler, MixtureSampler
from ._rules import Rules, with_helper_columns
from ._sequence import SequenceSampler
from ._tags import SamplerTags

Members = dict[str, LearnedSampler]
WORTH_REFITTING = 0.15  # a smaller share is served as well by the fit to half of the rows
MIN_ROWS_FOR_MIXTURE = 128  # half of fewer rows cannot show that a mixture is better
# The sequence sampler trains for minutes, which only a long series with many rows repays.
MIN_ROWS_FOR_SEQUENCE = 500
MIN_STEPS_FOR_SEQUENCE = 16
TRIAL_STEPS = 500  # of its training on a half, which only has to show whether it takes part


class BlendedSampler(LearnedSampler):
    """A blend of the Gaussian, mixture and graph samplers. This is ``sampler="auto"``.

    Each is fitted to one half of the rows and judged on the other, both ways round. The blend that
    predicts best sets their shares of the draws, and they are then fitted to all the rows.

    Parameters
    ----------
    series : bool, default=False
        Whether the columns are only ever revealed from first to last. The sequence sampler is then
        a candidate too, given at least 16 steps and 500 rows. "auto" sets this from the ordering.
    members : dict of str to sampler, optional
        Other candidates: unfitted samplers of this module, but not the marginal one.
    weights : dict of str to float, optional
        The members' shares of the draws, if they are not to be learned.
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

    Examples
    --------
    One column is the square of another, which a single Gaussian cannot follow.

    >>> import numpy as np
    >>> x, noise = np.random.default_rng(0).normal(size=(2, 400))
    >>> blend = BlendedSampler(random_state=0).fit(np.c_[x, x**2 + noise / 2])
    >>> min(blend.scores_, key=blend.scores_.get)
    'gaussian'
    """

    weights_: dict[str, float]
    members_: Members

    def __init__(
        self,
        *,
        series: bool = False,
        members: Members | None = None,
        weights: dict[str, float] | None = None,
        random_state: Any = None,
        verbose: int = 0,
    ):
        self.series = series
        self.members = members
        self.weights = weights
        self.random_state = random_state
        self.verbose = verbose

    def __sampler_tags__(self) -> SamplerTags:
        members = getattr(self, "members_", {})
        tags = {name: member.__sampler_tags__() for name, member in members.items()}
        smooth = sum(self.weights_[name] for name in tags if tags[name].smooth_along_paths)
        return replace(
            super().__sampler_tags__(),
            prefixes_only=any(tag.prefixes_only for tag in tags.values()),
            smooth_along_paths=smooth > 0.5,
            may_be_refined=True,
        )

    def _fit(self, training: Training) -> dict[str, Any]:
        candidates = self.members or _usual_members(training, self.series)
        # A sampler that reads columns in their order has no place for helper columns.
        is_series = any(one.__sampler_tags__().prefixes_only for one in candidates.values())
        rules = self._learn_rules(training, add_helpers=not is_series)
        wide = with_helper_columns(rules, training)
        if self.weights is not None:
            shares = _checked(self.weights, candidates)
            blend = self._drawing_from(rules, _fit_members(candidates, wide), shares)
            return vars(blend) | {"scores_": {}}

        trials = {name: _for_a_trial(member) for name, member in candidates.items()}
        halves = []
        products = []
        row_weights = []
        folds = two_folds(training.X, training.entities)
        for fold in tqdm(folds, desc="Comparing samplers", unit="half", disable=not self.verbose):
            halves.append(_fit_members(trials, wide[fold.train]))
            held = training[fold.held_out[: _stacking.n_held_out(wide.X.shape[1])]]
            alone = [self._drawing_from(rules, halves[-1], {name: 1.0}) for name in candidates]
            # A series has so many cells that they would drown the model's output.
            products.append(_stacking.judge(alone, held)[-1 if is_series else 0 :])
            row_weights.append(held.weights / held.weights.sum() / 2)
        pooled = np.concatenate(products, axis=1)
        weights = np.concatenate(row_weights)
        shares = dict(zip(candidates, _stacking.stack(pooled, weights, training.rng), strict=True))
        errors = weights @ np.diagonal(pooled[-1], axis1=1, axis2=2)

        members = _final_members(candidates, shares, halves[0], wide)
        return vars(self._drawing_from(rules, members, shares)) | {
            "scores_": dict(zip(candidates, (-errors).tolist(), strict=True)),
            # The fits that chose the shares also show the blend's error, so none is made twice.
            "copies_on_halves_": [self._drawing_from(rules, half, shares) for half in halves],
        }

    def _drawing_from(self, rules: Rules, members: Members, shares: dict[str, float]) -> Self:
        """Return a fitted copy that draws from these members."""
        blend = copy.copy(self)
        blend.rules_ = rules
        blend.weights_ = {name: share for name, share in shares.items() if share > 0}
        blend.members_ = {name: members[name] for name in blend.weights_}
        blend.n_noise_ = 1 + max(one.n_noise_ for one in blend.members_.values()) + rules["n_noise"]
        return blend

    def _migrate(self, state: dict[str, Any], version: int) -> dict[str, Any]:
        return upgrade_blend(super()._migrate(state, version))

    def _draw_columns(
        self, X: np.ndarray, steps: np.ndarray, n_steps: int, noise: np.ndarray
    ) -> np.ndarray:
        """The first number of a draw's noise picks its member."""
        folded = np.abs(2 * noise[..., 0] - 1)  # mirrored draws cancel only within one member
        chosen = np.searchsorted(np.cumsum(list(self.weights_.values()))[:-1], folded)
        drawn = np.empty((X.shape[1], len(X), n_steps, noise.shape[1]))
        for number, member in enumerate(self.members_.values()):
            is_its = chosen == number
            its_noise = noise[..., 1 : 1 + member.n_noise_]
            if is_its.all():
                return member.sample_path(X, steps, n_steps, its_noise)
            if not len(rows := np.flatnonzero(is_its.any(axis=1))):
                continue
            # The member's draws of a row are put first, so that its known cells are read only once.
            draws = np.argsort(~is_its[rows], axis=1, kind="stable")[:, : is_its.sum(axis=1).max()]
            picked = rows[:, None], draws
            paths = member.sample_path(X[rows], steps[rows], n_steps, its_noise[picked])
            row, place = np.nonzero(is_its[picked])
            drawn[:, rows[row], :, draws[row, place]] = paths[row, :, place].swapaxes(1, 2)
        return np.moveaxis(drawn, 0, -1)


def _usual_members(training: Training, series: bool) -> Members:
    members: Members = {"gaussian": GaussianSampler()}
    if len(training.X) >= MIN_ROWS_FOR_MIXTURE:
        members["mixture"] = MixtureSampler()
    members["graph"] = GraphSampler()
    n_steps = len(np.unique(training.before.sum(axis=0)))
    if series and n_steps >= MIN_STEPS_FOR_SEQUENCE and len(training.X) >= MIN_ROWS_FOR_SEQUENCE:
        members["sequence"] = SequenceSampler()
    return members


def _final_members(
    candidates: Members, shares: dict[str, float], on_half: Members, training: Training
) -> Members:
    """Fit the members to all the rows, unless their fit to half of them serves as well.

    It does for a member with a small share, once the table is large. In a small table even a
    mixture with no share is fitted again, since the graph's draws start from it.
    """
    needed = {name for name, share in shares.items() if share}
    if "graph" in needed:
        needed.add("mixture" if "mixture" in shares else "gaussian")
    if len(training.X) > MAX_FOLD_ROWS:
        needed = {name for name, share in shares.items() if share >= WORTH_REFITTING}
    refitted = {name: candidate for name, candidate in candidates.items() if name in needed}
    return on_half | _fit_members(refitted, training, on_half)


def _checked(weights: dict[str, float], members: Members) -> dict[str, float]:
    if not weights or weights.keys() - members.keys() or not min(weights.values()) > 0:
        raise ValueError(f"weights must give positive shares to some of {list(members)}.")
    return {name: share / sum(weights.values()) for name, share in weights.items()}


def _for_a_trial(member: LearnedSampler) -> LearnedSampler:
    steps = {"max_steps": TRIAL_STEPS} if isinstance(member, SequenceSampler) else {}
    return clone(member).set_params(**steps)


def _fit_members(
    candidates: Members, training: Training, earlier: Members | None = None
) -> Members:
    """Fit copies of the candidates. A graph starts from the mixture, or from an ``earlier`` one."""
    members: Members = {}
    for name, candidate in candidates.items():
        known = (earlier or {}) | members
        starter = known.get("mixture") or known.get("gaussian")
        options = {"starter": starter} if isinstance(candidate, GraphSampler) else {}
        members[name] = clone(candidate)._fit_as_part(training, **options)
    return members
