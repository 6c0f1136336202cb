"""Bring the state of samplers in formats 1 to 3 up to date, so that they draw as they did."""

from typing import Any

import numpy as np

State = dict[str, Any]
FAR = 1e6  # times a twin's range, which is as good as endless


def upgrade_learned_sampler(state: State, version: int) -> State:
    """Format 1 knew no rules, and up to format 3 each kind of rule had a layout of its own."""
    if "n_noise_" not in state:
        return state
    rules = state.get("rules_")
    if rules and version < 3:
        rules = _rules_to_format_3(rules)
    state = state | {"rules_": rules and _rules_to_format_4(rules)}
    if "encoding_" in state:
        twins = [_upgrade_twin(twin) for twin in state["encoding_"]["twins"]]
        state["encoding_"] = state["encoding_"] | {"twins": twins}
    return state


def _exact() -> State:
    return {"exceptions": {"unless": [], "rate": 0.0, "cells": np.zeros(1), "are_misses": False}}


def _as_rule(kind: str, sources: list[int], state: State, *dropped: str) -> State:
    common = {"kind": kind, "sources": sources, "tolerance": 0.0}
    common |= {"implies": True, "by_rejection": False}
    return {name: entry for name, entry in state.items() if name not in dropped} | common


def _rules_to_format_4(rules: State) -> State:
    lookups = [_upgrade_lookup(rule) for rule in rules["lookups"]]
    derived = [_upgrade_derived(rule) for rule in rules["derived"]]
    formulas = [_upgrade_formula(rule, rules["limits"]) for rule in rules["formulas"]]
    # A lookup whose key is derived was applied a second time.
    again = [rule for rule in lookups if any([d["column"]] == rule["sources"] for d in derived)]
    kept = {name: rules[name] for name in ("limits", "orders", "gaps", "calendar", "n_noise")}
    functions = formulas + lookups + derived + again
    return kept | {"functions": functions, "blocks": [], "follows_exceptions": False}


def _upgrade_lookup(rule: State) -> State:
    tolerance = np.median(np.abs(np.diff(rule["values"]))) if rule["between"] == "line" else 0
    return _as_rule("lookup", [rule["key"]], rule, "key") | {"tolerance": float(tolerance)}


def _upgrade_derived(rule: State) -> State:
    """A derived column had either a tree, or a table of its keys' hashes."""
    if rule["tree"] is not None:
        return _as_rule("piecewise", rule["keys"], rule, "keys", "cells")
    table = {"keys": rule["cells"], "values": rule["pieces"][:, 2], "between": None}
    return _as_rule("lookup", rule["keys"], rule, "cells", "pieces", "tree", "is_level") | table


def _upgrade_formula(rule: State, limits: State) -> State:
    """A formula asked the limits which cells to leave alone, and never made its column known."""
    column = rule["column"]
    unless = [*rule["exceptions"]["unless"], (column, np.nan, np.nan)]
    for k in (column, *rule["parts"]):
        unless += [(k, mark, mark) for mark in limits["marks"].get(k, ())]
        unless += [(k, -np.inf, -1e100), (k, 1e100, np.inf)]
    return _as_rule("formula", rule["parts"], rule, "parts") | {
        "exceptions": rule["exceptions"] | {"unless": unless},
        "digits": 0 if limits["whole"][column] else rule["digits"],
        "tolerance": float(1e-5 * limits["spread"][column]),
        "implies": False,
    }


def _upgrade_twin(twin: State) -> State:
    """A twin had two maps of its own, and a monotone one went on past its ends with a slope."""

    def as_lookup(old: State, source: int, column: int) -> State:
        keys = old["inputs"]
        values = old["outputs"]
        if old["monotone"]:
            reach = FAR * (keys[-1] - keys[0])
            keys = np.r_[keys[0] - reach, keys, keys[-1] + reach]
            rise = old["slope"] * reach
            values = np.r_[values[0] - rise, values, values[-1] + rise]
        table = {"column": column, "keys": keys, "values": values, "whole": old["whole"]}
        table["between"] = "line" if old["monotone"] else None
        return _as_rule("lookup", [source], table | _exact())

    return twin | {
        "from_leader": as_lookup(twin["from_leader"], twin["leader"], twin["follower"]),
        "to_leader": as_lookup(twin["to_leader"], twin["follower"], twin["leader"]),
    }


def _rules_to_format_3(rules: State) -> State:
    """In format 2 no rule had exceptions, no order was strict, and bands met halfway."""
    exact = _exact()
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
    every = np.ones(len(limits["amounts"]), dtype=bool)
    units = limits["spread"][limits["amounts"]]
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
    """The mechanisms in an ``EngineState`` of format 3 need no change."""
    return engine
