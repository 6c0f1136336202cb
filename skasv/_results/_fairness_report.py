"""The result of a test for unresolved discrimination."""

import textwrap
from dataclasses import dataclass
from typing import Any

from .._storage._versioned import Versioned
from ._display import format_number, format_value, html_table, text_table

MAX_GROUPS_SHOWN = 20
LINE_WIDTH = 88
HEADER = ("", "rows", "ASV", "std error", "")


@dataclass(frozen=True, eq=False, repr=False)
class FairnessReport(Versioned):
    """Whether a model uses sensitive features beyond what the resolving ones account for.

    Attributes
    ----------
    discriminates : bool
        Whether the global ASV or some group's mean is significantly past its threshold. False
        means that no evidence was found, not that the model is fair.
    asv, std_error : float
        The global ASV of the sensitive features together (Eq. 5 and 23), and its standard error.
    by_group, group_std_errors, group_sizes : dict
        The mean local ASV of the sensitive features in each group, with the other features
        revealed last; its standard error; and the number of rows. Keys are values of the
        sensitive feature, or tuples for several.
    asv_flagged : bool
    flagged_groups, untested_groups : list
        The groups past the threshold, and those with too few rows to test.
    sensitive, resolving : list of str
    target : object
        The class whose probability ``by_group`` refers to; None for a regressor.
    tested_targets : list
        The classes that were tested, of which ``target`` gave the strongest evidence.
    measure : str
        What the global ASV is a share of.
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

    def __repr__(self) -> str:
        note = "\n".join(textwrap.fill(line, LINE_WIDTH) for line in self._notes())
        return text_table(HEADER, self._rows(), title=self._title(), note=note)

    def _repr_html_(self) -> str:
        return html_table(HEADER, self._rows(), title=self._title(), note="\n".join(self._notes()))

    def _title(self) -> str:
        finding = "Unresolved" if self.discriminates else "No evidence of unresolved"
        sensitive, resolving = ", ".join(self.sensitive), ", ".join(self.resolving) or "nothing"
        return f"{finding} discrimination by {sensitive}, given {resolving}"

    def _rows(self) -> list[list[str]]:
        n_rows, verdict = sum(self.group_sizes.values()), "FLAGGED" if self.asv_flagged else ""
        rows = [_row(f"global ({self.measure})", n_rows, self.asv, self.std_error, verdict)]
        verdicts = dict.fromkeys(self.untested_groups, "too few rows")
        verdicts |= dict.fromkeys(self.flagged_groups, "FLAGGED")
        shown = list(self.by_group)
        if len(shown) > MAX_GROUPS_SHOWN:
            shown.sort(key=lambda group: verdicts.get(group) != "FLAGGED")
        for group in shown[:MAX_GROUPS_SHOWN]:
            label = ", ".join(map(format_value, group if isinstance(group, tuple) else [group]))
            numbers = self.group_sizes[group], self.by_group[group], self.group_std_errors[group]
            rows.append(_row(f"group {label}", *numbers, verdicts.get(group, "")))
        return rows

    def _notes(self) -> list[str]:
        notes, output = [], "prediction"
        if (n_hidden := len(self.by_group) - MAX_GROUPS_SHOWN) > 0:
            notes.append(f"{n_hidden} more groups are in by_group.")
        if len(self.tested_targets) == 1:
            output = f"probability of class {self.target}"
        elif self.tested_targets:
            output = f"probability of any of {len(self.tested_targets)} classes"
            notes.append(f"Groups are shown for class {self.target}, the strongest evidence.")
        return [
            *notes,
            f"Tested, at level {self.alpha:g} in all: whether the global ASV exceeds "
            f"{self.min_asv:.3g}, and whether a group's mean ASV on the {output} exceeds "
            f"{self.min_effect:.3g} either way.",
            "Not tested: whether the resolving features are themselves fair, bias in the labels, "
            "equal error rates, effects that cancel within a group, and errors of the sampler.",
        ]


def _row(label: str, size: int, value: float, error: float, verdict: str) -> list[str]:
    return [label, f"{size:,}", format_number(value, signed=True), format_number(error), verdict]
