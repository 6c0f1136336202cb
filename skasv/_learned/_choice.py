"""Decide in ``fit`` whether the values are to be learned, and learn them if so.

The choice rests on the table's size and on errors that are measured, never on a clock. So the same
data and seed always give the same explainer.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from .._fit._engine import Engine
from .._fit._settings import Settings
from .._fit._trainer import SamplerTrainer
from .._fit._variance import allowed_noise
from ._examples import FULL_EFFORT, Reach, draw_examples
from ._game import LearnedState, Trial, learned_game
from ._learn import learn_conditionals, learn_for_model
from ._network import Network
from ._trial import run_trial

# Learning takes about as long as sampling a few hundred rows. A black box has to be imitated, which
# fails the trial more often, so it needs a table on which a failure wastes little.
FEWEST_ROWS = 1000
FEWEST_ROWS_FOR_BLACK_BOX = 10_000
MOST_WIDENING = 1.2  # of the whole error, beside that of sampled values
# A loss of this share of the values is accepted in any case. On a short table it is less than
# sampling's own noise. On a long one it is more: sampling would take a quarter of an hour, and the
# network learns from so many real rows that the trial's cautious figure overstates its loss.
ACCEPTED_LOSS = {FEWEST_ROWS: 0.05, 20_000: 0.12}
MOST_UNUSUAL = 0.5  # the share of rows that may still need sampling


class Outcome(NamedTuple):
    """The game if it is to be used, its distance from sampling if one was trained, and why.

    ``for_model`` gives the game of an engine with another model of the same table. It keeps the
    network, which does not depend on the model.
    """

    reason: str
    error: float | None = None
    state: LearnedState | None = None
    for_model: Callable[[Engine], LearnedState | None] = lambda engine: None


def learn_game(settings: Settings, engine: Engine, trainer: SamplerTrainer) -> Outcome:
    """Learn the game if ``surrogate`` asks for it, or under "auto" if it is as true as sampling."""
    if not settings.wants_learned_values:
        return Outcome("Sampling was asked for when fit was called.")
    by_choice = isinstance(settings.surrogate, str)
    if by_choice and (reason := _why_not_try(engine, len(trainer.rows))):
        return Outcome(reason)
    is_count = not isinstance(settings.surrogate, str | bool | np.bool_)
    examples = draw_examples(engine, trainer, int(settings.surrogate) if is_count else FULL_EFFORT)
    conditionals = learn_conditionals(engine, examples, settings.verbose)
    state = learn_for_model(engine, examples, conditionals)

    trial = run_trial(engine, learned_game(state, engine, "valid"), examples)
    error = trial["error"]
    if by_choice and (reason := _why_not_use(engine, trial)):
        return Outcome(f"{reason} surrogate=True uses them all the same.", error)
    state["trials"]["valid"] = trial
    if "any" in state["heads"]:
        trial = run_trial(engine, learned_game(state, engine, "any"), examples)
        state["trials"]["any"] = trial
        if by_choice and _why_not_use(engine, trial):
            del state["networks"]["any"], state["heads"]["any"], state["trials"]["any"]

    def for_model(other: Engine) -> LearnedState:
        networks: dict[Reach, Network] = {"valid": conditionals.networks["valid"]}
        return learn_for_model(other, examples, conditionals._replace(networks=networks))

    reason = f"On held-out rows, learned values were {error:.0%} off the sampled ones"
    return Outcome(reason + (", and about as true." if by_choice else "."), error, state, for_model)


def _why_not_try(engine: Engine, n_rows: int) -> str | None:
    if engine.variance is None:
        return "Learned values are held to the sampler's own error, and this sampler has none."
    if engine.edges is not None:
        return "With a causal graph the sampler is very near the truth, and a network further off."
    if (
        engine.game.marginal is not None
        and not engine.by_observing
        and n_rows < FEWEST_ROWS_FOR_BLACK_BOX
    ):
        return f"Causal values are learned from {FEWEST_ROWS_FOR_BLACK_BOX:,} training rows on."
    is_black_box = engine.model_path[0] == "black box"
    fewest = FEWEST_ROWS_FOR_BLACK_BOX if is_black_box else FEWEST_ROWS
    if n_rows < fewest:
        kind = "a black box" if is_black_box else "this model"
        return f"For {kind}, learning the values repays its time from {fewest:,} training rows on."
    return None


def _why_not_use(engine: Engine, trial: Trial) -> str | None:
    assert engine.variance is not None
    if trial["share_unusual"] > MOST_UNUSUAL:
        return f"Learned values could serve only {1 - trial['share_unusual']:.0%} of held-out rows."
    size = engine.variance["size"].sum(axis=0)
    of_sampler = (engine.variance["rows"] + engine.variance["bias"]).sum(axis=0)
    if_sampled = of_sampler + allowed_noise(of_sampler, size)
    lost = trial["share_lost"] * trial["distance"].sum(axis=0)
    if_learned = of_sampler + lost
    is_as_true = if_learned <= MOST_WIDENING**2 * if_sampled
    accepted = np.interp(engine.summary["n_rows"], [*ACCEPTED_LOSS], [*ACCEPTED_LOSS.values()])
    if not (is_as_true | (lost <= accepted**2 * size)).all():
        return (
            f"On held-out rows, learned values were {trial['error']:.0%} off the sampled ones, "
            "which would widen the values' error by more than a fifth."
        )
    return None
