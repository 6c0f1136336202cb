"""Generated data with known answers.

Nothing here uses the rest of skasv, so the answers are an independent check on it.
"""

from ._admissions import make_college_admissions
from ._known_problem import make_known_problem

__all__ = ["make_college_admissions", "make_known_problem"]
