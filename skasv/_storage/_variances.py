"""What older formats kept of the training rows and of the sampler's error."""

from typing import Any


def engine_to_format_4(engine: dict[str, Any]) -> dict[str, Any]:
    """Convert an ``EngineState`` of format 3, which kept the fits to halves of the rows.

    They served only to measure the variance, which is stored.
    """
    engine = {name: state for name, state in engine.items() if name != "samplers_of_halves"}
    return engine | {"mechanisms": engine["mechanisms"][:1]}


def without_old_halves(sampler: dict[str, Any]) -> dict[str, Any]:
    """Drop a sampler's copies of format 3, whose halves were cut by the rows' positions."""
    return {name: state for name, state in sampler.items() if name != "copies_on_halves_"}
