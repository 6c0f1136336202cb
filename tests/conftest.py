import os

# pytest starts one process for each core, so each gets one thread.
for pool in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "POLARS_MAX_THREADS"):
    os.environ.setdefault(pool, "1")
os.environ.setdefault("MPLBACKEND", "Agg")

import pytest  # noqa: E402
from hypothesis import HealthCheck, settings  # noqa: E402

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

# These test other things than the model variance, which takes three more fits of every sampler.
WITHOUT_MODEL_VARIANCE = (
    "games/test_causal",
    "games/test_loss",
    "models/",
    "samplers/test_samplers",
    "samplers/test_sequence",
    "solvers/",
    "table/test_between_libraries",
    "table/test_saved_frames",
    "table/test_tables",
    "trees/",
    "utils/",
)


@pytest.fixture(scope="module", autouse=True)
def skip_the_model_variance_where_it_is_not_tested(request):
    with pytest.MonkeyPatch.context() as patch:
        if request.node.nodeid.removeprefix("tests/").startswith(WITHOUT_MODEL_VARIANCE):
            patch.setattr("skasv._fit._trainer.SamplerTrainer.fit_to_halves", lambda *_: [])
        yield
