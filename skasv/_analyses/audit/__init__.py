"""The audit: a test of whether sensitive features sway a model by paths that are not accepted.

``_inputs`` reads the table. ``_global_asv`` and ``_group_asv`` measure the two effects that are
tested, and ``_proxies`` traces the second to the model's inputs. ``_audit`` puts them together.
"""

from ._audit import unresolved_discrimination

__all__ = ["unresolved_discrimination"]
