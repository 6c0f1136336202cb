"""The command line and the clock that the benchmark scripts share."""

import argparse
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any


def parser(description: str | None, *, data: bool = False) -> argparse.ArgumentParser:
    options = argparse.ArgumentParser(description=description)
    if data:
        options.add_argument("--data", type=Path, help="the folder that holds the data set")
    options.add_argument("--out", type=Path, default=Path("benchmarks/results"), help="for figures")
    return options


def timed(function: Callable[..., Any], *args: Any, **kwargs: Any) -> tuple[Any, float]:
    """Return the function's result, and the seconds that it took."""
    start = time.perf_counter()
    return function(*args, **kwargs), time.perf_counter() - start


def save(figure: Any, folder: Path, name: str) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    figure.savefig(folder / name, dpi=90)
    print(f"Wrote {folder / name}")
