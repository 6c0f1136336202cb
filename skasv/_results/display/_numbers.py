"""The one rule by which numbers are rounded, in text, HTML and plots.

A number is written as far as the second significant digit of its error, as in "+0.123 ± 0.023".
Further digits would be noise. A number without an error gets four significant digits. Among
numbers that stand together, the largest sets the scale: exact ones get its decimals, and tiny ones
are not followed past its fourth digit.
"""

from typing import Any

import numpy as np

ERROR_DIGITS = 2
EXACT_DIGITS = 4
# An error this much smaller than a value is only the rounding of sums of float64.
ROUNDING = 1e-12
# A difference this much smaller than the values is the rounding of the many sums behind them.
NEGLIGIBLE = 1e-9
# Past these, scientific notation is shorter and easier to read.
MOST_DECIMALS = 6
LARGEST_IN_FULL = 1e9


def format_number(value: float, error: float = 0.0, *, signed: bool = False) -> str:
    """Write a value alone, with the digits that its error leaves a meaning."""
    sign = "+" if signed else ""
    if np.isnan(value):
        return "unknown"
    if np.isinf(value):
        return format(value, sign)
    if ROUNDING * abs(value) < error < np.inf:
        decimals = _decimals(error, ERROR_DIGITS)
    elif value == 0:
        return "0"
    else:
        error = 0.0
        decimals = _decimals(value, EXACT_DIGITS)
        if abs(value) < LARGEST_IN_FULL:
            decimals = max(decimals, 0)  # zeros in place of exact digits would save no room

    rounded = round(float(value), decimals)
    sign = sign if rounded else ""  # what is rounded to zero may have had either sign
    if decimals <= MOST_DECIMALS and max(abs(value), error) < LARGEST_IN_FULL:
        return f"{rounded:{sign}z,.{max(decimals, 0)}f}"
    if rounded == 0:
        return "0"
    n_digits = decimals - _decimals(rounded, 1, exactly=True)
    return f"{rounded:{sign}.{min(n_digits, MOST_DECIMALS)}e}"


def format_estimates(values: Any, errors: Any, *, signed: bool = True) -> list[str]:
    """Write values that stand together, each with its error unless that is zero or unknown."""
    resolution = resolution_of(values, errors)
    finest = min(resolution, _exact_resolution(np.nanmax(np.abs(values), initial=0)))
    uncertain = has_error(values, errors)
    texts = []
    for value, error, is_uncertain in zip(values, errors, uncertain, strict=True):
        if is_uncertain:
            digits = max(error, finest)
            # An error is never rounded down to nothing.
            at_least = 10.0 ** -_decimals(finest, ERROR_DIGITS) if finest else 0.0
            shown = format_number(value, digits, signed=signed)
            texts.append(f"{shown} ± {format_number(max(error, at_least), digits)}")
        elif np.isnan(error) and value and uncertain.any():
            # A sum of other features is no surer than those beside it.
            texts.append(format_number(value, max(np.nanmedian(errors), resolution), signed=signed))
        else:
            texts.append("0" if value == 0 else format_number(value, resolution, signed=signed))
    return texts


def has_error(values: Any, errors: Any) -> np.ndarray:
    """Mark the errors that are known, and are more than the rounding of these values."""
    return np.asarray(errors) > ROUNDING * np.nanmax(np.abs(values), initial=0)


def resolution_of(values: Any, errors: Any) -> float:
    """Return the ``error`` with which to round exact numbers that stand beside these values.

    The ends of a sum are such numbers. They get the decimals of its largest term, so that the sum
    can be followed by eye, but at least those of its second digit, and all their whole digits.
    """
    sizes = np.nan_to_num(np.abs(values))
    if not np.isnan(errors).all():  # a sum of others, whose error is unknown, is not exact
        sizes = np.where(np.isnan(errors), 0, sizes)
    if not sizes.any():
        return 0.0
    largest = sizes.argmax()
    if has_error(values, errors)[largest]:
        resolution = min(errors[largest], sizes[largest])
    else:
        resolution = _exact_resolution(sizes[largest])
    return float(min(resolution, 10) if sizes[largest] < LARGEST_IN_FULL else resolution)


def format_share(share: float) -> str:
    """Write a relative error, of which only the rough size matters."""
    if np.isnan(share):
        return "unknown"
    if share > 1:
        return "over 100%"
    return "under 1%" if 0 < share < 0.005 else f"{share:.0%}"


def _exact_resolution(size: float) -> float:
    """Return the error whose last written digit is that of an exact number of this size."""
    return size / 10 ** (EXACT_DIGITS - ERROR_DIGITS)


def _decimals(number: float, n_digits: int, *, exactly: bool = False) -> int:
    """Count the decimals that show so many significant digits. Tens give -1, hundreds -2.

    0.0996 to two digits is 0.10, so its first digit is found after rounding, unless ``exactly``.
    """
    scientific = f"{number:e}" if exactly else f"{number:.{n_digits - 1}e}"
    return n_digits - 1 - int(scientific.partition("e")[2])
