"""The format version that every pickled estimator and result carries."""

import inspect
from typing import Any

FORMAT_VERSION = 4
_KEY = "_skasv_format"


class Versioned:
    """Stamp pickles with the format version, and bring older state up to date on loading.

    A constructor parameter that the stored state lacks takes its default. For any other change,
    the class overrides ``_migrate``.
    """

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, _KEY: FORMAT_VERSION}

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = dict(state)
        version = state.pop(_KEY)
        if version > FORMAT_VERSION:
            raise ValueError(
                f"This {type(self).__name__} was saved in format version {version} by a newer "
                f"skasv; this one reads versions up to {FORMAT_VERSION}. Upgrade skasv to open it."
            )
        if version < FORMAT_VERSION:
            state = self._migrate(state, version)
        parameters = inspect.signature(type(self).__init__).parameters.values()
        defaults = {p.name: p.default for p in parameters if p.default is not p.empty}
        self.__dict__.update(defaults | state)

    def _migrate(self, state: dict[str, Any], version: int) -> dict[str, Any]:
        """Return today's state, given one that was stored in an older format ``version``."""
        return state
