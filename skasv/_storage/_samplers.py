"""The state of samplers in formats 1 and 2."""

from typing import Any

import numpy as np

State = dict[str, Any]


def upgrade_learned_sampler(state: State) -> State:
    """Format 1 knew no rules."""
    if "n_noise_" not in state:
        return state
    return state | {"rules_": state.get("rules_") and _upgrade_rules(state["rules_"])}


def _upgrade_rules(rules: State) -> State:
    """In format 2 no rule had exceptions, no order was strict, and bands met halfway."""
    exact = {"exceptions": {"unless": [], "rate": 0.0, "cells": np.zeros(1), "are_misses": False}}
    return rules | {
        "limits": _upgrade_limits(rules["limits"]),
        "formulas": [rule | exact | {"digits": None} for rule in rules["formulas"]],
        "orders": {pair: exact | {"margin": 0.0} for pair in rules["orders"]},
        "lookups": [
            rule | exact | {"cuts": rule["keys"][:-1] / 2 + rule["keys"][1:] / 2}
            for rule in rules["lookups"]
        ],
        "derived": [],
    }


def _upgrade_limits(limits: State) -> State:
    """Format 2 followed every column on its own scale."""
    every, units = np.ones(len(limits["amounts"]), dtype=bool), limits["spread"][limits["amounts"]]
    ends = np.array([limits["low"], limits["high"]])
    return limits | {"ends": ends, "marks": {}, "logged": ~every, "moves": every, "units": units}


def upgrade_mechanisms(mechanisms: State) -> State:
    """Format 2 named the columns of its slopes, and not their variables."""
    place = {k: at for at, k in enumerate(mechanisms["limits"]["amounts"].tolist())}
    slopes = {
        k: (place[k], np.array([place[parent] for parent in parents], dtype=np.intp), own)
        for k, (parents, own) in mechanisms["slopes"].items()
    }
    return mechanisms | {"limits": _upgrade_limits(mechanisms["limits"]), "slopes": slopes}


def upgrade_blend(state: State) -> State:
    """Format 2 kept every candidate's fit to each half, and a hash of each row of one half."""
    return {k: v for k, v in state.items() if k not in ("halves_", "half_share_", "second_half_")}


def engine_to_format_4(engine: dict[str, Any]) -> dict[str, Any]:
    """Convert the mechanisms in an ``EngineState`` of format 3."""
    return engine
