"""Compiled loops for trees that split on combinations of columns. ``_combined`` has the idea.

Rows that a tree cannot tell apart under any subset share a *pattern*, and are worked on once.
``model`` is a ``Splits``, ``own`` a ``Scratch``, and ``numbers`` has shape (n_numbers, n_rows).
"""

from typing import Any

import numpy as np

from .._utils._compiled import compiler
from ._kernels import bare
from ._symmetric import part_of_hash

_GOLDEN, _MIXER = np.uint64(0x9E3779B97F4A7C15), np.uint64(0xBF58476D1CE4E5B9)  # of SplitMix64
# Passing a tuple of many arrays to a function takes longer than the work on a single row.
_inner = compiler(error_model="numpy", _nrt=False, forceinline=True)


@_inner
def _mix(key: np.uint64, part: np.uint64) -> np.uint64:
    """Hash two keys into one. The shifts keep it from being a sum, as the parts themselves are."""
    z = key * _GOLDEN
    z = ((z ^ z >> np.uint64(32)) + part) * _MIXER
    return z ^ z >> np.uint64(29)


@_inner
def _number_keys(
    keys: np.ndarray, n: int, slots: np.ndarray, first: np.ndarray, out: np.ndarray
) -> int:
    """Number the distinct ones among n keys, note where each first occurs, and count them."""
    n_bits, count = 1, 0
    while 1 << n_bits < 2 * n:
        n_bits += 1
    for slot in range(1 << n_bits):
        slots[slot] = -1
    for k in range(n):
        at = keys[k] * _GOLDEN >> np.uint64(64 - n_bits)
        while slots[at] >= 0 and keys[first[np.uint32(slots[at])]] != keys[k]:
            at = (at + np.uint64(1)) & np.uint64((1 << n_bits) - 1)
        if slots[at] < 0:
            slots[at], first[count] = count, k
            count += 1
        out[k] = slots[at]
    return count


@_inner
def _decide(model: Any, split: Any, parts: np.ndarray, rest: np.uint64, out: np.ndarray) -> None:
    """Write the split's outcome for each hash, which is one of ``parts`` plus ``rest``."""
    key = split.key
    if key < 0:
        for k in range(len(parts)):
            out[k] = parts[k]
        return
    n_bits, width, start = model.n_bits[key], model.widths[key], model.first_hash[key]
    places, n_known = model.places[model.first_place[key] :], model.first_hash[key + 1] - start
    for k in range(len(parts)):
        hashed = parts[k] + rest
        at = hashed >> np.uint64(64 - n_bits)
        while places[at] >= 0 and model.hashes[np.uint32(places[at])] != hashed:
            at = (at + np.uint64(1)) & np.uint64((1 << n_bits) - 1)
        line = n_known if places[at] < 0 else places[at] - start
        out[k] = model.values[np.uint64(split.first_value + width * line)] > split.border


@_inner
def _find_patterns(model: Any, tree: int, numbers: np.ndarray, own: Any) -> int:
    """Set ``pattern_of_row``, and the ``leaves`` and ``terms`` of the patterns; count them."""
    n_rows, splits, leaves = numbers.shape[1], model.splits[tree], own.group_leaves
    for row in range(n_rows):
        own.keys[row], leaves[row] = 0, 0
    for level in range(len(splits)):
        split, hashed = splits[level], own.sums[0, :n_rows]
        for row in range(n_rows):
            hashed[row] = 0
        for t in range(split.first_term, split.end_term):
            kind, value, factor = model.terms[t].kind, model.terms[t].value, model.factors[t]
            cells = numbers[model.terms[t].number]
            for row in range(n_rows):
                hashed[row] += factor * part_of_hash(kind, value, cells[row])
        _decide(model, split, hashed, np.uint64(0), own.outcomes)
        is_combined = split.players & (split.players - 1) != 0
        for row in range(n_rows):
            leaves[row] |= np.uint32(own.outcomes[row]) << level
            told = hashed[row] if is_combined else np.uint64(own.outcomes[row])
            own.keys[row] = _mix(own.keys[row], told)

    n_patterns = _number_keys(own.keys, n_rows, own.slots, own.first, own.pattern_of_row)
    for p in range(n_patterns):
        own.leaves[p] = leaves[own.first[p]]
    for t in range(splits[0].first_term, splits[-1].end_term):
        kind, value, factor = model.terms[t].kind, model.terms[t].value, model.factors[t]
        cells, terms = numbers[model.terms[t].number], own.terms[t - splits[0].first_term]
        for p in range(n_patterns):
            terms[p] = factor * part_of_hash(kind, value, cells[own.first[p]])
    return n_patterns


@_inner
def _find_groups(model: Any, tree: int, side: int, n_patterns: int, own: Any) -> tuple[int, int]:
    """Group the patterns by their cells in the features of ``side``.

    Set ``mixed``, ``group_of_pattern``, ``group_leaves``, and the parts of each mixed split. Return
    the numbers of groups and of mixed splits.
    """
    splits, keys, decided, n_mixed = model.splits[tree], own.keys, 0, 0
    for level in range(len(splits)):
        if not splits[level].players & ~side:
            decided |= 1 << level
        elif splits[level].players & side:
            own.mixed[n_mixed] = level
            n_mixed += 1
    for p in range(n_patterns):
        keys[p] = own.leaves[p] & decided
    for m in range(n_mixed):
        split, sums = splits[own.mixed[m]], own.sums[m]
        for p in range(n_patterns):
            sums[p] = 0
        for t in range(split.first_term, split.end_term):
            terms = own.terms[t - splits[0].first_term]
            for p in range(n_patterns if model.players[t] & side else 0):
                sums[p] += terms[p]
        for p in range(n_patterns):
            keys[p] = _mix(keys[p], sums[p])

    n_groups = _number_keys(keys, n_patterns, own.slots, own.first, own.group_of_pattern)
    for g in range(n_groups):  # in place, since no group comes after its first pattern
        own.group_leaves[g] = own.leaves[own.first[g]] & decided
        for m in range(n_mixed):
            own.sums[m, g] = own.sums[m, own.first[g]]
    for m in range(n_mixed):
        own.n_parts[m] = _number_keys(own.sums[m], n_groups, own.slots, own.first, own.part_of[m])
        for k in range(own.n_parts[m]):
            own.parts[m, k] = own.sums[m, own.first[k]]
    return n_groups, n_mixed


@bare
def fill_groups(
    model: Any, numbers: np.ndarray, shares: np.ndarray, totals: np.ndarray, own: Any, out: Any
) -> bool:
    """Fill the ``Groups`` of a background, and tell if there was room. ``totals`` is scratch."""
    line, group, member, part, count = 0, 0, 0, 0, 0
    for tree in range(len(model.splits)):
        n_patterns = _find_patterns(model, tree, numbers, own)
        for p in range(n_patterns):
            totals[p] = 0.0
        for row in range(len(shares)):
            totals[own.pattern_of_row[row]] += shares[row]
        for known in range(1 << model.lengths[tree]):
            n_groups, n_mixed = _find_groups(model, tree, ~known, n_patterns, own)
            if group + member + n_groups * (1 + n_mixed) > len(out.shares):
                return False
            for g in range(n_groups):
                out.shares[group + g], out.leaves[group + g] = 0.0, own.group_leaves[g]
            for p in range(n_patterns):
                out.shares[group + own.group_of_pattern[p]] += totals[p]
            for m in range(n_mixed):
                for g in range(n_groups):
                    out.part_of[member + g] = own.part_of[m, g]
                for k in range(own.n_parts[m]):
                    out.parts[part + k] = own.parts[m, k]
                out.n_parts[count] = own.n_parts[m]
                member, part, count = member + n_groups, part + own.n_parts[m], count + 1
            line, group = line + 1, group + n_groups
            out.starts[line, 0], out.starts[line, 1] = group, member
            out.starts[line, 2], out.starts[line, 3] = part, count
    return True


@_inner
def _meet(
    model: Any,
    tree: int,
    groups: Any,
    line: int,
    leaf_values: np.ndarray,
    n_own: int,
    own: Any,
    outcomes: np.ndarray,
    leaves: np.ndarray,
    worth: np.ndarray,
) -> None:
    """Set the ``worth`` of a subset for each of the rows' groups, as a mean over the background."""
    start, stop = groups.starts[line], groups.starts[line + 1]
    shares, theirs = groups.shares[start[0] : stop[0]], groups.leaves[start[0] : stop[0]]
    n_parts, part, at = groups.n_parts[start[3] : stop[3]], start[2], 0
    for m in range(len(n_parts)):  # each of the rows' parts with each of the background's
        split, parts = model.splits[tree, own.mixed[m]], groups.parts[part : part + n_parts[m]]
        for k in range(own.n_parts[m]):
            _decide(model, split, parts, own.parts[m, k], outcomes[at:])
            at += n_parts[m]
        part += n_parts[m]
    for mine in range(n_own):
        for g in range(len(shares)):
            leaves[g] = theirs[g] | own.group_leaves[mine]
        at = 0
        for m in range(len(n_parts)):
            found, level = outcomes[at + own.part_of[m, mine] * n_parts[m] :], own.mixed[m]
            part_of = groups.part_of[start[1] + m * len(shares) :]
            for g in range(len(shares)):
                leaves[g] |= np.uint32(found[part_of[g]]) << level
            at += own.n_parts[m] * n_parts[m]
        for w in range(len(worth)):
            total = 0.0
            for g in range(len(shares)):
                total += shares[g] * leaf_values[tree, leaves[g], w]
            worth[w, mine] = total


@bare
def add_values(
    model: Any,
    groups: Any,
    leaf_values: np.ndarray,
    ranks: np.ndarray,
    first_weight: np.ndarray,
    weights: np.ndarray,
    numbers: np.ndarray,
    own: Any,
    outcomes: np.ndarray,
    leaves: np.ndarray,
    worth: np.ndarray,
    solved: np.ndarray,
    out: np.ndarray,
) -> None:
    """Add every tree's values to ``out`` (n_rows, n_features, n_scores).

    The five arguments before it are scratch.
    """
    line, width = -1, len(worth)
    for tree in range(len(model.splits)):
        n_patterns, length = _find_patterns(model, tree, numbers, own), model.lengths[tree]
        for w in range(width):
            for i in range(length):
                for p in range(n_patterns):
                    solved[w, i, p] = 0.0
        for known in range(1 << length):
            line, ranked, counts = line + 1, 0, False
            for i in range(length):
                ranked |= (known >> i & 1) << ranks[tree, i]
            own_weights = weights[first_weight[tree] + ranked * length :]
            for i in range(length):
                counts |= own_weights[i] != 0
            if not counts:  # no valid order passes through this subset
                continue
            n_own, _ = _find_groups(model, tree, known, n_patterns, own)
            _meet(model, tree, groups, line, leaf_values, n_own, own, outcomes, leaves, worth)
            for w in range(width):
                for i in range(length):
                    weight = own_weights[ranks[tree, i]]
                    for p in range(n_patterns):
                        solved[w, i, p] += weight * worth[w, own.group_of_pattern[p]]
        for w in range(width):
            for i in range(length):
                feature = np.uint64(model.features[tree, i])
                for row in range(len(out)):
                    out[row, feature, w] += solved[w, i, own.pattern_of_row[row]]
