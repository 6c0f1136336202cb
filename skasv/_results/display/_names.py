"""The user's names and cells as short text, and the choice of which of many to show."""

import datetime
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..._table import is_missing


def count(n: int, noun: str) -> str:
    """Return "1 row" or "2 rows"."""
    return f"{n:,} {noun}{'' if n == 1 else 's'}"


def join_names(names: Sequence[str], most: int = 5) -> str:
    """Return "a, b and c", or past ``most`` names, "a, b and 7 more"."""
    shown = list(names[:most])
    if len(names) > most:
        shown.append(f"{len(names) - most:,} more")
    return " and ".join(filter(None, [", ".join(shown[:-1]), *shown[-1:]]))


def join_phrases(phrases: Sequence[str], most: int = 5) -> str:
    """Return "a; b; and 7 more", for phrases that may hold a comma or an "and" themselves."""
    rest = [f"and {len(phrases) - most:,} more"] if len(phrases) > most else []
    return "; ".join([*phrases[:most], *rest])


def format_value(value: Any) -> str:
    """Write one cell of the user's table."""
    if is_missing(value):
        return "missing"
    if isinstance(value, float | np.floating):
        whole = abs(float(value)) < 1e15 and value == np.round(value)
        return f"{value:z.0f}" if whole else f"{value:.6g}"
    if isinstance(value, datetime.datetime):
        return str(value).removesuffix(" 00:00:00")
    return str(value)


def format_group(group: Any) -> str:
    """Write an audited group's value of the sensitive feature, or its values of several."""
    return ", ".join(map(format_value, group if isinstance(group, tuple) else [group]))


def check_count(name: str, n: Any) -> int:
    """Refuse anything but a positive integer for a parameter that says how many to show."""
    if isinstance(n, bool) or not isinstance(n, int | np.integer) or n < 1:
        raise ValueError(f"{name} must be a positive integer; got {n!r}.")
    return int(n)


def split_largest(sizes: np.ndarray, limit: int | None) -> tuple[np.ndarray, np.ndarray]:
    """Return the positions of the ``limit`` largest sizes, largest first, and of the rest."""
    limit = len(sizes) if limit is None else check_count("max_features", limit)
    order = np.argsort(-sizes, kind="stable")
    return order[:limit], order[limit:]


def fold_others(
    names: Sequence[str], values: np.ndarray, errors: np.ndarray, kept: np.ndarray
) -> tuple[list[str], np.ndarray, np.ndarray]:
    """Return the ``kept`` features along the last axis, and then the sum of any others.

    That sum's error is unknown, since the errors of different features are correlated.
    """
    labels = [names[j] for j in kept]
    if len(kept) == len(names):
        return labels, values[..., kept], errors[..., kept]
    rest = np.nansum(np.delete(values, kept, axis=-1), axis=-1, keepdims=True)
    return (
        [*labels, count(len(names) - len(kept), "other feature")],
        np.append(values[..., kept], rest, axis=-1),
        np.append(errors[..., kept], np.nan * rest, axis=-1),
    )


def shorten(text: str, width: int = 40) -> str:
    """Fit text on one line. The middle goes, as long names tend to differ at their ends."""
    text = " ".join(text.splitlines())
    if len(text) <= width:
        return text
    tail = (width - 3) // 2
    return f"{text[: width - 3 - tail]}...{text[-tail:]}"


def shorten_all(texts: Sequence[str], width: int = 40) -> list[str]:
    """Shorten texts so that those which differ still do, even if that leaves some too long."""
    short = {text: shorten(text, width) for text in texts}
    for alike in _look_alikes(short):
        short |= _around_difference(alike, width)
    for alike in _look_alikes(short):
        short |= {text: shorten(text, len(text)) for text in alike}
    return [short[text] for text in texts]


def _look_alikes(short: dict[str, str]) -> list[list[str]]:
    """Return the sets of texts that were shortened to the same."""
    sources = defaultdict(list)
    for text, shown in short.items():
        sources[shown].append(text)
    return [texts for texts in sources.values() if len(texts) > 1]


def _shared_start(texts: list[str]) -> int:
    differs = (len(set(letters)) > 1 for letters in zip(*texts, strict=False))
    return [*differs, True].index(True)


def _around_difference(texts: list[str], width: int) -> dict[str, str]:
    """Keep the start that the texts share, and the stretch in which they differ."""
    start = _shared_start(texts)
    n_after = _shared_start([text[start:][::-1] for text in texts])
    head = texts[0][: min(width // 3, start)]
    shown = {}
    for text in texts:
        end = len(text) - n_after
        room = max(width - len(head) - 6, 8)
        context = max(room - (end - start), 0) // 2
        first = max(start - context, len(head))
        last = end + context
        stretch = shorten(text[first:last], room)
        shown[text] = shorten(head, width) + "..." * (first > len(head)) + stretch
        shown[text] += "..." * (last < len(text))
    return shown
