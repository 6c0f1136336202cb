"""The format version that every pickled estimator and result carries."""

from typing import Any

FORMAT_VERSION = 1
_KEY = "_skasv_format"


class Versioned:
    """Stamp pickles with the format version, and refuse those of a newer release.

    A change to stored state raises ``FORMAT_VERSION`` and migrates older state in
    ``__setstate__``.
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
        self.__dict__.update(state)
