"""How a group of an audit is named, in its report and in its plot."""

from typing import Any

from ._display import format_value


def format_group(group: Any) -> str:
    """Write a group's value of the sensitive feature, or its values of several."""
    return ", ".join(map(format_value, group if isinstance(group, tuple) else [group]))
