"""Fairness reports of formats 1 and 2."""

from math import nan
from typing import Any


def upgrade_report(state: dict[str, Any]) -> dict[str, Any]:
    """Fill in what an older audit did not record. It counted every row as independent."""
    by_group = ("group_uncertainty", "raw_gap", "overlap")
    unknown = {name: dict.fromkeys(state["by_group"], nan) for name in by_group}
    empty: dict[str, Any] = {"by_input": {}, "input_uncertainty": {}, "proxies": []}
    n_rows = sum(state["group_sizes"].values())
    single = {"uncertainty": nan, "sampler": None, "versions": None, "n_row_groups": n_rows}
    return unknown | empty | single | state
