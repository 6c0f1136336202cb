"""The state of samplers in formats 1 and 2."""

from typing import Any

State = dict[str, Any]


def upgrade_learned_sampler(state: State) -> State:
    """Format 1 knew no rules."""
    return {"rules_": None} | state if "n_noise_" in state else state


def upgrade_blend(state: State) -> State:
    """Format 2 kept every candidate's fit to each half, and a hash of each row of one half."""
    return {k: v for k, v in state.items() if k not in ("halves_", "half_share_", "second_half_")}
