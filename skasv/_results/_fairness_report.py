"""The result of a test for unresolved discrimination."""

import textwrap
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from .._storage._fairness_reports import upgrade_report
from .._storage._versioned import Versioned
from ._display import format_number, html_table, split_largest, text_table
from ._frames import require
from ._group_names import format_group
from ._page import Chart, Page, Paged, PageTable
from ._uncertain import normal_interval

if TYPE_CHECKING:
    import pandas as pd

MAX_GROUPS_SHOWN = 20
MAX_NAMES_IN_A_NOTE = 5
MAX_INPUTS_SHOWN = 15
LINE_WIDTH = 88
# Penalising a group by some amount moves its mean ASV by about that amount times its overlap. So
# below this, more than four fifths of a penalty would be put down to the resolving features.
LOW_OVERLAP = 0.2
HEADER = ("", "rows", "ASV", "uncertainty", "raw gap", "resolved", "")
NOT_TESTED = (
    "Not tested: whether the resolving features are themselves fair, bias in the labels, equal "
    "error rates, and effects that cancel within a group."
)


@dataclass(frozen=True, eq=False, repr=False)
class FairnessReport(Paged, Versioned):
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
        The name of the class of the sampler behind the global ASV. The groups use none.
    versions : str or None
        The versions of skasv and of the model's libraries.
    alpha : float
        The significance level of all the tests together.
    min_effect, min_asv : float
        The smallest group mean and global ASV that matter, in the units of each.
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
        groups, intervals = list(self.by_group), self.group_intervals()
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

    def __repr__(self) -> str:
        note = "\n".join(textwrap.fill(line, LINE_WIDTH) for line in self._notes())
        return text_table(HEADER, self._rows(MAX_GROUPS_SHOWN), title=self._title(), note=note)

    def _repr_html_(self) -> str:
        rows, note = self._rows(MAX_GROUPS_SHOWN), "\n".join(self._notes())
        return html_table(HEADER, rows, title=self._title(), note=note)

    def _title(self) -> str:
        finding = "Unresolved" if self.discriminates else "No evidence of unresolved"
        sensitive, resolving = ", ".join(self.sensitive), ", ".join(self.resolving) or "nothing"
        return f"{finding} discrimination by {sensitive}, given {resolving}"

    def _rows(self, most_groups: int) -> list[list[str]]:
        n_rows, verdict = sum(self.group_sizes.values()), "FLAGGED" if self.asv_flagged else ""
        estimate = _estimate(self.asv, self.uncertainty)
        rows = [[f"global ({self.measure})", f"{n_rows:,}", *estimate, "", "", verdict]]
        verdicts = dict.fromkeys(self.untested_groups, "too few rows")
        verdicts |= dict.fromkeys(self.flagged_groups, "FLAGGED")
        shown, resolved = list(self.by_group), self.resolved
        if len(shown) > most_groups:
            shown.sort(key=lambda group: verdicts.get(group) != "FLAGGED")
        for group in shown[:most_groups]:
            label, size = f"group {format_group(group)}", f"{self.group_sizes[group]:,}"
            estimate = _estimate(self.by_group[group], self.group_uncertainty[group])
            gaps = (format_number(gap[group], signed=True) for gap in (self.raw_gap, resolved))
            rows.append([label, size, *estimate, *gaps, verdicts.get(group, "")])
        return rows

    def _notes(self) -> list[str]:
        n_hidden = len(self.by_group) - MAX_GROUPS_SHOWN
        hidden = [f"{n_hidden} more groups are in by_group."] * (n_hidden > 0)
        sampler = [f"The global ASV used {self.sampler}."] * bool(self.sampler)
        return [*hidden, *self._findings(), *self._cautions(), self._tested(), *sampler, NOT_TESTED]

    def _findings(self) -> list[str]:
        notes, n_rows = [], sum(self.group_sizes.values())
        if self.n_row_groups < n_rows:
            notes.append(f"The {n_rows:,} rows count as {self.n_row_groups:,} independent sets.")
        if len(self.tested_targets) > 1:
            notes.append(f"Groups are shown for class {self.target}, the strongest evidence.")
        if self.proxies:
            notes.append(f"It arrives through proxies, largest first: {_listed(self.proxies)}.")
        return notes

    def _cautions(self) -> list[str]:
        apart = [format_group(g) for g, overlap in self.overlap.items() if overlap < LOW_OVERLAP]
        if not apart:
            return []
        return [
            f"The groups barely overlap: the resolving features nearly give away who is in group "
            f"{_listed(apart)}. Discrimination would be put down to those features, so finding "
            "none means little. Use fewer or coarser resolving features."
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

    def _page(self) -> Page:
        meaning = (
            "A group's raw gap is its mean output less everyone's. The resolving features account "
            "for the resolved part, and the rest is the group's mean ASV. The uncertainty is one "
            "standard error."
        )
        tables = [PageTable("Groups", HEADER, self._rows(len(self.by_group)), meaning)]
        traced = [group for group in self.flagged_groups if group in self.by_input]
        tables += [self._inputs_table(group) for group in traced[:MAX_GROUPS_SHOWN]]
        settings = {
            "sensitive": ", ".join(self.sensitive),
            "resolving": ", ".join(self.resolving) or "none",
            "sampler of the global ASV": self.sampler or "unknown",
            "alpha": f"{self.alpha:g}",
            "min_effect": f"{self.min_effect:.3g}",
            "min_asv": f"{self.min_asv:.3g}",
            "versions": self.versions or "unknown",
        }
        unproven = ["That no evidence was found does not show that the model is fair."]
        caveats = [*self._cautions(), *unproven * (not self.discriminates), NOT_TESTED]
        return Page(self._title(), [*self._findings(), self._tested()], tables, caveats, settings)

    def _inputs_table(self, group: Any) -> PageTable:
        parts, errors = self.by_input[group], self.input_uncertainty[group]
        names, values = list(parts), np.array(list(parts.values()))
        kept, others = split_largest(np.abs(values), MAX_INPUTS_SHOWN)
        rows = [[names[k], *_estimate(values[k], errors[names[k]])] for k in kept]
        if len(others):
            rows.append(["all others", format_number(values[others].sum(), signed=True), ""])
        heading = f"How the ASV of group {format_group(group)} reaches the model"
        return PageTable(heading, ("input", "part", "uncertainty"), rows)

    def _charts(self) -> list[Chart]:
        from ..plot._fairness import fairness

        caption = "Each group's raw gap, its resolved part, and the rest with its 95% interval."
        return [Chart(caption, partial(fairness, self))]


def _interval(value: float, uncertainty: float, level: float) -> tuple[float, float]:
    low, high = normal_interval(value, uncertainty, level)
    return float(low), float(high)


def _estimate(value: float, error: float) -> list[str]:
    return [format_number(value, signed=True), format_number(error)]


def _listed(names: list[str]) -> str:
    n_more = len(names) - MAX_NAMES_IN_A_NOTE
    return "; ".join(names[:MAX_NAMES_IN_A_NOTE]) + (f"; and {n_more} more" if n_more > 0 else "")
