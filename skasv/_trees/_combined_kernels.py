"""Compiled loops for trees that split on combinations of columns. ``_combined`` has the idea.

Rows that a tree cannot tell apart under any subset share a *pattern*, and are worked on once.
``spelled`` is the trees' ``Splits``, and ``numbers`` has shape (n_numbers, n_rows).
"""

from typing import Any

import numpy as np

from ._kernels import bare, bare_inlined
from ._lookups import find_values, part_of_hash

_GOLDEN = np.uint64(0x9E3779B97F4A7C15)
_MIXER = np.uint64(0xBF58476D1CE4E5B9)  # of SplitMix64


@bare_inlined
def _mix(key: np.uint64, part: np.uint64) -> np.uint64:
    """Hash two keys into one. The shifts keep it from being a sum, as the parts themselves are."""
    z = key * _GOLDEN
    z = ((z ^ z >> np.uint64(32)) + part) * _MIXER
    return z ^ z >> np.uint64(29)


@bare_inlined
def _number_keys(
    keys: np.ndarray, n: int, slots: np.ndarray, first: np.ndarray, out: np.ndarray
) -> int:
    """Number the distinct ones among n keys, note where each first occurs, and count them."""
    n_bits = 1
    count = 0
    while 1 << n_bits < 2 * n:
        n_bits += 1
    slots[: 1 << n_bits] = -1
    for k in range(n):
        at = keys[k] * _GOLDEN >> np.uint64(64 - n_bits)
        while slots[at] >= 0 and keys[first[np.uint32(slots[at])]] != keys[k]:
            at = (at + np.uint64(1)) & np.uint64((1 << n_bits) - 1)
        if slots[at] < 0:
            slots[at] = count
            first[count] = k
            count += 1
        out[k] = slots[at]
    return count


@bare_inlined
def _decide(
    spelled: Any, split: Any, parts: np.ndarray, rest: np.uint64, scratch: Any, at: int
) -> None:
    """Write the split's ``outcomes`` from ``at`` on, for each hash: one of ``parts`` + ``rest``."""
    out = scratch.outcomes[at:]
    if split.key < 0:
        for k in range(len(parts)):
            out[k] = parts[k]
        return
    find_values(spelled.tables, split.key, parts, rest, scratch.value_starts)
    values = spelled.tables.values[split.column :]
    border = split.border
    for k in range(len(parts)):
        out[k] = values[scratch.value_starts[k]] > border


@bare_inlined
def _find_patterns(spelled: Any, tree: int, numbers: np.ndarray, scratch: Any) -> int:
    """Set ``pattern_of_row``, and the ``leaves`` and ``terms`` of the patterns; count them."""
    n_rows = numbers.shape[1]
    splits = spelled.splits[tree]
    leaves = scratch.group_leaves
    scratch.keys[:] = 0
    leaves[:] = 0
    for level in range(len(splits)):
        split = splits[level]
        hashed = scratch.sums[0]
        hashed[:] = 0
        for t in range(split.first_term, split.end_term):
            kind = spelled.terms[t].kind
            value = spelled.terms[t].value
            factor = spelled.factors[t]
            cells = numbers[spelled.terms[t].number]
            terms = scratch.terms[t - splits[0].first_term]
            for row in range(n_rows):
                terms[row] = factor * part_of_hash(kind, value, cells[row])
                hashed[row] += terms[row]
        _decide(spelled, split, hashed, np.uint64(0), scratch, 0)
        is_combined = split.players & (split.players - 1) != 0
        for row in range(n_rows):
            leaves[row] |= np.uint32(scratch.outcomes[row]) << level
            distinguishing = hashed[row] if is_combined else np.uint64(scratch.outcomes[row])
            scratch.keys[row] = _mix(scratch.keys[row], distinguishing)

    n_patterns = _number_keys(
        scratch.keys, n_rows, scratch.slots, scratch.first, scratch.pattern_of_row
    )
    for p in range(n_patterns):
        scratch.leaves[p] = leaves[scratch.first[p]]
    for terms in scratch.terms[: splits[-1].end_term - splits[0].first_term]:
        for p in range(n_patterns):  # in place, since no pattern comes after its first row
            terms[p] = terms[scratch.first[p]]
    return n_patterns


@bare_inlined
def _find_groups(
    spelled: Any, tree: int, side: int, n_patterns: int, scratch: Any
) -> tuple[int, int]:
    """Group the patterns by their cells in the features of ``side``.

    Set ``mixed``, ``group_of_pattern``, ``group_leaves``, and the parts of each mixed split. Return
    the numbers of groups and of mixed splits.
    """
    splits = spelled.splits[tree]
    keys = scratch.keys
    decided = 0
    n_mixed = 0
    for level in range(len(splits)):
        if not splits[level].players & ~side:
            decided |= 1 << level
        elif splits[level].players & side:
            scratch.mixed[n_mixed] = level
            n_mixed += 1
    for p in range(n_patterns):
        keys[p] = scratch.leaves[p] & decided
    for m in range(n_mixed):
        split = splits[scratch.mixed[m]]
        sums = scratch.sums[m]
        sums[:n_patterns] = 0
        for t in range(split.first_term, split.end_term):
            terms = scratch.terms[t - splits[0].first_term]
            for p in range(n_patterns if spelled.players[t] & side else 0):
                sums[p] += terms[p]
        for p in range(n_patterns):
            keys[p] = _mix(keys[p], sums[p])

    n_groups = _number_keys(
        keys, n_patterns, scratch.slots, scratch.first, scratch.group_of_pattern
    )
    for g in range(n_groups):  # in place, since no group comes after its first pattern
        scratch.group_leaves[g] = scratch.leaves[scratch.first[g]] & decided
        for m in range(n_mixed):
            scratch.sums[m, g] = scratch.sums[m, scratch.first[g]]
    for m in range(n_mixed):
        scratch.n_parts[m] = _number_keys(
            scratch.sums[m], n_groups, scratch.slots, scratch.first, scratch.part_of[m]
        )
        for k in range(scratch.n_parts[m]):
            scratch.parts[m, k] = scratch.sums[m, scratch.first[k]]
    return n_groups, n_mixed


@bare
def fill_groups(
    spelled: Any,
    numbers: np.ndarray,
    shares: np.ndarray,
    totals: np.ndarray,
    scratch: Any,
    out: Any,
) -> bool:
    """Fill the ``Groups`` of a background, and tell if there was room. ``totals`` is scratch."""
    subset_line = 0
    group = 0
    member = 0
    part = 0
    count = 0
    for tree in range(len(spelled.splits)):
        n_patterns = _find_patterns(spelled, tree, numbers, scratch)
        totals[:n_patterns] = 0.0
        for row in range(len(shares)):
            totals[scratch.pattern_of_row[row]] += shares[row]
        for known in range(1 << spelled.lengths[tree]):
            n_groups, n_mixed = _find_groups(spelled, tree, ~known, n_patterns, scratch)
            if group + member + n_groups * (1 + n_mixed) > len(out.shares):
                return False
            for g in range(n_groups):
                out.shares[group + g] = 0.0
                out.leaves[group + g] = scratch.group_leaves[g]
            for p in range(n_patterns):
                out.shares[group + scratch.group_of_pattern[p]] += totals[p]
            for m in range(n_mixed):
                for g in range(n_groups):
                    out.part_of[member + g] = scratch.part_of[m, g]
                for k in range(scratch.n_parts[m]):
                    out.parts[part + k] = scratch.parts[m, k]
                out.n_parts[count] = scratch.n_parts[m]
                member += n_groups
                part += scratch.n_parts[m]
                count += 1
            subset_line += 1
            group += n_groups
            for k, end in enumerate((group, member, part, count)):
                out.starts[subset_line, k] = end
    return True


@bare_inlined
def _meet(
    games: Any, tree: int, line: int, n_row_groups: int, scratch: Any, coalition_values: np.ndarray
) -> None:
    """Set v(T) of one subset for each of the rows' groups, as a mean over the background."""
    groups = games.groups
    leaves = scratch.met_leaves
    start = groups.starts[line]
    stop = groups.starts[line + 1]
    shares = groups.shares[start[0] : stop[0]]
    background_leaves = groups.leaves[start[0] : stop[0]]
    n_parts = groups.n_parts[start[3] : stop[3]]
    part = start[2]
    at = 0
    for m in range(len(n_parts)):  # each of the rows' parts with each of the background's
        split = games.splits.splits[tree, scratch.mixed[m]]
        parts = groups.parts[part : part + n_parts[m]]
        for k in range(scratch.n_parts[m]):
            _decide(games.splits, split, parts, scratch.parts[m, k], scratch, at)
            at += n_parts[m]
        part += n_parts[m]
    for row_group in range(n_row_groups):
        for g in range(len(shares)):
            leaves[g] = background_leaves[g] | scratch.group_leaves[row_group]
        at = 0
        for m in range(len(n_parts)):
            by_part = scratch.outcomes[at + scratch.part_of[m, row_group] * n_parts[m] :]
            level = scratch.mixed[m]
            part_of = groups.part_of[start[1] + m * len(shares) :]
            for g in range(len(shares)):
                leaves[g] |= np.uint32(by_part[part_of[g]]) << level
            at += scratch.n_parts[m] * n_parts[m]
        for w in range(len(coalition_values)):
            total = 0.0
            for g in range(len(shares)):
                total += shares[g] * games.leaf_values[tree, leaves[g], w]
            coalition_values[w, row_group] = total


@bare
def add_values(
    games: Any,
    numbers: np.ndarray,
    scratch: Any,
    coalition_values: np.ndarray,
    solved: np.ndarray,
    out: np.ndarray,
) -> None:
    """Add every tree's values to ``out`` (n_rows, n_features, n_scores).

    ``games`` is the ``CombinedGames``. The three arguments before ``out`` are working memory.
    """
    spelled, _, _, ranks, first_weight, weights, _ = games
    line = -1
    width = len(coalition_values)
    for tree in range(len(spelled.splits)):
        n_patterns = _find_patterns(spelled, tree, numbers, scratch)
        length = spelled.lengths[tree]
        solved[:, :length, :n_patterns] = 0.0
        for known in range(1 << length):
            line += 1
            ranked = 0
            has_weight = False
            for i in range(length):
                ranked |= (known >> i & 1) << ranks[tree, i]
            subset_weights = weights[first_weight[tree] + ranked * length :]
            for i in range(length):
                has_weight |= subset_weights[i] != 0
            if not has_weight:  # no valid order passes through this subset
                continue
            n_row_groups, _ = _find_groups(spelled, tree, known, n_patterns, scratch)
            _meet(games, tree, line, n_row_groups, scratch, coalition_values)
            for w in range(width):
                for i in range(length):
                    weight = subset_weights[ranks[tree, i]]
                    for p in range(n_patterns):
                        solved[w, i, p] += weight * coalition_values[w, scratch.group_of_pattern[p]]
        for w in range(width):
            for i in range(length):
                feature = np.uint64(spelled.features[tree, i])
                for row in range(len(out)):
                    out[row, feature, w] += solved[w, i, scratch.pattern_of_row[row]]
