"""The compiled loops of the learned game.

They work on a block of *lanes*, each of which is one row with one coalition. The lanes run along
the last axis and take the same path through the code, so the processor does many at once. Importing
this imports numba, so do it on first use.
"""

from typing import Any

import numpy as np

from .._utils._compiled import compiler

# No sum is reordered, so a lane's result does not depend on its place in the block.
_lanewise = compiler(error_model="numpy", fastmath={"contract"}, _nrt=False)
_inlined = compiler(error_model="numpy", fastmath={"contract"}, _nrt=False, forceinline=True)

ZERO = np.float32(0)
ONE = np.float32(1)
GROUP = 8  # inputs whose weights fit in the processor's registers together
TINY = np.float32(1e-7)  # a difference of two probabilities is no more exact than this
LEAST_LOGIT = np.float32(-20)  # a smaller probability is lost in a sum of float32
NEGLIGIBLE = np.float32(1e-12)  # a smaller mass would soon be subnormal, which is slow


@_lanewise
def embed(
    table: np.ndarray, entries: np.ndarray, below: np.ndarray, known: np.ndarray, sums: np.ndarray
) -> None:
    """Add the rows of ``table`` for each lane's known cells to ``sums``: the first layer."""
    for lane in range(len(entries)):
        total = sums[lane]
        for column in range(entries.shape[1]):
            if known[lane, column]:
                entry, share = entries[lane, column], below[lane, column]
                upper, lower = table[entry], table[max(entry - 1, 0)]
                for unit in range(len(total)):
                    total[unit] += upper[unit] + share * (lower[unit] - upper[unit])


@_lanewise
def embed_gradient(
    gradient: np.ndarray,
    entries: np.ndarray,
    below: np.ndarray,
    known: np.ndarray,
    table: np.ndarray,
) -> None:
    """Carry the gradient of ``embed``'s sums back, and add it to ``table``."""
    for lane in range(len(entries)):
        of_lane = gradient[lane]
        for column in range(entries.shape[1]):
            if known[lane, column]:
                entry, share = entries[lane, column], below[lane, column]
                upper = table[entry]
                for unit in range(len(of_lane)):
                    upper[unit] += (ONE - share) * of_lane[unit]
                if share > 0:
                    lower = table[entry - 1]
                    for unit in range(len(of_lane)):
                        lower[unit] += share * of_lane[unit]


@_lanewise
def add_product(weights: np.ndarray, inputs: np.ndarray, sums: np.ndarray) -> None:
    """Add ``weights @ inputs`` to ``sums``. The number of inputs must be a multiple of ``GROUP``.

    BLAS is little quicker, and it rounds a lane differently in different places of the block.
    """
    for start in range(0, len(inputs), GROUP):
        group = inputs[start : start + GROUP]
        for unit in range(len(weights)):
            of_unit = sums[unit]
            factors = weights[unit, start : start + GROUP]
            for lane in range(len(of_unit)):
                total = of_unit[lane]
                for k in range(GROUP):
                    total += factors[k] * group[k, lane]
                of_unit[lane] = total


@_lanewise
def lower_logits(logits: np.ndarray, first_bin: np.ndarray, top: np.ndarray) -> None:
    """Lower each column's logits until its largest is zero, so that none overflows."""
    n_lanes = logits.shape[1]
    for column in range(len(first_bin) - 1):
        for lane in range(n_lanes):
            top[lane] = -np.inf
        for b in range(first_bin[column], first_bin[column + 1]):
            of_bin = logits[b]
            for lane in range(n_lanes):
                top[lane] = max(top[lane], of_bin[lane])
        for b in range(first_bin[column], first_bin[column + 1]):
            of_bin = logits[b]
            for lane in range(n_lanes):
                of_bin[lane] = max(of_bin[lane] - top[lane], LEAST_LOGIT)


@_lanewise
def normalise(odds: np.ndarray, first_bin: np.ndarray, cumulative: bool, total: np.ndarray) -> None:
    """Turn each column's odds into probabilities in place, or into their running sums."""
    n_lanes = odds.shape[1]
    for column in range(len(first_bin) - 1):
        for lane in range(n_lanes):
            total[lane] = 0
        for b in range(first_bin[column], first_bin[column + 1]):
            of_bin = odds[b]
            for lane in range(n_lanes):
                total[lane] += of_bin[lane]
                of_bin[lane] = total[lane] if cumulative else of_bin[lane]
        for lane in range(n_lanes):
            total[lane] = ONE / total[lane]
        for b in range(first_bin[column], first_bin[column + 1]):
            of_bin = odds[b]
            for lane in range(n_lanes):
                of_bin[lane] *= total[lane]


@_lanewise
def cross_entropy_gradient(
    chances: np.ndarray, first_bin: np.ndarray, true_bins: np.ndarray, hidden: np.ndarray
) -> None:
    """Turn probabilities, in place, into the gradient of the hidden cells' loss by the logits."""
    n_lanes = chances.shape[1]
    for column in range(len(first_bin) - 1):
        counts, true_bin = hidden[column], true_bins[column]
        for b in range(first_bin[column], first_bin[column + 1]):
            of_bin = chances[b]
            for lane in range(n_lanes):
                of_bin[lane] = (of_bin[lane] - np.float32(true_bin[lane] == b)) * counts[lane]


@_lanewise
def lower_to_p_values(
    chances: np.ndarray,
    first_bin: np.ndarray,
    true_bins: np.ndarray,
    tested: np.ndarray,
    least: np.ndarray,
) -> None:
    """Lower ``least`` to each tested cell's p-value: the chance of a bin that is no likelier."""
    for lane in range(chances.shape[1]):
        for column in range(len(first_bin) - 1):
            if tested[lane, column]:
                own, p_value = chances[true_bins[lane, column], lane], ZERO
                for b in range(first_bin[column], first_bin[column + 1]):
                    p_value += chances[b, lane] if chances[b, lane] <= own else ZERO
                least[lane] = min(least[lane], p_value)


@_lanewise
def adam_step(
    parameters: np.ndarray,
    gradient: np.ndarray,
    mean: np.ndarray,
    square: np.ndarray,
    rate: np.float32,
    decay: np.float32,
) -> None:
    """Update flat parameters and their moments by AdamW (Loshchilov and Hutter, 2019)."""
    for k in range(len(parameters)):
        # The tiny terms keep the moments of unused parameters from becoming subnormal.
        mean[k] += np.float32(0.1) * (gradient[k] + NEGLIGIBLE - mean[k])
        square[k] += np.float32(0.01) * (gradient[k] * gradient[k] + NEGLIGIBLE - square[k])
        parameters[k] -= rate * (mean[k] / np.sqrt(square[k]) + decay * parameters[k])


@_inlined
def _sum_terms(
    split: Any, bins: np.ndarray, weights: np.ndarray, cumulative: np.ndarray, total: np.ndarray
) -> None:
    """Find the probability of the left part of a split's region, two terms at a time."""
    for t in range(split.first_term, split.first_term + split.n_terms):
        one, other = cumulative[bins[t, 0]], cumulative[bins[t, 1]]
        of_one, of_other = weights[t, 0], weights[t, 1]
        if t == split.first_term:
            for lane in range(len(total)):
                total[lane] = of_one * one[lane] + of_other * other[lane]
        else:
            for lane in range(len(total)):
                total[lane] += of_one * one[lane] + of_other * other[lane]


@_inlined
def _divide(
    arriving: np.ndarray,
    in_region: np.ndarray,
    in_left: np.ndarray,
    in_right: np.ndarray,
    factor: np.float32,
    left: np.ndarray,
    right: np.ndarray,
) -> None:
    """Share out the arriving mass by the probabilities of the two parts of the region."""
    for lane in range(len(arriving)):
        in_right[lane] = rest = in_region[lane] - in_left[lane]
        odds, mass = factor * max(in_left[lane], TINY), arriving[lane]
        mass = mass if mass > NEGLIGIBLE else ZERO
        left[lane] = going = mass * (odds / (odds + max(rest, TINY)))
        right[lane] = mass - going


@_inlined
def _follow(
    arriving: np.ndarray, word: np.ndarray, bit: np.uint32, left: np.ndarray, right: np.ndarray
) -> None:
    """Send all the arriving mass the way that the lane's own row goes."""
    for lane in range(len(arriving)):
        mass, turns_right = arriving[lane], np.uint32(word[lane] & bit) != 0
        left[lane] = ZERO if turns_right else mass
        right[lane] = mass if turns_right else ZERO


@_inlined
def _follow_where_known(
    arriving: np.ndarray,
    word: np.ndarray,
    bit: np.uint32,
    hidden: np.ndarray,
    left: np.ndarray,
    right: np.ndarray,
) -> None:
    for lane in range(len(arriving)):
        mass, turns_right = arriving[lane], np.uint32(word[lane] & bit) != 0
        divided_left, divided_right, is_hidden = left[lane], right[lane], hidden[lane] > ZERO
        left[lane] = divided_left if is_hidden else (ZERO if turns_right else mass)
        right[lane] = divided_right if is_hidden else (mass if turns_right else ZERO)


@_inlined
def _add_to_mean(left: np.ndarray, right: np.ndarray, gains: np.ndarray, mean: np.ndarray) -> None:
    to_left, to_right = gains[0], gains[1]
    for lane in range(len(left)):
        mean[lane] += left[lane] * to_left + right[lane] * to_right


@_inlined
def _collect(
    left: np.ndarray, right: np.ndarray, gains: np.ndarray, mean: np.ndarray, variance: np.ndarray
) -> None:
    """Add what a split does to a score. The lesser mass stands in for p (1 - p) of the whole."""
    to_left, to_right = gains[0], gains[1]
    spread = (to_left - to_right) * (to_left - to_right)
    for lane in range(len(left)):
        mass_left, mass_right = left[lane], right[lane]
        mean[lane] += mass_left * to_left + mass_right * to_right
        variance[lane] += min(mass_left, mass_right) * spread


@_lanewise
def flow_down(
    splits: np.ndarray,
    roots: np.ndarray,
    gains: np.ndarray,
    term_bins: np.ndarray,
    term_weights: np.ndarray,
    cumulative: np.ndarray,
    hidden: np.ndarray,
    n_hidden: np.ndarray,
    turns: np.ndarray,
    mean: np.ndarray,
    variance: np.ndarray,
    mass: np.ndarray,
    chance: np.ndarray,
    waiting: np.ndarray,
) -> None:
    """Send each lane's probability down the trees, and add to its scores' mean and variance.

    ``_mean_field.py`` describes the plan, which is the first six arguments. ``cumulative`` has the
    running sums of the bins' probabilities, ``hidden`` marks the hidden columns, and bit t of
    ``turns`` says that the lane's own row goes right at test t.
    """
    for root in roots:
        # Slot 0 is the root's. The children of a split at depth d take slots 2d + 1 and 2d + 2.
        waiting[0, 0], waiting[0, 1], n_waiting = root, 0, 1
        while n_waiting:
            n_waiting -= 1
            number, slot = waiting[n_waiting, 0], waiting[n_waiting, 1]
            split = splits[number]
            left_slot = 2 * ((slot + 1) // 2) + 1
            arriving, left, right = mass[slot], mass[left_slot], mass[left_slot + 1]
            word, bit = turns[split.test >> 5], np.uint32(1 << (split.test & 31))
            is_known = n_hidden[split.column] == 0
            if is_known:
                _follow(arriving, word, bit, left, right)
            else:
                in_left, in_right = chance[left_slot], chance[left_slot + 1]
                _sum_terms(split, term_bins, term_weights, cumulative, in_left)
                in_region = chance[split.region_slot]
                _divide(arriving, in_region, in_left, in_right, split.factor, left, right)
                if n_hidden[split.column] < len(arriving):
                    _follow_where_known(arriving, word, bit, hidden[split.column], left, right)
            for k in range(gains.shape[1]):
                score = split.first_score + k
                if is_known:  # which adds no variance
                    _add_to_mean(left, right, gains[number, k], mean[score])
                else:
                    _collect(left, right, gains[number, k], mean[score], variance[score])
            for child, child_slot in ((split.right, left_slot + 1), (split.left, left_slot)):
                if child >= 0:
                    waiting[n_waiting, 0], waiting[n_waiting, 1] = child, child_slot
                    n_waiting += 1
