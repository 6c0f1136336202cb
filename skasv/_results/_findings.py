"""The fields of a diagnosis, and the sentences that say what they mean."""

from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from .._storage._versioned import Versioned
from ._display import count, shorten

SMALL_ERROR = 0.05  # no remedy is worth its cost below this
LARGE_SHARE = 0.25  # a smaller share of the squared error is not worth removing: it saves 13%
MOST_NAMED = 3

# What each source of error is called, and what lessens it.
SOURCES = {
    "draws": ("the random draws", "Raise max_evals: four times as many halve the draws' error."),
    "learning": (
        "the learned values",
        "Set surrogate=False, which samples the values: that is slower, and has no such error.",
    ),
    "rows": (
        "the limited number of training rows",
        "Fit on more rows, which need no labels: four times as many halve their error.",
    ),
    "form": (
        "the sampler's bias",
        "Merge closely related columns with the constructor's `groups`, to leave less to learn.",
    ),
    "sampler": (
        "the sampler",
        "Fit on more rows, which need no labels, or merge closely related columns with `groups`.",
    ),
}


@dataclass(frozen=True, eq=False, repr=False)
class Findings(Versioned):
    """The fields of ``Diagnosis``."""

    feature_names: list[str]
    error: float
    error_by_feature: np.ndarray
    error_shares: dict[str, float]
    missing_edges: list[tuple[str, str]]
    strange_rows: np.ndarray
    strange_features: dict[str, int]
    ordering_effect: np.ndarray
    n_rows: int
    n_explained: int
    few_rows: int | None = None
    graph: Literal["order", "complete"] | None = None
    has_training_rows: bool = True
    sampler_was_chosen: bool = False
    settings: dict[str, str] = field(default_factory=dict)
    caveats: list[str] = field(default_factory=list)

    @property
    def advice(self) -> list[str]:
        """What would make the values more trustworthy, the most pressing first."""
        advice = []
        if self.missing_edges and self.graph == "complete":
            advice.append(
                f"Add an edge between {_pair(self.missing_edges[0])}, or put them in one layer "
                "if they have a hidden common cause. Then diagnose again."
            )
        if self.few_rows is not None:
            advice.append("Fit on more rows, which need no labels.")
        if self.error > SMALL_ERROR:
            sources = sorted(self.error_shares.items(), key=lambda item: -item[1])
            if self.few_rows is not None:
                sources = [item for item in sources if item[0] in ("draws", "learning")]
            remedies = {source: remedy for source, (_, remedy) in SOURCES.items()}
            if self.sampler_was_chosen:
                remedies["form"] = "Use sampler='auto', which blends forms to suit the table."
            advice += [remedies[source] for source, share in sources if share >= LARGE_SHARE]
        if self.missing_edges and self.graph == "order":
            advice.append(f"Add an edge between {_pair(self.missing_edges[0])}, if one is a cause.")
        if len(self.strange_rows):
            advice.append("Check the rows in strange_rows for slips, or fit on more like them.")
        return advice


def percent(share: float) -> str:
    if np.isnan(share):
        return "unknown"
    if share > 1:
        return "over 100%"
    return "under 1%" if 0 < share < 0.005 else f"{share:.0%}"


def paragraphs(found: Findings) -> dict[str, str]:
    """Return the report's text under its headings."""
    parts = {
        "Error": _error(found),
        "Graph": _graph(found),
        "Rows": _rows(found),
        "Ordering": _ordering(found),
    }
    return {heading: text for heading, text in parts.items() if text}


def _error(found: Findings) -> str:
    if np.isnan(found.error):
        text = "How far the values are from the true ones cannot be told for this explainer."
    elif found.error == 0:
        text = "The values are exact."
    else:
        amount = percent(found.error)
        text = f"The values are likely to be off by {'about ' * amount[0].isdigit()}{amount}."
    if found.error >= 0.005 and found.error_shares:
        source = max(found.error_shares, key=found.error_shares.__getitem__)
        text += f" The largest part comes from {SOURCES[source][0]}."
    if "sampler" in found.error_shares:  # nothing is known of the sampler
        text += "".join(f" {caveat}" for caveat in found.caveats)
    if found.few_rows is not None:
        text += (
            f" The training table is worth only {count(found.few_rows, 'row')}, which is too few "
            "to rely on the values or on their errors."
        )
    return text


def _graph(found: Findings) -> str:
    if found.graph is None:
        return ""
    if not found.missing_edges:
        return "No dependence was found that the graph denies."
    pairs = "; ".join(map(_pair, found.missing_edges[:MOST_NAMED]))
    if (n_more := len(found.missing_edges) - MOST_NAMED) > 0:
        pairs += f"; and {count(n_more, 'more pair')}"
    meaning = (
        "With confounding set, a missing edge means no effect, so the values may be further off."
        if found.graph == "complete"
        else "That is allowed, but a cause without a path to its effect shares the credit with it."
    )
    return f"These depend on each other although the graph implies otherwise: {pairs}. {meaning}"


def _rows(found: Findings) -> str:
    unchecked = "" if found.has_training_rows else " Fit again to have them checked in full."
    if not len(found.strange_rows):
        return f"No row was found to be unlike the training rows.{unchecked}"
    names = ", ".join(map(_quoted, list(found.strange_features)[:MOST_NAMED]))
    return (
        f"{len(found.strange_rows):,} of {count(found.n_rows, 'row')} "
        f"{'is' if len(found.strange_rows) == 1 else 'are'} unlike the training rows"
        f"{f', above all in {names}' if names else ''}. Such values rest on extrapolation, and "
        f"may be further off.{unchecked}"
    )


def _ordering(found: Findings) -> str:
    ordered, unordered, _ = found.ordering_effect.T
    if np.isnan(unordered).any():
        return "The sampler cannot draw for any other ordering, so none was compared."
    if np.array_equal(ordered, unordered) or not (ordered.any() and unordered.any()):
        return ""
    gain = ordered / ordered.sum() - unordered / unordered.sum()
    moved = np.abs(gain).sum() / 2
    text = f"Compared with no ordering, it moves {percent(moved)} of the credit"
    if moved < SMALL_ERROR:
        return f"{text}."
    winner, loser = (_quoted(found.feature_names[k]) for k in (gain.argmax(), gain.argmin()))
    return f"{text}: {winner} gains most, and {loser} loses most."


def _quoted(name: str) -> str:
    return repr(shorten(name))


def _pair(names: tuple[str, str]) -> str:
    return " and ".join(map(_quoted, names))
