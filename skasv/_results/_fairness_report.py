"""The result of a test for unresolved discrimination."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from .._storage._fairness_reports import upgrade_report
from ._base import Result
from ._errors import normal_interval
from ._frames import require
from .display._names import fold_others, format_group, join_phrases, split_largest
from .display._numbers import format_estimates, format_number
from .display._page import PRINTED_LINES, Chart, Page, PageTable

if TYPE_CHECKING:
    import pandas as pd

# The verdicts on a group, in the same words in tables and in the plot.
FLAGGED = "FLAGGED"
TOO_FEW_ROWS = "too few rows"
# Penalising a group by some amount moves its mean ASV by about that amount times its overlap. So
# below this, more than four fifths of a penalty would be put down to the resolving features.
LOW_OVERLAP = 0.2
HEADER = ("", "rows", "ASV", "uncertainty", "raw gap", "resolved", "")
ERROR_MEANING = "The uncertainty is one standard error, and takes the model as given."
NOT_TESTED = (
    "Not tested: whether the resolving features are themselves fair, bias in the labels, equal "
    "error rates, and effects that cancel within a group."
)


@dataclass(frozen=True, eq=False, repr=False)
class FairnessReport(Result):
    """Whether a model uses sensitive features beyond what the resolving ones account for.

    Each group's ``raw_gap`` is the sum of a part that is ``resolved`` and of its mean ASV,
    ``by_group``. Groups are keyed by their value of the sensitive feature, or by a tuple for
    several. What an old saved report did not record is NaN, or empty.

    Attributes
    ----------
    discriminates : bool
        Whether the global ASV or some group's mean is significantly past its threshold. False
        means that no evidence was found, not that the model is fair.
    asv, std_error, uncertainty : float
        The global ASV of the sensitive features together (Eq. 5 and 23); its standard error over
        rows and draws; and its standard error with the sampler's possible bias added.
    by_group, group_std_errors, group_uncertainty : dict
        The mean local ASV of the sensitive features in each group, with the other features
        revealed last; its standard error over rows; and its standard error with the adjustment's
        possible bias added. NaN if none of the group's rows has another like it.
    group_sizes : dict
        The number of rows in each group.
    n_row_groups : int
        How many independent pieces of evidence the rows were counted as: one for each label of
        ``row_groups``, or for each set of rows that were found to belong together.
    raw_gap : dict
        Each group's mean output less that of all rows.
    overlap : dict
        The share of the variance of belonging to each group that the resolving features leave
        unexplained. At 1 they say nothing of the group. At 0 they give it away, and no
        discrimination against it can be seen.
    by_input, input_uncertainty : dict of dict
        For each tested group, the part of its mean ASV that arrives through each of the model's
        inputs, and that part's standard error. The parts add up to ``by_group``.
    proxies : list of str
        The features, neither sensitive nor resolving, that clearly carry some of a flagged group's
        mean ASV, largest first.
    asv_flagged : bool
    flagged_groups, untested_groups : list
        The groups past the threshold, and those with too few comparable rows to test.
    sensitive, resolving : list of str
    target : object
        The class whose probability ``by_group`` refers to; None for a regressor.
    tested_targets : list
        The classes that were tested, of which ``target`` gave the strongest evidence.
    measure : str
        What the global ASV is a share of.
    sampler : str or None
        The sampler behind the global ASV, as other results' settings name it. The groups use none.
    versions : str or None
        The versions of skasv and of the model's libraries.
    alpha : float
        The significance level of all the tests together.
    min_effect, min_asv : float
        The smallest group mean and global ASV that matter, in the units of each.

    Examples
    --------
    >>> import numpy as np
    >>> from skasv import unresolved_discrimination
    >>> X = np.c_[np.arange(200) % 2, np.random.default_rng(0).normal(size=200)]  # sex and score
    >>> model = lambda X: X[:, 0] + X[:, 1]
    >>> report = unresolved_discrimination(
    ...     model, X, model(X), sensitive="x0", resolving="x1", sampler="marginal", random_state=0
    ... )
    >>> report.discriminates
    True

    At equal scores, the two groups are half a unit below and above the mean.

    >>> report.to_frame()["value"].round(1).tolist()
    [-0.5, 0.5]
    """

    discriminates: bool
    asv: float
    std_error: float
    by_group: dict[Any, float]
    group_std_errors: dict[Any, float]
    group_sizes: dict[Any, int]
    asv_flagged: bool
    flagged_groups: list[Any]
    untested_groups: list[Any]
    sensitive: list[str]
    resolving: list[str]
    target: Any
    tested_targets: list[Any]
    measure: str
    alpha: float
    min_effect: float
    min_asv: float
    uncertainty: float
    group_uncertainty: dict[Any, float]
    raw_gap: dict[Any, float]
    overlap: dict[Any, float]
    by_input: dict[Any, dict[str, float]]
    input_uncertainty: dict[Any, dict[str, float]]
    proxies: list[str]
    sampler: str | None
    n_row_groups: int
    versions: str | None

    def _migrate(self, state: dict[str, Any], version: int) -> dict[str, Any]:
        return upgrade_report(state) if version < 3 else state

    @property
    def resolved(self) -> dict[Any, float]:
        """The part of each group's raw gap that the resolving features account for."""
        return {group: self.raw_gap[group] - value for group, value in self.by_group.items()}

    def interval(self, level: float = 0.95) -> tuple[float, float]:
        """Return an interval for the true global ASV, from ``uncertainty``.

        Parameters
        ----------
        level : float, default=0.95
            The share of such intervals that should hold the true value.

        Returns
        -------
        low, high : float
        """
        return _interval(self.asv, self.uncertainty, level)

    def group_intervals(self, level: float = 0.95) -> dict[Any, tuple[float, float]]:
        """Return an interval for each group's true mean ASV, from ``group_uncertainty``.

        Parameters
        ----------
        level : float, default=0.95
            The share of such intervals that should hold the true value, each on its own.

        Returns
        -------
        dict of group to (low, high)
        """
        errors = self.group_uncertainty
        return {g: _interval(value, errors[g], level) for g, value in self.by_group.items()}

    def to_frame(self) -> "pd.DataFrame":
        """Return the groups' figures as a pandas frame.

        Returns
        -------
        pandas.DataFrame
            One row per group, with the columns ``rows``, ``raw_gap``, ``resolved``, ``value`` (the
            mean ASV), ``std_error``, ``uncertainty``, ``low`` and ``high`` (its 95% interval),
            ``overlap``, ``tested`` and ``flagged``.
        """
        pandas = require("pandas", "to_frame")
        groups = list(self.by_group)
        intervals = self.group_intervals()
        columns: dict[str, dict[Any, Any]] = {
            "rows": self.group_sizes,
            "raw_gap": self.raw_gap,
            "resolved": self.resolved,
            "value": self.by_group,
            "std_error": self.group_std_errors,
            "uncertainty": self.group_uncertainty,
            "low": {group: low for group, (low, _) in intervals.items()},
            "high": {group: high for group, (_, high) in intervals.items()},
            "overlap": self.overlap,
            "tested": {group: group not in self.untested_groups for group in groups},
            "flagged": {group: group in self.flagged_groups for group in groups},
        }
        index = pandas.Index(groups)  # tuples become several levels
        if index.nlevels == len(self.sensitive):
            index.names = self.sensitive
        cells = {name: [column[group] for group in groups] for name, column in columns.items()}
        return pandas.DataFrame(cells, index=index)

    def _page(self, brief: bool) -> Page:
        verdict = "Unresolved" if self.discriminates else "No evidence of unresolved"
        sensitive = ", ".join(self.sensitive)
        resolving = ", ".join(self.resolving) or "nothing"
        title = f"{verdict} discrimination by {sensitive}, given {resolving}"
        tables = [self._groups_table(PRINTED_LINES if brief else len(self.by_group))]
        notes = [*self._findings(), self._tested(), ERROR_MEANING]
        caveats = [*self._cautions(), NOT_TESTED]
        if brief:
            if self.sampler:
                notes.append(f"Sampler of the global ASV: {self.sampler}.")
            return Page(title, tables, notes=notes, caveats=caveats)

        traced = [group for group in self.flagged_groups if group in self.by_input]
        if not self.discriminates:
            caveats.append("That no evidence was found does not show that the model is fair.")
        caption = "Each group's raw gap, its resolved part, and the rest with its 95% interval."
        return Page(
            title,
            tables + [self._inputs_table(group) for group in traced[:PRINTED_LINES]],
            introduction=(
                "A group's raw gap is its mean output less everyone's. The resolving features "
                "account for the resolved part, and the rest is the group's mean Asymmetric "
                "Shapley value (ASV)."
            ),
            notes=notes,
            caveats=caveats,
            settings={
                "sensitive": sensitive,
                "resolving": resolving,
                "sampler of the global ASV": self.sampler or "unknown",
                "alpha": f"{self.alpha:g}",
                "min_effect": f"{self.min_effect:.3g}",
                "min_asv": f"{self.min_asv:.3g}",
                "versions": self.versions or "unknown",
            },
            charts=[Chart(caption, "fairness", (self,))],
        )

    def _groups_table(self, most_groups: int) -> PageTable:
        def figures(error: float, asv: float, *gaps: float) -> list[str]:
            """The gaps are rounded like the ASV, since it is their difference."""
            asv_text, *gap_texts = (format_number(x, error, signed=True) for x in (asv, *gaps))
            return [asv_text, format_number(error, error), *gap_texts]

        n_rows = sum(self.group_sizes.values())
        overall = [f"global ({self.measure})", f"{n_rows:,}", *figures(self.uncertainty, self.asv)]
        lines = [[*overall, "", "", FLAGGED if self.asv_flagged else ""]]

        verdicts = dict.fromkeys(self.untested_groups, TOO_FEW_ROWS)
        verdicts |= dict.fromkeys(self.flagged_groups, FLAGGED)
        groups = list(self.by_group)
        if len(groups) > most_groups:
            groups.sort(key=lambda group: group not in self.flagged_groups)
        by_group = self.group_uncertainty, self.by_group, self.raw_gap, self.resolved
        for group in groups[:most_groups]:
            label = f"group {format_group(group)}"
            cells = figures(*(figure[group] for figure in by_group))
            lines.append([label, f"{self.group_sizes[group]:,}", *cells, verdicts.get(group, "")])
        n_hidden = len(groups[most_groups:])
        note = f"{n_hidden} more groups are in by_group." if n_hidden else ""
        return PageTable("Groups", HEADER, lines, note)

    def _findings(self) -> list[str]:
        notes = []
        n_rows = sum(self.group_sizes.values())
        if self.n_row_groups < n_rows:
            notes.append(f"The {n_rows:,} rows count as {self.n_row_groups:,} independent sets.")
        if len(self.tested_targets) > 1:
            notes.append(f"Groups are shown for class {self.target}, the strongest evidence.")
        if self.proxies:
            proxies = join_phrases(self.proxies)
            notes.append(f"Part of it arrives through proxies, largest first: {proxies}.")
        return notes

    def _cautions(self) -> list[str]:
        apart = [format_group(g) for g, overlap in self.overlap.items() if overlap < LOW_OVERLAP]
        if not apart:
            return []
        return [
            f"The groups barely overlap: the resolving features nearly give away who is in group "
            f"{join_phrases(apart)}. Discrimination would be put down to those features, so "
            "finding none means little. Use fewer or coarser resolving features."
        ]

    def _tested(self) -> str:
        output = "prediction"
        if len(self.tested_targets) == 1:
            output = f"probability of class {self.target}"
        elif self.tested_targets:
            output = f"probability of any of {len(self.tested_targets)} classes"
        return (
            f"Tested, at level {self.alpha:g} in all: whether the global ASV exceeds "
            f"{self.min_asv:.3g}, and whether a group's mean ASV on the {output} exceeds "
            f"{self.min_effect:.3g} either way."
        )

    def _inputs_table(self, group: Any) -> PageTable:
        names = list(self.by_input[group])
        values = np.array([self.by_input[group][name] for name in names])
        errors = np.array([self.input_uncertainty[group][name] for name in names])
        kept, _ = split_largest(np.abs(values), PRINTED_LINES)
        names, values, errors = fold_others(names, values, errors, kept)
        lines = list(zip(names, format_estimates(values, errors), strict=True))
        heading = f"How the ASV of group {format_group(group)} reaches the model"
        return PageTable(heading, ("input", "part"), lines)


def _interval(value: float, uncertainty: float, level: float) -> tuple[float, float]:
    low, high = normal_interval(value, uncertainty, level)
    return float(low), float(high)
