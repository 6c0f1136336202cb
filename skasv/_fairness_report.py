"""The result of a test for unresolved discrimination."""

import textwrap
from dataclasses import dataclass
from typing import Any

from ._display import format_number, format_value, html_table, text_table
from ._storage import Versioned

MAX_GROUPS_SHOWN = 20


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
        The mean local ASV of the sensitive features in each group, its standard error and the
        number of rows. Keys are values of the sensitive feature, or tuples for several.
    asv_flagged : bool
    flagged_groups, untested_groups : list
        The groups past the threshold, and those with too few rows to test.
    sensitive, resolving : list of str
    target : object
        The class whose probability ``by_group`` refers to; None for a regressor.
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
    measure: str
    alpha: float
    min_effect: float
    min_asv: float

    def __repr__(self) -> str:
        table = self._table()
        return text_table(
            **table
            | {"note": "\n".join(textwrap.fill(line, 88) for line in table["note"].splitlines())}
        )

    def _repr_html_(self) -> str:
        return html_table(**self._table())

    def _table(self) -> dict[str, Any]:
        def line(label: str, size: int, value: float, error: float, verdict: str) -> list[str]:
            return [
                label,
                f"{size:,}",
                format_number(value, signed=True),
                format_number(error),
                verdict,
            ]

        verdicts = dict.fromkeys(self.untested_groups, "too few rows") | dict.fromkeys(
            self.flagged_groups, "FLAGGED"
        )
        shown = sorted(self.by_group, key=lambda group: group not in self.flagged_groups)[
            :MAX_GROUPS_SHOWN
        ]
        n_rows = sum(self.group_sizes.values())
        rows = [
            line(
                f"global ({self.measure})",
                n_rows,
                self.asv,
                self.std_error,
                "FLAGGED" * self.asv_flagged,
            )
        ]
        for group in shown:
            label = ", ".join(map(format_value, group if isinstance(group, tuple) else [group]))
            numbers = self.group_sizes[group], self.by_group[group], self.group_std_errors[group]
            rows.append(line(f"group {label}", *numbers, verdicts.get(group, "")))
        sensitive, resolving = ", ".join(self.sensitive), ", ".join(self.resolving) or "nothing"
        output = "prediction" if self.target is None else f"probability of class {self.target}"
        notes = [
            f"Tested, at level {self.alpha:g} in all: whether the global ASV exceeds "
            f"{self.min_asv:.3g}, and whether a group's mean ASV on the {output} exceeds "
            f"{self.min_effect:.3g} either way.",
            "Not tested: whether the resolving features are themselves fair, bias in the labels, "
            "equal error rates, effects that cancel within a group, and errors of the sampler.",
        ]
        if len(shown) < len(self.by_group):
            notes.insert(0, f"{len(self.by_group) - len(shown)} more groups are in by_group.")
        finding = (
            "Unresolved discrimination"
            if self.discriminates
            else "No evidence of unresolved discrimination"
        )
        return {
            "title": f"{finding} by {sensitive}, given {resolving}",
            "header": ["", "rows", "ASV", "std error", ""],
            "rows": rows,
            "note": "\n".join(notes),
        }
