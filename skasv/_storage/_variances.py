"""What older formats kept of the training rows and of the sampler's error."""

from typing import Any


def engine_to_format_4(engine: dict[str, Any]) -> dict[str, Any]:
    """Convert the summary, correction and variance in an ``EngineState`` of format 3."""
    return engine
