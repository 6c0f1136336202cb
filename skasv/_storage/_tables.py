"""The state of tables in formats 1 to 3.

Three things have changed. Arrow's columns were described by hand, and now are in Arrow's format.
Text that holds numbers was spelt anew when it was drawn, and now becomes the closest training cell.
And equally common levels were listed in the order of the rows, so that the k-th name, address and
note made up a person. Stored samplers know levels only by their codes, so the codes stay, and the
cells change places among those that the sampler does not tell apart.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from .._table._columns import content_hash
from .._table._libraries import EXACT_INTEGERS, ArrayColumns, operations
from .._table._libraries._arrow import ArrowColumns
from .._table._text import TextReading
from ._versioned import Versioned

State = dict[str, Any]
SECONDS_FROM_1900 = 2_208_988_800  # times of day fell on 1 January 1900, and now fall in 1970
FEW_ROWS = 4  # of a level; with more, an explainer may have stored the level's own mean
GRADES_PER_DOUBLING = 4  # so levels that change places differ in weight by under a fifth


def sampler_to_format_4(state: State) -> State:
    """Convert the ``table_`` among the attributes of a sampler of format 1, 2 or 3."""
    if not state.get("table_"):
        return state
    table = _to_format_4(state["table_"])
    ops = operations(table["library"])
    for k, column in enumerate(table["columns"]):
        if column["decoding"] == "levels" and (sets := _exchangeable_levels(state, k)):
            cells = ops.level_keys(ops.restore(column["stored"]))
            order = np.arange(len(cells))
            for codes in sets:
                order[codes] = sorted(codes, key=lambda code: content_hash(cells[code]))
            table["columns"][k] = _reordered(ops, column, order)
    return state | {"table_": table}


def engine_to_format_4(engine: State, sampler: Any = None) -> State:
    """Convert the table in an ``EngineState`` of format 3, whose sampler is already converted.

    Rare levels take the order that they now have in the sampler's own copy of the table.
    """
    table = _to_format_4(engine["table"])
    ops = operations(table["library"])
    shortcut = engine["shortcut"]
    of_sampler = getattr(sampler, "table_", None)
    if of_sampler and not isinstance(sampler, Versioned):  # a user's own class converts nothing
        sampler.table_ = of_sampler = _to_format_4(of_sampler)
    for k, column in enumerate(table["columns"]):
        if column["decoding"] != "levels" or not of_sampler:
            continue
        cells = ops.level_keys(ops.restore(column["stored"]))
        if FEW_ROWS * len(cells) <= engine["summary"]["n_rows"]:
            continue
        code_of = {cell: code for code, cell in enumerate(cells)}
        wanted = ops.level_keys(ops.restore(of_sampler["columns"][k]["stored"]))
        order = np.array([code_of[cell] for cell in wanted])
        table["columns"][k] = _reordered(ops, column, order)
        if shortcut and (inputs := shortcut["cells"]):  # what the model reads of each level
            pairs = zip(inputs["examples"], inputs["columns"], strict=True)
            examples = [numbers[order] if source == k else numbers for numbers, source in pairs]
            shortcut = shortcut | {"cells": inputs | {"examples": examples}}
    model = engine["model"]
    if stored := model.get("stored"):  # the drawn rows that show whether the model has changed
        columns = [_cells_to_format_4(ops, column) for column in stored["rows"]["columns"]]
        model = model | {"stored": stored | {"rows": stored["rows"] | {"columns": columns}}}
    return engine | {"table": table, "shortcut": shortcut, "model": model}


def _reordered(ops: ArrayColumns, column: State, order: np.ndarray) -> State:
    return column | {"stored": ops.store(ops.take(ops.restore(column["stored"]), order))}


def _to_format_4(table: State) -> State:
    """Return a copy in today's format, with the same codes."""
    ops = operations(table["library"])
    return table | {"columns": [_column_to_format_4(ops, column) for column in table["columns"]]}


def _column_to_format_4(ops: ArrayColumns, old: State) -> State:
    column = {field: old[field] for field in ("name", "decoding", "holds")}
    column["keys"] = old["keys"] if old["decoding"] == "nearest" else None
    if "stored" in old:
        column["stored"] = _cells_to_format_4(ops, old["stored"])
    else:  # format 1 kept the frame library's own object, which for Arrow had chunks
        support = old["support"]
        if hasattr(support, "chunks"):
            support = ArrowColumns().without_chunks(support)
        column["stored"] = ops.store(support)
    if "reading" in old:
        return column | {"decoding": "seen"} | _reading_to_format_4(old["reading"])
    is_number = old["decoding"] == "nearest" and old["holds"] == "numbers"
    if is_number and (np.abs(old["keys"][np.isfinite(old["keys"])]) >= EXACT_INTEGERS).any():
        return column | {"decoding": "seen"}
    return column


def _cells_to_format_4(ops: ArrayColumns, old: State) -> State:
    """Convert the stored cells of a column, if Arrow holds them for itself or for pandas."""
    if isinstance(ops, ArrowColumns):
        return ops.store(_arrow_array(ops.pa, old))
    if old.get("type") == "arrow":
        return old | {"array": _cells_to_format_4(ArrowColumns(), old["array"])}
    return old


def _arrow_array(pa: Any, old: State) -> Any:
    """Formats 2 and 3 named a type, or the function of pyarrow that makes it and the arguments."""
    name = old["type"]
    if name == "foreign":
        return old["array"]
    if name == "dictionary":
        codes, levels = (_arrow_array(pa, old[part]) for part in ("codes", "levels"))
        return pa.DictionaryArray.from_arrays(codes, levels, ordered=old["ordered"])
    dtype = getattr(pa, name)(*old["arguments"]) if "arguments" in old else pa.type_for_alias(name)
    if old["values"].dtype == object:
        return pa.array(old["values"].tolist(), dtype)
    return pa.array(old["values"], mask=old["missing"]).view(dtype)


def _reading_to_format_4(old: State) -> State:
    """Format 3 kept the format of ``strftime``, or the marks and the unit of a number."""
    if dates := old["dates"]:
        reading = TextReading(
            of="dates",
            convention=int(dates["day"].startswith("%d") and "%m" in dates["day"]),
            is_settled=True,
            units=[],
            zone=dates["zone"],
        )
        return {"reading": reading, "origin": 0 if dates["day"] else SECONDS_FROM_1900}
    numbers = old["numbers"]
    reading = TextReading(
        of="numbers",
        convention=int(numbers["point"] == ","),
        is_settled=True,
        units=[numbers["unit"].casefold()],
        zone=None,
    )
    return {"reading": reading}


def _exchangeable_levels(sampler: State, column: int) -> list[np.ndarray]:
    """Return sets of codes of a column's rarest levels, which the sampler treats alike.

    It does so for an identifier. Where a rule or the graph ties the column to another, each level
    may have an effect of its own, and to move it would change values.
    """
    rules = sampler.get("rules_") or {}
    tied = {rule[role] for rule in rules.get("lookups", ()) for role in ("key", "column")}
    tied |= {k for rule in rules.get("derived", ()) for k in (rule["column"], *rule["keys"])}
    gradings = []
    for member in _members(sampler):
        for child, parents in enumerate(member.get("parents_", ())):
            tied |= {child, *parents} if parents else set()
        encoding = member.get("encoding_", {})
        tied |= {
            twin[role] for twin in encoding.get("twins", ()) for role in ("leader", "follower")
        }
        for encoded in encoding.get("columns", ()):
            if encoded["position"] == column and "buckets" in encoded:
                gradings.append(_grades_of_rarest(encoded["buckets"]))
    if column in tied or len(set(map(len, gradings))) != 1:
        return []
    grade = np.where(np.isnan(gradings).any(axis=0), np.nan, gradings[0])
    return [np.flatnonzero(grade == each) for each in np.unique(grade[~np.isnan(grade)])]


def _members(sampler: State) -> Iterator[State]:
    """Give the attributes of a sampler and of all the samplers inside it."""
    yield sampler
    for member in [*sampler.get("members_", {}).values(), sampler.get("starter_")]:
        if member is not None:
            yield from _members(member.__dict__)


def _grades_of_rarest(buckets: State) -> np.ndarray:
    """Grade the levels of the last one's bucket by their weight, and give the others NaN.

    With ``sample_weight`` no two identifiers weigh just the same, so a grade takes in close
    weights. A level that the sampler never saw has the grade of the last one.
    """
    bucket_of = buckets["bucket_of"][:-1]
    last = buckets["members"].max()
    share = np.zeros(len(bucket_of))
    share[buckets["members"]] = np.diff(buckets["cumulative"], prepend=0)
    share[bucket_of < 0] = share[last]
    grade = np.rint(GRADES_PER_DOUBLING * np.log2(share / share[last]))
    return np.where((bucket_of < 0) | (bucket_of == bucket_of[last]), grade, np.nan)
