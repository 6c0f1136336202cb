"""The state of tables in older formats."""

from typing import Any


def engine_to_format_4(engine: dict[str, Any]) -> dict[str, Any]:
    """Convert the table in an ``EngineState`` of format 3."""
    return engine
