"""Read an argument that may be one name or several."""

from collections.abc import Iterable
from typing import Any


def as_list(item: Any) -> list[Any]:
    """Return an iterable's items as a list. A string or any other scalar gives a list of one."""
    is_many = isinstance(item, Iterable) and not isinstance(item, str | bytes)
    return list(item) if is_many else [item]
