"""The blend against which a named sampler's values are judged."""

from collections import OrderedDict

import joblib

from .._table import Rows
from ..samplers import BlendedSampler
from ._choice import SamplerTrainer
from ._engine import Engine
from ._sample import Sample

MAX_ROWS, MAX_CELLS = 4000, 2**16  # keep the check cheap beside a named sampler
N_REMEMBERED = 4  # a search, or one sampler under several models, fits on the same rows again
_remembered: OrderedDict[str, BlendedSampler] = OrderedDict()


def fit_rival(engine: Engine, sample: Sample) -> tuple[BlendedSampler, int]:
    """Return a blend that depends on the rows and the ordering alone, and its number of rows."""
    table, before = engine.table, engine.orders.before
    n_rows = min(len(sample["codes"]), MAX_ROWS, MAX_CELLS // len(table.columns))
    codes, weights = sample["codes"][:n_rows], sample["weights"][:n_rows]
    key = joblib.hash(
        (codes, weights, table.n_levels, table.dates, vars(engine.features), before, engine.edges)
    )
    if (blend := _remembered.get(key)) is None:
        rows = Rows.from_codes(table, codes)
        blend = SamplerTrainer(rows, weights, engine.features, before, engine.edges, 0, 0).fit(
            "auto"
        )
        _remembered[key] = blend
        if len(_remembered) > N_REMEMBERED:
            _remembered.popitem(last=False)
    return blend, n_rows
